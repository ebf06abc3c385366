import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { A, BOTH, CTL, execute, PROJECT, start, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { FAST_AUDITS, spinners } from '../support/workloads.js';

const shipped = (name) => join(PROJECT, 'daemon/monitoring', name);
const TOKEN = '0123456789abcdef';

test('the alert rules pass their own tests', async () => {
  const result = await execute('promtool', ['test', 'rules', shipped('alerts.test.yml')]);
  expect(result.status, result.stdout + result.stderr).toBe(0);
});

/** Runs the shipped scrape configuration, with only its addresses and its pace changed. */
async function startPrometheus(folder, target) {
  const config = readFileSync(shipped('prometheus.yml'), 'utf8')
    .replace('- alerts.yml', `- ${shipped('alerts.yml')}`)
    .replace('30s', '1s')
    .replace('/etc/prometheus/affinityd.token', join(folder, 'token'))
    .replace(/targets: .*/, `targets: ['${target}']`);
  const file = join(
    scratch({ config: `global: { evaluation_interval: 1s }\n${config}` }),
    'config',
  );
  const child = start('prometheus', [
    `--config.file=${file}`,
    `--storage.tsdb.path=${folder}/data`,
    '--web.listen-address=127.0.0.1:0',
  ]);
  let address;
  createInterface({ input: child.stderr }).on(
    'line',
    (line) => (address ??= /"Listening on" address=(\S+)/.exec(line)?.[1]),
  );
  await expect.poll(() => address).toBeDefined();
  return async (query) =>
    (await (await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)).json())
      .data.result;
}

test('a real pile-up fires the alert, and every panel of the dashboard has data', async () => {
  const folder = scratch({ token: TOKEN });
  const daemon = await startDaemon({
    config: `${FAST_AUDITS}http = { listen = "0", token_file = "${folder}/token" }`,
  });
  const query = await startPrometheus(
    folder,
    new URL(daemon.log.find(({ listen }) => listen).listen).host,
  );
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
    for (const { title, targets } of JSON.parse(readFileSync(shipped('dashboard.json'), 'utf8'))
      .panels) {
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
