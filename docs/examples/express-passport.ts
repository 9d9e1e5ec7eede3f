// An Express site on Lambda whose sign-in form is checked by passport-local. Every answer to the form is a redirect.
import express from 'express';
import { createLockout, type LimiterOptions } from 'lambda-limiter';
import { lockoutGuard } from 'lambda-limiter/express';
import passport from 'passport';
import { Strategy } from 'passport-local';
import serverless from 'serverless-http';

export function passportSite(
  options: Omit<LimiterOptions, 'name'>,
  passwordIsRight: (username: string, password: string) => Promise<boolean>,
): ReturnType<typeof serverless> {
  const local = new Strategy((username, password, done) => {
    passwordIsRight(username, password).then((isRight) => done(null, isRight && { username }), done);
  });
  const guard = lockoutGuard(createLockout({ ...options, name: 'login' }), {
    resource: (req) => req.body?.username,
    // Both answers have one status, so the route settles a success itself. Anything else is a failure.
    outcome: () => 'failure',
    onRefused: ({ retryAfterSeconds }, req) => req.res?.redirect(`/login?wait=${retryAfterSeconds}`),
  });

  const authenticate = passport.authenticate(local, { session: false, failureRedirect: '/login?wrong' });
  const app = express();
  app.post('/login', express.urlencoded({ extended: false }), guard, authenticate, async (req, res) => {
    await guard.settle(req, 'success');
    res.redirect('/account');
  });
  return serverless(app);
}
