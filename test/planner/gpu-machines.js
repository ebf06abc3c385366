import { IdSet } from '../../src/node/ids/id-set.ts';
import { cpusOf, machine } from '../support/machines.js';

/** A made-up machine with a GPU on each of these NUMA nodes. */
export function withGpusOn(shape, nodes, options) {
  const cpus = cpusOf(shape, options);
  const near = (node) =>
    String(IdSet.of(cpus.filter((cpu) => cpu.node === node).map(({ id }) => id)));
  return machine(shape, { ...options, gpus: nodes.map(near) });
}
