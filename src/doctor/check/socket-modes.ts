import { IdSet } from '../../node/ids/id-set.ts';
import type { AbstractCore, CpuSet } from '../../node/ids/ids.ts';
import { change, type Edit } from '../../node/slurm/conf-draft.ts';
import { withGeometry, withSettings } from '../../node/slurm/conf-edit.ts';
import type { Machine } from '../../node/slurm/machine.ts';
import { coreCount, haveSameShape, type Geometry } from '../../node/slurm/node-line.ts';
import { Numbering, socketCores } from '../../node/slurm/numbering.ts';
import { lineSetting } from '../../node/slurm/slurm-conf.ts';
import { SlurmVersion } from '../../node/slurm/version.ts';
import { coresWithin } from '../../node/topology/topology.ts';
import type { Subject } from './conf-fault.ts';

const MODES = ['default', 'numa_node_as_socket', 'l3cache_as_socket'] as const;

export type Cores = IdSet<AbstractCore>;

/** One of the three things that slurmd can count as a socket. */
export interface SocketMode {
  readonly name: (typeof MODES)[number];
  readonly parameters: ReadonlySet<string>;
  readonly numbering: Numbering;
  /** Why a node line in this mode would not work. */
  readonly objection: string | undefined;
  /** Whether each GPU is near exactly one socket, which suits every release and places jobs best. */
  readonly isExact: boolean;
}

/** Whether this release lets a GPU have these cores. */
export function keepsToSockets(cores: Cores, geometry: Geometry, version: SlurmVersion): boolean {
  if (!version.atLeast('24.11')) return true;
  const touched = socketCores(geometry).filter((socket) => socket.overlaps(cores));
  if (!IdSet.union(touched).equals(cores)) return false;
  return !version.atLeast('25.11') || touched.length === 1 || cores.size === coreCount(geometry);
}

/** The smallest set that holds `cores` and that this release takes. */
export function widenToSockets(cores: Cores, geometry: Geometry, version: SlurmVersion): Cores {
  if (keepsToSockets(cores, geometry, version)) return cores;
  const sockets = socketCores(geometry);
  const touched = IdSet.union(sockets.filter((socket) => socket.overlaps(cores)));
  return keepsToSockets(touched, geometry, version) ? touched : IdSet.union(sockets);
}

export function coresNear(numbering: Numbering, cpus: CpuSet): Cores {
  return numbering.coresOf(numbering.toAbstract(cpus));
}

export function modeInUse(parameters: ReadonlySet<string>): SocketMode['name'] {
  return MODES.findLast((name) => parameters.has(name)) ?? 'default';
}

export function socketModes({ topology, devices, slurm }: Machine): SocketMode[] {
  const { version } = slurm;
  const others = [...slurm.parameters].filter((word) => !isMode(word));
  return MODES.map((name) => {
    const parameters = new Set(name === 'default' ? others : [...others, name]);
    const numbering = new Numbering(topology, { version, parameters });
    const { hardware } = numbering;
    const near = devices.gpus.flatMap(({ id, cpus }) =>
      cpus ? [{ id, cores: coresNear(numbering, cpus) }] : [],
    );
    const offender = (release: SlurmVersion) =>
      near.find(({ cores }) => !keepsToSockets(cores, hardware, release));

    const objection = () => {
      if (name === 'numa_node_as_socket' && !version.atLeast('22.05')) {
        return 'it needs Slurm 22.05';
      }
      if (hardware.socketCpus.length === 0) return 'the node has no L3 cache';
      const sizes = new Set(hardware.socketCpus.map((cpus) => coresWithin(topology, cpus).length));
      if (sizes.size > 1 && name !== 'default') return 'its sockets would differ in size';
      const gpu = offender(version);
      return (
        gpu &&
        `GPU ${gpu.id} is near cores ${gpu.cores}, which Slurm ${version} refuses with sockets of ${hardware.coresPerSocket}`
      );
    };
    return {
      name,
      parameters,
      numbering,
      objection: objection(),
      isExact: !offender(SlurmVersion.NEWEST),
    };
  });
}

/** The site's own mode if it has set one that works; else the plainest that places GPUs best. */
export function bestMode(
  modes: readonly SocketMode[],
  inUse: SocketMode['name'],
): SocketMode | undefined {
  const working = modes.filter((mode) => mode.objection === undefined);
  const own = inUse === 'default' ? undefined : working.find((mode) => mode.name === inUse);
  return own ?? working.find((mode) => mode.isExact) ?? working[0];
}

/**
 * The edits that give our nodes this mode and its counts. Undefined where that would change other
 * nodes too: before 25.11, only SlurmdParameters can choose it.
 */
export function editsForMode(subject: Subject, mode: SocketMode): Edit[] | undefined {
  const { slurm, draft } = subject;
  const { nodeLine, files, version } = slurm;
  if (!nodeLine) return undefined;
  const inMode = (words = '') =>
    [...words.split(',').filter((word) => word !== '' && !isMode(word)), mode.name]
      .filter((word) => word !== 'default')
      .join() || undefined;
  const { hardware } = mode.numbering;
  const counts = (text: string) =>
    haveSameShape(nodeLine, hardware) ? text : withGeometry(text, hardware, nodeLine);

  const line = lineSetting(files?.slurm?.lines ?? [], 'SlurmdParameters');
  const ofCluster = line?.settings.get('slurmdparameters');
  const ofNode = nodeLine.settings.get('parameters');
  const isAlone = draft.othersOn().length + draft.othersOn(nodeLine).length === 0;
  if (!isAlone || ofNode?.split(',').some(isMode)) {
    if (!version.atLeast('25.11') || ofCluster?.split(',').some(isMode)) return undefined;
    const into = (text: string) => [withSettings(counts(text), { Parameters: inMode(ofNode) })];
    return [{ line: nodeLine, into }];
  }
  const SlurmdParameters = inMode(ofCluster ?? [...slurm.parameters].join());
  return [
    { line: nodeLine, into: (text) => [counts(text)] },
    line
      ? change(line, { SlurmdParameters }, true)
      : { file: 'slurm', add: [`SlurmdParameters=${SlurmdParameters ?? ''}`] },
  ];
}

function isMode(word: string): boolean {
  return MODES.some((name) => name === word.toLowerCase());
}
