// Every new instance starts from nothing. So in an outage, each may admit only a share of a long quota in an hour.
import { DAY_MS, HOUR_MS, isWithin } from '../../base/duration.js';
import type { Instance } from '../calls/instance.js';
import type { Quota } from './slices.js';

const SHARE_OF_LONG_QUOTA = 1 / 20;

/** The first request fits whatever it costs. */
export function fitsOutageShare(instance: Instance, id: string, quota: Quota, units: number): boolean {
  const used = usedShare(instance, id);
  return used === 0 || used + units <= quota.limit * SHARE_OF_LONG_QUOTA;
}

/** Negative units give some of the share back. */
export function addToOutageShare(instance: Instance, id: string, quota: Quota, units: number): void {
  if (quota.windowMs < DAY_MS) return;
  instance.mirror.update(id, {
    ownUnits: { units: Math.max(0, usedShare(instance, id) + units), lastAtMs: instance.now() },
  });
}

function usedShare({ mirror, now }: Instance, id: string): number {
  const { ownUnits } = mirror.get(id);
  return ownUnits && isWithin(HOUR_MS, ownUnits.lastAtMs, now()) ? ownUnits.units : 0;
}
