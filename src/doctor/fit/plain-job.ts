import type { SlurmVersion } from '../../node/slurm/version.ts';
import type { Capacity } from './capacity.ts';
import { Options } from './options.ts';
import type { Policy } from './policy.ts';
import { requestFrom } from './request.ts';
import { shareOn, type Share } from './share.ts';

/** What a job that asks for nothing takes of a node. `check` and `fit` both judge a site by it. */
export function plainJobOn(node: Capacity, policy: Policy, version: SlurmVersion): Share {
  const request = requestFrom(new Options([], version), policy, version);
  return shareOn({ request, node, policy, version }, 1);
}
