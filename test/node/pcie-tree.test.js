import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { filesOf, nicFiles, pciOf } from '../support/machines.js';
import { ctl, ctlJson, startDaemon } from '../support/programs.js';
import { scratch } from '../support/scratch.js';

const NIC = '0000:12:00.0';
const SWITCH = ['pci0000:00', '0000:00:01.0', '0000:01:00.0'];
const PATHS = { [pciOf(0)]: [...SWITCH, '0000:02:00.0'], [NIC]: [...SWITCH, '0000:02:04.0'] };
const EXPECTED = {
  gpus: [{ pciePath: PATHS[pciOf(0)] }],
  nics: [{ name: 'hsn0', kind: 'slingshot', cxiDevice: 'cxi1', pciePath: PATHS[NIC] }],
};

/** As the kernel lays it out: each device is a link into the tree, which may lie below `root`. */
function sysWithLinks(root) {
  const files = filesOf('1x2x1', {
    gpus: ['0-1'],
    files: { ...nicFiles(NIC, 'hsn0'), [`sys/bus/pci/devices/${NIC}/cxi/cxi1/uevent`]: 'A=1' },
  });
  const home = (pci) => join(root, ...PATHS[pci], pci);
  const moved = Object.entries(files).map(([path, text]) => [
    path.replace(/bus\/pci\/devices\/([^/]+)/, (_, pci) => home(pci)),
    text,
  ]);
  const folder = scratch(Object.fromEntries(moved));
  const links = join(folder, 'sys/bus/pci/devices');
  mkdirSync(links, { recursive: true });
  for (const pci of Object.keys(PATHS)) symlinkSync(`../../../${home(pci)}`, join(links, pci));
  return folder;
}

test.each(['devices', 'devices/platform/a0000000.pcie'])(
  'a tree below sys/%s is read, and so is its capture',
  async (root) => {
    const [sysroot, archive] = [sysWithLinks(root), join(scratch(), 'node.tar.gz')];
    await ctl(['capture', '--sysroot', sysroot, archive]);
    expect(await ctlJson(['topology', '--sysroot', sysroot])).toMatchObject(EXPECTED);
    expect(await ctlJson(['topology', '--sysroot', archive])).toMatchObject(EXPECTED);
    const daemon = await startDaemon({ config: `topology.sysroot = "${archive}"` });
    expect(await daemon.get('/v1/topology')).toMatchObject(EXPECTED);
  },
);

test("hwloc's bridges give the same paths, and its ports tell RoCE and a dead link", async () => {
  const bridge = (pci, inner) =>
    `<object type="Bridge" bridge_type="1-1" pci_busid="${pci}">${inner}</object>`;
  const device = (pci, type, inner = '') =>
    `<object type="PCIDev" pci_busid="${pci}" pci_type="${type}">${inner}</object>`;
  const adapter = (pci, name, state, lid) =>
    device(
      pci,
      '0207 [15b3:1017]',
      `<object type="OSDev" name="${name}" osdev_type="3">
      <info name="Port1State" value="${state}"/><info name="Port1LID" value="${lid}"/></object>`,
    );
  const onSwitch =
    bridge('0000:02:00.0', device(pciOf(0), '0302 [10de:20b0]')) +
    bridge(
      '0000:02:04.0',
      adapter(NIC, 'mlx5_0', 4, '0x0') + adapter('0000:12:00.1', 'mlx5_1', 1, '0xffff'),
    );
  const xml = `<topology version="2.0"><object type="Machine" cpuset="0x1">
    <object type="Package" cpuset="0x1"><object type="Core" cpuset="0x1">
    <object type="PU" os_index="0" cpuset="0x1"/></object></object>
    <object type="Bridge" bridge_type="0-1" bridge_pci="0000:[00-12]">
    ${bridge(SWITCH[1], bridge(SWITCH[2], onSwitch))}</object></object></topology>`;
  expect(await ctlJson(['topology', '--xml', join(scratch({ xml }), 'xml')])).toMatchObject({
    gpus: EXPECTED.gpus,
    nics: [{ name: 'mlx5_0', port: 1, isRoce: true, pciePath: PATHS[NIC] }],
  });
});
