// Test files share their modules, so each mock is undone when its test ends.
import crypto from 'node:crypto';
import { syncBuiltinESMExports } from 'node:module';
import { mockClient } from 'aws-sdk-client-mock';
import { onTestFinished, vi } from 'vitest';

export function mockService(Client) {
  const mock = mockClient(Client);
  onTestFinished(() => mock.restore());
  return mock;
}

/** Records the cost that is asked for, and hashes at the lowest. */
export function cheapenScrypt() {
  const { scrypt } = crypto;
  const spy = vi.spyOn(crypto, 'scrypt');
  spy.mockImplementation((password, salt, length, _cost, done) => scrypt(password, salt, length, { N: 2 }, done));
  syncBuiltinESMExports();
  onTestFinished(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
  return spy;
}
