import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { PAGES } from '../support/docs.js';

function exists(page, link) {
  const [path, anchor] = link.split('#');
  const file = path ? join(dirname(page), path) : page;
  const isPacked = ['README.md', 'LICENSE', ...manifest.files].includes(file.split('/')[0]);
  if (!isPacked) return false;
  if (!anchor || !existsSync(file)) return existsSync(file);
  const headings = readFileSync(file, 'utf8').match(/(?<=^#+ ).+/gm);
  return headings.some(
    (heading) =>
      anchor ===
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
  );
}

test('every link within the docs leads somewhere, in the packed package too', () => {
  const links = PAGES.flatMap((page) =>
    (readFileSync(page, 'utf8').match(/(?<=\]\()(?!http)[^)]+/g) ?? []).map((link) => [page, link]),
  );
  expect(links.length).toBeGreaterThan(10);
  expect(links.filter(([page, link]) => !exists(page, link))).toEqual([]);
});
