// How `--local` finds the `npm start` of the same folder: each run leaves a file named after its process.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { StackOutputs } from '../outputs.js';

export const LOCAL_ACCOUNT = {
  region: 'us-east-1',
  credentials: { accessKeyId: 'local', secretAccessKey: 'local' },
  // The developer's own AWS config could otherwise send the SDK to the metadata service, or refuse the endpoint.
  defaultsMode: 'standard',
  useFipsEndpoint: false,
  useDualstackEndpoint: false,
} as const;

export interface LocalRun {
  readonly dynamoEndpoint: string;
  readonly secretsEndpoint: string;
  readonly outputs: StackOutputs;
}

/** Returns the function that takes the announcement back. */
export function announceLocalRun(folder: string, { dynamoEndpoint, secretsEndpoint, outputs }: LocalRun): () => void {
  const file = join(folder, '.local', `${process.pid}.json`);
  mkdirSync(join(folder, '.local'), { recursive: true });
  writeFileSync(file, JSON.stringify({ dynamoEndpoint, secretsEndpoint, outputs }));
  return () => rmSync(file, { force: true });
}

/** The latest run that is still alive or, given a port, the one that serves it. */
export function findLocalRun(folder: string, port?: string): LocalRun | undefined {
  const directory = join(folder, '.local');
  const runs: LocalRun[] = (existsSync(directory) ? readdirSync(directory) : [])
    .filter((name) => /^\d+\.json$/.test(name) && isAlive(Number.parseInt(name, 10)))
    .map((name) => join(directory, name))
    .sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs)
    .map((file) => JSON.parse(readFileSync(file, 'utf8')));
  return runs.find(({ outputs }) => port === undefined || (outputs.Url && new URL(outputs.Url).port === port));
}

function isAlive(pid: number): boolean {
  try {
    // Signal 0 only asks.
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}
