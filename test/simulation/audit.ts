// What each request did to the table, worked out from the items before and after every write that arrived.

/** The documented number of other writes that may come between two of one request's. */
const WRITES_SURVIVED = 16;

const indexes = new WeakMap();

/** Call it only once the story is over. Each arrival gets its `turn` among the writes that reached its key. */
function arrivalsOf(fleet, request) {
  if (!indexes.has(fleet)) {
    const byRequest = new Map();
    const turns = new Map();
    for (const arrival of fleet.arrivals) {
      turns.set(arrival.id, (turns.get(arrival.id) ?? 0) + 1);
      const turn = turns.get(arrival.id);
      // A later request of the same instance may carry the write.
      const author = fleet.authorOf(arrival.change) ?? arrival.request;
      byRequest.set(author, [...(byRequest.get(author) ?? []), { ...arrival, turn }]);
    }
    indexes.set(fleet, byRequest);
  }
  return indexes.get(fleet).get(request) ?? [];
}

const areFarApart = (arrivals) => arrivals.at(-1).turn - arrivals[0].turn + 1 - arrivals.length > WRITES_SURVIVED;

/** An unlock deletes the item, and its receipts with it. */
const wasDeletedBetween = (arrivals) =>
  arrivals.some(({ before }) => (before.writes ?? 0) < (arrivals[0].item.writes ?? 0) - 1);

/** A slice that a write drops has left the window, so that is no refund. */
function unitsAdded({ before, item }) {
  return Object.entries(item.counts ?? {}).reduce(
    (sum, [slice, units]) => sum + units - (before.counts?.[slice] ?? 0),
    0,
  );
}

export function unitsChargedBy(fleet, request) {
  const own = arrivalsOf(fleet, request).filter(({ change }) => change.receipt);
  const charged = own.reduce((sum, arrival) => sum + unitsAdded(arrival), 0);
  return { charged, mayHaveLapsed: own.length > 0 && areFarApart(own) };
}

/** The tickets that these requests added and did not take out again, unless too many writes came in between. */
export function ticketsLeftBy(fleet, requests) {
  return requests.flatMap((request) => {
    const arrivals = arrivalsOf(fleet, request);
    const additions = arrivals.filter(({ change, applied }) => applied && ['reserve', 'restart'].includes(change.kind));
    return additions.flatMap(({ id, turn, change: { ticket } }) => {
      const onKey = arrivals.filter((arrival) => arrival.id === id);
      const isTakenOut = onKey.some((later) => later.turn > turn && !later.item.tokens?.includes(ticket));
      return isTakenOut || areFarApart(onKey) || wasDeletedBetween(onKey) ? [] : ticket;
    });
  });
}
