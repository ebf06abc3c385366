import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as overTls } from 'node:https';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { CAUSES } from '../../src/audit/advice/advice.ts';
import { REMEDIES } from '../../src/cli/prometheus/causes.ts';
import { csvLine } from '../../src/cli/csv.ts';
import { among } from '../../src/cli/prometheus/queries.ts';
import { ctl, CTL, execute, start } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

async function serve(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { server, url: `http://127.0.0.1:${server.address().port}` };
}

const failure = (status, message) => ({
  status,
  stdout: '',
  stderr: expect.stringContaining(message),
});
const answer = (body) => (_, response) => response.end(JSON.stringify(body));

test.each([
  ['silent', () => {}, 2, 'gave no answer within 2 s'],
  ['stuck in its answer', (_, response) => response.write('{'), 2, 'gave no answer within 2 s'],
  ['hanging up', (request) => request.destroy(), 2, 'cannot be reached (socket hang up)'],
  ['another program', (_, response) => response.end('<html>'), 2, 'Is the URL right?'],
  ['short of a store', answer({ warnings: ['away'], data: { result: [] } }), 2, 'only part'],
  ['short of a node', answer({ isPartial: true, data: { result: [] } }), 2, 'only part'],
  ['empty', answer({ data: { result: [] } }), 1, 'It scrapes no affinityd now.'],
])('a Prometheus that is %s gets a message and no figure', async (_, handler, status, message) => {
  const { url } = await serve(handler);
  const env = message.includes('within') ? { AFFINITY_TIMEOUT: '2' } : {};
  const results = await Promise.all(
    [['report'], ['job', '1']].map((args) => ctl([...args, '--prometheus', url], { env })),
  );
  expect(results).toEqual([failure(status, message), failure(status, message)]);
});

test('a password is sent and never shown, and a Prometheus that is away has its own code', async () => {
  const sent = new Set();
  const { server, url } = await serve((request, response) => {
    sent.add(`${request.url} ${request.headers.authorization}`);
    response.writeHead(401).end();
  });
  const args = ['report', '--prometheus', `${url.replace('//', '//site:secret@')}/prefix/`];
  expect(await ctl(args)).toEqual(
    failure(2, `at ${url}/prefix gave no result of a query (HTTP 401)`),
  );
  expect([...sent]).toEqual([`/prefix/api/v1/query Basic ${btoa('site:secret')}`]);
  await once(server.close(), 'close');
  expect(JSON.parse((await ctl([...args, '--json'])).stdout)).toEqual({
    code: 'prometheus-unreachable',
    detail: `Prometheus at ${url}/prefix cannot be reached (ECONNREFUSED)`,
  });
});

test('bad input is refused before anything is asked', async () => {
  let asked = 0;
  const { url } = await serve((request) => request.destroy(void asked++));
  const at = ['--prometheus', url];
  for (const [args, message] of [
    [['job', '1"} or up{a="', ...at], 'is not a job id'],
    [['report', '--since', '7d]', ...at], 'is no time span'],
    [['report', '--since', '0d', ...at], 'is no time span'],
    [['report', '--until', '5', ...at], 'is no time such as'],
    [['report', '--by', 'user)', ...at], 'Allowed choices'],
    [['--json', 'report', '--csv', ...at], 'not both'],
    [['report', '--prometheus', 'prometheus:9090'], "give Prometheus's URL"],
    [['report', '--config', join(scratch({ empty: '' }), 'empty')], 'set report.prometheus'],
  ]) {
    expect(await ctl(args)).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  }
  expect(asked).toBe(0);
});

test('text stays text in PromQL and in a spreadsheet', () => {
  expect(among('a', ['14+1', '"}|.*'])).toBe(String.raw`{a=~"14\\+1|\"\\}\\|\\.\\*"}`);
  expect(csvLine(['=A1', '+1', '-1', ' @x', '\t=1', 'a;=1', 'a-b', 'a,"b"', 1.5, null])).toBe(
    String.raw`'=A1,'+1,'-1,' @x,\x09=1,"a;'=1",a-b,"a,""b""",1.5,`,
  );
});

test('a store behind a token, a tenant and a private authority', async () => {
  const folder = scratch({ token: '\uFEFFa-secret-token\r\n', two: 'Bearer a-secret-token' });
  const [key, cert] = [join(folder, 'key'), join(folder, 'cert')];
  await execute('openssl', [
    ...'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store'.split(' '),
    ...['-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', key, '-out', cert],
  ]);
  const server = overTls({ key: readFileSync(key), cert: readFileSync(cert) }, (call, response) => {
    const { authorization, 'x-scope-orgid': tenant } = call.headers;
    if (authorization === 'Bearer a-secret-token' && tenant === 'hpc') {
      answer({ data: { result: [] } })(call, response);
    } else response.writeHead(401).end(JSON.stringify({ error: `${authorization} is wrong` }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => server.close());
  await once(server, 'listening');
  const url = `https://127.0.0.1:${server.address().port}`;
  const settings = { prometheus: url, token_file: `${folder}/token`, tenant: 'hpc', ca_file: cert };
  const lines = Object.entries(settings).map(([name, value]) => `report.${name} = "${value}"`);
  const site = ['--config', join(scratch({ config: lines.join('\n') }), 'config')];
  const given = ['--prometheus', url, '--ca-file', cert, '--tenant', 'hpc'];

  for (const [args, status, message] of [
    [['report', ...site], 1, 'has no data'],
    [['job', '1', '--prometheus', ...site], 1, 'has no data'],
    [['report', ...given, '--token-file', settings.token_file], 1, 'has no data'],
    [['report', ...site, '--tenant', 'other'], 2, '(HTTP 401). Give a token or a tenant'],
    // The site's token goes to no URL that is named on the command line.
    [['report', ...site, ...given], 2, 'HTTP 401'],
    [['report', '--prometheus', url], 2, "Give its authority's certificate with --ca-file"],
    [['report', ...site, '--ca-file', key], 2, 'holds no certificate'],
    [['report', ...site, '--token-file', `${folder}/two`], 2, 'must hold only the token'],
    [['report', ...site, '--tenant', 'a\nb'], 2, "is not a tenant's name"],
  ]) {
    const result = await ctl([...args, '--since', '1h']);
    expect(result, args.join(' ')).toEqual(failure(status, message));
    expect(result.stderr).not.toContain('secret');
  }
});

test('a password on the command line has left the process list before it is sent', async () => {
  const { server, url } = await serve(() => {});
  const address = url.replace('//', '//site:secret@');
  const { pid } = start(process.execPath, [CTL, 'report', '--prometheus', address]);
  await once(server, 'request');
  expect(readFileSync(`/proc/${pid}/cmdline`, 'utf8')).toMatch(/^affinityctl\0*$/);
});

test('each cause that the advice can name has a general fix, for a job that has ended', () => {
  expect(CAUSES.filter((cause) => !REMEDIES.has(cause))).toEqual(['unknown']);
});
