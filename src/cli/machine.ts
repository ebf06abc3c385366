import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { readDevices } from '../node/devices/discovery.ts';
import { askNvml, usesNvml } from '../node/devices/nvml.ts';
import { readDeviceSigns } from '../node/live/device-signs.ts';
import { discoverSlurm, findSlurmConf, isThisMachine } from '../node/live/discovery.ts';
import type { SlurmSite, Sources } from '../node/live/discovery.ts';
import { hostNames } from '../node/live/slurm-installation.ts';
import { discoverHardware, type Hardware } from '../node/linux/hardware.ts';
import { DEFAULT_CONFIG } from '../base/paths.ts';
import { Problem } from '../base/problem.ts';
import { Hostlist } from '../node/slurm/hostlist.ts';
import { machineOf, type Machine } from '../node/slurm/machine.ts';
import { quote } from '../base/text.ts';
import type { DeviceReport } from '../node/topology/devices.ts';

/** The machine that the options describe. */
export async function loadMachine(
  options: Sources,
  { withDevices = false } = {},
): Promise<Machine & { readonly slurm: SlurmSite }> {
  const sources = await withSiteDefaults(options);
  const [hardware, slurm] = await Promise.all([discoverHardware(sources), loadSlurm(options)]);
  if (withDevices && slurm.sideProblem) throw slurm.sideProblem;
  const reports = withDevices ? await findDevices(hardware, sources) : [];
  return { ...machineOf(hardware.topology, slurm, reports), slurm };
}

/** The same with its devices, for a command that judges a node by them. */
export async function loadNodeToJudge(options: Sources): ReturnType<typeof loadMachine> {
  const machine = await loadMachine(options, { withDevices: true });
  const { node, ...others } = options;
  const own = await withSiteDefaults(others);
  if (node === undefined || !isThisMachine(own)) return machine;
  const { nodeName, nodeLine } = machine.slurm;
  const listOf = (key: string) => new Hostlist(nodeLine?.settings.get(key) ?? '');
  const host = listOf('nodehostname').names()[listOf('nodename').indexOf(nodeName ?? node) ?? 0];
  const names = [...hostNames(), own.node, process.env.SLURMD_NODENAME];
  if ([node, host ?? node].some((name) => names.includes(name))) return machine;
  throw new Problem(
    'bad-request',
    `this host is not ${quote(node)}, so its hardware says nothing of that node; ` +
      'give the node\'s capture with --sysroot, or "--sysroot /" if it is this host after all',
  );
}

/** Slurm's view of it, which takes no hardware. */
export async function loadSlurm(options: Sources): Promise<SlurmSite> {
  const slurm = await discoverSlurm(await withSiteDefaults(options));
  if (options.slurmConf === undefined || slurm.nodeLine) return slurm;
  throw new Problem(
    'bad-request',
    `${options.slurmConf} has no line for this host; name one with --node`,
  );
}

async function findDevices(hardware: Hardware, sources: Sources): Promise<DeviceReport[]> {
  const nvml = usesNvml(sources) ? [await askNvml(hardware, sources)] : [];
  const signs = hardware.inXml ? [] : [readDeviceSigns(hardware.sys)];
  return [...readDevices(hardware, sources), ...signs, ...nvml];
}

/** This node's settings apply only to this node. */
export async function withSiteDefaults(options: Sources): Promise<Sources> {
  if (!isThisMachine(options)) return options;
  let configured: Sources = {};
  if (existsSync(dirname(DEFAULT_CONFIG))) {
    const { loadConfig, sourcesIn } = await import('../settings/config-file.ts');
    configured = sourcesIn(await loadConfig());
  }
  return { ...configured, slurmConf: configured.slurmConf ?? (await findSlurmConf()), ...options };
}
