import { byId, say } from './dom.js';
import { type Lock, memory, remember } from './memory.js';

const banner = byId('lock');
const progress = byId<HTMLProgressElement>('lock-progress');
const username = byId<HTMLInputElement>('username');

export function isSameName(a: string, b: string): boolean {
  return a.trim().toLowerCase() === b.trim().toLowerCase();
}

/** With no `seconds`, it forgets the name's lock. */
export function setLock(name: string, seconds?: number): void {
  const others = (memory.locks ?? []).filter(
    ([other, { endsAtMs }]) => !isSameName(other, name) && endsAtMs > Date.now(),
  );
  if (seconds)
    remember({ locks: [...others, [name, { endsAtMs: Date.now() + seconds * 1000, seconds }]], lockedName: name });
  else remember({ locks: others });
  showLock();
}

function lockOfTypedName(): Lock | undefined {
  return memory.locks?.find(([name, { endsAtMs }]) => isSameName(name, username.value) && endsAtMs > Date.now())?.[1];
}

/** Shows the lock of the name that is in the form, if it has one. */
export function showLock(): void {
  const lock = lockOfTypedName();
  banner.hidden = !lock;
  if (!lock) return;
  // From the clock and not by counting ticks, which a background tab slows down.
  const left = Math.ceil((lock.endsAtMs - Date.now()) / 1000);
  byId('countdown').textContent = asClock(left);
  Object.assign(progress, { max: lock.seconds, value: left });
}

function asClock(seconds: number): string {
  const pad = (part: number): string => String(part).padStart(2, '0');
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return `${hours > 0 ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds % 60)}`;
}

setInterval(() => {
  if (banner.hidden) return;
  const hadFocus = banner.contains(document.activeElement);
  showLock();
  if (!banner.hidden) return;
  say('You can try again now.', 'plain');
  if (hadFocus) byId('password').focus();
}, 250);

username.addEventListener('input', showLock);
if (memory.locks?.some(([, { endsAtMs }]) => endsAtMs > Date.now())) username.value ||= memory.lockedName ?? '';
showLock();
