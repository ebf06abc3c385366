import { expect, test } from 'vitest';
import { parseHwlocXml } from '../../src/node/topology/hwloc-xml.ts';

const core = (cpu) =>
  `<object type="Core" cpuset="0x${2 ** cpu}"><object type="PU" os_index="${cpu}"/></object>`;

const FORMAT_1 = `<?xml version="1.0"?><topology><object type="Machine" complete_cpuset="0x7">
  <object type="NUMANode" os_index="0" cpuset="0x3" local_memory="1048576">
    <object type="Socket" cpuset="0x3"><object type="Cache" depth="3" cpuset="0x3">
      ${core(1)}${core(0)}
  </object></object></object>
  <object type="NUMANode" os_index="4" cpuset="0x0" local_memory="2097152"/>
</object></topology>`;

const FORMAT_2 = `<topology version="2.0"><object type="Machine" complete_cpuset="0x7">
  <object type="NUMANode" os_index="4" cpuset="0x3" local_memory="2097152"/>
  <object type="Package" cpuset="0x3">
    <object type="NUMANode" os_index="0" cpuset="0x3" local_memory="1048576"/>
    <object type="L3Cache" cpuset="0x3">${core(1)}${core(0)}</object>
  </object></object>
  <cpukind cpuset="0x1"><info name="CoreType" value="IntelAtom"/></cpukind>
  <cpukind cpuset="0x2"><info name="FrequencyMaxMHz" value="5000"/></cpukind>
</topology>`;

test.each([
  ['1', FORMAT_1],
  ['2', FORMAT_2],
  ['3', FORMAT_2.replace('2.0', '3.0')],
  ['2, saved on Windows', `\r\n${FORMAT_2.replaceAll('\n', '\r\n')}`],
])('reads format %s, keeping the order of the document', (_, xml) => {
  expect(JSON.parse(JSON.stringify(parseHwlocXml(xml).topology))).toMatchObject({
    online: '0-1',
    offline: '2',
    packages: ['0-1'],
    l3Caches: ['0-1'],
    cores: [{ cpus: '1' }, { cpus: '0' }],
    numaNodes: [
      { id: 0, cpus: '0-1', memoryMiB: 1 },
      { id: 4, cpus: '', memoryMiB: 2 },
    ],
  });
});

test('a core has a kind only where the file states its type', () => {
  expect(parseHwlocXml(FORMAT_2).topology.cores.map(({ kind }) => kind)).toEqual([
    undefined,
    'efficiency',
  ]);
});

test.each([
  [FORMAT_2.slice(0, 300), 'cut off'],
  [FORMAT_2.replace('</topology>', ''), 'cut off'],
  ['Machine (4GB total)', 'not valid XML'],
  ['', 'not valid XML'],
  ['<html></html>', 'no <topology>'],
  ['<topology version="4.0"/>', 'formats 1 to 3'],
  ['<topology/>', 'no CPUs'],
  [FORMAT_2.replace('os_index="1"', 'os_index="99999999999"'), 'os_index'],
])('refuses bad file %#', (xml, cause) => {
  expect(() => parseHwlocXml(xml).topology).toThrow(cause);
});
