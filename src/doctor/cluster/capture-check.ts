/** What a worker does: it checks one capture after another against the site's files. */
import { checkSite, diagnoseNode } from '../check/check.ts';
import type { NodeVerdict } from './cluster.ts';
import { profileOf } from '../check/hardware-profile.ts';
import { notCheckedOn } from '../check/not-checked.ts';
import { readDevices } from '../../node/devices/discovery.ts';
import { discoverHardware } from '../../node/linux/hardware.ts';
import { readDeviceSigns } from '../../node/live/device-signs.ts';
import { viewOfNode } from '../../node/live/discovery.ts';
import { readWiring } from '../../node/live/read-wiring.ts';
import { machineOf } from '../../node/slurm/machine.ts';
import type { IndexedNode } from '../../node/slurm/node-index.ts';
import type { SlurmFiles } from '../../node/slurm/slurm-conf.ts';
import { SlurmVersion } from '../../node/slurm/version.ts';

export interface Site {
  readonly files: SlurmFiles;
  /** Undefined where it is only assumed. */
  readonly slurmVersion: string | undefined;
  readonly slurmdParameters: string | undefined;
  readonly captures: string;
}

export interface Capture extends IndexedNode {
  /** The host list that fixes are written for, where it is more than this node. */
  readonly nodes?: string;
  readonly path: string;
}

export async function captureChecker(site: Site) {
  const { files, slurmVersion } = site;
  const version = slurmVersion ? SlurmVersion.parse(slurmVersion) : SlurmVersion.NEWEST;
  const wiring = await readWiring(files, { sysroot: site.captures });
  const ofSite = checkSite({ version, files, parameters: new Set() }, wiring);

  return async ({ name, line, path, nodes }: Capture): Promise<NodeVerdict> => {
    const slurm = viewOfNode({ version, files }, { nodeName: name, nodeLine: line }, site);
    if (slurm.sideProblem) throw slurm.sideProblem;
    const sources = { sysroot: path };
    const hardware = await discoverHardware(sources);
    const machine = machineOf(hardware.topology, slurm, [
      ...readDevices(hardware, sources),
      readDeviceSigns(hardware.sys),
    ]);
    return {
      name,
      where: line.where,
      profile: profileOf(machine),
      diagnoses: [...diagnoseNode(machine, nodes), ...ofSite.map((finding) => ({ finding }))],
      notChecked: notCheckedOn(machine),
    };
  };
}
