import { dirname } from 'node:path';
import type { Wiring } from '../slurm/wiring.ts';
import type { Kernel } from '../linux/kernel.ts';
import { WatchedFiles } from '../linux/watched-files.ts';
import type { Log } from '../../base/log.ts';
import { messageOf } from '../../base/problem.ts';
import { dynamicNodeLine } from '../slurm/slurmd-arguments.ts';
import { SlurmVersion } from '../slurm/version.ts';
import type { Topology } from '../topology/topology.ts';
import { discoverSlurm, findSlurmConf, type SlurmSite, type Sources } from './discovery.ts';
import { RunningSlurmd } from './running-slurmd.ts';
import { askVersion, firstExisting, hostNames, slurmdCandidates } from './slurm-installation.ts';
import { readWiring } from './read-wiring.ts';

/** Starting a program is not cheap, and any user's request can ask for a reading. */
const RETRY_VERSION_MS = 1000;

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
  #isInstalled = false;
  #mustReadAt = -Infinity;
  #version: { readonly stamp: string; readonly known: SlurmVersion } | undefined;

  constructor(
    private readonly kernel: Kernel,
    private readonly log: Log,
  ) {
    this.#files = new WatchedFiles(kernel.clock);
    this.#slurmd = new RunningSlurmd(kernel);
  }

  /** Makes the next refresh read everything. */
  expire(): void {
    this.#mustReadAt = -Infinity;
    this.#version = undefined;
  }

  /** True if anything was read anew. Never rejects. */
  async refresh(sources: Sources, topology: Topology): Promise<boolean> {
    try {
      const restarted = this.#isInstalled && (await this.#slurmd.refresh());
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
    const slurmd = await firstExisting(slurmdCandidates(), files);
    this.#isInstalled = slurmd !== undefined;
    if (this.#isInstalled) await this.#slurmd.refresh();
    const version = await this.#learnVersion(sources, slurmd);
    this.site = { ...this.site, version };

    const running = this.#slurmd.arguments;
    const slurmConf = sources.slurmConf ?? running?.slurmConf ?? (await findSlurmConf(files));
    // A folder's stamp changes when gres.conf or cgroup.conf appears in it.
    if (slurmConf !== undefined) await files.stamp([dirname(slurmConf)]);
    const dynamicConf = running?.dynamicConf;
    const isDynamic = dynamicConf !== undefined;
    const node = sources.node ?? running?.node ?? (isDynamic ? hostNames()[0] : undefined);
    const given = { ...sources, slurmConf, node, nodeLine: dynamicConf };
    const site = await discoverSlurm({ ...given, slurmVersion: String(version) }, files);
    const nodeLine = isDynamic ? dynamicNodeLine(topology, site, dynamicConf) : site.nodeLine;
    this.site = { ...site, nodeLine };
    this.wiring = await readWiring(site.files, sources, files);
    this.error = site.sideProblem?.message;
    const fields = { slurmConf, nodeName: site.nodeName, nodeLine: nodeLine?.where };
    this.log.info({ version: String(version), ...fields }, "read Slurm's view of this node");
  }

  async #learnVersion({ slurmVersion }: Sources, slurmd: string | undefined) {
    if (slurmVersion !== undefined) return SlurmVersion.parse(slurmVersion);
    if (slurmd === undefined) return SlurmVersion.NEWEST;
    const stamp = (await this.#files.stamp([slurmd])).join();
    try {
      if (this.#version?.stamp !== stamp) {
        this.#version = { stamp, known: await askVersion(slurmd) };
      }
      return this.#version.known;
    } catch (error) {
      this.#mustReadAt = this.kernel.clock.now() + RETRY_VERSION_MS;
      throw error;
    }
  }
}
