import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Value } from '@sinclair/typebox/value';
import { SaxesParser } from 'saxes';
import { expect, test } from 'vitest';
import * as schemas from '../../src/serve/api/schemas.ts';
import { RunSchema } from '../../src/jobs/model/run.ts';
import { filesOf } from '../support/machines.js';
import { A, ctl, CTL, start, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';
import { audits, FAST_AUDITS, HOSTILE_NAME, startHostileTask } from '../support/workloads.js';

async function overTcp(daemon, path, options) {
  const { listen } = daemon.log.find(({ msg }) => msg === 'ready');
  const outgoing = request(`http://127.0.0.1:${new URL(listen).port}${path}`, {
    agent: false,
    ...options,
  });
  const [response] = await once(outgoing.end(), 'response');
  return { status: response.statusCode, body: await text(response) };
}

test("metrics count bindings and jobs, and a job's labels end with it", async () => {
  const daemon = await startDaemon({ config: FAST_AUDITS });
  await ctl(['run', '-n', 1, '--bind', 'map_cpu:60000', 'true'], daemon);
  const run = start(
    process.execPath,
    [CTL, 'run', '-n', 2, '--bind', `map_cpu:${A}`, 'cat'],
    daemon,
  );
  const metrics = () => daemon.get('/metrics');
  await expect.poll(metrics).toContain('affinityd_tasks{hold="repair"} 2\n');
  for (const line of [
    'bindings_total{result="bound"} 2',
    'bindings_total{result="refused"} 1',
    'jobs 1',
    `job_cpus{slurm_job="run-${run.pid}"}`,
  ]) {
    expect(await metrics()).toContain(`affinityd_${line}`);
  }
  run.stdin.end();
  await expect.poll(metrics).not.toContain('slurm_job=');
});

test("metrics name a node's line and memory, by which alerts compare it with its siblings", async () => {
  const sysroot = scratch(filesOf('2x2x1'));
  const conf = join(scratch({ conf: 'ClusterName=c\nNodeName=n[1-9] CPUs=4' }), 'conf');
  const daemon = await startDaemon({
    config: `topology.sysroot = "${sysroot}"\nslurm = { conf = "${conf}", node = "n2" }`,
  });
  const metrics = await daemon.get('/metrics');
  expect(metrics).toContain('affinityd_node_line_info{slurm_cluster="c",node_line="n[1-9]"} 1\n');
  expect(metrics).toContain(`affinityd_memory_bytes ${2 ** 31}\n`);
});

test('job labels can be turned off', async () => {
  const daemon = await startDaemon({ config: `${FAST_AUDITS}metrics.job_labels = false` });
  await startHostileTask(daemon);
  await audits(daemon, 2);
  expect(await daemon.get('/metrics')).toMatch(/^(?![^]*slurm_job)[^]*affinityd_jobs 1/);
});

test('TCP is read-only, checks the Host, and shows no names', async () => {
  const daemon = await startDaemon({
    config: 'http.hosts = ["node.example"]',
    args: ['--listen', '0'],
  });
  expect(daemon.log.find(({ listen }) => listen).listen).toMatch('http://127.0.0.1:');
  const id = await startHostileTask(daemon);
  for (const path of ['/', '/metrics', '/v1/jobs', `/v1/jobs/${id}`, '/v1/findings', '/healthz']) {
    expect(await overTcp(daemon, path), path).toEqual({
      status: 200,
      body: expect.not.stringMatching(/b>'|#60;b/),
    });
  }
  for (const [path, options, status] of [
    ['/v1/bindings', { method: 'POST' }, 403],
    ['/v1/jobs/1', { method: 'DELETE' }, 403],
    ['/metrics', { headers: { host: 'other.example' } }, 403],
    ['/metrics', { headers: { host: 'Node.Example:9876' } }, 200],
  ]) {
    expect((await overTcp(daemon, path, options)).status, JSON.stringify(options)).toBe(status);
  }
});

test('any address but loopback takes a token, and a token is then demanded', async () => {
  await expect(startDaemon({ args: ['--listen', '0.0.0.0:0'] })).rejects.toThrow(
    'needs http.token_file',
  );
  const folder = scratch({ token: '0123456789abcdef\r\n', short: 'abc' });
  const withToken = (file) =>
    startDaemon({ config: `http = { listen = "0", token_file = "${join(folder, file)}" }` });
  await expect(withToken('short')).rejects.toThrow('16 characters');
  const daemon = await withToken('token');
  const status = async (authorization) =>
    (await overTcp(daemon, '/metrics', { headers: { authorization } })).status;
  expect([
    await status(''),
    await status('Bearer 0123456789abcdeX'),
    await status('Bearer 0123456789abcdef'),
  ]).toEqual([401, 401, 200]);
});

test("a process's name stays text in the terminal, the page, the SVG, the metrics and the log", async () => {
  const daemon = await startDaemon({ config: FAST_AUDITS });
  const id = await startHostileTask(daemon);
  expect((await daemon.get(`/v1/jobs/${id}`)).steps[0].tasks[0].name).toBe(
    HOSTILE_NAME.replace('\n', '\\n'),
  );
  expect((await ctl(['job', id], daemon)).stdout).toContain(`<b>'"\\x1b[1m\\n&`);
  const [page, svg] = [await daemon.get('/'), (await ctl(['status', '--svg'], daemon)).stdout];
  expect(page).toContain('&#60;b&#62;&#39;&#34;\\x1b[1m\\n&#38;');
  new SaxesParser().write(svg).close();
  const status = (await ctl(['status'], daemon)).stdout;
  expect(status).toContain(id);
  for (const output of [
    page,
    svg,
    status,
    await daemon.get('/metrics'),
    JSON.stringify(daemon.log),
  ]) {
    expect(output).not.toContain('\x1b');
    expect(output).not.toContain("<b>'");
  }
});

test('status has colour on a terminal, unless NO_COLOR is set', async () => {
  const daemon = await startDaemon();
  await startHostileTask(daemon);
  const onTerminal = (more) =>
    execFileSync('script', ['-qec', `${process.execPath} ${CTL} status`, '/dev/null'], {
      env: { ...daemon.env, PATH: process.env.PATH, TERM: 'xterm-256color', ...more },
      stdio: ['ignore', 'pipe', 'inherit'],
    }).includes('\x1b[');
  expect([onTerminal({}), onTerminal({ NO_COLOR: '1' })]).toEqual([true, false]);
});

test('plan and topology draw well-formed SVG with the GPUs in it', async () => {
  const node = ['--sysroot', scratch(filesOf('2x4x2', { order: 'split', gpus: ['4-7'] })), '--svg'];
  for (const command of [['topology'], ['plan', '--cpus', '0-3', '-n', 2, '--bind', 'auto']]) {
    const { stdout } = await ctl([...command, ...node]);
    new SaxesParser().write(stdout).close();
    expect(stdout).toContain('GPU 0000:10:00.0 (nvidia0)');
    expect(stdout.includes('CPU 2, task 1')).toBe(command[0] === 'plan');
  }
});

test('the OpenAPI document has every route, with its schemas', async () => {
  const { paths } = await (await startDaemon()).get('/openapi.json');
  expect(
    Object.entries(paths)
      .map(([path, methods]) => `${Object.keys(methods)} ${path}`)
      .sort(),
  ).toEqual([
    'get /',
    'get /healthz',
    'get /metrics',
    'get /openapi.json',
    'get /v1/findings',
    'get /v1/history',
    'get /v1/jobs',
    'get /v1/topology',
    'get /v1/translate',
    'get,put,delete /v1/jobs/{id}',
    'post /v1/bindings',
    'post /v1/jobs/{id}/report',
    'post /v1/jobs/{id}/respread',
    'post /v1/plan',
  ]);
  const { requestBody, responses } = paths['/v1/plan'].post;
  expect(requestBody.content['application/json'].schema.required).toEqual(['tasks', 'bind']);
  expect(Object.keys(responses.default.content)).toEqual(['application/problem+json']);
});

test('answers hold what their schemas say, and nothing more', async () => {
  const sysroot = scratch(filesOf('2x2x1', { gpus: ['0,2', undefined] }));
  const [daemon, withGpus] = await Promise.all([
    startDaemon(),
    startDaemon({ config: `topology.sysroot = "${sysroot}"` }),
  ]);
  const id = await startHostileTask(daemon);
  const { pid } = start('sleep', [600]);
  const plan = { cpus: '1', tasks: 1, bind: 'auto', gpus: '0' };
  for (const [schema, answer] of [
    [schemas.TopologyReply, await withGpus.get('/v1/topology')],
    [schemas.PlanReply, (await withGpus.call('POST', '/v1/plan', plan)).body],
    [
      schemas.BindingReply,
      (await daemon.call('POST', '/v1/bindings', { pid, localId: 0, spec: 'cores' })).body,
    ],
    [schemas.JobsReply, await daemon.get('/v1/jobs')],
    [RunSchema, await daemon.get(`/v1/jobs/${id}`)],
    [schemas.HealthReply, await daemon.get('/healthz')],
    [schemas.ProblemBody, await daemon.get('/v1/jobs/0')],
  ]) {
    expect([...Value.Errors(schema, answer)]).toEqual([]);
    expect(Value.Clean(schema, structuredClone(answer))).toEqual(answer);
  }
});
