import { expect, test } from 'vitest';
import { fitsNode } from '../../src/doctor/fit/fits-node.ts';
import { machine } from '../support/machines.js';

const slurmConf = `SelectType=select/cons_tres
DefMemPerCPU=100
NodeSet=fast Feature=ib
PartitionName=whole Nodes=ALL
PartitionName=half Nodes=fast MaxCPUsPerNode=4
PartitionName=other Nodes=m1 MaxCPUsPerNode=1`;
const nodeLine = 'Sockets=2 CoresPerSocket=4 RealMemory=1000 Features=ib';

test.each([
  ['--cpus-per-task=8', 'whole', true],
  ['--cpus-per-task=12', 'whole', false],
  ['--nodes=2 --ntasks=16', 'whole', true],
  ['--mem=1001', 'whole', false],
  ['--cpus-per-task=8', 'half', false],
  ['--cpus-per-task=8', undefined, false],
  ['--cpus-per-task=4', undefined, true],
  ['--mem=1 --mem-per-cpu=1', 'whole', false],
])('%s in %s fits: %s', (words, partition, fits) => {
  const node = machine('2x4x1', { nodeLine, slurmConf });
  expect(fitsNode(node, words.split(' '), partition)).toBe(fits);
});
