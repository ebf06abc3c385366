import type { Finding } from '../../base/finding.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import type { Capacity } from './capacity.ts';
import type { Policy } from './policy.ts';
import type { JobRequest } from './request.ts';

/** A request, and the kind of node that it is judged on. */
export interface Case {
  readonly request: JobRequest;
  readonly node: Capacity;
  readonly version: SlurmVersion;
  readonly policy: Policy;
}

/** Why the job can never run. */
export interface Refusal extends Pick<Finding, 'message' | 'details'> {
  readonly code: 'request-refused' | `${'gpus' | 'cpus'}-exceed-node` | 'memory-exceeds-node';
}

export function refused(message: string): Refusal {
  return { code: 'request-refused', message };
}
