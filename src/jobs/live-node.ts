import { stat } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import {
  discoverSlurm,
  discoverTopology,
  discoverVersion,
  findSlurmConf,
} from '../linux/discovery.ts';
import type { SlurmSite, Sources } from '../linux/discovery.ts';
import { readText } from '../linux/files.ts';
import { SlurmCgroups } from '../linux/slurm-cgroups.ts';
import { confCandidates, slurmdCandidates } from '../linux/slurm-installation.ts';
import type { Log } from '../log.ts';
import { messageOf } from '../problem.ts';
import { machineOf, type Machine } from '../slurm/machine.ts';
import { setting } from '../slurm/slurm-conf.ts';
import { SlurmVersion } from '../slurm/version.ts';
import type { Topology } from '../topology/topology.ts';

const CHECK_INTERVAL_MS = 1000;
/** Slurm's files may be on a hung file server; a launch then goes on with what we knew. */
const PATIENCE_MS = 1500;

export interface NodeView extends Machine {
  readonly slurm: SlurmSite;
  readonly cgroups: SlurmCgroups;
  /** Why Slurm's configuration could not be read, if it could not. */
  readonly slurmError: string | undefined;
}

export interface NodeSources extends Sources {
  readonly cgroupBase?: string | undefined;
}

const NO_SLURM: SlurmSite = {
  version: SlurmVersion.NEWEST,
  parameters: new Set(),
  nodeName: undefined,
  files: undefined,
};

/**
 * This node, kept current. We start before slurmd, so a configless node has no slurm.conf yet,
 * and admins edit it later: whoever asks has the files checked, at most once a second.
 */
export class LiveNode {
  #view: NodeView;
  #files: readonly string[] = [];
  #stamp = '';
  #checkedAt = -Infinity;
  #checking: Promise<unknown> | undefined;

  private constructor(
    private topology: Topology,
    private readonly sources: NodeSources,
    private readonly log: Log,
  ) {
    this.#view = this.#viewOf(NO_SLURM, undefined);
  }

  static async open(sources: NodeSources, log: Log): Promise<LiveNode> {
    const node = new LiveNode(await discoverTopology(sources), sources, log);
    await node.#readSlurm();
    return node;
  }

  /** As last read. */
  get view(): NodeView {
    return this.#view;
  }

  async current(): Promise<NodeView> {
    if (performance.now() - this.#checkedAt >= CHECK_INTERVAL_MS) {
      this.#checkedAt = Infinity;
      const check = this.#readSlurmIfChanged().finally(() => (this.#checkedAt = performance.now()));
      this.#checking = Promise.race([check, delay(PATIENCE_MS, undefined, { ref: false })]);
    }
    await this.#checking;
    return this.#view;
  }

  /** Reads everything again, the hardware too. */
  async reload(): Promise<void> {
    this.topology = await discoverTopology(this.sources);
    await this.#readSlurm();
  }

  async #readSlurmIfChanged(): Promise<void> {
    if ((await stampOf(this.#files)).join() !== this.#stamp) await this.#readSlurm();
  }

  async #readSlurm(): Promise<void> {
    // Each file is stamped before it is read, so that a change in between is seen next time.
    const files = [...confCandidates(), ...slurmdCandidates()];
    const stamps = await stampOf(files);
    const read = async (path: string) => {
      files.push(path);
      stamps.push(...(await stampOf([path])));
      return readText(path);
    };
    try {
      const slurmConf = this.sources.slurmConf ?? (await findSlurmConf());
      const slurm = await discoverSlurm({ ...this.sources, slurmConf }, read);
      this.#view = this.#viewOf(slurm, undefined);
      const { version, nodeName, nodeLine } = slurm;
      const fields = { version: String(version), slurmConf, nodeName, nodeLine: nodeLine?.where };
      this.log.info(fields, "read Slurm's view of this node");
    } catch (error) {
      const version = await discoverVersion(this.sources).catch(() => this.#view.slurm.version);
      this.#view = this.#viewOf({ ...this.#view.slurm, version }, messageOf(error));
      this.log.warn({ cause: messageOf(error) }, "cannot read Slurm's configuration");
    }
    this.#files = files;
    this.#stamp = stamps.join();
  }

  #viewOf(slurm: SlurmSite, slurmError: string | undefined): NodeView {
    const slice = setting(slurm.files?.cgroupConf ?? [], 'CgroupSlice');
    const cgroups = SlurmCgroups.discover({ base: this.sources.cgroupBase, slice });
    return { ...machineOf(this.topology, slurm), slurm, cgroups, slurmError };
  }
}

function stampOf(paths: readonly string[]): Promise<string[]> {
  return Promise.all(
    paths.map(async (path) => {
      const file = await stat(path).catch(() => undefined);
      return file ? `${file.ino}:${file.size}:${file.ctimeMs}` : '';
    }),
  );
}
