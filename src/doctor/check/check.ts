import { gravestFirst, type Finding } from '../../base/finding.ts';
import { Draft, type LineChange } from '../../node/slurm/conf-draft.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import type { SlurmView } from '../../node/slurm/numbering.ts';
import { checkPlainJobs } from './check-plain-jobs.ts';
import { checkRegularity } from './check-regularity.ts';
import { checkSettings } from './check-settings.ts';
import { checkDeviceFence, checkTaskPlugin } from './check-task-plugin.ts';
import { checkWiring } from './check-wiring.ts';
import type { ConfFault, MemoryFault } from './conf-fault.ts';
import { edited, faultsOfNode, identityOf, mend, subjectOf } from './mend.ts';
import type { Wiring } from '../../node/slurm/wiring.ts';

/** Spelling out a fix takes a pass over the files, and a file can have a fault on every line. */
const MAX_SETTINGS = 200;

/** Slurm's configuration against the hardware. `details.nodeInvalid` predicts what Slurm does. */
export function check(machine: Machine, wiring: Wiring): Finding[] {
  return gravestFirst([
    ...checkNode(machine),
    ...checkPlainJobs(machine.slurm).map(({ finding }) => finding),
    ...checkSite(machine.slurm, wiring),
  ]);
}

/** A finding, with the figures behind it where those differ from one node to the next. */
export interface Diagnosis {
  readonly finding: Finding;
  readonly memory?: MemoryFault | undefined;
}

export function checkNode(machine: Machine): Finding[] {
  return diagnoseNode(machine).map(({ finding }) => finding);
}

/** `nodes` are all that have this node's faults, as a host list. Fixes are written for them. */
export function diagnoseNode(machine: Machine, nodes?: string): Diagnosis[] {
  const subject = subjectOf(machine, nodes);
  const faults = faultsOfNode(subject);
  const known = new Set(faults.map(identityOf));
  const changesFor = (fault: ConfFault) => {
    if (fault.edits.length === 0) return [];
    // A fix must break nothing else, so it also mends whatever it would bring about. And of two
    // fixes for one node's line, the second must not undo the first.
    const isOfNewLine = (other: ConfFault, { slurm }: Machine) =>
      !nodes && other.code === 'node-line-mismatch' && slurm.nodeLine !== machine.slurm.nodeLine;
    const after = mend(edited(subject, fault.edits), (next) =>
      faultsOfNode(next).filter(
        (other) => !known.has(identityOf(other)) || isOfNewLine(other, next),
      ),
    );
    return after.subject.draft.changesSince(subject.draft);
  };
  return [
    ...faults.map((fault) => ({
      finding: findingOf(fault, changesFor(fault)),
      memory: fault.memory,
    })),
    ...[checkRegularity(machine), checkDeviceFence(machine.slurm)].flatMap((finding) =>
      finding ? { finding } : [],
    ),
  ];
}

/** What is the same for every node. */
export function checkSite(slurm: SlurmView, wiring: Wiring): Finding[] {
  const draft = new Draft(slurm);
  return [
    ...gravestFirst(checkSettings(slurm))
      .slice(0, MAX_SETTINGS)
      .map((fault) => findingOf(fault, draft.with(fault.edits).changesSince(draft))),
    ...checkTaskPlugin(slurm, wiring),
    ...(slurm.files?.slurm ? checkWiring(slurm.files.slurm, slurm.version, wiring) : []),
  ];
}

/** A fix starts with what replaces the finding's own line. A comment names each other place. */
function findingOf(fault: ConfFault, changes: readonly LineChange[]): Finding {
  const { code, severity, file, line, message, advice, details } = fault;
  const isOwn = (one: LineChange) => one.file === file && one.line === line && !!one.before;
  const linesOf = ({ before, after }: LineChange) =>
    after.length > 0 ? after : [`# ${before ?? ''}`];
  const headingOf = (one: LineChange) => {
    if (one.file === undefined) return '# replace the node line with:';
    return one.line === undefined
      ? `# add to ${one.file}:`
      : `# replace ${one.file}:${one.line} with:`;
  };
  const fix = [
    advice ?? [],
    changes.filter(isOwn).flatMap(linesOf),
    changes.filter((one) => !isOwn(one)).flatMap((one) => [headingOf(one), ...linesOf(one)]),
  ].flat();
  const place = file === undefined ? {} : { file, line };
  return { code, severity, ...place, message, fix: fix.join('\n'), ...(details && { details }) };
}
