import type { Credentials } from '../../node/linux/addon.ts';
import type { Kernel } from '../../node/linux/kernel.ts';
import {
  lineOf,
  listChildren,
  readStartTime,
  readStatus,
  runsAs,
} from '../../node/linux/procfs.ts';
import type { ProcessId, ProcessStatus } from '../../node/linux/procfs.ts';
import type { Location, SlurmCgroups } from '../../node/linux/slurm-cgroups.ts';
import { Problem } from '../../base/problem.ts';

/** A process that the caller is entitled to bind. */
export interface Target extends ProcessId, ProcessStatus {
  readonly location: Location;
  /** Where the caller is; its cpuset limits what it may ask for. */
  readonly callerLocation: Location;
}

/** Checks, from the kernel's records alone, that `claimedPid` is the caller's to bind. */
export function identifyTarget(
  cgroups: SlurmCgroups,
  peer: Credentials,
  claimedPid: number,
): Target {
  const { kernel } = cgroups;
  const caller = readStatus(kernel, peer.pid);
  const callerLocation = cgroups.locate(peer.pid);
  // The credentials date from the connect; since then the pid may have gone to someone else.
  if (caller?.effectiveUid !== peer.uid || !callerLocation) {
    throw new Problem('caller-gone', 'the calling process is gone');
  }
  const pid =
    caller.namespacePids.length > 1 ? findRelative(kernel, caller, claimedPid) : claimedPid;
  // Read first and checked again before any write, so all that follows is of one process.
  const startTime = pid === undefined ? undefined : readStartTime(kernel, pid);
  const isCaller = pid === peer.pid;
  const status = isCaller ? caller : readStatus(kernel, pid ?? 0);
  const location = isCaller ? callerLocation : status && cgroups.locate(status.pid);
  if (startTime === undefined || !status || status.pid !== pid || !location) {
    throw new Problem('not-found', `there is no process ${claimedPid}`);
  }
  if (peer.uid === 0) return { ...status, startTime, location, callerLocation: location };

  if (!runsAs(status, peer.uid)) {
    throw new Problem('forbidden', `process ${claimedPid} belongs to another user`);
  }
  if (
    location.step?.path !== callerLocation.step?.path ||
    location.underSlurm !== callerLocation.underSlurm
  ) {
    throw new Problem('forbidden', `process ${claimedPid} is not in the caller's job step`);
  }
  return { ...status, startTime, location, callerLocation };
}

/** A pid from another namespace can name only the caller, an ancestor or a child. */
function findRelative(
  kernel: Kernel,
  caller: ProcessStatus,
  claimedPid: number,
): number | undefined {
  const level = caller.namespacePids.length - 1;
  const matches = (status: ProcessStatus | undefined) =>
    status?.namespacePids[level] === claimedPid;
  for (const status of lineOf(kernel, caller.pid)) if (matches(status)) return status.pid;
  return listChildren(kernel, caller.pid).find((child) => matches(readStatus(kernel, child)));
}
