import { createRuntime, required } from '../../src/api/runtime.js';
import { whoamiHandler } from '../../src/api/whoami.js';

export const handler = whoamiHandler(createRuntime(process.env), JSON.parse(required(process.env, 'SERVICE_KEY_IDS')));
