import { groupBy, range, sum } from '../../base/collections.ts';
import { count, printable, quote, shellWord } from '../../base/text.ts';
import { allocatedCpus } from '../../jobs/model/observed.ts';
import { IdSet } from '../../node/ids/id-set.ts';
import type { CpuSet } from '../../node/ids/ids.ts';
import type { NodeView } from '../../node/live/live-node.ts';
import { reservedCpus } from '../../node/slurm/reserved-cpus.ts';
import type { AccountEvidence, Intrusion } from '../sample/evidence.ts';
import type { Outsider } from '../sample/outsiders.ts';
import type { Detector } from './detector.ts';

/** A tenth of one CPU, less what the kernel's counts may be off by. */
const A_TENTH = 0.085;
/** It must show in each of so many parts of `interference_after`, which no single burst does. */
const PARTS = 3;

const KINDS: Record<Outsider['kind'] | 'unknown', string> = {
  service: 'A system service',
  login: "A process in someone's login shell",
  escaped: 'A process that escaped from another job',
  job: 'A process of another job',
  process: 'A process outside any job',
  kernel: 'The kernel',
  interrupts: 'The handling of interrupts',
  hypervisor: 'The hypervisor',
  unknown: 'Something outside the job',
};

interface Interference {
  readonly cpus: CpuSet;
  readonly takenCpus: number;
  readonly outsider: Outsider | undefined;
}

export const interference: Detector<Interference, AccountEvidence> = {
  code: 'interference',
  after: () => 0,

  detect({ node, settings, job, run, intrusions }) {
    const cpus = allocatedCpus(job);
    if (!cpus || settings.oversubscribed || node.sharesCores) return [];
    const length = settings.interference_after / PARTS;
    const parts = range(PARTS).map((part) => takenIn(intrusions, part * length, length) / length);
    if (parts.some((taken) => taken < A_TENTH)) return [];
    const [takenCpus, outsider] = [sum(parts) / PARTS, mainOutsider(intrusions)];
    // The small work of many daemons adds up on a large job. The kernel's is mostly the job's own I/O.
    if (outsider ? outsider.kind === 'kernel' : takenCpus < A_TENTH * cpus.size) return [];
    const facts = { cpus, takenCpus, outsider };
    if (run.findings?.some(({ code }) => code === 'interference')) return [{ facts }];
    // It has been going on for as long as it took to be sure.
    const disturbed = intrusions.filter((one) => one.takenCpuSeconds >= A_TENTH * one.seconds);
    return [{ facts, seconds: sum(disturbed.map(({ seconds }) => seconds)) }];
  },

  describe({ cpus, takenCpus, outsider }, { node, run, userName }) {
    const cause = outsider?.kind ?? 'unknown';
    const taken = takenCpus.toFixed(1);
    const { pid = 0, uid = 0, name = '', unit } = outsider?.process ?? {};
    const user = outsider?.process && (userName(uid) ?? String(uid));
    const where = outsider?.where.intersect(cpus) ?? cpus;
    const culprit =
      user &&
      `It is ${quote(name)} (pid ${pid}) of user ${printable(user)}${unit ? ` in ${printable(unit)}` : ''}, on CPU ${where}.`;
    return {
      severity: 'warning',
      cause,
      message: `${KINDS[cause]} took ${taken} of the job's ${count(cpus.size, 'CPU')}. That was not the job's doing, and it is not counted against the job.`,
      fix: `nothing in the job; ask an admin to run "affinityctl job ${run.id}" on this node`,
      details: { takenCpus: Number(takenCpus.toFixed(2)), cpus: String(where) },
      forRoot: {
        message: culprit,
        fix: confinement(node, cpus, outsider).join('\n'),
        details: user === undefined ? {} : { pid, command: name, user, ...(unit && { unit }) },
      },
    };
  },
};

/** In the `length` seconds that ended `ago` seconds ago. The intrusions are newest first. */
function takenIn(intrusions: readonly Intrusion[], ago: number, length: number): number {
  let end = 0;
  return sum(
    intrusions.map(({ seconds, takenCpuSeconds }) => {
      const overlap = Math.min((end += seconds), ago + length) - Math.max(end - seconds, ago);
      return overlap > 0 ? (takenCpuSeconds * overlap) / seconds : 0;
    }),
  );
}

/** The unit or program that took most, if it alone took a tenth of a CPU while it was watched. */
function mainOutsider(intrusions: readonly Intrusion[]): Outsider | undefined {
  const watched = intrusions.filter(({ outsiders }) => outsiders);
  const shares = watched.flatMap(({ seconds, takenCpuSeconds, outsiders = [] }) =>
    outsiders.map((outsider) => ({
      outsider,
      took: Math.min(takenCpuSeconds, outsider.cpus * seconds),
    })),
  );
  const groups = groupBy(shares, ({ outsider: { kind, process, where } }) =>
    process ? (process.unit ?? process.name) : `${kind} ${where}`,
  );
  const totalOf = (group: typeof shares) => sum(group.map(({ took }) => took));
  const [most = []] = [...groups.values()].sort((a, b) => totalOf(b) - totalOf(a));
  const isEnough = totalOf(most) >= 0.8 * A_TENTH * sum(watched.map(({ seconds }) => seconds));
  return isEnough ? most[0]?.outsider : undefined;
}

/**
 * Slurm keeps jobs off some cores, and the outsider is kept on them. Never by system.slice, which
 * holds the jobs too.
 */
function confinement(node: NodeView, jobCpus: CpuSet, outsider: Outsider | undefined): string[] {
  const { topology, numbering, cgroups } = node;
  const reserved = reservedCpus(node);
  const cores = topology.cores.map((core) => core.cpus);
  const spare = cores.findLast((core) => !core.overlaps(jobCpus)) ?? cores.at(-1) ?? IdSet.empty();
  const cpus = reserved?.isEmpty === false ? reserved : spare;
  const reserve =
    cpus === reserved
      ? []
      : [
          `CpuSpecList=${numbering.toAbstract(cpus)}   # on this node's line in slurm.conf, in Slurm's numbering`,
        ];
  const { pid, unit } = outsider?.process ?? {};
  const move = pid === undefined ? [] : [`taskset --all-tasks --cpu-list --pid ${cpus} ${pid}`];
  switch (outsider?.kind) {
    case 'service':
    case 'login':
      return cgroups.layout.version === 2
        ? [`systemctl set-property ${shellWord(unit ?? '')} AllowedCPUs=${cpus}`, ...reserve]
        : [
            ...move,
            `CPUAffinity=${cpus}   # in /etc/systemd/system.conf, from the next boot`,
            ...reserve,
          ];
    case 'process':
      return [...move, ...reserve];
    case 'escaped':
      return [
        ...move,
        'ProctrackType=proctrack/cgroup   # in slurm.conf, with pam_slurm_adopt for ssh',
      ];
    case 'job':
      return ['ConstrainCores=yes   # in cgroup.conf'];
    case 'interrupts':
      return [
        `IRQBALANCE_BANNED_CPULIST=${topology.online.without(cpus)}   # in irqbalance's settings`,
        ...reserve,
      ];
    case 'hypervisor':
      return ['give this virtual machine cores of its own on its host'];
    default:
      return ['top -1   # no single process was seen to do it'];
  }
}
