import express, { type Request } from 'express';
import { rateLimitGuard } from 'lambda-limiter/express';

const guard = rateLimitGuard([], { key: (req: Request<{ id: string }>) => req.params.id });
express().get('/:id', guard, (req, res) => {
  res.send(req.params.id.toUpperCase());
});
