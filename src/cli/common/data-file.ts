import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import { LimiterError, messageOf } from '../../base/errors.js';
import { badInput } from './failures.js';
import { readTextFile } from './text-file.js';

// Several times the largest policy, which leaves room for comments and wide encodings.
const MAX_MEGABYTES = 2;

/** Reads JSON or YAML as editors save it. An error from `interpret` is given the line of the value it names. */
export function readDataFile<T>(file: string, folder: string, interpret: (data: unknown) => T): T {
  const source = tidy(readTextFile(file, folder, MAX_MEGABYTES));
  const lineCounter = new LineCounter();
  const document = parseDocument(source, { lineCounter, prettyErrors: false });
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;

  const curlyQuote = /^[^#\n]*[“”‘’]/m.exec(source);
  if (curlyQuote) throw badInput(`${at(curlyQuote.index)}: this line has curly quotes; use straight ones.`);
  const [syntaxError] = document.errors;
  if (syntaxError) throw badInput(`${at(syntaxError.pos[0])}: ${syntaxError.message}; the file must be JSON or YAML.`);
  if (document.contents === null) throw badInput(`${file} is empty; write {} to say that it sets nothing.`);
  visit(document, {
    Scalar(_, { value, source: typed = '', range }) {
      if (typeof value !== 'number' || !/^[1-9]\d{0,2}\.\d{3}$/.test(typed)) return;
      throw badInput(`${at(range?.[0] ?? 0)}: ${typed} would be read as ${value}; write it without the dot.`);
    },
  });
  let data: unknown;
  try {
    data = document.toJS();
    // An alias inside its own anchor would never end.
    JSON.stringify(data);
  } catch (error) {
    throw badInput(
      `${file} has aliases that cannot be expanded (${messageOf(error).split('\n')[0]}); write the values out.`,
    );
  }
  try {
    return interpret(data);
  } catch (error) {
    if (!(error instanceof LimiterError)) throw error;
    throw badInput(`${at(offsetOf(document.contents, error.path))}: ${error.detail}`);
  }
}

// Line endings, the invisible characters of text pasted from a page, and the comments that editors allow in JSON.
function tidy(source: string): string {
  return source
    .replace(/\r\n?/g, '\n')
    .replace(/[\u00a0\u202f]/g, ' ')
    .replace(/[\u200b\ufeff]/g, '')
    .replace(/(^|\s)\/\/.*/gm, '$1');
}

/** Of the deepest part of the path that the file has. */
function offsetOf(node: unknown, [name, ...rest]: readonly string[]): number {
  const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && String(key.value) === name) : undefined;
  const child = isSeq(node) ? node.items[Number(name)] : pair?.value;
  if (child && rest.length > 0) return offsetOf(child, rest);
  return [pair?.key, child, node].find(isNode)?.range?.[0] ?? 0;
}
