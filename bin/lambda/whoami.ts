import { createRuntime, required } from '../../src/app/api/runtime.js';
import { whoamiHandler } from '../../src/app/api/whoami.js';

export const handler = whoamiHandler(createRuntime(process.env), JSON.parse(required(process.env, 'SERVICE_KEY_IDS')));
