import { createRuntime } from '../../src/app/api/runtime.js';
import { unlockHandler } from '../../src/app/api/unlock.js';

export const handler = unlockHandler(createRuntime(process.env));
