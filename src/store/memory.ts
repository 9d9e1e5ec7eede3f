import { applyChange } from './changes.js';
import type { Item, ItemKey, Store } from './contract.js';

const MIN_WRITES_BETWEEN_SWEEPS = 1000;

/**
 * A store for tests and single processes. It is exact, so it holds every key until that key expires.
 *
 * @example
 * const lockout = createLockout({ name: 'login', store: memoryStore(), secret });
 */
export function memoryStore(): Store {
  return storeInMemory(applyChange);
}

export function storeInMemory(apply: typeof applyChange): Store {
  const partitions = new Map<string, Map<string, Item>>();
  let writesUntilSweep = MIN_WRITES_BETWEEN_SWEEPS;

  const get = ({ partition, sort }: ItemKey): Item => partitions.get(partition)?.get(sort) ?? {};

  function remove({ partition, sort }: ItemKey): void {
    const items = partitions.get(partition);
    items?.delete(sort);
    if (items?.size === 0) partitions.delete(partition);
  }

  // Waiting as many writes as there are items keeps the cost of a write constant.
  function sweep(nowSeconds: number): void {
    writesUntilSweep = MIN_WRITES_BETWEEN_SWEEPS;
    for (const [partition, items] of partitions) {
      for (const [sort, { expiresAtSeconds = nowSeconds }] of items) {
        if (expiresAtSeconds < nowSeconds) remove({ partition, sort });
        else writesUntilSweep += 1;
      }
    }
  }

  return {
    read: async (key) => get(key),
    async write(key, change) {
      if ('nowSeconds' in change && --writesUntilSweep <= 0) sweep(change.nowSeconds);
      const item = apply(get(key), change);
      if (item) partitions.set(key.partition, (partitions.get(key.partition) ?? new Map()).set(key.sort, item));
      return { applied: item !== undefined, item: get(key) };
    },
    list: async (partition) => ({
      items: [...(partitions.get(partition) ?? [])].map(([sort, item]) => ({ sort, item })),
    }),
    scan: async () => ({
      items: [...partitions].flatMap(([partition, items]) =>
        [...items].map(([sort, item]) => ({ key: { partition, sort }, item })),
      ),
    }),
    remove: async (key) => remove(key),
  };
}
