// Replays what real Slurm answered in the lab. docs/testing.md says how to record it anew.
import { describe, expect, test } from 'vitest';
import { Answers, RECORDED } from './answers.js';
import * as configurations from './configurations.js';
import { drawConfigurations } from './draw-configurations.js';
import { drawSites } from './draw-requests.js';
import { knownToDiffer } from './known.js';
import * as requests from './requests.js';

/** Where the fixes of only the first sites are recorded. A new recording has all, and ends this. */
const SITES_WITH_FIXES = { 26.05: 1 };

describe.each(Object.entries(RECORDED))('Slurm %s', (release, version) => {
  test('check, its fixes and conf agree with it on over 300 configurations', async () => {
    const answers = new Answers('configurations', release);
    const drawn = drawConfigurations(330, 1, release);
    expect(drawn.length).toBeGreaterThan(300);
    const cases = await Promise.all(drawn.map((one) => configurations.examine(one, version)));
    expect(cases.flatMap((one) => configurations.disagreements(one, answers))).toEqual([]);
    const refused = cases.filter(({ outcomes }) => answers.to(outcomes[0].question).why);
    expect(Math.min(refused.length, cases.length - refused.length)).toBeGreaterThan(80);
  });

  test('fit and its fixes agree with it on 1,000 requests, but for the known ones', async () => {
    const answers = new Answers('requests', release);
    const sites = drawSites(1000, 1).map((site, index) =>
      requests.examine(site, version, index < (SITES_WITH_FIXES[release] ?? Infinity)),
    );
    const cases = (await Promise.all(sites)).flat();
    const differing = requests.differing(cases, answers);
    expect([...differing.keys()], JSON.stringify([...differing], null, 1)).toEqual(
      knownToDiffer(release),
    );
    const accepted = cases.filter(({ questions }) => answers.to(questions[0]) > 0);
    expect(Math.min(accepted.length, cases.length - accepted.length)).toBeGreaterThan(250);
  });
});
