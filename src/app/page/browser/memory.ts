// What the page keeps across a reload. It lasts as long as the tab.

export interface Session {
  readonly token: string;
  readonly username: string;
  readonly endsAtMs: number;
}

export interface Lock {
  readonly endsAtMs: number;
  readonly seconds: number;
}

interface Memory {
  session?: Session;
  /** The name of the last lock, to put back into the form. */
  lockedName?: string;
  locks?: [name: string, lock: Lock][];
}

export const memory: Memory = {};

// A browser that blocks storage throws. The page then forgets on a reload, and works all the same.
try {
  Object.assign(memory, JSON.parse(sessionStorage.getItem('sign-in') ?? '{}'));
} catch {}

export function remember(changes: Memory): void {
  Object.assign(memory, changes);
  try {
    sessionStorage.setItem('sign-in', JSON.stringify(memory));
  } catch {}
}
