import { patiently } from '../base/timeout.js';
import type { Page, Store } from './contract.js';

/** Every item of a partition, over as many pages as it takes. */
export async function* listAll(store: Store, partition: string): AsyncGenerator<Page['items'][number]> {
  let after: string | undefined;
  do {
    const page = await patiently((signal) => store.list(partition, after, signal));
    yield* page.items;
    after = page.next;
  } while (after !== undefined);
}
