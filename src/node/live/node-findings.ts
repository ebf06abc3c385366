/** Findings about the node that only a running daemon can make. */
import { createHash } from 'node:crypto';
import type { CpuSet } from '../ids/ids.ts';
import { count, quote } from '../../base/text.ts';
import type { Topology } from '../topology/topology.ts';
import type { Finding } from '../../base/finding.ts';

/** Enough of the hardware to notice a change, and to say what changed. */
export interface Shape {
  readonly fingerprint: string;
  readonly summary: string;
}

/** Equal on nodes whose CPUs are numbered and grouped alike. Memory sizes vary by boot. */
export function shapeOf({ packages, numaNodes, l3Caches, cores, online }: Topology): Shape {
  const nodes = numaNodes.filter((node) => !node.cpus.isEmpty);
  const levels = [packages, nodes.map((n) => n.cpus), l3Caches, cores.map((core) => core.cpus)];
  return {
    fingerprint: createHash('sha256').update(JSON.stringify(levels)).digest('hex').slice(0, 12),
    summary: [
      count(packages.length, 'package'),
      count(nodes.length, 'NUMA node'),
      count(cores.length, 'core'),
      `CPUs ${online}`,
    ].join(', '),
  };
}

export function shapeChangedFinding(before: Shape, now: Shape): Finding {
  const change =
    before.summary === now.summary
      ? `its CPUs are grouped or numbered differently (${now.summary})`
      : `it had ${before.summary}, and now has ${now.summary}`;
  return {
    code: 'topology-changed',
    severity: 'warning',
    message: `This node has changed: ${change}. A firmware setting, a kernel option or a new image can do that.`,
    fix: 'affinityctl check && systemctl reload affinityd   # accepts the node as it is now',
    details: { before: before.fingerprint, now: now.fingerprint },
  };
}

export function hotplugFinding(before: CpuSet, now: CpuSet): Finding {
  const lost = before.without(now);
  return {
    code: 'topology-changed',
    severity: 'error',
    message: `The online CPUs were ${before} and are now ${now}. slurmd keeps its old numbering until it restarts, and so does affinityd.`,
    fix: lost.isEmpty
      ? 'systemctl restart slurmd && systemctl reload affinityd'
      : `chcpu --enable ${lost}`,
    details: { before: String(before), now: String(now) },
  };
}

/** `cgroup` holds a step, or looks like a job, yet fits no layout that we know. */
export function unknownLayoutFinding(cgroup: string, isBesideSlurmd: boolean): Finding {
  const base = /^(\/[\w.@/-]+?)(\/uid_\d+)?\/[^/]+\/step_/.exec(cgroup)?.[1] ?? '/PATH/ABOVE/JOBS';
  return {
    code: 'cgroup-layout-unknown',
    severity: 'warning',
    message: isBesideSlurmd
      ? `Slurm runs steps in ${quote(cgroup)} and makes no cgroup for each job, so jobs cannot be listed or audited.`
      : `Slurm seems to keep a job in the cgroup ${quote(cgroup)}, a layout that affinityd does not know. The list of jobs is incomplete.`,
    fix: isBesideSlurmd
      ? 'ProctrackType=proctrack/cgroup   # in slurm.conf'
      : `cgroup.base = "${base}"   # in affinityd.toml`,
    details: { cgroup },
  };
}
