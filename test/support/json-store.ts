import { applyChange } from '../../src/index.js';

/** A store as the docs tell users to write one: it runs `applyChange`, and keeps each item whole, as JSON. */
export function jsonStore(apply = applyChange, rows = new Map()) {
  const idOf = ({ partition, sort }) => JSON.stringify([partition, sort]);
  const get = (key) => JSON.parse(rows.get(idOf(key)) ?? '{}');
  return {
    read: async (key) => get(key),
    async write(key, change) {
      const after = apply(get(key), change);
      if (after) rows.set(idOf(key), JSON.stringify(after));
      return { applied: after !== undefined, item: get(key) };
    },
    async list(wanted) {
      const keys = [...rows.keys()].map((id) => JSON.parse(id)).filter(([partition]) => partition === wanted);
      return { items: keys.map(([partition, sort]) => ({ sort, item: get({ partition, sort }) })) };
    },
    remove: async (key) => void rows.delete(idOf(key)),
  };
}
