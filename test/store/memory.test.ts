import { expect, test } from 'vitest';
import { memoryStore } from '../../src/index.js';
import { inTurn } from '../support/world.js';

test('reclaims expired items and keeps live ones', async () => {
  const store = memoryStore();
  const reserve = (sort, nowSeconds, expiresAtSeconds) =>
    store.write(
      { partition: 'p', sort },
      { kind: 'reserve', ticket: 't', receipt: 'r', dropReceipts: [], capacity: 1, nowSeconds, expiresAtSeconds },
    );
  await inTurn(500, (index) => reserve(`old${index}`, 1, 10));
  await inTurn(1000, () => reserve('live', 20, 30));
  expect((await store.list('p')).items.map(({ sort }) => sort)).toEqual(['live']);
});
