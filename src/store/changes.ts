import type { Item } from './item.js';
import * as records from './records.js';
import * as tickets from './tickets.js';
import * as units from './units.js';

/** One atomic update, which is safe to send twice. Treat it as opaque: its kinds differ between releases. */
export type Change = tickets.TicketChange | units.UnitChange | records.RecordChange;

/**
 * What each change means: the item after it, or `undefined` if its condition fails. A store of your own needs
 * only to run this atomically.
 *
 * @example
 * const write = (key, change) => database.transaction(async (table) => {
 *   const before = (await table.get(key)) ?? {};
 *   const after = applyChange(before, change);
 *   if (after) await table.put(key, after);
 *   return { applied: after !== undefined, item: after ?? before };
 * });
 */
export function applyChange(item: Item, change: Change): Item | undefined {
  switch (change.kind) {
    case 'reserve':
      return tickets.reserve(item, change);
    case 'restart':
      return tickets.restart(item, change);
    case 'lock':
      return tickets.lock(item, change);
    case 'release':
      return tickets.release(item, change);
    case 'remember':
      return tickets.remember(item, change);
    case 'excuse':
      return tickets.excuse(item, change);
    case 'withdrawTickets':
      return tickets.withdrawTickets(item, change);
    case 'tidyTickets':
      return tickets.tidyTickets(item, change);

    case 'spend':
      return units.spend(item, change);
    case 'refund':
      return units.refund(item, change);
    case 'withdrawSpend':
      return units.withdrawSpend(item, change);
    case 'tidySlices':
      return units.tidySlices(item, change);

    case 'noteGuess':
      return records.noteGuess(item, change);
    case 'revoke':
      return records.revoke(item, change);
    case 'publish':
      return records.publish(item, change);
    case 'recordVersion':
      return records.recordVersion(item, change);
    case 'probe':
      return undefined;
  }
}
