import { expect, test } from 'vitest';
import { fakeNode } from '../support/fake-node.js';

async function boundJob() {
  const node = await fakeNode();
  const { pid } = await node.launch({ spec: 'repair,map_cpu:0' });
  await node.pass(6);
  return { node, kernel: node.kernel, pid };
}

test('a new thread that strays is put back', async () => {
  const { node, kernel, pid } = await boundJob();
  kernel.spawn();
  kernel.exit(kernel.spawn());
  await node.pass(6);

  const tid = kernel.startThread(pid);
  kernel.taskset(tid, '5');
  await node.pass(3);
  expect(kernel.cpusOf(tid)).toBe('0');
});

test('a thread is found behind more new processes than are tried one by one', async () => {
  const { node, kernel, pid } = await boundJob();
  const tid = kernel.startThread(pid);
  kernel.taskset(tid, '5');
  for (let born = 0; born < 100; born++) kernel.spawn();
  await node.pass(3);
  expect(kernel.cpusOf(tid)).toBe('0');
});

test("a stranger that gets an ended thread's id is left alone", async () => {
  const { node, kernel, pid } = await boundJob();
  const tid = pid + 10;
  kernel.threads.set(tid, { ...kernel.threads.get(pid), tid });
  kernel.startThread(pid);
  await node.pass(6);
  kernel.threads.delete(tid);
  while (!kernel.threads.has(tid)) kernel.spawn({ cpus: '5' });
  await node.pass(6);
  expect(kernel.cpusOf(tid)).toBe('5');
  expect(node.findings()).toEqual([]);
});
