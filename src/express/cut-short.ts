// A reply that is cut short may never reach `res.end`, where a guard would settle.
import type { ServerResponse } from 'node:http';

/**
 * Calls `onOver` once the connection has closed under a stream that feeds the reply. A handler that writes by hand
 * goes on working after a hang-up, and ends the reply itself. A stream never does.
 */
export function whenStreamIsCut(res: ServerResponse, onOver: () => void): void {
  let isStreamed = false;
  function noteStream(): void {
    isStreamed = true;
    if (res.destroyed) onOver();
  }
  res.once('pipe', noteStream);
  // A generator or a web stream sends no 'pipe' event, but whatever pumps it listens for 'drain'.
  res.on('newListener', (event) => event === 'drain' && noteStream());
  res.once('close', () => isStreamed && onOver());
}
