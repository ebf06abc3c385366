import type { Run } from '../../jobs/model/run.ts';
import { cpuTime } from '../../audit/report/user-report.ts';
import { printable } from '../../base/text.ts';
import { askDaemon } from '../daemon-client.ts';
import { show, table, type OutputOptions } from '../output.ts';

export async function run(options: OutputOptions): Promise<void> {
  const { jobs: running } = await askDaemon<{ jobs: Run[] }>('GET', '/v1/jobs');
  const { jobs: ended } = await askDaemon<{ jobs: Run[] }>('GET', '/v1/history');
  const jobs = [...running, ...ended].map((job) => ({ ...job, steps: undefined }));
  const heading = ['job', 'user', 'state', 'CPUs', 'used', 'lost', 'findings'];
  show(options, { jobs }, () =>
    jobs.length === 0 ? ['No jobs.'] : table([heading, ...jobs.map(rowOf)]),
  );
}

function rowOf({
  id,
  squeueId,
  user,
  uid,
  endedAt,
  suspended,
  cpus,
  usage,
  findings = [],
}: Run): string[] {
  const {
    allocatedCpuSeconds: allocated = 0,
    usedCpuSeconds: used,
    lostCpuSeconds: lost = 0,
  } = usage ?? {};
  return [
    squeueId ?? id,
    printable(user ?? String(uid ?? '-')),
    endedAt === undefined
      ? suspended
        ? 'suspended'
        : 'running'
      : `ended ${endedAt.replace(/\.\d+/, '')}`,
    cpus ?? 'unknown',
    used === undefined || allocated === 0
      ? '-'
      : `${Math.min(100, Math.round((100 * used) / allocated))}%`,
    lost > 0 ? cpuTime(lost) : '-',
    [...new Set(findings.map(({ code }) => code))].join(', ') || '-',
  ];
}
