import { longest, type Refusal, refusal } from '../base/refusal.js';
import { reasonFor, type Visit } from '../store/resilient/visit.js';
import { rationRule } from './derived-rules.js';
import type { Place } from './place.js';
import type { Rule } from './rules.js';
import type { Verdict } from './verdict.js';
import type { Visitor } from './visitor.js';

/** What stands in an attempt's way. */
export interface Obstacles {
  readonly refusal?: Refusal;
  /** A rule in challenge mode has tripped. */
  readonly challenge?: Refusal;
  /** The device token is revoked, or has used up its locks. */
  readonly isVoid?: boolean;
}

/** What one counter said. */
interface Finding {
  readonly rule: Rule;
  readonly state: Verdict['state'] | 'unavailable';
  readonly untilMs?: number;
}

/** Takes one attempt's places under a list of rules, which has the narrowest first. */
export class Reservation {
  /** A familiar address gives some up, and a tripped rule in ration mode adds one. */
  places: readonly Place[];

  constructor(
    private readonly visitor: Visitor,
    private readonly visit: Visit,
    private readonly rules: readonly Rule[],
    private readonly now: () => number,
    deviceId?: string,
  ) {
    this.places = rules.map((rule) => visitor.placeUnder(rule, deviceId));
  }

  /** Whether this instance last saw one of the counters closed. */
  seemsClosed(): boolean {
    return this.#deciding().some((place) => place.seemsClosed(this.visit));
  }

  /** Finds the locks without a write. What cannot be read is left for `take` to find out about. */
  async look(): Promise<Obstacles> {
    const [narrowest] = this.#deciding();
    const findings = await this.#findLocks(this.#deciding());
    // A wider lock refuses only a stranger, and it takes the narrowest counter to tell who is one.
    if (!narrowest || findings[0]?.rule !== narrowest.rule) return {};
    const isStranger = await this.visitor.isFamiliar(narrowest).then(
      (isFamiliar) => !isFamiliar,
      () => false,
    );
    if (!isStranger) return this.#obstaclesIn(findings.filter(({ rule }) => !isWide(rule)));
    return this.#obstaclesIn([...findings, ...(await this.#findLocks(this.#rationsFor(findings)))]);
  }

  /** Reserves under the narrowest rule before the wider ones, so that a locked client spends nothing of those. */
  async take(): Promise<Obstacles> {
    const [narrowest] = this.#deciding();
    if (!narrowest) return {};
    const first = await this.#reserveNarrowest(narrowest);
    const wider = this.#deciding().slice(1);

    const { refusal } = this.#obstaclesIn([first]);
    if (refusal) {
      // Another rule may be locked for longer, and only the longest wait is true.
      const others = refusal.reason === 'locked' ? await this.#findLocks(wider) : [];
      return this.#obstaclesIn([first, ...others, ...(await this.#findLocks(this.#rationsFor(others)))]);
    }
    const findings = [first, ...(await this.#reserveAll(wider))];
    const rations = this.#rationsFor(findings);
    this.places = [...this.places, ...rations];
    return this.#obstaclesIn([...findings, ...(await this.#reserveAll(rations))]);
  }

  /** Gives back every place, for an attempt that does not go ahead. */
  async withdraw(): Promise<void> {
    await Promise.all(this.places.map((place) => place.withdraw(this.visit)));
  }

  /** A shadow rule cannot refuse, so it is left until the settlement. A device's is not, because it can be used up. */
  #deciding(): Place[] {
    return this.places.filter(({ rule }) => rule.mode !== 'shadow' || rule.by === 'device');
  }

  /** A place in this address's ration, for each rule in ration mode that has tripped. */
  #rationsFor(findings: readonly Finding[]): Place[] {
    return findings
      .filter(({ rule, state }) => rule.mode === 'ration' && (state === 'locked' || state === 'busy'))
      .map(({ rule, untilMs }) => this.visitor.placeUnder(rationRule(rule, this.rules, untilMs)));
  }

  /** Its reply also shows whether the address is familiar, and so whether the wide rules apply. */
  async #reserveNarrowest(place: Place): Promise<Finding> {
    this.visitor.prepareFor(place);
    const finding = await this.#reserve(place);
    try {
      if (await this.visitor.isFamiliar(place)) this.places = this.places.filter(({ rule }) => !isWide(rule));
      return finding;
    } catch (error) {
      return finding.state === 'open' ? { rule: place.rule, state: reasonFor(error) } : finding;
    }
  }

  #reserveAll(places: readonly Place[]): Promise<Finding[]> {
    return Promise.all(places.map((place) => this.#reserve(place)));
  }

  async #reserve(place: Place): Promise<Finding> {
    const { rule } = place;
    try {
      return { rule, ...(await (rule.mode === 'shadow' ? place.look(this.visit) : place.reserve(this.visit))) };
    } catch (error) {
      return { rule, state: reasonFor(error) };
    }
  }

  /** A counter that is only busy, or cannot be read, is left for the reservation to find out about. */
  async #findLocks(places: readonly Place[]): Promise<Finding[]> {
    const verdicts = await Promise.allSettled(places.map((place) => place.look(this.visit)));
    return places.flatMap(({ rule }, index) => {
      const verdict = verdicts[index];
      return verdict?.status === 'fulfilled' && verdict.value.state !== 'busy' ? { rule, ...verdict.value } : [];
    });
  }

  #obstaclesIn(findings: readonly Finding[]): Obstacles {
    const refusals: Refusal[] = [];
    const challenges: Refusal[] = [];
    for (const { rule, state, untilMs } of findings) {
      if (state === 'revoked') return { isVoid: true };
      if (state === 'open') continue;
      const waitMs = untilMs && untilMs - this.now();
      if (rule.mode === 'enforce' || state === 'unavailable') refusals.push(refusal(state, rule.name, waitMs));
      else if (rule.mode === 'challenge') challenges.push(refusal('challenge', rule.name, waitMs));
    }
    return { refusal: longest(refusals), challenge: challenges[0] };
  }
}

function isWide({ by }: Rule): boolean {
  return by === 'ip' || by === 'resource';
}
