import { plainJobsOf } from '../../doctor/check/check-plain-jobs.ts';
import { isWired } from '../../doctor/check/check-wiring.ts';
import { check } from '../../doctor/check/check.ts';
import { GPUS, notCheckedOn } from '../../doctor/check/not-checked.ts';
import { notesOnHiddenJobs } from '../../doctor/hidden-jobs.ts';
import { readWiring } from '../../node/live/read-wiring.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import { Problem } from '../../base/problem.ts';
import { count, printable } from '../../base/text.ts';
import {
  describeFindings,
  describeNotChecked,
  describeNotes,
  exitByFindings,
} from '../findings.ts';
import { loadNodeToJudge, withSiteDefaults } from '../machine.ts';
import { show, terminalWidth, wrap } from '../output.ts';
import type { ClusterOptions } from './check-all.ts';

interface Options extends ClusterOptions {
  readonly all?: boolean;
  readonly reason?: boolean;
  readonly wired?: boolean;
}

export async function run(options: Options): Promise<void> {
  if (options.all) return (await import('./check-all.ts')).run(options);
  if (options.captures !== undefined || options.timeout !== undefined) {
    throw new Problem('bad-request', '--captures and --timeout go with --all');
  }
  if (options.reason) return (await import('./check-reason.ts')).run(options);
  if (options.wired) return (await import('./check-wired.ts')).run(options);

  const machine = await loadNodeToJudge(options);
  const { version, files } = machine.slurm;
  const wiring = await readWiring(files, await withSiteDefaults(options));
  const findings = check(machine, wiring);
  const checked = [files.slurm, files.gres, files.cgroup].flatMap((file) => file?.path ?? []);
  if (options.nodeLine !== undefined) checked.push('the node line');
  const notChecked = notCheckedOn(machine);

  const wired = (files.slurm && isWired(version, wiring)) ?? null;
  // They matter only to a site that runs the daemon.
  const notes = wired ? notesOnHiddenJobs(files) : [];
  const plainJobs = plainJobsOf(machine.slurm).map(({ job, names, jobs }) => ({
    partition: job.policy.partition?.name,
    nodes: compressHosts(names),
    jobsPerNode: jobs,
  }));
  const report = {
    slurmVersion: String(version),
    checked,
    wired,
    plainJobs,
    findings,
    notes,
    notChecked,
  };

  show(options, report, () => {
    const subject = printable(checked.join(', ')) || 'the hardware alone';
    const gap = notChecked.some(({ what }) => what === GPUS) ? '; GPUs not checked' : '';
    const summary = `Slurm ${version}, ${subject}: ${count(findings.length, 'finding')}${gap}.`;
    const width = terminalWidth();
    return [
      ...wrap(summary, width),
      ...describeFindings(findings, width),
      ...describeNotes(notes, width),
      ...describeNotChecked(notChecked, width),
    ];
  });
  exitByFindings(findings);
}
