/** The GPUs and other generic resources that a job needs of its fullest node. */
import { range, sum } from '../../base/collections.ts';
import { count, quote } from '../../base/text.ts';
import { ANY_TYPE, type NodeGres } from './capacity.ts';
import type { GresRequest } from './gres-request.ts';
import type { Case, Refusal } from './refusal.ts';

export interface GresShare {
  readonly asked: number;
  /** Those that it gets: all of the node's for an exclusive job. */
  readonly gpus: number;
  /** The node's GPUs of the types asked for. */
  readonly available: number;
  /** For how many such jobs the node has enough. */
  readonly jobs: number;
  /** How many of the node's GPUs are on each socket. Undefined unless all are tied to one. */
  readonly bySocket: readonly number[] | undefined;
  readonly steps: readonly string[];
  readonly refusal: Refusal | undefined;
}

export function countGres(job: Case, nodes: number, tasks: number): GresShare {
  const { request, node } = job;
  const needs = request.gres.map((gres) => {
    const { perNode, perSocket, perTask, perJob } = gres;
    const perSockets = perSocket * (request.socketsPerNode ?? 1);
    const amount = Math.max(
      perNode,
      perSockets,
      perTask * Math.max(tasks, request.fewestTasks),
      Math.ceil(perJob / nodes),
    );
    const supply = node.gres?.filter((own) => supplies(own, gres));
    const bySocket = range(node.sockets).map((s) =>
      sum(supply?.map((o) => o.bySocket[s] ?? 0) ?? []),
    );
    return { gres, amount, available: supply && sum(supply.map((own) => own.count)), bySocket };
  });
  const ofGpus = needs.filter(({ gres }) => gres.name === 'gpu');
  const [first] = ofGpus;
  const isTied = first?.available && sum(first.bySocket) === first.available;
  return {
    asked: sum(ofGpus.map(({ amount }) => amount)),
    gpus: sum(
      ofGpus.map(({ amount, available = 0 }) =>
        Math.max(amount, request.exclusive ? available : 0),
      ),
    ),
    available: sum(ofGpus.map(({ available = Infinity }) => available)),
    jobs: Math.min(
      ...needs.map(({ amount, available = Infinity }) => Math.floor(available / amount)),
    ),
    bySocket: isTied ? first.bySocket : undefined,
    steps: needs.map(
      ({ gres, amount, available = 'an unknown number' }) =>
        `${amountOf(gres, amount)} on the node, of ${available}`,
    ),
    refusal: needs.map((need) => refusalOf(job, need)).find((one) => one !== undefined),
  };
}

function supplies(own: NodeGres, { name, type }: GresRequest): boolean {
  return own.name === name && (type === '' || own.type === type || own.type === ANY_TYPE);
}

function amountOf({ name, type }: GresRequest, amount: number): string {
  const what = name === 'gpu' ? count(amount, 'GPU') : `${amount} of ${quote(name)}`;
  return type === '' ? what : `${what} of type ${quote(type)}`;
}

interface Need {
  readonly gres: GresRequest;
  readonly amount: number;
  readonly available: number | undefined;
  readonly bySocket: readonly number[];
}

function refusalOf({ node }: Case, need: Need): Refusal | undefined {
  const { gres, amount, available, bySocket } = need;
  if (available === undefined) return undefined;
  const refusal = (message: string): Refusal => ({
    code: 'gpus-exceed-node',
    message,
    details: { gpus: amount, available },
  });
  if (amount > available) {
    const types = node.gres?.flatMap((own) => (own.name === gres.name && own.type) || []) ?? [];
    const others =
      available === 0 && types.length > 0 ? ` Its types are ${quote(types.join())}.` : '';
    return refusal(
      `The request needs ${amountOf(gres, amount)} on one node, which has ${available}.${others}`,
    );
  }
  if (gres.perJob > 0 && amount > gres.perJob) {
    return refusal(
      `The layout needs ${amountOf(gres, amount)} on one node, and the job has only ${gres.perJob}.`,
    );
  }
  const untied = available - sum(bySocket);
  // Slurm does not insist that each of the sockets has them.
  if (gres.perSocket <= Math.max(...bySocket) + untied) return undefined;
  return refusal(
    `The request needs ${amountOf(gres, gres.perSocket)} on one socket, and none has that many.`,
  );
}
