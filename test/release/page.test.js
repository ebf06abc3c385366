import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { range } from '../../src/base/collections.ts';
import { renderPage } from '../../src/serve/picture/page.ts';
import { reportTopology } from '../../src/node/slurm/topology-report.ts';
import { machine, pciFiles } from '../support/machines.js';
import { startDaemon } from '../support/programs.js';
import { HOSTILE_NAME, startHostileTask } from '../support/workloads.js';

let browser;
beforeAll(async () => {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], {
    encoding: 'utf8',
  }).trim();
  browser = await chromium.launch({ executablePath });
});
afterAll(() => browser.close());

const newPage = () => browser.newPage({ viewport: { width: 1200, height: 800 } });

const FINDING = {
  code: 'pile-up',
  severity: 'error',
  job: '41',
  message: "4 busy threads share CPU 0 while the job's CPU 1 idles.",
  fix: 'affinityctl job 41 --respread',
};
const NIC = {
  ...pciFiles('0000:80:00.0', { code: '0x020700', cpus: '0-1' }),
  'sys/bus/pci/devices/0000:80:00.0/infiniband/mlx5_0/x': '',
};

// With SCREENSHOTS=FOLDER, the pictures are kept to be looked at.
test.each([
  ['8', '2x2x2', { gpus: ['2-3'] }, ['0-1,4-5', '2']],
  [
    '512',
    '2x128x2',
    { numa: 4, l3: 16, gpus: range(8).map((n) => `${n * 32}-${n * 32 + 31}`) },
    ['0-47,256-303', '64-191', '200-203'],
  ],
])('at %s CPUs, no text overlaps or leaves the window', async (cpus, shape, options, held) => {
  const topology = reportTopology(machine(shape, { order: 'split', files: NIC, ...options }));
  const jobs = held.map((list, index) => ({ id: String(41 + index), cpus: list }));
  const page = await newPage();
  await page.setContent(
    renderPage({ host: 'node017', topology, understandsLayout: true, jobs, findings: [FINDING] }),
  );
  if (process.env.SCREENSHOTS) {
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${cpus}.png`), fullPage: true });
  }

  const boxes = await page
    .locator('figure text')
    .evaluateAll((all) => all.map((text) => text.getBoundingClientRect().toJSON()));
  const overlap = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  expect(boxes.length).toBeGreaterThan(Number(cpus));
  expect(
    boxes.filter(
      (box, index) =>
        box.right > 1200 || boxes.slice(0, index).some((other) => overlap(box, other)),
    ),
  ).toEqual([]);
});

test('the live page loads nothing else, and a hostile name is only text', async () => {
  const daemon = await startDaemon({ args: ['--listen', '0'] });
  const id = await startHostileTask(daemon);
  const page = await newPage();
  const trouble = [];
  page.on('console', (message) => trouble.push(message.text()));
  page.on('request', (request) => request.isNavigationRequest() || trouble.push(request.url()));
  await page.goto(daemon.log.find(({ listen }) => listen).listen);
  expect([await page.locator('td').first().innerText(), trouble]).toEqual([
    expect.stringContaining(id),
    [],
  ]);

  const owners = await newPage();
  await owners.setContent(await daemon.get('/'));
  expect(await owners.locator('td').last().innerText()).toContain(HOSTILE_NAME.slice(0, 5));
  expect(await owners.locator('td b').count()).toBe(0);
});
