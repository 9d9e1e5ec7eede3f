import type { ItemKey } from '../identity/keys.js';
import type { Change } from './changes.js';
import type { Item } from './item.js';

export type { Change, Item, ItemKey };

export interface WriteResult {
  readonly applied: boolean;
  /** The item after the change, or as it stood when the condition failed. */
  readonly item: Item;
  /** The store sent the change more than once, so an earlier copy may still be on its way. */
  readonly wasResent?: boolean;
}

export interface Page {
  readonly items: readonly { readonly sort: string; readonly item: Item }[];
  /** Pass it as `after` for the next page. Absent on the last. */
  readonly next?: string;
}

export interface ScanPage {
  readonly items: readonly { readonly key: ItemKey; readonly item: Item }[];
  /** Pass it as `after` for the next page. Absent on the last. */
  readonly next?: string;
}

/**
 * Where counters are kept. Each write is atomic, and each read sees every earlier write. Throw a `LimiterError`
 * with the code `STORE_BUSY` if one key is overloaded, or `STORE_THROTTLED` if the whole store is. Any other error
 * counts as an outage.
 */
export interface Store {
  /** The deadline for all the calls of one decision. Default 500. */
  readonly timeoutMs?: number;
  read(key: ItemKey, signal?: AbortSignal): Promise<Item>;
  write(key: ItemKey, change: Change, signal?: AbortSignal): Promise<WriteResult>;
  list(partition: string, after?: string, signal?: AbortSignal): Promise<Page>;
  remove(key: ItemKey, signal?: AbortSignal): Promise<void>;
  /** Every item of every partition. Only the operator's list of locks needs it. */
  scan?(after?: string, signal?: AbortSignal): Promise<ScanPage>;
}

export const DEFAULT_TIMEOUT_MS = 500;
