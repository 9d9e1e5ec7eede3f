import { billingStory } from './billing-story.js';
import { busyBillingStory, busyLimitStory, busyLoginStory } from './busy-stories.js';
import { WEATHERS } from './fleet.js';
import { lockoutStory } from './lockout-story.js';
import { settlingStory, slotsStory } from './metering-stories.js';
import { monthStory } from './month-story.js';
import { rateStory } from './rate-story.js';
import { simulate } from './time.js';
import { waveStory } from './wave-story.js';

/** The seed also chooses the weather. */
export async function runSeed(seed) {
  const oneRequestEach = [lockoutStory, rateStory, billingStory, monthStory, settlingStory, slotsStory, waveStory];
  for (const story of [...oneRequestEach, busyBillingStory, busyLimitStory, busyLoginStory]) {
    await simulate(seed, (time) => story(time, WEATHERS[seed % WEATHERS.length]));
  }
}
