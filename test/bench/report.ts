const ratioOf = ({ values: [ours, theirs] }) => ours / theirs;

function show(cell) {
  if (typeof cell !== 'number') return cell;
  return Number.isInteger(cell) || cell >= 100 ? cell.toFixed(0) : cell.toFixed(cell >= 20 ? 1 : 2);
}

export function table(header, rows) {
  const line = (cells) => `| ${cells.map(show).join(' | ')} |`;
  return [line(header), `|---|${'--:|'.repeat(header.length - 1)}`, ...rows.map(line), ''].join('\n');
}

export function comparison(header, rows) {
  const verdict = (row) => (row.target ? `${row.target.toFixed(2)}${ratioOf(row) > row.target ? ', missed' : ''}` : '');
  const hasTargets = rows.some(({ target }) => target);
  return table(
    [...header, 'Ratio', ...(hasTargets ? ['Target'] : [])],
    rows.map((row) => [row.label, ...row.values, ratioOf(row).toFixed(2), ...(hasTargets ? [verdict(row)] : [])]),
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
<title>lambda-limiter as a ratio of rate-limiter-flexible. Shorter is better.</title>
<rect width="100%" height="100%" fill="#fff"/>
${bars.join('\n')}
<path d="M${left + unit} 28V${bottom}" stroke="#333" stroke-dasharray="4"/>
<text x="${left + unit}" y="20" text-anchor="middle">rate-limiter-flexible = 1. Shorter is better.</text>
</svg>
`;
}
