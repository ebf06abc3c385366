import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { basename } from 'node:path';
import { faultsOf, identityOf, notCheckedOf, oddNodesOf } from './cluster.ts';
import type { NodeVerdict, NotCheckedNodes } from './cluster.ts';
import { checkPlainJobs } from '../check/check-plain-jobs.ts';
import type { SharedFinding } from '../check/siblings.ts';
import { range } from '../../base/collections.ts';
import { readSiteConf, type SiteConf, type Sources } from '../../node/live/discovery.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import { NodeIndex } from '../../node/slurm/node-index.ts';
import { quote } from '../../base/text.ts';
import type { Capture, Site } from './capture-check.ts';
import { listCaptures } from './capture-folder.ts';
import { Worker } from './worker.ts';

/** Each takes about 100 MiB, and the command may well run on a shared login node. */
const MAX_WORKERS = 3;

export interface ClusterSources extends Sources {
  readonly slurmConf: string;
  readonly captures: string;
  /** Seconds for each capture. */
  readonly timeout: number;
}

export interface ClusterVerdict extends SiteConf {
  readonly checked: readonly string[];
  readonly withoutCapture: readonly string[];
  readonly unreadable: readonly { readonly node: string; readonly why: string }[];
  readonly strays: readonly string[];
  readonly findings: readonly SharedFinding[];
  /** Of the nodes that were checked. */
  readonly notChecked: readonly NotCheckedNodes[];
}

type CaptureWorker = Worker<Site, Capture, NodeVerdict>;

/** Checks every node of slurm.conf that has a capture. */
export async function checkCluster(
  sources: ClusterSources,
  onProgress: (done: number, total: number) => void,
): Promise<ClusterVerdict> {
  const conf = await readSiteConf(sources);
  if (conf.sideProblem) throw conf.sideProblem;
  const index = new NodeIndex(conf.files.slurm?.lines ?? []);
  const ofPlainJobs = checkPlainJobs({ ...conf, parameters: new Set() });
  const { byNode, strays } = await listCaptures(sources.captures, index);

  const captures = new Map<string, Capture>();
  const failures = new Map<string, string>();
  for (const [name, [path, second]] of byNode) {
    const node = index.find(name);
    if (!node || path === undefined) continue;
    if (second === undefined) captures.set(name, { ...node, path });
    else failures.set(name, `both ${quote(basename(path))} and ${quote(basename(second))} name it`);
  }

  const workers = makeWorkers(conf, sources);
  try {
    const answers = new Map<string, NodeVerdict>();
    await shareOut([...captures.values()], workers, async (capture, worker) => {
      const reply = await worker.ask(capture);
      if ('error' in reply) failures.set(capture.name, reply.error);
      else answers.set(capture.name, reply.answer);
      onProgress(answers.size + failures.size, byNode.size);
    });
    const { names } = index;
    // In the order of slurm.conf, whichever worker was first.
    const verdicts = names.flatMap((name) => answers.get(name) ?? []);
    return {
      ...conf,
      checked: verdicts.map(({ name }) => name),
      withoutCapture: names.filter((name) => !byNode.has(name)),
      unreadable: names.flatMap((node) => {
        const why = failures.get(node);
        return why === undefined ? [] : { node, why };
      }),
      strays,
      findings: [
        ...(await sharedFindings(verdicts, captures, workers)),
        ...ofPlainJobs,
        ...oddNodesOf(verdicts),
      ],
      notChecked: notCheckedOf(verdicts),
    };
  } finally {
    for (const worker of workers) worker.stop();
  }
}

/** A fix is written for one node, so the first node of each fault is asked again, for them all. */
async function sharedFindings(
  verdicts: readonly NodeVerdict[],
  captures: ReadonlyMap<string, Capture>,
  workers: readonly CaptureWorker[],
): Promise<SharedFinding[]> {
  const faults = faultsOf(verdicts);
  const fixes = new Map<SharedFinding, string | undefined>();
  await shareOut(faults, workers, async (fault, worker) => {
    const [first = '', second] = fault.nodes;
    const capture = captures.get(first);
    if (!capture || second === undefined) return;
    const reply = await worker.ask({ ...capture, nodes: compressHosts(fault.nodes) });
    const again = 'answer' in reply ? reply.answer.diagnoses.map(({ finding }) => finding) : [];
    fixes.set(fault, again.find((one) => identityOf(one) === identityOf(fault.finding))?.fix);
  });
  return faults.map((fault) => {
    const { finding, message, nodes } = fault;
    return { finding: { ...finding, message, fix: fixes.get(fault) ?? finding.fix }, nodes };
  });
}

function makeWorkers({ files, version }: SiteConf, sources: ClusterSources): CaptureWorker[] {
  const { captures, slurmdParameters, timeout } = sources;
  const program = createRequire(import.meta.filename).resolve('#dist/capture-worker.cjs');
  const slurmVersion = version.isAssumed ? undefined : String(version);
  return range(Math.min(availableParallelism(), MAX_WORKERS)).map(
    () => new Worker(program, { files, slurmVersion, slurmdParameters, captures }, timeout),
  );
}

async function shareOut<Item>(
  items: readonly Item[],
  workers: readonly CaptureWorker[],
  work: (item: Item, worker: CaptureWorker) => Promise<void>,
): Promise<void> {
  const queue = items.toReversed();
  await Promise.all(
    workers.map(async (worker) => {
      try {
        for (let item = queue.pop(); item !== undefined; item = queue.pop()) {
          await work(item, worker);
        }
      } finally {
        // After a failure, the other workers stop too.
        queue.length = 0;
      }
    }),
  );
}
