// All that a program can rely on. After a deliberate addition, update the report with `npm test -- surface -u`.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../../package.json' with { type: 'json' };
import { routeTable } from '../../src/app/api/routes.js';
import { SETTING_NAMES, toSettings } from '../../src/app/api/settings.js';
import { METRICS } from '../../src/base/metrics.js';
import { createProgram } from '../../src/cli/program.js';

const DECLARATION = /^(?:export )?(?:declare )?(?:type|interface|class|function|const) (\w+).*(?:\n[ }\])].*)*/gm;
const IMPORT = /^(import|export) (?:type )?\{([^}]+)\} from '(\.[^']+)'/gm;

/** The names that a built module declares or takes from our other modules. */
function readModule(file) {
  const source = readFileSync(file.replace(/\.js$/, '.d.ts'), 'utf8').replace(/^ *\/\*\*.*?\*\/\n/gms, '');
  const declared = [...source.matchAll(DECLARATION)].map(([text, name]) => ({
    name,
    text: text.replace(/^(export )?(declare )?/, ''),
    isExported: text.startsWith('export'),
  }));
  const imported = [...source.matchAll(IMPORT)].flatMap(([, verb, names, from]) =>
    names
      .replace(/\btype /g, '')
      .match(/\w+/g)
      .map((name) => ({ name, from: join(dirname(file), from), isExported: verb === 'export' })),
  );
  return [...declared, ...imported];
}

/** Adds a declaration, and every one that it mentions. */
function collect(file, name, declarations) {
  const { from, text } = readModule(file).find((entry) => entry.name === name) ?? {};
  if (from) return collect(from, name, declarations);
  if (!text || declarations.has(text)) return;
  declarations.add(text);
  for (const word of new Set(text.match(/\b[A-Z]\w+/g))) collect(file, word, declarations);
}

function commandLines(command, parent = '') {
  const words = [parent, command.name(), ...command.registeredArguments.map((arg) => `<${arg.name()}>`)];
  const line = words.join(' ').trim();
  return [
    [line, ...command.options.map(({ flags }) => `[${flags}]`)].join(' '),
    ...command.commands.flatMap((child) => commandLines(child, line)),
  ];
}

test('the public surface is as recorded, and has no any', async () => {
  const declarations = new Set();
  const entryPoints = Object.entries(manifest.exports)
    .filter(([, file]) => file.endsWith('.js'))
    .map(([path, file]) => {
      const names = readModule(file).flatMap(({ name, isExported }) => (isExported ? name : []));
      for (const name of names) collect(file, name, declarations);
      return [`${manifest.name}${path.slice(1)}`, names.sort()];
    });
  const report = Object.entries({
    ...Object.fromEntries(entryPoints),
    Commands: commandLines(createProgram({}, undefined)),
    Routes: Object.values(routeTable(toSettings({ mailFrom: 'a@example.com' }))).map(
      ({ method, path }) => `${method} ${path}`,
    ),
    'Stack settings': SETTING_NAMES,
    Metrics: Object.entries(METRICS).map(([name, dimensions]) => [name, ...dimensions].join(' ')),
    Declarations: [...declarations].sort(),
  })
    .map(([title, lines]) => `# ${title}\n\n${lines.join('\n')}\n`)
    .join('\n');
  expect(report).not.toMatch(/\bany\b/);
  await expect(report).toMatchFileSnapshot('public-surface.txt');
});
