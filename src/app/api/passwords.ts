import { randomBytes, scrypt, timingSafeEqual } from 'node:crypto';

export const MAX_PASSWORD_LENGTH = 1024;

interface Cost {
  /** log2 of scrypt's N. */
  readonly ln: number;
  readonly r: number;
  readonly p: number;
}

/** One of OWASP's equivalent settings. It needs 32 MiB. */
const COST: Cost = { ln: 15, r: 8, p: 3 };
const HASH_BYTES = 32;

/** Checked in place of a missing account's hash, so that both take as long. No password matches it. */
export const DECOY_HASH: string = format(COST, randomBytes(16), randomBytes(HASH_BYTES));

/** A PHC string, whose parameters let old hashes verify after the cost is raised. */
export async function hashPassword(password: string): Promise<string> {
  const salt = randomBytes(16);
  return format(COST, salt, await derive(password, salt, COST));
}

export async function verifyPassword(password: string, stored: string): Promise<boolean> {
  const [, ln, r, p, salt, hash] = /^\$scrypt\$ln=(\d+),r=(\d+),p=(\d+)\$([^$]+)\$([^$]{43})$/.exec(stored) ?? [];
  if (!salt || !hash) throw new Error("A stored password hash is unreadable; reset it with 'user add --replace'.");
  const derived = await derive(password, Buffer.from(salt, 'base64'), { ln: Number(ln), r: Number(r), p: Number(p) });
  return timingSafeEqual(derived, Buffer.from(hash, 'base64'));
}

function format({ ln, r, p }: Cost, salt: Buffer, hash: Buffer): string {
  const encode = (bytes: Buffer): string => bytes.toString('base64').replace(/=+$/, '');
  return `$scrypt$ln=${ln},r=${r},p=${p}$${encode(salt)}$${encode(hash)}`;
}

function derive(password: string, salt: Buffer, { ln, r, p }: Cost): Promise<Buffer> {
  const options = { N: 2 ** ln, r, p, maxmem: 256 * r * 2 ** ln };
  return new Promise((resolve, reject) => {
    // Keyboards differ in how they encode one accented letter.
    scrypt(password.normalize('NFKC'), salt, HASH_BYTES, options, (error, key) =>
      error ? reject(error) : resolve(key),
    );
  });
}
