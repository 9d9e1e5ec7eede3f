import { App } from 'aws-cdk-lib';
import { addLoginStack } from '../lib/app/app.js';
import { LimiterError } from '../src/index.js';

try {
  addLoginStack(new App());
} catch (error) {
  if (!(error instanceof LimiterError)) throw error;
  console.error(error.message);
  process.exit(2);
}
