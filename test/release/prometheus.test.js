import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { A, BOTH, CTL, execute, PROJECT, start, startDaemon } from '../support/programs.js';
import { startPrometheus } from '../support/prometheus.js';
import { scratch } from '../support/scratch.js';
import { FAST_AUDITS, spinners } from '../support/workloads.js';

const shipped = (name) => join(PROJECT, 'daemon/monitoring', name);
const TOKEN = '0123456789abcdef';

test('the alert rules pass their own tests', async () => {
  const result = await execute('promtool', ['test', 'rules', shipped('alerts.test.yml')]);
  expect(result.status, result.stdout + result.stderr).toBe(0);
});

/** Runs the shipped scrape configuration, with only its addresses and its pace changed. */
async function scrape(folder, target) {
  const config = readFileSync(shipped('prometheus.yml'), 'utf8')
    .replace('- alerts.yml', `- ${shipped('alerts.yml')}`)
    .replace('30s', '1s')
    .replace('/etc/prometheus/affinityd.token', join(folder, 'token'))
    .replace(/targets: .*/, `targets: ['${target}']`);
  return (await startPrometheus({ config: `global: { evaluation_interval: 1s }\n${config}` }))
    .query;
}

test('a real pile-up fires the alert, and every panel on the fleet has data', async () => {
  const folder = scratch({ token: TOKEN });
  const daemon = await startDaemon({
    config: `${FAST_AUDITS}http = { listen = "0", token_file = "${folder}/token" }`,
  });
  const query = await scrape(folder, new URL(daemon.log.find(({ listen }) => listen).listen).host);
  await expect.poll(() => query('affinityd_jobs')).toHaveLength(1);
  expect(await query('ALERTS')).toEqual([]);

  // Stopped through its parent: the busy children end when their shell does.
  const command = `${process.execPath} ${CTL} run --cpus ${BOTH} -n 1 --bind map_cpu:${A} ${spinners(2)} & read -r _; kill $!; wait`;
  const run = start('sh', ['-c', command], daemon);
  try {
    await expect
      .poll(() => query('ALERTS{alertstate="firing"}'))
      .toMatchObject([{ metric: { alertname: 'AffinitydPileUp' } }]);
    execFileSync('promtool', ['check', 'metrics'], { input: await daemon.get('/metrics') });
    const { panels } = JSON.parse(readFileSync(shipped('dashboard.json'), 'utf8'));
    // The ranking needs Slurm's jobs, so waste.test.js holds those panels to their figures.
    for (const { title, targets } of panels.filter(({ title }) => !title.includes('PU-hours'))) {
      for (const { expr } of targets) {
        const results = await query(
          expr.replaceAll('$instance', '.*').replaceAll('$__rate_interval', '1m'),
        );
        expect(
          results.map(({ value }) => value[1]),
          title,
        ).toContainEqual(expect.stringMatching(/^\d/));
      }
    }
  } finally {
    run.stdin.end();
    await run.exited;
  }
});
