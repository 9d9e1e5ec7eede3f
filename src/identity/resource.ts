import { LimiterError } from '../base/errors.js';

/** The longest email address. */
export const MAX_RESOURCE_LENGTH = 320;

/** Counts code points, as people count characters, without walking a huge input. */
export function isLongerThan(value: string, max: number): boolean {
  return value.length > max && (value.length > max * 2 || [...value].length > max);
}

/**
 * The one spelling of a name that a lockout counts under. Look accounts up with it too: a spelling that
 * your lookup accepts and this function keeps apart would get a counter of its own.
 *
 * @example
 * normalizeResource(' Alice@Example.org'); // 'alice@example.org'
 */
export function normalizeResource(resource: unknown, options: { readonly caseSensitive?: boolean } = {}): string {
  // The value itself stays out of these messages: it may be a password typed into the wrong field.
  if (typeof resource !== 'string') throw invalidResource(resource);
  if (isLongerThan(resource, MAX_RESOURCE_LENGTH)) throw invalid('too long');
  // Most names are plain ASCII, which needs no Unicode rules.
  if (/^[!-~]+$/.test(resource)) return options.caseSensitive ? resource : resource.toLowerCase();
  const composed = resource.normalize('NFKC');
  const normal = (options.caseSensitive ? composed : foldCase(composed)).trim();
  if (normal === '') throw invalid('blank');
  if (isLongerThan(normal, MAX_RESOURCE_LENGTH)) throw invalid('too long once normalised');
  return normal;
}

// JavaScript has no case folding. The round trip unites what lower-casing alone keeps apart, such as ẞ, ß and ss.
function foldCase(value: string): string {
  return value.toLowerCase().toUpperCase().toLowerCase().normalize('NFKC');
}

/** For a value that is not a string. */
export function invalidResource(value: unknown): LimiterError {
  return invalid(value === undefined || value === null ? 'missing' : 'not a string');
}

/**
 * The name as given, if it differs from its normal form by more than ASCII case and outer spaces. An app may keep
 * such a spelling as an account of its own, as `admın` beside `admin`.
 */
export function unusualSpelling(given: string, normal: string): string | undefined {
  if (given === normal) return undefined;
  const plain = (name: string): string => name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  const spelling = plain(given.replace(/^[ \t\r\n]+|[ \t\r\n]+$/g, ''));
  return spelling === plain(normal) ? undefined : spelling;
}

function invalid(what: string): LimiterError {
  return new LimiterError(
    'INVALID_RESOURCE',
    `the name is ${what}; give a string of 1 to ${MAX_RESOURCE_LENGTH} characters.`,
  );
}
