import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { type RotationStep, runRotationStep } from '../../src/adapters/secret-rotation.js';

const client = new SecretsManagerClient({});

export function handler(step: RotationStep): Promise<void> {
  return runRotationStep(client, step, Date.now);
}
