/** Every code is public, and explained in docs/findings.md. */
export const JOB_CODES = [
  'drift',
  'pile-up',
  'cpuset-mismatch',
  'job-overlap',
  'numa-imbalance',
  'memory-remote',
  'gpu-far',
  'gpus-split',
  'oversubscribed',
  'idle-cores',
  'interference',
  'gpu-idle',
  'request-ignored',
] as const;
export const NODE_CODES = [
  'node-line-mismatch',
  'irregular-numbering',
  'gres-machine-ids',
  'gres-wrong-cores',
  'gres-socket-boundary',
  'gres-count-mismatch',
  'gres-links',
  'gres-invalid',
  'setting-removed',
  'setting-unknown',
  'task-plugin',
  'plain-job-refused',
  'one-job-per-node',
  'cgroup-layout-unknown',
  'topology-changed',
] as const;
const REQUEST_CODES = [
  'memory-exceeds-node',
  'cpus-exceed-node',
  'gpus-exceed-node',
  'request-refused',
] as const;
const CLUSTER_CODES = ['node-differs'] as const;
export const FINDING_CODES = [
  ...JOB_CODES,
  ...NODE_CODES,
  ...CLUSTER_CODES,
  ...REQUEST_CODES,
] as const;

export const SEVERITIES = ['info', 'warning', 'error'] as const;

export type FindingCode = (typeof FINDING_CODES)[number];
export type Severity = (typeof SEVERITIES)[number];

/** Findings reach monitoring, so but for `program` they hold none of a user's own text. */
export interface Finding {
  readonly code: FindingCode;
  readonly severity: Severity;
  /** Why, as a stable id. It is `unknown` where the evidence shows no cause. */
  readonly cause?: string | undefined;
  /** What is wrong, and what follows from it. */
  readonly message: string;
  /** Options, configuration lines or a command, to be pasted. */
  readonly fix: string;
  /** What to change for the next run, where `fix` acts on the running job. */
  readonly nextTime?: string | undefined;
  /** How long it has held. */
  readonly seconds?: number | undefined;
  /** Only for the job's owner and root: whose doing it was, and how many seconds into the job. */
  readonly program?: string | undefined;
  readonly since?: number | undefined;
  /** Absent where it cannot be priced honestly. No second is in two findings. */
  readonly lostCpuSeconds?: number | undefined;
  /** The numbers in the message, for programs. */
  readonly details?: Readonly<Record<string, string | number | boolean>>;
  /** What only root may see: more of the message, the admin's fix, and more details. */
  readonly forRoot?:
    (Pick<Finding, 'fix' | 'details'> & { readonly message?: string | undefined }) | undefined;
  readonly job?: string | undefined;
  readonly step?: string | undefined;
  /** The task's local id. */
  readonly task?: number | undefined;
  /** The rank's local number, where the finding is about one of mpirun's or torchrun's. */
  readonly rank?: number | undefined;
  /** The process or the other job that it is about, which tells it from others of its code. */
  readonly subject?: string | undefined;
  readonly file?: string | undefined;
  readonly line?: number | undefined;
}

export function hasErrors(findings: readonly Finding[]): boolean {
  return findings.some((finding) => finding.severity === 'error');
}

export function gravestFirst<T extends Pick<Finding, 'severity'>>(findings: readonly T[]): T[] {
  const weight = ({ severity }: T) => SEVERITIES.indexOf(severity);
  return findings.toSorted((a, b) => weight(b) - weight(a));
}

/** For a job that has ended, and whose processes no command can reach. */
export function asEnded({ nextTime, ...finding }: Finding): Finding {
  return { ...finding, fix: nextTime ?? finding.fix };
}
