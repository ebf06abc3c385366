import { expect, test } from 'vitest';
import { check } from '../../src/doctor/check/check.ts';
import { proposeConf } from '../../src/doctor/conf/conf.ts';
import { plan } from '../../src/planner/plan.ts';
import { sum } from '../../src/base/collections.ts';
import { readDevices } from '../../src/node/devices/discovery.ts';
import { IdSet } from '../../src/node/ids/id-set.ts';
import { discoverHardware } from '../../src/node/linux/hardware.ts';
import { parseSettings, wordsOf } from '../../src/node/slurm/conf-syntax.ts';
import { gresOfNode } from '../../src/node/slurm/gres-conf.ts';
import { machineOf } from '../../src/node/slurm/machine.ts';
import { resolveNodeLine } from '../../src/node/slurm/node-line.ts';
import { SlurmVersion } from '../../src/node/slurm/version.ts';
import { CORPUS, CORPUS_FOLDER, sourceOf } from '../support/corpus.js';
import { ctlJson } from '../support/programs.js';

test.runIf(CORPUS.length > 0)(
  `the corpus in ${CORPUS_FOLDER} names a source for each machine`,
  () => {
    for (const machine of CORPUS) expect(Object.keys(sourceOf(machine))).toHaveLength(1);
  },
);

test.each(CORPUS)('topology --json equals slurmd on $file', async (machine) => {
  const [[kind, path]] = Object.entries(sourceOf(machine));
  for (const [mode, slurm] of Object.entries(machine.slurm)) {
    // The oldest and the newest release lie on either side of every change to the map.
    for (const version of [machine.checkedWith[0], machine.checkedWith.at(-1)]) {
      const parameters = mode === 'default' ? [] : ['--slurmd-parameters', mode];
      const report = await ctlJson([
        'topology',
        `--${kind}`,
        path,
        '--slurm-version',
        version,
        ...parameters,
      ]);
      expect(report, `${mode} on ${version}`).toMatchObject({
        online: machine.online,
        slurm: { ...slurm, regular: machine.regular },
      });
      if (machine.gpus) expect(report.gpus).toMatchObject(machine.gpus);
    }
  }
});

test.each(CORPUS)(
  'on $file, auto shares evenly and check passes what conf prints',
  async (entry) => {
    const hardware = await discoverHardware(sourceOf(entry));
    const slurm = { version: SlurmVersion.NEWEST, parameters: new Set(), nodeName: 'n1' };
    const node = machineOf(hardware.topology, slurm, readDevices(hardware, {}));
    const { cores } = node.topology;

    for (const every of [1, 3]) {
      const own = cores.filter((_, index) => index % every === 0).map((core) => core.cpus);
      const cpus = IdSet.union(own);
      for (const tasks of [1, 3, 8, own.length].filter((count) => count <= own.length)) {
        const shares = plan(node, { cpus, tasks, gpus: node.devices.gpus }, 'auto').tasks.map(
          (task) => task.cpus,
        );
        const all = IdSet.union(shares);
        expect([cpus.contains(all), sum(shares.map((share) => share.size))]).toEqual([
          true,
          all.size,
        ]);
        const sizes = shares.map((share) => own.filter((core) => share.contains(core)).length);
        const even = sizes.map((_, task) => Math.floor((own.length + task) / tasks));
        expect(sizes.toSorted((a, b) => a - b)).toEqual(even);
      }
    }

    const { nodeLine, slurmdParameters, gresConf } = proposeConf(node, {});
    const line = (text) => ({ text, where: '', settings: parseSettings(text) });
    const configured = {
      ...slurm,
      parameters: wordsOf(slurmdParameters),
      nodeLine: resolveNodeLine(line(nodeLine)),
      gres: gresOfNode(gresConf.map(line), 'n1'),
    };
    const findings = check(machineOf(hardware.topology, configured, readDevices(hardware, {})), {});
    if (entry.regular) expect(findings).toEqual([]);
  },
);
