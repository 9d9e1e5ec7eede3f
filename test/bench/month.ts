// Prints the month's table of docs/benchmarks.md. `--chart <file>` also draws its chart.
import { writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { ATTACKS, DAYS, guessesByDay, honestSignIns, RULE_SETS } from '../support/month.js';
import { inTurn } from '../support/world.js';
import { lineChart, table } from './report.js';

const USERS = 3000;

const { values: options } = parseArgs({ options: { chart: { type: 'string' } } });
const ruleSets = Object.entries(RULE_SETS);
const attacks = Object.entries(ATTACKS);
console.log('This takes about a quarter of an hour.\n');

const guesses = await inTurn(attacks.length, (row) =>
  inTurn(ruleSets.length, (column) => guessesByDay(ruleSets[column][1], attacks[row][1])),
);
const honest = await inTurn(ruleSets.length, (column) => honestSignIns(ruleSets[column][1], USERS));
const rows = [
  ...attacks.map(([name], row) => [`Guesses checked. ${name}`, ...guesses[row].map((byDay) => byDay.at(-1))]),
  [`Honest sign-ins refused, of ${honest[0].sent}`, ...honest.map(({ refused }) => refused)],
];
console.log(table([`In ${DAYS} days`, ...ruleSets.map(([name]) => name)], rows));

const botnet = ruleSets.map(([name], column) => ({ name, byDay: guesses[1][column] }));
if (options.chart)
  writeFileSync(options.chart, lineChart('Guesses checked at one account, from 100 addresses', botnet));
