// check and conf against real Slurm. With RECORD=1 it asks all that test/differential replays.
import { describe, expect, test } from 'vitest';
import { Answers, RECORDED } from '../differential/answers.js';
import { disagreements, examine } from '../differential/configurations.js';
import { drawConfigurations, GUEST } from '../differential/draw-configurations.js';
import { askSlurmd, SET_UP } from './ask-slurmd.js';
import { useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const { RECORD } = process.env;
const COUNT = Number(process.env.DRAWS ?? (RECORD ? 330 : 12));
const SEED = Number(process.env.SEED ?? (RECORD ? 1 : 2));

describe.each(RELEASES)('Slurm $name', (target) => {
  const guest = useGuest(target, GUEST);

  test(
    `check, its fixes and conf agree with it on ${COUNT} configurations`,
    async () => {
      await guest.run(SET_UP);
      const { release } = target;
      const drawn = drawConfigurations(COUNT, SEED, release);
      const cases = await Promise.all(drawn.map((one) => examine(one, RECORDED[release])));
      const answers = new Answers(RECORD && 'configurations', release);
      const questions = cases.flatMap(({ outcomes }) => outcomes.map(({ question }) => question));
      await answers.learn(questions, (some) => askSlurmd(guest, release, some), 60);
      expect(cases.flatMap((one) => disagreements(one, answers))).toEqual([]);
    },
    240_000 + COUNT * 10_000,
  );
});
