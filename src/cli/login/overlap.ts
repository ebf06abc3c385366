/** Asks the daemon on each of a job's nodes, through a step that takes nothing from the job. */
import { dirname } from 'node:path';
import { groupBy } from '../../base/collections.ts';
import { INSTALLED_HOOK } from '../../base/paths.ts';
import { unlessProblem } from '../../base/problem.ts';
import { nativeFile } from '../../node/linux/addon.ts';
import { Hostlist } from '../../node/slurm/hostlist.ts';
import { HOOK_NAME } from '../../node/slurm/wiring.ts';
import { runSlurm, type QueuedJob } from './slurm.ts';

const STEP_OPTIONS = [
  '--job-name=affinityctl',
  '--overlap',
  '--ntasks-per-node=1',
  '--mem=0',
  '--gres=none',
  '--cpu-bind=none',
  '--mpi=none',
  '--input=none',
  '--label',
  '--quiet',
  '--kill-on-bad-exit=0',
  '--wait=0',
  '--time=2',
];

/** With these, neither the plugin nor the hook binds the step or takes its end for the job's. */
const STEP_VARIABLES = [
  'SLURM_AFFINITY_BIND=off',
  'SLURM_AFFINITY_REPORT=never',
  'AFFINITY_SOCKET=/dev/null',
];

/** native/hook/ask.c puts it around each field. */
const SEPARATOR = '\x1e';

export interface Answers<Reply> {
  readonly replies: readonly { node: string; reply: Reply }[];
  /** `isUnknown` where the daemon answered, and knows no such job or step. */
  readonly failures: readonly { node: string; detail: string; isUnknown: boolean }[];
}

export function mayAsk({ uid }: QueuedJob): boolean {
  return [0, uid].includes(process.getuid?.() ?? -1);
}

export async function askNodes<Reply>(
  job: QueuedJob,
  method: string,
  path: string,
): Promise<Answers<Reply>> {
  const { AFFINITY_SOCKET: socket = '', AFFINITY_TIMEOUT: timeout = '' } = process.env;
  const variables = [
    ...STEP_VARIABLES,
    `AFFINITY_TIMEOUT=${Number(timeout)}`,
    `PATH=${hookPath()}`,
  ];
  const nodes = new Hostlist(job.nodes).names();
  const args = [
    ...[
      `--jobid=${job.id}`,
      `--nodelist=${job.nodes}`,
      `--nodes=${nodes.length}`,
      `--ntasks=${nodes.length}`,
    ],
    ...[...STEP_OPTIONS, `--export=${variables.join()}`],
    // srun itself would look for the hook on this host.
    ...['/usr/bin/env', HOOK_NAME, 'ask', method, path, socket],
  ];
  // Slurm lets only a job's owner start a step in it.
  const owner = process.getuid?.() === 0 ? { uid: job.uid, gid: job.gid } : {};
  const output = await runSlurm('srun', args, owner);
  const silence = output ? (output.failure ?? 'it printed no answer') : 'this host has no srun';
  return answersIn(output?.stdout ?? '', nodes, silence);
}

/** Where the package puts the hook, and where an installation that the nodes share has it. */
function hookPath(): string {
  const own = unlessProblem(() => nativeFile(HOOK_NAME));
  return [INSTALLED_HOOK, own ?? []].flat().map(dirname).join(':');
}

/** srun mixes the tasks' lines, and cuts a long one into several, each with its task's label. */
export function answersIn<Reply>(
  stdout: string,
  nodes: readonly string[],
  silence: string,
): Answers<Reply> {
  const byTask = groupBy(stdout.matchAll(/^ *(\d+): ([^\n]*)/gm), ([, task]) => task);
  const printed = new Map(
    [...byTask.values()].flatMap((lines) => {
      const text = Buffer.from(lines.map(([, , part]) => part).join(''), 'latin1').toString();
      const [, node, status, body = '', rest] = text.split(SEPARATOR);
      return rest === undefined ? [] : [[node, { status, body }] as const];
    }),
  );
  const replies = [];
  const failures = [];
  for (const node of nodes) {
    const { status, body = silence } = printed.get(node) ?? {};
    if (status === '200') replies.push({ node, reply: JSON.parse(body) as Reply });
    else {
      const detail = status === '0' ? `cannot reach affinityd (${body})` : body;
      failures.push({ node, detail, isUnknown: status === '404' });
    }
  }
  return { replies, failures };
}
