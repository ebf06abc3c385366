/** Whether a request can ever run at a site, with the sums that the controller would do. */
import type { Finding } from '../../base/finding.ts';
import { Problem } from '../../base/problem.ts';
import { count, quote } from '../../base/text.ts';
import type { BatchScript } from '../../node/slurm/batch-script.ts';
import { placeOf } from '../../node/slurm/conf-edit.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import { readLaunches } from '../../node/slurm/launch-lines.ts';
import type { SbatchOption } from '../../node/slurm/sbatch.ts';
import { setting } from '../../node/slurm/slurm-conf.ts';
import { present } from '../gaps.ts';
import { checkArray } from './array.ts';
import { submit, type Submission } from './choose-partition.ts';
import { remediesFor, type Remedies } from './fixes/fixes.ts';
import { describeConcurrency, jobsPerNode, notesOnHoldings } from './holdings.ts';
import { fits, judge, type Verdict } from './judge.ts';
import { describeTrap, findTraps, gapsOfLaunches } from './launch-traps.ts';
import { Options } from './options.ts';
import { checkSpecs, notesOnScript } from './script-faults.ts';
import { siteFaultBehind } from './site-faults.ts';
import { kindsOf, type Site } from './site.ts';
import { gapsOf, uncountedIn } from './uncounted.ts';

export type Fit = ReturnType<typeof fit>;

export function fit(site: Site, given: readonly SbatchOption[], script?: BatchScript) {
  if (site.nodes.size === 0) {
    throw new Problem('bad-request', 'slurm.conf lists no nodes; describe one with --node-line');
  }
  const options = new Options(given, site.version);
  const submission = submit(options, site);
  const { verdict } = submission;
  requireKnownGres(verdict, options, site);
  const runs = fits(verdict);
  const { findings, ...remedies } = runs
    ? { findings: [], fixes: [], fitsIn: [] }
    : explain(given, options, site, submission);
  const ofArray = checkArray(options, site);

  const wrapped = options.text('wrap');
  const launches = readLaunches(wrapped ?? script?.lines.join('\n') ?? '');
  const traps = runs ? findTraps(launches, verdict, options) : [];
  const concurrency = runs ? jobsPerNode(verdict) : undefined;
  const jobs = concurrency && concurrency.jobs < Infinity ? concurrency : undefined;
  const uncounted = present(uncountedIn(options, site, verdict, script));
  const { nodes, cpu, gres, memory, kinds } = verdict;
  return {
    fits: runs && ofArray.length === 0,
    partial: uncounted.length > 0,
    partition: verdict.job.policy.partition?.name,
    kinds: kinds.map((kind) => ({
      // Most answers never show it, and it can have 100,000 names.
      get nodes() {
        return compressHosts(kind.pool.names);
      },
      fits: fits(kind),
      why: kind.refusals[0]?.message,
      isShown: kind.pool === verdict.pool,
    })),
    nodes,
    cpus: cpu.held,
    memoryMiB: memory.mebibytes,
    jobsPerNode: jobs?.jobs,
    arithmetic: [
      nodes > 1 ? `On ${count(nodes, 'node')}, of which this is the fullest` : [],
      cpu.steps,
      gres.steps,
      memory.steps,
      jobs ? describeConcurrency(jobs) : [],
    ].flat(),
    findings: [...findings, ...ofArray, ...(script ? checkSpecs(script) : [])],
    ...remedies,
    traps,
    notes: [
      submission.note ?? [],
      verdict.isMixed ? 'The job runs only on nodes of several kinds together' : [],
      runs ? notesOnHoldings(verdict) : [],
      traps.map(describeTrap),
      script ? notesOnScript(script) : [],
    ].flat(),
    notChecked: [
      ...uncounted,
      ...present([...gapsOfLaunches(launches), ...gapsOf(site, verdict.job.policy)]),
    ],
  };
}

/** A finding for each refusal. A fix mends them all, so it stands with the first. */
function explain(
  given: readonly SbatchOption[],
  options: Options,
  site: Site,
  submission: Submission,
): Remedies & { findings: Finding[] } {
  const { verdict, isRouted } = submission;
  const faults = verdict.refusals.map((refusal) => siteFaultBehind(refusal, verdict, site));
  const fault = faults.find((one) => one?.hidesHardware);
  const unfocused =
    site.focus !== undefined && isRouted
      ? judge(options, { ...site, focus: undefined }, verdict.job.policy)
      : undefined;
  const runsOnOthers = unfocused && fits(unfocused);
  const { fixes, fitsIn } = remediesFor(given, site, submission, !fault && !runsOnOthers);
  const first = runsOnOthers
    ? `# none is needed: Slurm runs it on ${compressHosts(unfocused.pool.names)}`
    : (fixes[0]?.fix ??
      (fault ? `# ask an admin to ${fault.remedy}` : '# no change was found that lets it run'));
  const findings = verdict.refusals.map((refusal, index): Finding => {
    const own = faults[index];
    const blame = own ? ` The fault is the site's: ${own.cause}.` : '';
    return {
      ...refusal,
      severity: 'error',
      ...(own && placeOf(own)),
      message: refusal.message + blame,
      fix: index === 0 ? first : '# as above',
    };
  });
  return { findings, fixes: runsOnOthers ? [] : fixes, fitsIn };
}

/** A name that no node line has either is the user's slip, and not a fault of `GresTypes`. */
function requireKnownGres({ asked }: Verdict, options: Options, site: Site): void {
  if (!site.lines) return;
  const unlisted = kindsOf(site).flatMap(({ unlistedGres = [] }) => unlistedGres);
  const known = ['gpu', ...unlisted, ...(setting(site.lines, 'GresTypes')?.split(',') ?? [])];
  const unknown = asked.gres.find(({ name }) => !known.includes(name));
  if (!unknown) return;
  const cause = `--${unknown.options.join()}: GresTypes in slurm.conf has no ${quote(unknown.name)}`;
  throw options.fault(cause, ...unknown.options);
}
