import { blaming, Problem } from '../problem.ts';
import { parseSettings, wordsOf, type ReadText } from '../slurm/conf-syntax.ts';
import { resolveNodeLine, type NodeLine } from '../slurm/node-line.ts';
import type { SlurmView } from '../slurm/numbering.ts';
import { findNode, setting } from '../slurm/slurm-conf.ts';
import { SlurmVersion } from '../slurm/version.ts';
import { quote } from '../text.ts';
import type { Topology } from '../topology/topology.ts';
import { readText } from './files.ts';
import { askVersion, confCandidates, firstExisting, hostNames } from './slurm-installation.ts';
import { readSlurmFiles, slurmdCandidates, type SlurmFiles } from './slurm-installation.ts';
import { readSysfsTopology } from './sysfs-topology.ts';
import { Sysroot } from './sysroot.ts';

/** Where a machine's description comes from. What is left out is found on this machine. */
export interface Sources {
  readonly sysroot?: string | undefined;
  readonly xml?: string | undefined;
  readonly slurmVersion?: string | undefined;
  readonly slurmdParameters?: string | undefined;
  readonly nodeLine?: string | undefined;
  readonly slurmConf?: string | undefined;
  readonly node?: string | undefined;
}

export interface SlurmSite extends SlurmView {
  /** Slurm's name for the node, where slurm.conf lists it. */
  readonly nodeName: string | undefined;
  readonly files: SlurmFiles | undefined;
}

export async function discoverTopology({ sysroot, xml }: Sources): Promise<Topology> {
  if (xml === undefined) return readSysfsTopology(new Sysroot(sysroot));
  const [text, { parseHwlocXml }] = await Promise.all([
    readText(xml),
    import('../topology/hwloc-xml.ts'),
  ]);
  return blaming(xml, () => parseHwlocXml(text));
}

export function findSlurmConf(): Promise<string | undefined> {
  return firstExisting(confCandidates());
}

export async function discoverVersion({ slurmVersion }: Sources): Promise<SlurmVersion> {
  if (slurmVersion !== undefined) return SlurmVersion.parse(slurmVersion);
  const slurmd = await firstExisting(slurmdCandidates());
  return slurmd === undefined ? SlurmVersion.NEWEST : askVersion(slurmd);
}

/** Reads Slurm's view of the node. Only `sources.slurmConf` is read; none is searched for. */
export async function discoverSlurm(
  sources: Sources,
  read: ReadText = readText,
): Promise<SlurmSite> {
  const { slurmConf: path, node: name } = sources;
  const version = await discoverVersion(sources);
  const files = path === undefined ? undefined : await readSlurmFiles(path, read);
  const lines = files?.slurmConf ?? [];
  const node = findNode(lines, name === undefined ? hostNames() : [name]);
  if (name !== undefined && path !== undefined && !node) {
    throw new Problem('unreadable-input', `${path} defines no node ${quote(name)}`);
  }
  const nodeLine = sources.nodeLine === undefined ? node?.line : parseNodeLine(sources.nodeLine);

  const parameters = wordsOf(sources.slurmdParameters ?? setting(lines, 'SlurmdParameters'));
  if (version.atLeast('25.11')) {
    for (const word of wordsOf(nodeLine?.settings.get('parameters'))) parameters.add(word);
  }
  return { version, parameters, nodeLine, nodeName: node?.name ?? name, files };
}

function parseNodeLine(text: string): NodeLine {
  const where = '--node-line';
  return blaming(where, () => resolveNodeLine(parseSettings(text), where), 'bad-request');
}
