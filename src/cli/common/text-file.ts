import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { messageOf } from '../../base/errors.js';
import { badInput, CliError } from './failures.js';

/** Decodes as a browser does: by the byte order mark if there is one, and otherwise as UTF-8. */
export function readTextFile(file: string, folder: string, maxMegabytes: number): string {
  try {
    const path = resolve(folder, file);
    const megabytes = Math.ceil(statSync(path).size / 1e6);
    if (megabytes > maxMegabytes) {
      throw badInput(`${file} is ${megabytes} MB, over the limit of ${maxMegabytes} MB; give a smaller file.`);
    }
    return legacyHookDecode(readFileSync(path), 'utf-8');
  } catch (error) {
    throw error instanceof CliError ? error : badInput(`${file} cannot be read (${messageOf(error)}); check the path.`);
  }
}
