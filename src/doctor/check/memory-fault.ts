import { INVALID, type MemoryFault } from './conf-fault.ts';

/** `mostMiB` is for several nodes, whose amounts lie between the fault's and this. */
export function describeMemoryFault(fault: MemoryFault, mostMiB = fault.nodeMiB): string {
  const { nodeMiB, configuredMiB, nodeInvalid } = fault;
  const has = `${nodeMiB}${mostMiB === nodeMiB ? '' : ` to ${mostMiB}`} MiB`;
  if (configuredMiB === undefined) {
    return `The node has ${has}, but without RealMemory Slurm reads 1 MiB, and refuses every job that asks for more.`;
  }
  const outcome = nodeInvalid ? INVALID : 'Jobs can be promised memory that is not there.';
  return `RealMemory is ${configuredMiB}, but the node has ${has}. ${outcome}`;
}
