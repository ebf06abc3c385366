import type { HardwareSources } from '../linux/hardware.ts';
import { LOCAL_FILES, type SiteFiles } from '../linux/site-files.ts';
import { blaming, Problem, unlessProblem } from '../../base/problem.ts';
import { parseSettings, readConf, wordsOf } from '../slurm/conf-syntax.ts';
import { filesOf, gresOfNode } from '../slurm/gres-conf.ts';
import { resolveNodeLine, type NodeLine } from '../slurm/node-line.ts';
import type { SlurmView } from '../slurm/numbering.ts';
import { constrains } from '../slurm/site-facts.ts';
import { findNode, setting, type SlurmFiles } from '../slurm/slurm-conf.ts';
import { SlurmVersion } from '../slurm/version.ts';
import { quote } from '../../base/text.ts';
import { askVersion, confCandidates, firstExisting, hostNames } from './slurm-installation.ts';
import { readSideFiles, slurmdCandidates } from './slurm-installation.ts';

/** Where a machine's description comes from. What is left out is found on this machine. */
export interface Sources extends HardwareSources {
  readonly slurmVersion?: string | undefined;
  readonly slurmdParameters?: string | undefined;
  readonly nodeLine?: string | undefined;
  readonly slurmConf?: string | undefined;
  readonly gresConf?: string | undefined;
  readonly cgroupConf?: string | undefined;
  readonly node?: string | undefined;
  /** The cgroup above the jobs, where the site names it. */
  readonly cgroupBase?: string | undefined;
  /** Whether the daemon's settings bind some tasks that ask for nothing. */
  readonly hasSiteDefault?: boolean | undefined;
}

export interface SlurmSite extends SlurmView {
  readonly files: SlurmFiles;
  /** Why gres.conf or cgroup.conf cannot be read. CPU numbering needs neither. */
  readonly sideProblem?: Problem | undefined;
}

export function isThisMachine({ sysroot, xml }: Sources): boolean {
  return sysroot === undefined && xml === undefined;
}

export function findSlurmConf(disk = LOCAL_FILES): Promise<string | undefined> {
  return firstExisting(confCandidates(), disk);
}

export async function discoverVersion({ slurmVersion }: Sources): Promise<SlurmVersion> {
  if (slurmVersion !== undefined) return SlurmVersion.parse(slurmVersion);
  const slurmd = await firstExisting(slurmdCandidates());
  return slurmd === undefined ? SlurmVersion.NEWEST : askVersion(slurmd);
}

/** What Slurm's installation and files say of every node. */
export type SiteConf = Pick<SlurmSite, 'version' | 'files' | 'sideProblem'>;

/** No slurm.conf is searched for. */
export async function readSiteConf(sources: Sources, disk = LOCAL_FILES): Promise<SiteConf> {
  const { slurmConf: path } = sources;
  const version = await discoverVersion(sources);
  const slurm = path === undefined ? undefined : { path, lines: await readConf(path, disk.read) };
  try {
    return { version, files: await readSideFiles(slurm, sources, disk) };
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return { version, files: { slurm }, sideProblem: error };
  }
}

/** Reads Slurm's view of the node. No slurm.conf is searched for. */
export async function discoverSlurm(
  sources: Sources,
  disk: SiteFiles = LOCAL_FILES,
): Promise<SlurmSite> {
  const { slurmConf: path, node: name } = sources;
  const conf = await readSiteConf(sources, disk);
  const node = findNode(conf.files.slurm?.lines ?? [], name === undefined ? hostNames() : [name]);
  if (name !== undefined && path !== undefined && !node && sources.nodeLine === undefined) {
    throw new Problem('unreadable-input', `${path} defines no node ${quote(name)}`);
  }
  const nodeLine = sources.nodeLine === undefined ? node?.line : parseNodeLine(sources.nodeLine);
  const nodeName = node?.name ?? name ?? nodeLine?.settings.get('nodename');
  const site = viewOfNode(conf, { nodeLine, nodeName }, sources);
  if (!isThisMachine(sources) || !site.gres) return site;
  const files = site.gres.lines.flatMap((line) => unlessProblem(() => filesOf(line)) ?? []);
  const found = await disk.areFiles(files);
  return { ...site, absentFiles: new Set(files.filter((_, index) => !found[index])) };
}

/** The site's files as one node reads them. It touches no file, so it may be asked of many. */
export function viewOfNode(
  conf: SiteConf,
  { nodeLine, nodeName }: Pick<SlurmView, 'nodeLine' | 'nodeName'>,
  { slurmdParameters }: Sources = {},
): SlurmSite {
  const { version, files } = conf;
  const { slurm } = files;
  const parameters = wordsOf(slurmdParameters ?? setting(slurm?.lines ?? [], 'SlurmdParameters'));
  if (version.atLeast('25.11')) {
    for (const word of wordsOf(nodeLine?.settings.get('parameters'))) parameters.add(word);
  }
  const site = { ...conf, parameters, nodeLine, nodeName };
  if (conf.sideProblem) return site;
  try {
    const gres = files.gres && gresOfNode(files.gres.lines, nodeName ?? (slurm && hostNames()[0]));
    return { ...site, gres, constrainsDevices: constrains(files, 'ConstrainDevices') };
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
