// Prints the month's table of docs/benchmarks.md. `--chart <file>` also draws its chart.
import { writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { ATTACKS, carrierSignIns, DAYS, guessesByDay, honestSignIns, RULE_SETS, waveAmong } from '../support/month.js';
import { inTurn } from '../support/world.js';
import { lineChart, table } from './report.js';

const USERS = 3000;
const WAVE = 50_000;

const { values: options } = parseArgs({ options: { chart: { type: 'string' } } });
const ruleSets = Object.entries(RULE_SETS);
const attacks = Object.entries(ATTACKS);
console.log('This takes a few minutes.\n');

const guesses = await inTurn(attacks.length, (row) =>
  inTurn(ruleSets.length, (column) => guessesByDay(ruleSets[column][1], attacks[row][1])),
);
const underEach = (play) => inTurn(ruleSets.length, (column) => play(ruleSets[column][1]));
const waves = await underEach((options) => waveAmong(options, USERS, WAVE));
const honest = await underEach((options) => honestSignIns(options, USERS));
const carrier = await underEach(carrierSignIns);

const byShared = ({ refusedBy: { address = 0, site = 0 } }) => address + site;
const byOthers = (counts) => Object.values(counts.refusedBy).reduce((a, b) => a + b, 0) - byShared(counts);
const rows = [
  ...attacks.map(([name], row) => [`Guesses checked. ${name}`, ...guesses[row].map((byDay) => byDay.at(-1))]),
  [`Guesses checked. A wave of ${WAVE} in a day`, ...waves.map(({ stolenChecked }) => stolenChecked)],
  ['Honest sign-ins that the site rule stopped in that wave', ...waves.map(({ refusedBy }) => refusedBy.site ?? 0)],
  [
    'Of those, from a trusted device or a familiar address',
    ...waves.map(({ knownRefusedBySite }) => knownRefusedBySite),
  ],
  [`No attacker, ${honest[0].sent} sign-ins: refused by the address or site rule`, ...honest.map(byShared)],
  ["The same: refused for the user's own typos", ...honest.map(byOthers)],
  [`A carrier's address, ${carrier[0].sent} sign-ins: refused by the address or site rule`, ...carrier.map(byShared)],
];
console.log(table([`In ${DAYS} days`, ...ruleSets.map(([name]) => name)], rows));

const botnet = ruleSets.map(([name], column) => ({ name, byDay: guesses[1][column] }));
if (options.chart)
  writeFileSync(options.chart, lineChart('Guesses checked at one account, from 100 addresses', botnet));
