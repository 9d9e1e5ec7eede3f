// Stands between the real SDK and dynalite: counts requests, injects faults, and returns the old item of a failed
// condition, as DynamoDB does and dynalite does not.
import { Agent, createServer, request as httpRequest } from 'node:http';
import { setTimeout } from 'node:timers/promises';
import { listen, readBody } from '../../src/app/local/loopback.js';

const JSON_TYPE = { 'Content-Type': 'application/x-amz-json-1.0' };

/** DynamoDB's limit, which dynalite does not have. */
const MAX_EXPRESSION_BYTES = 4096;

const answer = (status, type, members = {}) => {
  const body = JSON.stringify({ __type: `com.amazonaws.dynamodb.v20120810#${type}`, message: type, ...members });
  return (response) => response.writeHead(status, JSON_TYPE).end(body);
};
const throttled = (reason) => answer(400, 'ThrottlingException', { throttlingReasons: [{ reason }] });

/** Each takes the place of the engine's reply. `forward` lets the request reach the engine first. */
const FAULTS = {
  hang: () => {},
  reset: (response) => response.socket.resetAndDestroy(),
  error500: answer(500, 'InternalServerError'),
  stalledBody: (response) => response.writeHead(200, { ...JSON_TYPE, 'Content-Length': 100 }).write('{'),
  hotKey: throttled('TableWriteKeyRangeThroughputExceeded'),
  tableThrottle: throttled('TableWriteMaxOnDemandThroughputExceeded'),
  transaction: answer(400, 'TransactionConflictException'),
  otherRegion: answer(409, 'ReplicatedWriteConflictException'),
  tooLong: answer(400, 'ValidationException', { message: 'Expression size has exceeded the maximum allowed size' }),
  accessDenied: answer(400, 'AccessDeniedException'),
  lostReply: (response, forward) => forward().then(() => response.socket.resetAndDestroy()),
};

export async function startProxy(engineUrl, { delayMs = 0 } = {}) {
  const agent = new Agent({ keepAlive: true });
  const turns = new Map();

  const send = ({ 'content-length': _, ...headers }, action, input) =>
    new Promise((resolve, reject) => {
      const options = { method: 'POST', agent, headers: { ...headers, 'x-amz-target': `DynamoDB_20120810.${action}` } };
      httpRequest(engineUrl, options, async (reply) => resolve([reply.statusCode, await readBody(reply)]))
        .on('error', reject)
        .end(JSON.stringify(input));
    });

  async function sendWithOldItem(headers, action, input) {
    const [status, body] = await send(headers, action, input);
    if (!input.ReturnValuesOnConditionCheckFailure || !body.includes('ConditionalCheckFailed')) return [status, body];
    const [, old] = await send(headers, 'GetItem', { TableName: input.TableName, Key: input.Key });
    return [status, JSON.stringify({ ...JSON.parse(body), ...JSON.parse(old) })];
  }

  // One write at a time for each key, or the item read afterwards might not be the one that failed the condition.
  function inTurn(key, work) {
    const turn = (turns.get(key) ?? Promise.resolve()).then(work, work);
    turns.set(key, turn);
    return turn.finally(() => turns.get(key) === turn && turns.delete(key));
  }

  const proxy = {
    calls: [],
    /** How many calls it has received and not yet dealt with. */
    pending: 0,
    /** A name from FAULTS, promises to wait for as `{ beforeArrival, beforeReply }`, or a function from the call to one. */
    fault: undefined,
    /** The calls that `work` causes. */
    async callsOf(work) {
      const before = proxy.calls.length;
      await work();
      return proxy.calls.slice(before);
    },
  };

  const server = createServer(async (request, response) => {
    proxy.pending += 1;
    try {
      const action = request.headers['x-amz-target'].split('.')[1];
      const input = JSON.parse(await readBody(request));
      const call = { action, input, port: request.socket.remotePort, startedAt: performance.now() };
      proxy.calls.push(call);
      const key = JSON.stringify(input.Key);
      const forward = () => inTurn(key, () => sendWithOldItem(request.headers, action, input));
      const fault = typeof proxy.fault === 'function' ? proxy.fault(call) : proxy.fault;
      if (delayMs) await setTimeout(delayMs);
      const expressions = [input.UpdateExpression, input.ConditionExpression];
      if (expressions.some((text) => text?.length > MAX_EXPRESSION_BYTES)) return FAULTS.tooLong(response);
      if (typeof fault === 'string') return await FAULTS[fault](response, forward);
      await fault?.beforeArrival;
      const [status, body] = await forward();
      await fault?.beforeReply;
      Object.assign(call, { reply: body, endedAt: performance.now() });
      response.writeHead(status, JSON_TYPE).end(body);
    } catch {
      response.destroy();
    } finally {
      proxy.pending -= 1;
    }
  });
  // The SDK would otherwise meet sockets that the server closed while a slow test was busy.
  server.keepAliveTimeout = 0;
  const { url, close } = await listen(server);
  return Object.assign(proxy, { url, close: () => close().then(() => agent.destroy()) });
}

/** Faults the next calls in turn, and then no more. */
export function inSequence(...faults) {
  return () => faults.shift();
}
