// A site's files in memory, and what fit and check say of them.
import { checkPlainJobs, plainJobsOf } from '../../src/doctor/check/check-plain-jobs.ts';
import { submit } from '../../src/doctor/fit/choose-partition.ts';
import { fit } from '../../src/doctor/fit/fit.ts';
import { fits } from '../../src/doctor/fit/judge.ts';
import { Options } from '../../src/doctor/fit/options.ts';
import { siteOf } from '../../src/doctor/fit/site.ts';
import { readSiteConf } from '../../src/node/live/discovery.ts';
import { parseBatchScript } from '../../src/node/slurm/batch-script.ts';
import { parseSbatchArguments } from '../../src/node/slurm/sbatch.ts';

export const SHARED = 'SelectType=select/cons_tres\nSelectTypeParameters=CR_Core_Memory';

export async function siteFrom(slurmConf, { gresConf = '', version = '24.11.5' } = {}) {
  const files = { 'slurm.conf': slurmConf, 'gres.conf': gresConf };
  const disk = {
    read: async (path) => files[path],
    areFiles: async (paths) => paths.map((path) => path in files),
  };
  const conf = await readSiteConf({ slurmConf: 'slurm.conf', slurmVersion: version }, disk);
  const view = { ...conf, parameters: new Set() };
  const site = siteOf(conf);
  return {
    /** `body` is a script's commands, which start on its second line. */
    fit(options, body) {
      const script = body && parseBatchScript(`#!/bin/bash\n${body}\n`, 'job.sh');
      const typed = parseSbatchArguments(options.match(/\S+/g) ?? []).options;
      return fit(site, [...(script?.options ?? []), ...typed], script);
    },
    /** The verdict alone, without the search for a fix. */
    runs(options) {
      const typed = parseSbatchArguments(options.match(/\S+/g)).options;
      return fits(submit(new Options(typed, site.version), site).verdict);
    },
    plainJobs: () => plainJobsOf(view),
    check: () => checkPlainJobs(view).map(({ finding }) => finding),
  };
}

/** Options that are all spelt `--name` or `--name=value`, after a fix, as a user would apply it. */
export function afterFix(options, fix) {
  const names = fix.match(/--[\w-]+/g) ?? [];
  const kept = (options.match(/\S+/g) ?? []).filter((word) => !names.includes(word.split('=')[0]));
  return [...kept, fix.split('#')[0]].join(' ').trim();
}
