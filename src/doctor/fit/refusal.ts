import type { Finding } from '../../base/finding.ts';
import type { JobRequest } from './request.ts';
import type { Policy, Site } from './site.ts';

/** A request, and the nodes that it is judged on. */
export interface Case {
  readonly request: JobRequest;
  readonly site: Site;
  readonly policy: Policy;
}

/** Why the job can never run. */
export interface Refusal extends Pick<Finding, 'message' | 'details'> {
  readonly code: 'request-refused' | `${'gpus' | 'cpus'}-exceed-node` | 'memory-exceeds-node';
  /** The options to lower or drop, in the order in which to try them. */
  readonly options: readonly string[];
}
