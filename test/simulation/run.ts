// `npm run simulate -- [count] [first seed]`
import { runSeed } from './stories.js';

const [count = 1000, first = 0] = process.argv.slice(2).map(Number);
for (let seed = first; seed < first + count; seed++) {
  await runSeed(seed).catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  });
}
console.log(`Ran seeds ${first} to ${first + count - 1}.`);
