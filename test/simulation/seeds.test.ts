import { test } from 'vitest';
import { times } from '../support/world.js';
import { runSeed } from './stories.js';

test.each(times(15, (seed) => seed))('seed %i keeps every guarantee', runSeed);
