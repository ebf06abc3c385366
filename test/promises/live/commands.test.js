// The first release and this build are asked the same questions.
import { join } from 'node:path';
import { describe, expect, inject, test } from 'vitest';
import { filesOf, kfdFiles, migFiles, pciFiles } from '../../support/machines.js';
import { A, CTL, DAEMON, execute, programsIn, startDaemon } from '../../support/programs.js';
import { scratch } from '../../support/scratch.js';
import { kept } from '../kept.js';

const FIRST = programsIn(inject('firstRelease'));
const run = (program, args, options) => execute(process.execPath, [program, ...args], options);
const askBoth = (args, options) => Promise.all([FIRST.ctl, CTL].map((c) => run(c, args, options)));

const NIC = '0000:80:00.0';
const FILES = {
  ...filesOf('2x4x2', { gpus: ['0,2,4,6,8,10,12,14', '1,3,5,7,9,11,13,15'] }),
  ...pciFiles(NIC, { code: '0x020700', vendor: '0x15b3', cpus: '0,2,4,6,8,10,12,14' }),
  [`sys/bus/pci/devices/${NIC}/infiniband/mlx5_0/ports/1/state`]: '4: ACTIVE',
  'slurm.conf':
    'GresTypes=gpu\nNodeName=n1 Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=2000 Gres=gpu:2',
  'gres.conf': 'Name=gpu File=/dev/nvidia0 Cores=0-3\nName=gpu File=/dev/nvidia1 Cores=4-7',
  'wrong.conf': 'Name=gpu File=/dev/nvidia0 Cores=0,2,4,6\nName=gpu File=/dev/nvidia1 Cores=0-3',
  'cgroup.conf': 'ConstrainCores=yes',
};
const NODE = '--sysroot . --slurm-conf slurm.conf --node n1 --slurm-version 24.11';

/** CHANGELOG.md gives the upgrade step for each. */
const REMOVED = ['  -o, --output <', 'slurmConf', 'ignored'];
const withoutRemoved = (key, value) => (REMOVED.includes(key) ? undefined : value);

test('every command, flag and choice is still offered', async () => {
  const offered = ({ stdout }) => [
    ...stdout.match(/^ {2}(-\w, )?--[\w-]+( [<[])?/gm),
    ...[...stdout.matchAll(/\(choices:([^)]*)/g)].flatMap(([, list]) => list.match(/"\w+"/g)),
  ];
  const { stdout } = await run(FIRST.ctl, ['--help']);
  const commands = stdout.split('Commands:')[1].match(/(?<=^ {2})(?!help)\w+/gm);
  expect(commands).toHaveLength(11);
  const helps = [await Promise.all([FIRST.daemon, DAEMON].map((path) => run(path, ['--help'])))];
  for (const command of commands) helps.push(await askBoth([command, '--help']));
  for (const [before, now] of helps) {
    expect([...offered(now), ...REMOVED]).toEqual(expect.arrayContaining(offered(before)));
  }
});

/** Where `auto` puts a task, and what `setup` advises, may improve. */
const PLACES = ['cpus', 'abstractCpus', 'numaNodes', 'gpus', 'gpuOrder', 'cpuBind'];
/** `conf` now keeps a sound line as the site spelt it. */
const LINES = ['nodeLine', 'gresConf'];
const ADVICE = ['commands', 'cgroupConf'];

test.each([
  [`topology ${NODE}`],
  ['topology --sysroot . --slurm-version 23.02 --slurmd-parameters l3cache_as_socket'],
  [`translate ${NODE} --from abstract --to machine 0-3,9`],
  [`translate ${NODE} --from machine --to mask 1,15`],
  [`translate ${NODE} --from core --to abstract 99`],
  [`plan ${NODE} -n 2 --cpu-ids 0-3,8-11 --bind abstract,map_cpu:8,0`],
  [`plan ${NODE} -n 2 --cpus 0-15 --bind relative_core,mask_cpu:0x3,0xc --gpus 0,1`],
  [`plan ${NODE} -n 4 -c 2 --cpus 0-15 --hint nomultithread --bind cores`],
  [`plan ${NODE} -n 2 --cpus 0-15 --bind sockets`],
  [`plan ${NODE} -n 2 --cpus 0-15 --bind map_ldom:1,0`],
  [`plan ${NODE} -n 2 --cpus 0-15 --bind auto --gpus 0,1`, PLACES],
  [`plan ${NODE} -n 1 --cpus 0 --bind map_cpu:1`],
  [`plan ${NODE} -n 1 --cpus 0 --bind nonsense`],
  [`check ${NODE}`],
  [`check ${NODE} --gres-conf wrong.conf --cgroup-conf cgroup.conf`],
  [`check --sysroot . --slurm-version 24.11 --node-line CPUs=64`],
  [`conf ${NODE} --reserve 0`, LINES],
  [`fit ${NODE} -n 2 -c 4 --mem=1G --gres=gpu:1`],
  [`fit ${NODE} -c 64 --mem=1T --gres=gpu:4`],
  ['setup --slurm-conf slurm.conf', ADVICE],
  ['topology --xml missing.xml'],
  ['status'],
])('affinityctl --json %s', async (line, free) => {
  const [before, now] = await askBoth(['--json', ...line.split(' ')], { cwd: scratch(FILES) });
  expect(now.status).toBe(before.status);
  expect(JSON.parse(now.stdout)).toMatchObject(
    kept(JSON.parse(before.stdout, withoutRemoved), free),
  );
});

test('what scripts read without --json is the same', async () => {
  const cwd = scratch(FILES);
  const task =
    'echo $AFFINITY_LOCAL_ID $AFFINITY_CPUS; grep Cpus_allowed_list /proc/$$/status; exit 7';
  for (const args of [
    `translate ${NODE} --from abstract --to machine 0-3`.split(' '),
    ['run', '-n', 1, '--bind', `map_cpu:${A}`, '--', 'sh', '-c', task],
  ]) {
    const [before, now] = await askBoth(args, { cwd });
    expect(now).toMatchObject({ status: before.status, stdout: before.stdout });
  }
});

test.each([
  ['this machine', undefined],
  ['NVIDIA GPUs with MIG', { ...FILES, ...migFiles(1, { 1: 12, 2: 21 }) }],
  ['AMD GPUs', filesOf('2x2x1', { files: kfdFiles([{ bus: 0x20, node: 1, partitions: 2 }]) })],
])('its capture of %s opens whole', async (_, files) => {
  const archive = join(scratch(), 'node.tar.gz');
  const source = files ? ['--sysroot', scratch(files)] : [];
  expect((await run(FIRST.ctl, ['capture', ...source, archive])).status).toBe(0);
  const [before, now] = await askBoth(['topology', '--json', '--sysroot', archive]);
  expect(JSON.parse(now.stdout)).toMatchObject(kept(JSON.parse(before.stdout)));
});

describe('the daemon', () => {
  function startBoth() {
    const site = scratch(FILES);
    const config = `topology.sysroot = "${site}"
      slurm = { conf = "${site}/slurm.conf", node = "n1", version = "24.11" }`;
    return Promise.all([FIRST.daemon, DAEMON].map((daemon) => startDaemon({ config, daemon })));
  }

  test('answers and refuses as it did', async () => {
    const daemons = await startBoth();
    for (const request of [
      ['GET', '/healthz'],
      ['GET', '/v1/topology'],
      ['GET', '/v1/translate?from=abstract&to=machine&value=1-2'],
      ['GET', '/v1/translate?from=abstract&to=machine&value=99'],
      ['GET', '/v1/jobs'],
      ['GET', '/v1/jobs/404'],
      ['GET', '/v1/findings'],
      ['POST', '/v1/plan', { cpuIds: '0-3', tasks: 2, bind: 'relative,map_cpu:3,0', gpus: '0' }],
      ['POST', '/v1/plan', { cpus: '0-15', tasks: 2, cpusPerTask: 2, bind: 'threads' }],
      ['POST', '/v1/plan', { cpus: '0', tasks: 1, bind: 'map_cpu:1' }],
      ['POST', '/v1/plan', { cpus: '0', tasks: 1, bind: 'cores', mistyped: true }],
      ['POST', '/v1/bindings', { pid: 0 }],
      ['PUT', '/v1/jobs/7', { cpuIds: '0-3', uid: 1000, gpus: '0' }],
      ['PUT', '/v1/jobs/7', { cores: '0-1', step: { name: '0', cores: '1' } }],
      ['DELETE', '/v1/jobs/7'],
      ['POST', '/v1/jobs/404/respread'],
    ]) {
      const [before, now] = await Promise.all(daemons.map(({ call }) => call(...request)));
      expect(now, request.slice(0, 2).join(' ')).toMatchObject(kept(before));
    }
  });

  /** One line for each thing that a schema allows, and one for each field that it demands. */
  function factsOf(schema, at) {
    const { type, properties = {}, items, anyOf = [], required = [], enum: values = [] } = schema;
    return [
      ...(type ? [`${at}: ${type}`] : []),
      ...values.map((value) => `${at} = ${value}`),
      ...required.map((name) => `${at}.${name} is required`),
      ...Object.entries(properties).flatMap(([name, field]) => factsOf(field, `${at}.${name}`)),
      ...(items ? factsOf(items, `${at}[]`) : []),
      ...anyOf.flatMap((choice) => factsOf(choice, at)),
    ];
  }

  function contractOf({ paths }) {
    const contract = { takes: [], demands: [], gives: [] };
    const contents = ({ content = {} } = {}, at) =>
      Object.entries(content).flatMap(([type, { schema }]) => factsOf(schema, `${at} ${type} `));
    for (const [path, methods] of Object.entries(paths)) {
      for (const [method, { parameters = [], requestBody, responses }] of Object.entries(methods)) {
        const route = `${method} ${path}`;
        const inputs = parameters.flatMap(({ name, schema, required }) => [
          ...factsOf(schema, `${route} ${name}`),
          ...(required ? [`${route} ${name} is required`] : []),
        ]);
        for (const fact of [route, ...inputs, ...contents(requestBody, route)]) {
          contract[fact.endsWith('is required') ? 'demands' : 'takes'].push(fact);
        }
        for (const [status, reply] of Object.entries(responses)) {
          contract.gives.push(...contents(reply, `${route} ${status}`));
        }
      }
    }
    return contract;
  }

  test('has every route and field of its schemas, and demands no new field', async () => {
    const documents = await Promise.all((await startBoth()).map(({ get }) => get('/openapi.json')));
    const [before, now] = documents.map(contractOf);
    const lost = (kind) => before[kind].filter((fact) => !now[kind].includes(fact));
    expect(before.gives.length).toBeGreaterThan(300);
    expect([...lost('takes'), ...lost('gives')]).toEqual([]);
    // A new route, or a new optional object, may demand what it likes.
    const isOfOldObject = (fact) =>
      [
        `${fact.replace(/\.\w+ is required$/, '')}: object`,
        fact.replace(/ \w+ is required$/, ''),
      ].some((owner) => before.takes.includes(owner));
    const added = now.demands.filter((fact) => !before.demands.includes(fact));
    expect(added.filter(isOfOldObject)).toEqual([]);
  });
});
