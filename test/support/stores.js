// Real stores of metrics, filled with given samples, and the dashboards' queries put to them.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect } from 'vitest';
import { PROJECT, start } from './programs.js';
import { queryAt, startPrometheus } from './prometheus.js';
import { scratch } from './scratch.js';

/** A sample is `[series, value, seconds since 1970]`, and those of one series are in order. */
export const STORES = {
  Prometheus(samples, args) {
    const lines = samples.map((sample) => `${sample.join(' ')}\n`);
    const folder = scratch({ samples: `${lines.join('')}# EOF\n` });
    const [input, data] = [join(folder, 'samples'), join(folder, 'data')];
    execFileSync('promtool', ['tsdb', 'create-blocks-from', 'openmetrics', input, data]);
    return startPrometheus({ data, args });
  },

  async VictoriaMetrics(samples) {
    const address = `127.0.0.1:${await freePort()}`;
    const options = [`-storageDataPath=${scratch()}`, `-httpListenAddr=${address}`];
    start('victoria-metrics', options, { stdio: 'ignore' });
    const url = `http://${address}`;
    await expect.poll(async () => (await fetch(`${url}/health`)).ok).toBe(true);
    const body = samples.map(([series, value, time]) => `${series} ${value} ${time * 1000}\n`);
    await fetch(`${url}/api/v1/import/prometheus`, { method: 'POST', body: body.join('') });
    const query = queryAt(url);
    const stored = async () => {
      await fetch(`${url}/internal/force_flush`);
      const all = 'sum(count_over_time({__name__=~".+"}[30d]) keep_metric_names)';
      return Number((await query(all))[0]?.value[1]);
    };
    await expect.poll(stored).toBe(samples.length);
    return { url, query };
  },
};

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** The sum of each query of each panel of a dashboard, at `time`. */
export async function panelsOf(file, query, time, variables) {
  const { panels } = JSON.parse(readFileSync(join(PROJECT, 'daemon/monitoring', file), 'utf8'));
  const total = async ({ expr }) => {
    const text = expr.replace(/\$(\w+)/g, (_, name) => variables[name]);
    const values = (await query(text, time)).map(({ value }) => value[1]);
    return values.length > 0 ? Number(values.reduce((a, b) => a + Number(b), 0).toFixed(6)) : null;
  };
  const totals = [];
  for (const { title, targets } of panels) {
    totals.push([title, await Promise.all(targets.map(total))]);
  }
  return Object.fromEntries(totals);
}
