import type { Change, Item, ItemKey, WriteResult } from '../contract.js';
import type { Backlog } from './mirror.js';

/** A write that loses a race learns the winner's item, so a few rounds settle all but a hot key. */
export const MAX_ROUNDS = 5;

/** One item, in the store or in this instance's memory. The same algorithm runs on either. */
export interface Cell {
  /** What this instance last knew, however long ago. */
  readonly known: Item;
  read(): Promise<Item>;
  write(change: Change): Promise<WriteResult>;
}

/** Carries what an instance did during an outage into the store, and returns the stored item. */
export type CatchUp = (store: Cell, backlog: Backlog) => Promise<Item>;

export interface Counter {
  /** Names it in this instance's memory. It does not depend on the secret, which may be what is down. */
  readonly id: string;
  /** Absent while the secret is. */
  readonly key: ItemKey | undefined;
  readonly catchUp: CatchUp;
}
