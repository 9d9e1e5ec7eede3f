// Works out what DynamoDB would bill for the calls that the proxy saw.

/** A read costs this much of a write. */
export const READ_SHARE = 0.2;

/** A number takes a byte for each two significant digits, and one more. */
function valueBytes({ S, N, SS }) {
  if (N !== undefined) return 1 + Math.ceil(N.replace(/^-|0+$/g, '').length / 2);
  return Buffer.byteLength([S ?? SS].flat().join(''));
}

function bytesOf(item = {}) {
  return Object.entries(item).reduce((sum, [name, value]) => sum + name.length + valueBytes(value), 0);
}

/** Returns a function from calls to their bill. It remembers each item's size, as a write pays for the larger state. */
export function createBiller() {
  const sizes = new Map();
  return (calls) => {
    const bill = { writeUnits: 0, readUnits: 0, trips: tripsOf(calls) };
    for (const { action, input, reply = '{}' } of calls) {
      const { Attributes, Item = Attributes } = JSON.parse(reply);
      const key = JSON.stringify(input.Key);
      const bytes = bytesOf(Item);
      if (action === 'GetItem') bill.readUnits += Math.ceil(Math.max(1, bytes) / 4096);
      else bill.writeUnits += Math.ceil(Math.max(1, bytes, sizes.get(key) ?? 0) / 1024);
      sizes.set(key, bytes);
    }
    return { ...bill, units: bill.writeUnits + bill.readUnits * READ_SHARE };
  };
}

/** The longest run of calls of which each began after the last had ended. */
function tripsOf(calls) {
  let [trips, lastEnd] = [0, 0];
  for (const { startedAt, endedAt } of calls.toSorted((a, b) => a.endedAt - b.endedAt)) {
    if (startedAt >= lastEnd) [trips, lastEnd] = [trips + 1, endedAt];
  }
  return trips;
}
