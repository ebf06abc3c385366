import { blaming, Problem } from '../problem.ts';
import { parseSettings, readConf, wordsOf, type ReadText } from '../slurm/conf-syntax.ts';
import { gresOfNode } from '../slurm/gres-conf.ts';
import { resolveNodeLine, type NodeLine } from '../slurm/node-line.ts';
import type { SlurmView } from '../slurm/numbering.ts';
import { constrains } from '../slurm/site-facts.ts';
import { findNode, setting, type SlurmFiles } from '../slurm/slurm-conf.ts';
import { SlurmVersion } from '../slurm/version.ts';
import { quote } from '../text.ts';
import type { Sighting } from '../topology/devices.ts';
import type { Topology } from '../topology/topology.ts';
import { readText } from './files.ts';
import { askVersion, confCandidates, firstExisting, hostNames } from './slurm-installation.ts';
import { readSideFiles, slurmdCandidates } from './slurm-installation.ts';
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
  readonly gresConf?: string | undefined;
  readonly cgroupConf?: string | undefined;
  readonly node?: string | undefined;
  /** Machine CPUs by PCI address, from the site's configuration. */
  readonly gpuLocality?: Readonly<Record<string, string>> | undefined;
  readonly nvml?: { readonly nvml_library?: string; readonly nvml_timeout?: number } | undefined;
}

export interface SlurmSite extends SlurmView {
  readonly files: SlurmFiles;
  /** Why gres.conf or cgroup.conf cannot be read. CPU numbering needs neither. */
  readonly sideProblem?: Problem | undefined;
}

export interface Hardware {
  readonly topology: Topology;
  readonly sys: Sysroot;
  /** The devices, where the source is an XML file and so lists them too. */
  readonly inXml?: Sighting;
}

export async function discoverHardware({ sysroot, xml }: Sources): Promise<Hardware> {
  const sys = await openSysroot(sysroot);
  if (xml === undefined) return { topology: readSysfsTopology(sys), sys };
  const [text, { parseHwlocXml }] = await Promise.all([
    readText(xml),
    import('../topology/hwloc-xml.ts'),
  ]);
  return { ...blaming(xml, () => parseHwlocXml(text)), sys };
}

/** A folder, or an archive from `affinityctl capture`. */
export async function openSysroot(path: string | undefined): Promise<Sysroot> {
  if (path === undefined || !(await firstExisting([path]))) return new Sysroot(path);
  return (await import('./archive.ts')).openArchive(path);
}

export function findSlurmConf(): Promise<string | undefined> {
  return firstExisting(confCandidates());
}

export async function discoverVersion({ slurmVersion }: Sources): Promise<SlurmVersion> {
  if (slurmVersion !== undefined) return SlurmVersion.parse(slurmVersion);
  const slurmd = await firstExisting(slurmdCandidates());
  return slurmd === undefined ? SlurmVersion.NEWEST : askVersion(slurmd);
}

/** Reads Slurm's view of the node. No slurm.conf is searched for. */
export async function discoverSlurm(
  sources: Sources,
  read: ReadText = readText,
): Promise<SlurmSite> {
  const { slurmConf: path, node: name } = sources;
  const version = await discoverVersion(sources);
  const slurm = path === undefined ? undefined : { path, lines: await readConf(path, read) };
  const lines = slurm?.lines ?? [];
  const node = findNode(lines, name === undefined ? hostNames() : [name]);
  if (name !== undefined && path !== undefined && !node) {
    throw new Problem('unreadable-input', `${path} defines no node ${quote(name)}`);
  }
  const nodeLine = sources.nodeLine === undefined ? node?.line : parseNodeLine(sources.nodeLine);

  const parameters = wordsOf(sources.slurmdParameters ?? setting(lines, 'SlurmdParameters'));
  if (version.atLeast('25.11')) {
    for (const word of wordsOf(nodeLine?.settings.get('parameters'))) parameters.add(word);
  }
  const nodeName = node?.name ?? name ?? nodeLine?.settings.get('nodename');
  const site = { version, parameters, nodeLine, nodeName };
  try {
    const files = await readSideFiles(slurm, sources, read);
    const gres = files.gres && gresOfNode(files.gres.lines, nodeName ?? (path && hostNames()[0]));
    return { ...site, files, gres, constrainsDevices: constrains(files, 'ConstrainDevices') };
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return { ...site, files: { slurm }, sideProblem: error };
  }
}

function parseNodeLine(text: string): NodeLine {
  const where = '--node-line';
  return blaming(
    where,
    () => resolveNodeLine({ where, text, settings: parseSettings(text) }),
    'bad-request',
  );
}
