import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../base/errors.js';
import { badInput, CliError } from './failures.js';

/** Decodes as a browser does: by the byte order mark if there is one, and otherwise as UTF-8. A `.gz` is unpacked first. */
export function readTextFile(file: string, folder: string, maxMegabytes: number): string {
  const overLimit = `over the limit of ${maxMegabytes} MB; give a smaller file`;
  try {
    const path = resolve(folder, file);
    const megabytes = Math.ceil(statSync(path).size / 1e6);
    if (megabytes > maxMegabytes) throw badInput(`${file} is ${megabytes} MB, ${overLimit}.`);
    const stored = readFileSync(path);
    const bytes = /\.gz$/i.test(file) ? gunzipSync(stored, { maxOutputLength: maxMegabytes * 1e6 }) : stored;
    return legacyHookDecode(bytes, 'utf-8');
  } catch (error) {
    if (error instanceof CliError) throw error;
    if (error instanceof RangeError) throw badInput(`${file} unpacks to ${overLimit}.`);
    throw badInput(`${file} cannot be read (${messageOf(error)}); check the path, and that the file is whole.`);
  }
}
