import { ATTACKS, DAYS, guessesByDay, honestSignIns, RULE_SETS } from '../support/month.js';
import { inTurn } from '../support/world.js';
import { table } from './report.js';

const USERS = 3000;

/** Returns the table, and for each set of rules the botnet's guesses by day. */
export async function simulateMonth() {
  const ruleSets = Object.entries(RULE_SETS);
  const attacks = Object.entries(ATTACKS);
  const guesses = await inTurn(attacks.length, (row) =>
    inTurn(ruleSets.length, (column) => guessesByDay(ruleSets[column][1], attacks[row][1])),
  );
  const honest = await inTurn(ruleSets.length, (column) => honestSignIns(ruleSets[column][1], USERS));
  const rows = [
    ...attacks.map(([name], row) => [`Guesses checked. ${name}`, ...guesses[row].map((byDay) => byDay.at(-1))]),
    [`Honest sign-ins refused, of ${honest[0].sent}`, ...honest.map(({ refused }) => refused)],
  ];
  return {
    text: table([`In ${DAYS} days`, ...ruleSets.map(([name]) => name)], rows),
    botnet: ruleSets.map(([name], column) => ({ name, byDay: guesses[1][column] })),
  };
}
