// Prints the tables of docs/benchmarks.md. `--chart <file>` also draws its chart.
import '../support/offline.js';
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { compareColdStarts } from './cold-start.js';
import { startEngine } from './engine.js';
import { costsOfLogin } from './reference-login.js';
import { chart, comparison, table } from './report.js';
import { compareScales } from './scale.js';
import { compareWorkloads, costsOfMetering } from './workloads.js';

const { values: options } = parseArgs({ options: { chart: { type: 'string' } } });
console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}. This takes about six minutes.\n`);

// First, while no other garbage is on the heap.
console.log(comparison(['Scale', 'Large', 'Small'], await compareScales()));

const engine = await startEngine();
const workloads = await compareWorkloads(engine);
console.log(comparison(['Over 8 instances', 'Ours', 'Peer'], workloads));
console.log(table(['Metering', 'Writes', 'Reads'], await costsOfMetering(engine)));
const coldStarts = await compareColdStarts(engine);
console.log(comparison(['A guarded handler', 'Ours', 'Other'], coldStarts));
const costColumns = ['Writes', 'Reads', 'ms', 'DynamoDB $', 'Lambda and logs $', 'Gateway and WAF $', '$ a million'];
console.log(table(['POST /login', ...costColumns], await costsOfLogin(engine)));
engine.stop();

if (options.chart) writeFileSync(options.chart, chart([...workloads, coldStarts[0]]));
