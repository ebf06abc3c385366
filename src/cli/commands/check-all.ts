import type { NotCheckedNodes } from '../../doctor/cluster/cluster.ts';
import { checkCluster, type ClusterVerdict } from '../../doctor/cluster/check-cluster.ts';
import { groupBy } from '../../base/collections.ts';
import { findSlurmConf, type Sources } from '../../node/live/discovery.ts';
import { Problem, PROBLEMS } from '../../base/problem.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import { count, printable, quote } from '../../base/text.ts';
import { describeSharedFindings } from '../cluster-findings.ts';
import { describeNotChecked } from '../findings.ts';
import { show, terminalWidth, wrap, type OutputOptions } from '../output.ts';
import { progressOf } from '../progress.ts';

const DEFAULT_TIMEOUT_S = 20;
const STRAYS_SHOWN = 10;

export interface ClusterOptions extends Sources, OutputOptions {
  readonly captures?: string;
  readonly timeout?: number;
}

export async function run(options: ClusterOptions): Promise<void> {
  const { captures, timeout = DEFAULT_TIMEOUT_S } = options;
  if (captures === undefined) {
    throw new Problem(
      'bad-request',
      '--all needs --captures, a folder with a capture of each node',
    );
  }
  const slurmConf = options.slurmConf ?? (await findSlurmConf());
  if (slurmConf === undefined) {
    throw new Problem('bad-request', 'no slurm.conf is installed here; name one with --slurm-conf');
  }
  const sources = { ...options, slurmConf, captures, timeout };
  const verdict = await checkCluster(sources, progressOf('captures'));
  const report = reportOf(verdict, captures);

  show(options, report, () => {
    const width = terminalWidth();
    const { checked, withoutCapture, unreadable, findings } = verdict;
    const nodes = count(checked.length + withoutCapture.length + unreadable.length, 'node');
    const summary =
      `Slurm ${report.slurmVersion}, ${printable(report.checked.join(', '))}: ` +
      `${checked.length} of ${nodes} checked, ${count(findings.length, 'finding')}.`;
    const notChecked = report.notChecked.map(({ what, why, nodes }) => ({
      what: nodes === undefined ? what : `${what} (${nodes})`,
      why,
    }));
    return [
      ...wrap(summary, width),
      ...describeSharedFindings(findings, checked.length, width),
      ...describeNotChecked(notChecked, width),
    ];
  });
  process.exitCode = exitCodeOf(verdict);
}

function reportOf(verdict: ClusterVerdict, folder: string) {
  const { version, files, checked, withoutCapture, unreadable, strays, findings } = verdict;
  return {
    slurmVersion: String(version),
    checked: [files.slurm, files.gres, files.cgroup].flatMap((file) => file?.path ?? []),
    nodes: {
      checked: compressHosts(checked),
      withoutCapture: compressHosts(withoutCapture),
      unreadable: compressHosts(unreadable.map(({ node }) => node)),
    },
    capturesWithoutNode: strays,
    findings: findings.map(({ finding, nodes }) => ({
      ...finding,
      nodes: compressHosts(nodes),
      nodeCount: nodes.length,
    })),
    notChecked: [...leftOut(verdict, folder), ...verdict.notChecked],
  };
}

/** The nodes and captures that were not checked at all. */
function leftOut(verdict: ClusterVerdict, folder: string): NotCheckedNodes[] {
  const { withoutCapture, unreadable, strays } = verdict;
  const nodes = (names: readonly string[], why: string) =>
    names.length === 0
      ? []
      : { what: count(names.length, 'node'), why, nodes: compressHosts(names) };
  const listed = [
    ...strays.slice(0, STRAYS_SHOWN).map(quote),
    ...(strays.length > STRAYS_SHOWN ? ['...'] : []),
  ];
  return [
    nodes(withoutCapture, `there is no capture in ${folder}`),
    [...groupBy(unreadable, ({ why }) => why)].flatMap(([why, some]) =>
      nodes(
        some.map(({ node }) => node),
        why,
      ),
    ),
    strays.length === 0
      ? []
      : {
          what: `${count(strays.length, 'capture')} (${listed.join(', ')})`,
          why: 'slurm.conf has no such node',
        },
  ].flat();
}

/** Checking a sample of the nodes is fine, but a capture that is there must be readable. */
function exitCodeOf({ checked, findings, unreadable }: ClusterVerdict): number {
  if (checked.length === 0) return PROBLEMS['unreadable-input'].exitCode;
  const hasFault = findings.some(({ finding }) => finding.severity !== 'info');
  return hasFault || unreadable.length > 0 ? 1 : 0;
}
