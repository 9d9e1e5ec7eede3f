// Prints the tables of docs/benchmarks.md. `--chart <file>` also draws its chart.
import '../support/offline.js';
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { compareColdStarts } from './cold-start.js';
import { ours, peer } from './contenders.js';
import { startEngine } from './engine.js';
import { overheadOfGuards } from './guards.js';
import { costsOfLogin } from './reference-login.js';
import { chart, comparison, jobTable, table } from './report.js';
import { compareScales } from './scale.js';
import { compareJobs, costsOfMetering, mostInAMinute } from './workloads.js';

const { values: options } = parseArgs({ options: { chart: { type: 'string' } } });
console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}. This takes about five minutes.\n`);

// First, while no other garbage is on the heap.
console.log(comparison(['Scale', 'Large', 'Small'], await compareScales()));

console.log(table(['CPU, µs', 'No guard', 'A rate limit adds', 'A lockout adds'], await overheadOfGuards()));

const engine = await startEngine();
const jobs = await compareJobs(engine);
console.log(jobTable(jobs));
const most = [await mostInAMinute(engine, ours), await mostInAMinute(engine, peer)];
console.log(`Under a limit of 100 a minute, the most admitted in any 60 s: ${most[0]}, and by the peer ${most[1]}.\n`);
console.log(table(['Metering', 'Write units', 'Read units'], await costsOfMetering(engine)));
console.log(comparison(['Cold start', 'Ours', 'Peer'], await compareColdStarts(engine)));
const costColumns = [
  'Write units',
  'Read units',
  'ms',
  'DynamoDB $',
  'Lambda and logs $',
  'Gateway and WAF $',
  '$ a million',
];
console.log(table(['POST /login', ...costColumns], await costsOfLogin(engine)));
engine.stop();

if (options.chart) writeFileSync(options.chart, chart(jobs.map(({ label, units }) => ({ label, values: units }))));
