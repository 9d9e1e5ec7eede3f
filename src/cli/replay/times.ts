// Reads times as exports and spreadsheets write them. One with no zone is taken as UTC.

/** A date such as 03/04/2024 has two readings. Either is NaN if there is no such day. */
export interface TwoReadings {
  readonly dayFirst: number;
  readonly monthFirst: number;
}

const MAX_LENGTH = 100;
const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
const CLOCK =
  /(?:^|[\sT:,])(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([AP])\.?M\.?)?\s*(?:Z|UTC|GMT)?\s*(?:([+-]\d\d):?(\d\d)?)?$/i;
const PLAIN_ISO = /^\d{4}-\d\d-(?:[01]\d|2[0-8])T\d\d:\d\d:\d\d(?:\.\d+)?Z$/;
/** ISO 8601 without its dashes and colons, and perhaps without its T. No epoch time of this century looks so. */
const COMPACT =
  /^(20\d\d)([01]\d)([0-3]\d)[T_ -]?([0-2]\d)([0-5]\d)(?:([0-5]\d)(?:[.,]?(\d{3})\d*)?)?(Z|[+-]\d{2,4})?$/i;
/** Chinese, Japanese and Korean put the half of the day before the clock. The first group is the morning. */
const HALF_FIRST = /(?:(上午|午前|오전|\bAM)|下午|午後|오후|\bPM)\s*(\d\d?:[\d:]+)/i;
/** Epoch times of this century have these many digits, in seconds, milliseconds, microseconds and nanoseconds. */
const UNITS_IN_MS: Readonly<Record<number, number>> = { 10: 0.001, 13: 1, 16: 1000, 19: 1e6 };
const YEAR_2100_MS = Date.UTC(2100, 0);

/** Such as 45355.52 or 20240304. As an epoch time, either would be read as 1970. */
export function looksLikeDayNumber(text: string): boolean {
  return /^\d{5,8}([.,]\d+)?$/.test(text);
}

/** Epoch milliseconds, or NaN. */
export function parseTime(value: unknown): number | TwoReadings {
  const text = String(value ?? '').trim();
  if (text.length > MAX_LENGTH) return Number.NaN;
  if (PLAIN_ISO.test(text)) return Date.parse(text);
  const [, year, month, day, hour, minute, second = '00', ms = '0', zone = ''] = COMPACT.exec(text) ?? [];
  if (year) return parseTime(`${year}-${month}-${day} ${hour}:${minute}:${second}.${ms}${zone}`);
  if (/^\d+([.,]\d+)?$/.test(text)) return fromEpoch(text);
  const [whole, morning, time] = HALF_FIRST.exec(text) ?? [];
  if (whole) return parseTime(text.replace(whole, ` ${time} ${morning ? 'AM' : 'PM'}`));
  const clock = CLOCK.exec(text);
  if (!clock) return Number.NaN;
  const date = text.slice(0, clock.index).toLowerCase();
  const msIntoDay = msOfClock(clock);
  const [a = '', b = '', c = ''] = date.match(/\d+/g) ?? [];
  const named = MONTHS.findIndex((month) => date.includes(month)) + 1;
  if (named) return (a.length === 4 ? dayMs(a, named, b) : dayMs(b, named, a)) + msIntoDay;
  if (a.length === 4) return dayMs(a, b, c) + msIntoDay;
  const [dayFirst, monthFirst] = [dayMs(c, b, a) + msIntoDay, dayMs(c, a, b) + msIntoDay];
  // Dots are written only with the day first.
  return date.includes('.') ? dayFirst : { dayFirst, monthFirst };
}

/** A longer number with other digits is something else, such as Windows' ticks or a date without its dashes. */
function fromEpoch(text: string): number {
  const digits = text.replace(/[.,].*/, '').length;
  if (digits >= 10 && text.startsWith('0')) return Number.NaN;
  const perMs = UNITS_IN_MS[Math.max(10, digits)] ?? Number.NaN;
  const ms = Math.round(Number(text.replace(',', '.')) / perMs);
  return ms < YEAR_2100_MS ? ms : Number.NaN;
}

function msOfClock([, hour, minute, second = '0', half, zoneHours = '0', zoneMinutes = '0']: RegExpExecArray): number {
  const hours = half ? (Number(hour) % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : Number(hour);
  const seconds = Number(second.replace(',', '.'));
  if (hours > 23 || Number(minute) > 59 || seconds >= 61) return Number.NaN;
  const zone = Number(zoneHours) * 60 + Number(zoneMinutes) * (zoneHours.startsWith('-') ? -1 : 1);
  return (hours * 60 + Number(minute) - zone) * 60_000 + Math.round(seconds * 1000);
}

function dayMs(year: string, month: string | number, day: string): number {
  const date = new Date(Date.UTC(Number(year.length === 2 ? `20${year}` : year), Number(month) - 1, Number(day)));
  const isReal =
    [2, 4].includes(year.length) && date.getUTCMonth() === Number(month) - 1 && date.getUTCDate() === Number(day);
  return isReal ? date.getTime() : Number.NaN;
}
