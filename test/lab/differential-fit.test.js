// fit against real Slurm. With RECORD=1 it asks all that test/differential replays.
import { describe, expect, test } from 'vitest';
import { Answers, RECORDED } from '../differential/answers.js';
import { drawSites } from '../differential/draw-requests.js';
import { knownToDiffer } from '../differential/known.js';
import { differing, examine } from '../differential/requests.js';
import { acceptedRequests } from '../doctor/draw-jobs.js';
import { askSbatch, SET_UP } from './ask-sbatch.js';
import { useGuest } from './guest.js';
import { RELEASES } from './targets.js';

const { RECORD } = process.env;
const COUNT = Number(process.env.DRAWS ?? (RECORD ? 1000 : 60));
const SEED = Number(process.env.SEED ?? 1);

describe.each(RELEASES)('Slurm $name', (target) => {
  const guest = useGuest(target, { shape: '1x2x1' });

  const ask = (questions) => askSbatch(guest, target.release, questions);

  test(
    `fit and its fixes agree with sbatch on ${COUNT} requests`,
    async () => {
      await guest.run(SET_UP);
      const sites = drawSites(COUNT, SEED).map((site) => examine(site, RECORDED[target.release]));
      const cases = (await Promise.all(sites)).flat();
      const answers = new Answers(RECORD && 'requests', target.release);
      await answers.learn(
        cases.flatMap(({ questions }) => questions),
        ask,
        300,
      );
      const known = SEED === 1 ? knownToDiffer(target.release) : [];
      expect([...differing(cases, answers)].filter(([place]) => !known.includes(place))).toEqual(
        [],
      );
    },
    240_000 + COUNT * 2000,
  );

  test('sbatch accepts the fixes that fit offers where partitions have several kinds of node', async () => {
    await guest.run(SET_UP);
    const questions = await acceptedRequests(RECORDED[target.release]);
    const answers = await ask(questions);
    const refused = questions
      .map((question, index) => ({ ...question, answer: answers[index] }))
      .filter(({ answer }) => typeof answer !== 'number');
    expect(questions.length).toBeGreaterThan(12);
    expect(refused).toEqual([]);
  });
});
