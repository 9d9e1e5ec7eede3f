import { byId } from './dom.js';

const banner = byId('lock');
const progress = byId<HTMLProgressElement>('lock-progress');
let timer: number | undefined;

export function showLock(title: string, detail: string, seconds: number, onLifted: () => void): void {
  hideLock();
  // From the clock and not by counting ticks, which a background tab slows down.
  const endsAtMs = Date.now() + seconds * 1000;
  const tick = (): void => {
    const left = Math.ceil((endsAtMs - Date.now()) / 1000);
    byId('countdown').textContent = asClock(left);
    progress.value = left;
    if (left > 0) return;
    hideLock();
    onLifted();
  };
  banner.hidden = false;
  byId('lock-title').textContent = title;
  byId('lock-detail').textContent = detail;
  progress.max = seconds;
  timer = setInterval(tick, 250);
  tick();
  banner.focus();
}

export function hideLock(): void {
  clearInterval(timer);
  banner.hidden = true;
}

export function isLockShown(): boolean {
  return !banner.hidden;
}

function asClock(seconds: number): string {
  const pad = (part: number): string => String(part).padStart(2, '0');
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return `${hours > 0 ? `${hours}:${pad(minutes)}` : minutes}:${pad(seconds % 60)}`;
}
