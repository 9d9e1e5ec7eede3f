import { meHandler } from '../../src/app/api/me.js';
import { createRuntime } from '../../src/app/api/runtime.js';

export const handler = meHandler(createRuntime(process.env));
