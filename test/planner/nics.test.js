import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { groupBy, range } from '../../src/base/collections.ts';
import { readDevices } from '../../src/node/devices/discovery.ts';
import { discoverHardware } from '../../src/node/linux/hardware.ts';
import { assignNics, nicVariables } from '../../src/planner/placement/nics.ts';
import { machineOf } from '../../src/node/slurm/machine.ts';
import { SlurmVersion } from '../../src/node/slurm/version.ts';
import { CORPUS, sourceOf } from '../support/corpus.js';
import { ids, machine, nicFiles, pcieFiles, pciOf, SEEDED } from '../support/machines.js';

const SOCKETS = ['0-3', '4-7'];
const nicPci = (index) => `0000:${(0x80 + index).toString(16)}:00.0`;
const port = (bus, slot = 0) => `0000:${bus.toString(16)}:0${slot}.0`;

/** A device on a switch of its own root port, or with no `under` on the host bridge's last port. */
const bridges = (socket, under, slot) => [
  `pci0000:${socket}0`,
  ...(under === undefined
    ? [port(0x20 + socket, 9)]
    : [port(0x20 + socket, under), port(0x30 + under), port(0x40 + under, slot)]),
];

/** GPUs are `[socket, switch]`, and NICs `[name, socket, switch, options]`. */
function nodeWith(gpus, nics) {
  const files = [
    ...gpus.map(([socket, under], n) => pcieFiles(pciOf(n), ...bridges(socket, under, n % 4))),
    ...nics.flatMap(([name, socket, under, options], n) => [
      nicFiles(nicPci(n), name, { cpus: SOCKETS[socket], ...options }),
      socket === undefined ? {} : pcieFiles(nicPci(n), ...bridges(socket, under, 4 + (n % 4))),
    ]),
  ];
  const near = gpus.map(([socket]) => SOCKETS[socket]);
  return machine('2x4x1', { order: 'linear', gpus: near, files: Object.assign({}, ...files) });
}

const names = (nics) => nics.map((nic) => nic?.name);
const byGpu = (node, each = 1) =>
  node.devices.gpus.flatMap((gpu) => Array(each).fill({ cpus: gpu.cpus, gpus: [gpu] }));
const byCpus = (...lists) => lists.map((list) => ({ cpus: ids(list), gpus: [] }));

test('each of eight GPUs gets the NIC on its switch, and none gets the storage NIC', () => {
  const places = range(8).map((n) => [n >> 2, n]);
  const node = nodeWith(places, [
    ['mlx5_8', 0],
    ['mlx5_9', 1],
    ...places.map((place, n) => [`mlx5_${n}`, ...place]).reverse(),
  ]);
  expect(names(assignNics(node, byGpu(node)))).toEqual(range(8).map((n) => `mlx5_${n}`));
  // The GPU decides, even for a task on the other socket.
  const far = { cpus: ids('0'), gpus: [node.devices.gpus[7]] };
  expect(names(assignNics(node, [far]))).toEqual(['mlx5_7']);
});

test('GPUs that share a switch share its NICs evenly', () => {
  const node = nodeWith(
    [
      [0, 0],
      [0, 0],
    ],
    [
      ['mlx5_0', 0, 0],
      ['mlx5_1', 0, 0],
      ['mlx5_2', 0, 1],
    ],
  );
  expect(names(assignNics(node, byGpu(node)))).toEqual(['mlx5_0', 'mlx5_1']);
});

test('a GPU with no NIC on its switch leaves the others theirs', () => {
  const node = nodeWith(
    [
      [0, 0],
      [0, 1],
    ],
    [
      ['mlx5_0', 0, 1],
      ['mlx5_1', 0],
      ['mlx5_2', 1],
    ],
  );
  expect(names(assignNics(node, byGpu(node)))).toEqual(['mlx5_1', 'mlx5_0']);
});

test('with no GPU, a task gets a NIC near most of its CPUs', () => {
  const node = nodeWith(
    [],
    [
      ['mlx5_0', 0],
      ['mlx5_1', 1],
      ['mlx5_2', 1],
    ],
  );
  expect(names(assignNics(node, byCpus('0', '3-5', '6', '0-7')))).toEqual([
    'mlx5_0',
    'mlx5_1',
    'mlx5_2',
    'mlx5_0',
  ]);
});

test.each([
  ['Slingshot by its name', ['hsn0', 1]],
  ['Slingshot by its other name', ['hsi0', 1]],
  ['Slingshot by its chip', ['eth7', 1, undefined, { vendor: '0x17db', device: '0x0501' }]],
  ['InfiniBand', ['mlx5_0', 1]],
  ['RoCE', ['mlx5_0', 1, undefined, { link: 'Ethernet' }]],
])("%s is a fabric, and beats the Ethernet on the GPU's switch", (_, fabric) => {
  const node = nodeWith([[0, 0]], [['eno1', 0, 0], fabric]);
  expect(names(assignNics(node, [...byGpu(node), ...byCpus('0')]))).toEqual([fabric[0], fabric[0]]);
});

test('all tasks are on one network: InfiniBand, unless RoCE was built next to the GPUs', () => {
  const nics = (under) => [
    ['mlx5_0', 0, under, { link: 'Ethernet' }],
    ['mlx5_1', 1],
  ];
  const chosen = (node) => names(assignNics(node, byGpu(node)));
  const gpus = [
    [0, 0],
    [1, 1],
  ];
  expect(chosen(nodeWith(gpus, nics(undefined)))).toEqual(['mlx5_1', 'mlx5_1']);
  expect(chosen(nodeWith(gpus, nics(0)))).toEqual(['mlx5_0', 'mlx5_0']);
});

test('a NIC that is down, or whose place is unknown, is given to nobody', () => {
  const node = nodeWith([], [['mlx5_0', 0, undefined, { ports: ['1: DOWN'] }], ['mlx5_1']]);
  expect(assignNics(node, byCpus('0'))).toEqual([undefined]);
});

test('no task could have a nearer NIC, or an equally near one with two tasks fewer', () => {
  const anyPlace = fc.tuple(fc.nat(1), fc.option(fc.nat(2), { nil: undefined }));
  const places = fc.array(anyPlace, { minLength: 1, maxLength: 6 });
  const distinct = ([socket, under]) => [socket, under === undefined ? under : socket * 3 + under];
  const nearness = ([socket, under], other) =>
    Number(socket === other[0]) + Number(under !== undefined && under === other[1]);
  fc.assert(
    fc.property(places, places, fc.integer({ min: 1, max: 3 }), (some, others, each) => {
      const gpus = some.map(([socket, under = 0]) => distinct([socket, under]));
      const nics = others.map(distinct);
      const node = nodeWith(
        gpus,
        nics.map((place, n) => [`mlx5_${n}`, ...place]),
      );
      const chosen = names(assignNics(node, byGpu(node, each))).map((name) => Number(name.at(-1)));
      const load = (nic) => chosen.filter((other) => other === nic).length;
      for (const [task, own] of chosen.entries()) {
        const scores = nics.map((nic) => nearness(gpus[Math.floor(task / each)], nic));
        expect(scores[own]).toBe(Math.max(...scores));
        const equals = range(nics.length).filter((nic) => scores[nic] === scores[own]);
        expect(load(own) - Math.min(...equals.map(load))).toBeLessThanOrEqual(1);
      }
    }),
    SEEDED,
  );
});

describe('the variables', () => {
  const only = (files) => machine('1x2x1', { files }).devices.nics[0];
  const verbs = only(nicFiles(nicPci(0), 'mlx5_3', { ports: ['1: DOWN', '4: ACTIVE'] }));
  const slingshot = nicFiles(nicPci(0), 'hsn0');
  const cxi = { [`sys/bus/pci/devices/${nicPci(0)}/cxi/cxi2/uevent`]: '' };

  test.each([
    [verbs, { UCX_NET_DEVICES: 'mlx5_3:2', FI_VERBS_DEVICE_NAME: 'mlx5_3' }],
    [only({ ...slingshot, ...cxi }), { UCX_NET_DEVICES: 'hsn0', FI_CXI_DEVICE_NAME: 'cxi2' }],
    [only(slingshot), { UCX_NET_DEVICES: 'hsn0' }],
    [only(nicFiles(nicPci(0), 'eno1')), { UCX_NET_DEVICES: 'eno1', FI_TCP_IFACE: 'eno1' }],
  ])('name $name as each library knows it', (nic, expected) => {
    expect(nicVariables(nic, {})).toEqual(expected);
  });

  test("leave the user's choice alone", () => {
    expect(Object.keys(nicVariables(verbs, { UCX_NET_DEVICES: 'all' }))).toEqual([
      'FI_VERBS_DEVICE_NAME',
    ]);
    expect(Object.keys(nicVariables(verbs, { FI_VERBS_IFACE: 'ib1' }))).toEqual([
      'UCX_NET_DEVICES',
    ]);
  });
});

describe.runIf(CORPUS.length > 0)('real machines', () => {
  async function load(entry) {
    const hardware = await discoverHardware(sourceOf(entry));
    const slurm = { version: SlurmVersion.NEWEST, parameters: new Set() };
    return machineOf(hardware.topology, slurm, readDevices(hardware, {}));
  }

  test.each([
    ['eas-tioga.xml', 'hsi0 hsi0 hsi1 hsi1 hsi2 hsi2 hsi3 hsi3'],
    ['coral-lassen.xml', 'mlx5_0 mlx5_1 mlx5_2 mlx5_3'],
    ['coral-lassen-hwloc1.xml', 'mlx5_0 mlx5_1 mlx5_2 mlx5_3'],
  ])('the GPUs of %s get %s', async (name, expected) => {
    const node = await load({ file: `xml/${name}` });
    expect(names(assignNics(node, byGpu(node))).join(' ')).toBe(expected);
  });

  test.each(CORPUS)('on $file, each core gets a near NIC of one kind', async (entry) => {
    const node = await load(entry);
    const tasks = node.topology.cores.map(({ cpus }) => ({ cpus, gpus: [] }));
    const chosen = assignNics(node, tasks);
    const used = chosen.filter(Boolean);
    expect(groupBy(used, (nic) => nic.kind).size).toBe(
      Number(node.devices.nics.some((nic) => nic.cpus)),
    );
    for (const [task, nic] of chosen.entries()) {
      const isNear = ({ cpus }) => cpus.overlaps(tasks[task].cpus);
      if (used.some(isNear)) expect(isNear(nic)).toBe(true);
    }
  });
});
