import { setTimeout as delay } from 'node:timers/promises';
import { cyclic } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import type { Run } from '../../jobs/model/run.ts';
import { readInventory, type Inventory } from '../../node/linux/inventory.ts';
import { holdersOf, pictureOf, ranksOf, type Holder } from '../../serve/picture/picture.ts';
import type { TopologyReport } from '../../node/slurm/topology-report.ts';
import { printable } from '../../base/text.ts';
import { formatMemory } from '../../node/topology/sections.ts';
import { JOB_COLOURS, paint } from '../colour.ts';
import { askDaemon } from '../daemon-client.ts';
import { describeFindings, exitByFindings } from '../findings.ts';
import { drawNode } from '../node-picture.ts';
import { showPicture, table, terminalWidth, wrap, type PictureOptions } from '../output.ts';

const WATCH_INTERVAL_MS = 2000;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

interface Options extends PictureOptions {
  readonly watch?: boolean;
}

interface Status {
  readonly topology: TopologyReport;
  readonly layout: 'understood' | 'unknown';
  readonly jobs: Run[];
  readonly findings: Finding[];
  readonly inventory: Inventory;
}

export async function run(options: Options): Promise<void> {
  for (;;) {
    const status = await readStatus();
    const picture = pictureOf(status.topology, holdersOf(status.jobs));
    if (options.watch && process.stdout.isTTY && !options.json) process.stdout.write(CLEAR_SCREEN);
    await showPicture(
      options,
      status,
      () => picture,
      () => {
        const width = terminalWidth();
        return [
          ...wrap(describeInventory(status.inventory), width),
          ...drawNode(picture, width, 'job'),
          '',
          ...describeJobs(status, picture.holders),
          ...describeFindings(status.findings, width),
        ];
      },
    );
    exitByFindings(status.findings);
    if (!options.watch) return;
    await delay(WATCH_INTERVAL_MS);
  }
}

async function readStatus(): Promise<Status> {
  const topology = await askDaemon<TopologyReport>('GET', '/v1/topology');
  const [jobs, { findings }, inventory] = await Promise.all([
    askDaemon<Pick<Status, 'layout' | 'jobs'>>('GET', '/v1/jobs'),
    askDaemon<Pick<Status, 'findings'>>('GET', '/v1/findings'),
    readInventory(),
  ]);
  return { topology, ...jobs, findings, inventory };
}

function describeInventory({ cpuModel, memoryMiB, availableMiB, loadPercent }: Inventory): string {
  const memory = `${formatMemory(availableMiB)} of ${formatMemory(memoryMiB)} free`;
  return `${printable(cpuModel)}; ${memory}; CPUs ${loadPercent}% busy`;
}

function describeJobs({ layout, jobs }: Status, holders: readonly Holder[]): string[] {
  const caveat = layout === 'unknown' ? ["Slurm's cgroup layout is not understood."] : [];
  if (jobs.length === 0) return layout === 'unknown' ? caveat : ['No jobs.'];
  const rows = jobs.map(({ id, cpus, abstractCpus, uid, steps, findings }, index) => [
    paint(cyclic(JOB_COLOURS, index), holders[index]?.mark ?? ''),
    id,
    String(uid ?? '-'),
    cpus ?? 'unknown',
    abstractCpus ?? '-',
    String(steps?.flatMap((step) => (step.running ? step.tasks : [])).length ?? '-'),
    String(findings?.length ?? '-'),
  ]);
  const heading = ['', 'job', 'uid', 'machine', 'abstract', 'tasks', 'findings'];
  return [...table([heading, ...rows]), ...caveat, ...describeRanks(jobs, holders)];
}

function describeRanks(jobs: readonly Run[], holders: readonly Holder[]): string[] {
  const ranks = jobs.flatMap((job) => ranksOf(job).map((rank) => ({ job: job.id, ...rank })));
  const showsGpus = ranks.some(({ usesGpus }) => usesGpus);
  const rows = ranks.map(
    ({ job, rank = '-', pid, actual, hold = 'unbound', usesGpus, name }, index) => [
      paint(cyclic(JOB_COLOURS, jobs.length + index), holders[jobs.length + index]?.mark ?? ''),
      ...[job, rank, pid, actual, hold].map(String),
      ...(showsGpus ? [printable(usesGpus?.join() ?? '-')] : []),
      printable(name),
    ],
  );
  const heading = ['', 'job', 'rank', 'pid', 'CPUs', 'hold', ...(showsGpus ? ['GPU'] : []), 'name'];
  return rows.length === 0 ? [] : ['', ...table([heading, ...rows])];
}
