/** Reads one node's share of a job from what `scontrol show job` prints. */
import { Type } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import { IdSet } from '../ids/id-set.ts';
import type { AbstractCore, AbstractCpu } from '../ids/ids.ts';
import { blaming } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { Hostlist } from './hostlist.ts';
import type { Machine } from './machine.ts';

/** Before 25.05.4, scontrol silently cuts CPU_IDs at this length. */
const CUT_LENGTH = 127;

const NodeSince2405 = Type.Object({
  name: Type.String(),
  sockets: Type.Array(
    Type.Object({
      index: Type.Integer(),
      cores: Type.Array(Type.Object({ index: Type.Integer(), status: Type.Array(Type.String()) })),
    }),
  ),
});
const NodeBefore2405 = Type.Object({
  nodename: Type.String(),
  sockets: Type.Record(
    Type.String(),
    Type.Object({ cores: Type.Record(Type.String(), Type.String()) }),
  ),
});
const Resources = Type.Object({
  nodes: Type.Optional(
    Type.Union([Type.String(), Type.Object({ allocation: Type.Array(NodeSince2405) })]),
  ),
  allocated_nodes: Type.Optional(Type.Array(NodeBefore2405)),
});
const Document = Type.Object({
  jobs: Type.Array(
    Type.Object({ job_id: Type.Integer(), job_resources: Type.Optional(Type.Unknown()) }),
  ),
});

export interface Wanted {
  readonly job: string;
  readonly node: string;
}

/** Takes the text of `scontrol -d show job ID`, or its `--json`, as text or parsed. */
export function allocationIn(output: unknown, machine: Machine, wanted: Wanted) {
  const read = (): IdSet<AbstractCpu> => {
    if (typeof output !== 'string') return fromJson(output, machine, wanted);
    const text = output.trim();
    return text.startsWith('{')
      ? fromJson(JSON.parse(text), machine, wanted)
      : fromText(text, machine, wanted);
  };
  return blaming("scontrol's output", read, 'bad-request');
}

/** A job's name and comment are printed as the user wrote them, and can imitate any line. */
function fromText(text: string, { slurm }: Machine, { job, node }: Wanted): IdSet<AbstractCpu> {
  if (/^JobId=(\d+)\s/.exec(text)?.[1] !== job) throw new Error(`it is not about job ${job}`);
  const lines = [...text.matchAll(/\sNodes=(\S+) CPU_IDs=(\S+) Mem=\d+/g)];
  const ours = lines.filter(([, nodes = '']) => new Hostlist(nodes).includes(node));
  const [line] = ours;
  if (ours.length > 1 || text.split('CPU_IDs=').length - 1 > lines.length) {
    throw new Error(
      "it is cut off, or the job's name or comment imitates an allocation; use --json",
    );
  }
  if (!line) throw new Error(`it gives node ${quote(node)} no CPUs; was it made with -d?`);
  const [, , ids = ''] = line;
  const mayBeCut = ids.length >= CUT_LENGTH && !slurm.version.atLeast('25.05.4');
  if (mayBeCut || !text.includes('MinCPUsNode=', lines.at(-1)?.index)) {
    throw new Error('it may be cut off; use --json or the SPANK plugin');
  }
  return IdSet.parse(ids);
}

function fromJson(document: unknown, { numbering }: Machine, { job, node }: Wanted) {
  if (!Value.Check(Document, document)) throw new Error('it has no list of jobs');
  const resources = document.jobs.find(({ job_id }) => String(job_id) === job)?.job_resources;
  if (!Value.Check(Resources, resources)) throw new Error(`it has no allocation for job ${job}`);

  const { nodes, allocated_nodes: olderNodes } = resources;
  const newer =
    typeof nodes === 'object' ? nodes.allocation.find((n) => n.name === node) : undefined;
  const older = olderNodes?.find(({ nodename }) => nodename === node);
  const places = [
    ...(newer?.sockets ?? []).flatMap(({ index: socket, cores }) =>
      cores
        .filter(({ status }) => status.includes('ALLOCATED'))
        .map(({ index }) => ({ socket, core: index })),
    ),
    ...Object.entries(older?.sockets ?? {}).flatMap(([socket, { cores }]) =>
      Object.entries(cores)
        .filter(([, status]) => status.startsWith('allocated'))
        .map(([core]) => ({ socket: Number(socket), core: Number(core) })),
    ),
  ];
  if (places.length === 0) throw new Error(`it gives node ${quote(node)} no cores`);

  const { sockets, coresPerSocket } = numbering.geometry;
  const cores = places.map(({ socket, core }) => {
    if (socket >= 0 && socket < sockets && core >= 0 && core < coresPerSocket) {
      return (socket * coresPerSocket + core) as AbstractCore;
    }
    throw new Error(`this node has no core ${core} on socket ${socket}`);
  });
  return numbering.threadsOf(IdSet.of(cores));
}
