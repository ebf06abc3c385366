// test/lab/differential-fit.test.js puts fixes of the same draw to real Slurm.
import { expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { dice } from '../differential/dice.js';
import { drawJob, drawSite, plainestFor, workIn } from './draw-jobs.js';
import { afterFix, siteFrom } from './sites.js';

const SITES = Number(process.env.DRAWS ?? 12);

test(
  'each fix fits, and keeps the work whenever any request for that work fits',
  async () => {
    const seen = { kept: 0, lost: 0 };
    for (const seed of range(SITES)) {
      const die = dice(`fixes/${seed}`);
      const { slurmConf, partitions } = drawSite(die);
      const site = await siteFrom(slurmConf);
      for (const job of range(15).map(() => drawJob(die))) {
        const { fits, fixes, fitsIn } = site.fit(job);
        if (fits) continue;
        const asked = workIn(job);
        const context = `${slurmConf}\n${job}`;
        expect(fixes.length, context).toBeLessThanOrEqual(3);
        const elsewhere = partitions.filter((name) => site.runs(`${job} -p ${name}`));
        expect(fitsIn.toSorted(), context).toEqual(elsewhere);
        for (const { fix, keepsWork, leaves } of fixes) {
          const fixed = afterFix(job, fix);
          const kept = workIn(fixed);
          const keeps =
            kept.tasks === asked.tasks && kept.gpus >= asked.gpus && kept.memory >= asked.memory;
          expect(site.runs(fixed), `${context}\n${fix}`).toBe(true);
          expect(keepsWork, `${context}\n${fix}`).toBe(keeps);
          expect(keeps || leaves !== undefined, `${context}\n${fix}`).toBe(true);
          expect(kept.gpus > 0, `${context}\n${fix}`).toBe(asked.gpus > 0);
        }
        const allKeep = fixes.length > 0 && fixes.every(({ keepsWork }) => keepsWork);
        seen[allKeep ? 'kept' : 'lost']++;
        if (allKeep) continue;
        const better = plainestFor(asked, partitions).find((one) => site.runs(one));
        expect(better, `${context}\n${JSON.stringify(fixes)}`).toBeUndefined();
      }
    }
    expect(Math.min(seen.kept, seen.lost)).toBeGreaterThan(SITES * 2);
  },
  SITES * 5000,
);

test('check and fit agree on how many plain jobs each node runs', async () => {
  for (const seed of range(SITES)) {
    const die = dice(`plain/${seed}`);
    const setting = die.pick(
      '',
      'DefMemPerNode=40000',
      'DefMemPerNode=100000',
      'DefMemPerCPU=9000',
    );
    const slurmConf = drawSite(die).slurmConf.replace(/^DefMem.*/m, '');
    const site = await siteFrom(`${slurmConf}\n${setting}`);
    const plain = site.plainJobs();
    for (const { job, names, jobs } of plain) {
      const said = site.fit(`-p ${job.policy.partition.name} -N1 --nodelist=${names[0]}`);
      expect(said.jobsPerNode ?? 0, `${slurmConf}\n${setting}`).toBe(jobs);
    }
    const isRefused = site.check().some(({ code }) => code === 'plain-job-refused');
    expect(isRefused).toBe(plain.some(({ jobs }) => jobs === 0));
  }
});
