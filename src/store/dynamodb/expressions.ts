// Each change as one conditional update. Only fixed names and window numbers go into the expression itself.
// `#ttl` and `#partition` stand for the table's own names, which may be reserved words.
import type { Adjust, Change, Item, Replace, Spend } from '../contract.js';
import { type Value, windowAttribute } from './format.js';

export interface Update {
  readonly UpdateExpression: string;
  readonly ConditionExpression?: string;
  readonly ExpressionAttributeValues: Record<string, Value | undefined>;
}

const SET_TTL = 'SET #ttl = :ttl';

export function toUpdate(change: Change): Update {
  switch (change.kind) {
    case 'reserve':
      return {
        UpdateExpression: `ADD tokens :tokens ${SET_TTL}`,
        // The first alternative makes it safe for the SDK to resend.
        ConditionExpression: [
          'contains(tokens, :token) OR (attribute_not_exists(tokens) OR size(tokens) < :capacity)',
          'attribute_not_exists(lockedUntil)',
          '(attribute_not_exists(strikes) OR #ttl > :now)',
        ].join(' AND '),
        ExpressionAttributeValues: {
          ':token': change.token,
          ':tokens': new Set([change.token]),
          ':capacity': change.capacity,
          ':now': change.nowSeconds,
          ':ttl': change.expiresAtSeconds,
        },
      };
    case 'lock':
      return {
        UpdateExpression: `${SET_TTL}, lockedUntil = :until`,
        ConditionExpression: 'tokens = :tokens AND (attribute_not_exists(lockedUntil) OR lockedUntil = :until)',
        ExpressionAttributeValues: {
          ':tokens': new Set(change.tokens),
          ':until': change.lockedUntilMs,
          ':ttl': change.expiresAtSeconds,
        },
      };
    case 'release':
      return {
        UpdateExpression: `DELETE tokens :tokens REMOVE lockedUntil${change.forgetStrikes ? ', strikes' : ''}`,
        ConditionExpression: 'contains(tokens, :token)',
        ExpressionAttributeValues: { ':token': change.token, ':tokens': new Set(change.tokens) },
      };
    case 'replace':
      return replace(change);
    case 'spend':
      return spend(change);
    case 'adjust':
      return change.amount >= 0
        ? addToWindow(change)
        : addToWindow(change, `${windowAttribute(change.window)} >= :least`, { ':least': -change.amount });
    case 'publish':
      return {
        UpdateExpression: 'SET policy = :policy, version = :version',
        // In a shared table, an item under this key that holds no policy is someone else's.
        ConditionExpression: `${change.version === 1 ? 'attribute_not_exists(#partition) OR ' : ''}attribute_exists(policy) AND version = :before`,
        ExpressionAttributeValues: {
          ':policy': change.policy,
          ':version': change.version,
          ':before': change.version - 1,
        },
      };
  }
}

function failureAttributes({ tokens, lockedUntilMs, strikes }: Item): [string, Value | undefined][] {
  return Object.entries({ tokens: tokens && new Set(tokens), lockedUntil: lockedUntilMs, strikes });
}

function replace({ expected, item }: Replace): Update {
  const values: Update['ExpressionAttributeValues'] = { ':ttl': item.expiresAtSeconds };
  const equals = (name: string, placeholder: string, value: Value): string => {
    values[placeholder] = value;
    return `${name} = ${placeholder}`;
  };
  const conditions = failureAttributes(expected).map(([name, value]) =>
    value === undefined ? `attribute_not_exists(${name})` : equals(name, `:old_${name}`, value),
  );
  const next = failureAttributes(item);
  const sets = next.flatMap(([name, value]) => (value === undefined ? [] : equals(name, `:${name}`, value)));
  const removals = next.flatMap(([name, value]) => (value === undefined ? name : []));
  return {
    UpdateExpression: [SET_TTL, ...sets].join(', ') + remove(removals),
    ConditionExpression: conditions.join(' AND '),
    ExpressionAttributeValues: values,
  };
}

// Written as what must not hold: a comparison with a missing count is false, which makes that count zero.
function spend(change: Spend): Update {
  const [previous, current, next] = [-1, 0, 1].map((offset) => windowAttribute(change.window + offset));
  const aboveStairs = change.bounds.map((_, step) =>
    step === 0 ? `${current} > :c0` : `${previous} > :p${step - 1} AND ${current} > :c${step}`,
  );
  const forbidden = [...aboveStairs, `${previous} > :p${change.bounds.length - 1}`, `attribute_exists(${next})`];
  const values = change.bounds.flatMap((bound, step) => [
    [`:p${step}`, bound.previous],
    [`:c${step}`, bound.current],
  ]);
  return addToWindow(change, `NOT (${forbidden.join(' OR ')})`, Object.fromEntries(values));
}

function addToWindow(change: Spend | Adjust, condition?: string, values: Record<string, number> = {}): Update {
  const drops = change.dropWindows.map(windowAttribute);
  return {
    UpdateExpression: `ADD ${windowAttribute(change.window)} :amount ${SET_TTL}${remove(drops)}`,
    ConditionExpression: condition,
    ExpressionAttributeValues: { ...values, ':amount': change.amount, ':ttl': change.expiresAtSeconds },
  };
}

function remove(attributes: readonly string[]): string {
  return attributes.length > 0 ? ` REMOVE ${attributes.join(', ')}` : '';
}
