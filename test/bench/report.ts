const ratioOf = ({ values: [ours, theirs] }) => ours / theirs;

function show(cell) {
  if (typeof cell !== 'number') return cell;
  return Number.isInteger(cell) || cell >= 100 ? cell.toFixed(0) : cell.toFixed(cell >= 20 ? 1 : 2);
}

export function table(header, rows) {
  const line = (cells) => `| ${cells.map(show).join(' | ')} |`;
  return [line(header), `|---|${'--:|'.repeat(header.length - 1)}`, ...rows.map(line), ''].join('\n');
}

const withRatio = (values) => [...values, (values[0] / values[1]).toFixed(values[0] / values[1] < 0.01 ? 3 : 2)];

export function comparison(header, rows) {
  return table(
    [...header, 'Ratio'],
    rows.map(({ label, values }) => [label, ...withRatio(values)]),
  );
}

export function jobTable(jobs) {
  return table(
    ['Job', 'Units', 'Peer', 'Ratio', 'Round trips', 'Peer', 'Ratio', 'CPU, ms', 'Peer', 'Ratio'],
    jobs.map(({ label, units, trips, cpuMs }) => [label, ...[units, trips, cpuMs].flatMap(withRatio)]),
  );
}

/** One bar for each ratio, cut off at twice the peer. */
export function chart(rows) {
  const [left, unit, step] = [430, 170, 24];
  const bottom = 36 + rows.length * step;
  const bars = rows.map((row, index) => {
    const [ratio, y] = [ratioOf(row), 36 + index * step];
    const width = Math.round(Math.min(ratio, 2) * unit);
    return [
      `<text x="${left - 8}" y="${y + 13}" text-anchor="end">${row.label}</text>`,
      `<rect x="${left}" y="${y}" width="${width}" height="17" fill="${ratio > 1 ? '#e8975a' : '#8fb4f0'}"/>`,
      `<text x="${left + 5}" y="${y + 13}">${ratio.toFixed(2)}${ratio > 2 ? ', off the scale' : ''}</text>`,
    ].join('');
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 790 ${bottom + 10}" font-family="sans-serif" font-size="13">
<title>Billed DynamoDB units, as a ratio of rate-limiter-flexible. Shorter is better.</title>
<rect width="100%" height="100%" fill="#fff"/>
${bars.join('\n')}
<path d="M${left + unit} 28V${bottom}" stroke="#333" stroke-dasharray="4"/>
<text x="${left + unit}" y="20" text-anchor="middle">Billed units. rate-limiter-flexible = 1. Shorter is better.</text>
</svg>
`;
}

/** One line for each series of daily totals, on a scale from 10 to 100,000 that is logarithmic. */
export function lineChart(title, series) {
  const colours = ['#b3541e', '#e0a020', '#2f6fd0', '#2a8a4a'];
  const xOf = (day) => 70 + (day - 1) * 16;
  const yOf = (count) => Math.round(300 - (Math.log10(Math.max(count, 10)) - 1) * 65);
  const number = (count) => count.toLocaleString('en');
  const grid = [10, 100, 1000, 10_000, 100_000].map(
    (count) =>
      `<path d="M70 ${yOf(count)}H${xOf(30)}" stroke="#ddd"/><text x="62" y="${yOf(count) + 4}" text-anchor="end">${number(count)}</text>`,
  );
  const days = [1, 10, 20, 30].map((day) => `<text x="${xOf(day)}" y="320" text-anchor="middle">Day ${day}</text>`);
  let labelY = 0;
  const lines = series.map(({ name, byDay }, index) => {
    const points = byDay.map((count, day) => `${xOf(day + 1)},${yOf(count)}`).join(' ');
    // Series come highest first, and two may end close together.
    labelY = Math.max(labelY + 16, yOf(byDay.at(-1)) + 4);
    return [
      `<polyline points="${points}" fill="none" stroke="${colours[index]}" stroke-width="2.5"/>`,
      `<text x="${xOf(30) + 10}" y="${labelY}" fill="${colours[index]}">${name}: ${number(byDay.at(-1))}</text>`,
    ].join('');
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 790 335" font-family="sans-serif" font-size="13">
<title>${title}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="70" y="22" font-weight="bold">${title} (simulated, logarithmic scale)</text>
${[...grid, ...days, ...lines].join('\n')}
</svg>
`;
}
