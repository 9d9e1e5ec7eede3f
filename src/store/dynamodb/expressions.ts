// Each change as one conditional update, with the meaning that `applyChange` gives it.
// A comparison with a missing attribute is false, so `NOT count > :most` holds if there is no count.
import type { Change } from '../changes.js';
import type { TableAttributes } from './format.js';
import * as records from './records.js';
import * as tickets from './tickets.js';
import * as units from './units.js';
import { type Expressions, Update } from './update.js';

type Builder<Kind extends Change['kind']> = (update: Update, change: Extract<Change, { kind: Kind }>) => void;

/** Each of the three modules exports one function for each of its kinds of change. */
const BUILDERS: { readonly [Kind in Change['kind']]: Builder<Kind> } = { ...tickets, ...units, ...records };

export function toExpressions<Kind extends Change['kind']>(
  change: Extract<Change, { kind: Kind }> & { readonly kind: Kind },
  table: TableAttributes,
): Expressions {
  const update = new Update(table);
  const build: Builder<Kind> = BUILDERS[change.kind as Kind];
  build(update, change);
  return update.toExpressions();
}
