import { MAX_ID } from '../ids/id-set.ts';
import { quote } from '../../base/text.ts';
import type { ConfLine } from './conf-syntax.ts';

export interface Geometry {
  readonly cpus: number;
  readonly sockets: number;
  readonly coresPerSocket: number;
  readonly threadsPerCore: number;
}

/** A node's definition in slurm.conf, with DEFAULT applied and missing counts filled in. */
export interface NodeLine extends Geometry, ConfLine {}

export function resolveNodeLine(line: ConfLine): NodeLine {
  const { settings } = line;
  const countOf = (key: string) => {
    const text = settings.get(key.toLowerCase());
    if (text === undefined) return undefined;
    if (!/^\d+$/.test(text) || Number(text) > MAX_ID) {
      throw new Error(`${key} must be a number up to ${MAX_ID}, not ${quote(text)}`);
    }
    // Slurm reads a zero as "not given".
    return Number(text) || undefined;
  };
  const boards = countOf('Boards') ?? 1;
  const coresPerSocket = countOf('CoresPerSocket') ?? 1;
  const threadsPerCore = countOf('ThreadsPerCore') ?? 1;
  const statedCpus = countOf('CPUs') ?? countOf('Procs');
  const socketsPerBoard = countOf('SocketsPerBoard');

  const impliedSockets = (statedCpus ?? NaN) / (coresPerSocket * threadsPerCore);
  const sockets =
    socketsPerBoard === undefined
      ? (countOf('Sockets') ?? (Number.isInteger(impliedSockets) ? impliedSockets : boards))
      : socketsPerBoard * boards;

  const cores = sockets * coresPerSocket;
  const threads = cores * threadsPerCore;
  if (threads > MAX_ID) {
    throw new Error(`the node would have ${threads} CPUs; the limit is ${MAX_ID}`);
  }
  const cpus = statedCpus === sockets || statedCpus === cores ? statedCpus : threads;
  return { ...line, cpus, sockets, coresPerSocket, threadsPerCore };
}

export function coreCount(geometry: Geometry): number {
  return geometry.sockets * geometry.coresPerSocket;
}

export function formatGeometry({
  cpus,
  sockets,
  coresPerSocket,
  threadsPerCore,
}: Geometry): string {
  return `CPUs=${cpus} Sockets=${sockets} CoresPerSocket=${coresPerSocket} ThreadsPerCore=${threadsPerCore}`;
}

export function haveSameShape(a: Geometry, b: Geometry): boolean {
  return (
    a.sockets === b.sockets &&
    a.coresPerSocket === b.coresPerSocket &&
    a.threadsPerCore === b.threadsPerCore
  );
}
