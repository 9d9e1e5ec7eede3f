import { meHandler } from '../../src/api/me.js';
import { createRuntime } from '../../src/api/runtime.js';

export const handler = meHandler(createRuntime(process.env));
