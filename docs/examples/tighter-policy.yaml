login:
  pair: { maxFailures: 3, lockFor: [15m, 1h] }
  address: { by: ip, maxFailures: 10, window: 15m, lockFor: 1h, mode: enforce }
