// A real Prometheus of a test's own.
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { start } from './programs.js';
import { scratch } from './scratch.js';

export async function startPrometheus({ config = '', data = scratch(), args = [] } = {}) {
  const child = start('prometheus', [
    `--config.file=${join(scratch({ config }), 'config')}`,
    `--storage.tsdb.path=${data}`,
    '--web.listen-address=127.0.0.1:0',
    ...args,
  ]);
  const log = [];
  const address = await new Promise((resolve, reject) => {
    createInterface({ input: child.stderr })
      .on('line', (line) => {
        log.push(line);
        // It says these two in either order.
        const said = log.join('\n');
        const [, listening] = /"Listening on" address=(\S+)/.exec(said) ?? [];
        if (listening && said.includes('Server is ready')) resolve(listening);
      })
      .on('close', () => reject(new Error(log.join('\n'))));
  });
  const url = `http://${address}`;
  return { url, query: queryAt(url) };
}

export function queryAt(url) {
  return async (query, time = Date.now() / 1000) => {
    const response = await fetch(`${url}/api/v1/query?${new URLSearchParams({ query, time })}`);
    const { data, error } = await response.json();
    if (error) throw new Error(`${query}: ${error}`);
    return data.result;
  };
}
