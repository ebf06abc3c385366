import { expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { allocationIn } from '../../src/node/slurm/scontrol.ts';
import { machine } from '../support/machines.js';

const read = (output, version = '24.11') =>
  String(allocationIn(output, machine('2x32x2', { version }), { job: '7', node: 'n02' }));

const text = ({ name = 'app', ids = '4-7' } = {}) => `JobId=7 JobName=${name}
   JOB_GRES=gpu:2
     Nodes=n[01,03] CPU_IDs=0-1 Mem=10 GRES=gpu:1(IDX:0)
     Nodes=m5,n[02,04] CPU_IDs=${ids} Mem=10 GRES=
   MinCPUsNode=1 MinMemoryCPU=5M
`;
const LONG = range(64)
  .map((core) => core * 2)
  .join()
  .slice(0, 127)
  .replace(/,$/, '0');

test.each([
  ['text', text()],
  ['one line', text().replaceAll(/\s+/g, ' ')],
  ['CRLF', text().replaceAll('\n', '\r\n')],
  [
    'JSON before 24.05',
    {
      jobs: [
        {
          job_id: 7,
          job_resources: {
            nodes: 'n02',
            allocated_nodes: [
              {
                nodename: 'n02',
                sockets: { 0: { cores: { 2: 'allocated', 3: 'allocated_and_in_use' } } },
              },
            ],
          },
        },
      ],
    },
  ],
])('reads %s', (_, output) => {
  expect(read(output)).toBe('4-7');
});

test('newer JSON counts cores by socket', () => {
  const cores = [
    { index: 0, status: ['UNALLOCATED'] },
    { index: 1, status: ['ALLOCATED', 'IN_USE'] },
  ];
  const allocation = [{ name: 'n02', sockets: [{ index: 1, cores }] }];
  expect(
    read(JSON.stringify({ jobs: [{ job_id: 7, job_resources: { nodes: { allocation } } }] })),
  ).toBe('66-67');
});

test.each([
  ['a forged line', text({ name: 'x\n     Nodes=n02 CPU_IDs=0-127 Mem=1 GRES=' }), 'imitates'],
  ['a list that may be cut', text({ ids: LONG }), 'may be cut off'],
  ['text that ends early', text().slice(0, text().indexOf('4-7') + 1), 'cut off'],
  ['another job', text().replace('JobId=7', 'JobId=70'), 'not about job 7'],
  ['a pending job', 'JobId=7 JobName=app', 'no CPUs'],
])('refuses %s', (_, output, cause) => {
  expect(() => read(output)).toThrow(cause);
});

test('from 25.05.4 a long list is whole', () => {
  expect(read(text({ ids: LONG }), '25.05.4')).toMatch(/^0,2,4/);
});
