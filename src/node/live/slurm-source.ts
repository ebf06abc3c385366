import { dirname, join } from 'node:path';
import type { Wiring } from '../slurm/wiring.ts';
import type { Kernel } from '../linux/kernel.ts';
import { WatchedFiles } from '../linux/watched-files.ts';
import type { Store } from '../../base/journal.ts';
import type { Log } from '../../base/log.ts';
import { messageOf, Problem } from '../../base/problem.ts';
import { dynamicNodeLine } from '../slurm/slurmd-arguments.ts';
import { SlurmVersion } from '../slurm/version.ts';
import type { Topology } from '../topology/topology.ts';
import { discoverSlurm, type SlurmSite, type Sources } from './discovery.ts';
import { RunningSlurmd } from './running-slurmd.ts';
import { askVersion, confCandidates, firstExisting } from './slurm-installation.ts';
import { hostNames, slurmdCandidates } from './slurm-installation.ts';
import { doubtAboutNumbering, type NumberingInForce } from './slurmds-numbering.ts';
import { readWiring } from './read-wiring.ts';

/** Starting a program is not cheap, and any user's request can ask for a reading. */
const RETRY_VERSION_MS = 1000;
/** A process's start is known only to a clock tick, and the wall clock may have been slewed since. */
const START_SLACK_MS = 100;
/** A configless slurmd writes these itself, after its start. */
const SLURMDS_OWN_COPY = /^\/run\/slurm\/conf\/|\/conf-cache\//;

/**
 * Slurm's version, files and command line. We start before slurmd, so a configless node has no
 * slurm.conf yet, and admins edit it later. What cannot be read leaves what was read before.
 */
export class SlurmSource {
  site: SlurmSite = {
    version: SlurmVersion.NEWEST,
    parameters: new Set(),
    files: {},
    whyUnknown: "Slurm's files have not been read",
  };
  wiring: Wiring | undefined;
  error: string | undefined;
  readonly #files: WatchedFiles;
  readonly #slurmd: RunningSlurmd;
  #mustReadAt = -Infinity;
  #version: { stamp: string; known: SlurmVersion; startTime: number | undefined } | undefined;

  constructor(
    private readonly kernel: Kernel,
    private readonly log: Log,
    /** Only a daemon has one. */
    private readonly numberings?: Store<NumberingInForce>,
  ) {
    this.#files = new WatchedFiles(kernel.clock);
    this.#slurmd = new RunningSlurmd(kernel);
  }

  /** Makes the next refresh read everything. */
  expire(): void {
    this.#mustReadAt = -Infinity;
    if (!this.#slurmd.isRunning) this.#version = undefined;
  }

  /** True if anything was read anew. Never rejects. */
  async refresh(sources: Sources, topology: Topology): Promise<boolean> {
    try {
      const restarted = await this.#slurmd.refresh();
      const isDue = this.kernel.clock.now() >= this.#mustReadAt;
      if (!restarted && !isDue && !(await this.#files.changed())) return false;
      this.#mustReadAt = Infinity;
      await this.#read(sources, topology);
      return true;
    } catch (error) {
      const cause = messageOf(error);
      if (cause === this.error) return false;
      this.error = cause;
      if (this.site.whyUnknown !== undefined) this.site = { ...this.site, whyUnknown: cause };
      this.log.warn({ cause }, "cannot read Slurm's configuration");
      return true;
    }
  }

  async #read(sources: Sources, topology: Topology): Promise<void> {
    const files = this.#files;
    files.reset();
    const version = await this.#learnVersion(sources);
    this.site = { ...this.site, version };

    const running = this.#slurmd.last?.arguments;
    const slurmConf = sources.slurmConf ?? running?.slurmConf ?? (await this.#findConf());
    // A folder's stamp changes when gres.conf or cgroup.conf appears in it.
    if (slurmConf !== undefined) await files.stamp([dirname(slurmConf)]);
    const dynamicConf = running?.dynamicConf;
    const isDynamic = dynamicConf !== undefined;
    const node = sources.node ?? running?.node ?? (isDynamic ? hostNames()[0] : undefined);
    const given = { ...sources, slurmConf, node, nodeLine: dynamicConf };
    const site = await discoverSlurm({ ...given, slurmVersion: String(version) }, files);
    const nodeLine = isDynamic ? dynamicNodeLine(topology, site, dynamicConf) : site.nodeLine;
    const whyUnknown = this.#doubt(topology, { ...site, nodeLine });
    this.site = { ...site, nodeLine, whyUnknown };
    this.wiring = await readWiring(site.files, sources, files);
    this.error = whyUnknown ?? site.sideProblem?.message;
    const fields = { slurmConf, nodeName: site.nodeName, nodeLine: nodeLine?.where };
    this.log.info({ version: String(version), ...fields }, "read Slurm's view of this node");
  }

  /** A Slurm that is built with a prefix keeps it under that. */
  async #findConf(): Promise<string | undefined> {
    const program = this.#slurmd.last?.program;
    const own = program === undefined ? [] : [join(program, '../../etc/slurm.conf')];
    return firstExisting([...own, ...confCandidates()], this.#files);
  }

  #doubt(topology: Topology, site: SlurmSite): string | undefined {
    const { isRunning, last } = this.#slurmd;
    if (isRunning && !site.files.slurm) return "slurmd's slurm.conf is not found; set slurm.conf";
    const wasEditedSince =
      isRunning &&
      this.#files.lastChange > (last?.startedAt ?? Infinity) + START_SLACK_MS &&
      !SLURMDS_OWN_COPY.test(site.files.slurm?.path ?? '');
    return this.numberings && doubtAboutNumbering(topology, site, wasEditedSince, this.numberings);
  }

  /** That of the running slurmd. The installed one may be another, or may not be found. */
  async #learnVersion({ slurmVersion }: Sources): Promise<SlurmVersion> {
    if (slurmVersion !== undefined) return SlurmVersion.parse(slurmVersion);
    const running = this.#slurmd.isRunning ? this.#slurmd.last : undefined;
    const isKnown = running && this.#version?.startTime === running.startTime;
    if (isKnown && this.#version) return this.#version.known;
    const installed = await firstExisting(slurmdCandidates(), this.#files);
    const slurmd = running?.wasReplaced ? undefined : (running?.program ?? installed);
    if (slurmd === undefined && running) {
      const message = "the running slurmd's program is not found; restart it, or set slurm.version";
      this.site = { ...this.site, whyUnknown: message };
      throw new Problem('unreadable-input', message);
    }
    if (slurmd === undefined) return this.#version?.known ?? SlurmVersion.NEWEST;
    const stamp = (await this.#files.stamp([slurmd])).join();
    try {
      const known = this.#version?.stamp === stamp ? this.#version.known : await askVersion(slurmd);
      this.#version = { stamp, known, startTime: running?.startTime };
      return known;
    } catch (error) {
      this.#mustReadAt = this.kernel.clock.now() + RETRY_VERSION_MS;
      if (running) this.site = { ...this.site, whyUnknown: messageOf(error) };
      throw error;
    }
  }
}
