import { stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { setTimeout as delay } from 'node:timers/promises';
import type { Wiring } from '../checks/wiring.ts';
import { check } from '../checks/check.ts';
import type { Config } from '../config.ts';
import type { Finding } from '../findings/finding.ts';
import { shapeOf, type Shape } from '../findings/node-state.ts';
import { readDevices } from '../devices/discovery.ts';
import { askNvml, usesNvml } from '../devices/nvml.ts';
import type { CpuSet } from '../ids/ids.ts';
import { sourcesIn } from './config-file.ts';
import { discoverSlurm, discoverVersion, findSlurmConf } from './discovery.ts';
import { discoverHardware, type Hardware } from '../linux/hardware.ts';
import { LOCAL_FILES } from '../linux/site-files.ts';
import type { SlurmSite, Sources } from './discovery.ts';
import { readText } from '../linux/files.ts';
import { SlurmCgroups } from '../linux/slurm-cgroups.ts';
import { confCandidates, slurmdCandidates } from './slurm-installation.ts';
import { readOnlineCpus } from '../linux/sysfs-topology.ts';
import { readWiring } from './wiring.ts';
import type { Log } from '../log.ts';
import { messageOf } from '../problem.ts';
import { machineOf, type Machine } from '../slurm/machine.ts';
import { sharesCores } from '../slurm/site-facts.ts';
import { setting } from '../slurm/slurm-conf.ts';
import { SlurmVersion } from '../slurm/version.ts';
import type { DeviceReport } from '../topology/devices.ts';

const CHECK_INTERVAL_MS = 1000;
/** Slurm's files may be on a hung file server; a launch then goes on with what we knew. */
const PATIENCE_MS = 1500;

export interface NodeView extends Machine {
  readonly slurm: SlurmSite;
  readonly cgroups: SlurmCgroups;
  /** Why Slurm's configuration could not be read, if it could not. */
  readonly slurmError: string | undefined;
  /** What `affinityctl check` would say. */
  readonly findings: readonly Finding[];
  readonly shape: Shape;
  /** Whether Slurm may give two jobs the same core. */
  readonly sharesCores: boolean;
}

interface NodeSources extends Sources {
  readonly cgroupBase?: string | undefined;
}

const NO_SLURM: SlurmSite = {
  version: SlurmVersion.NEWEST,
  parameters: new Set(),
  files: {},
};

/**
 * This node, kept current. We start before slurmd, so a configless node has no slurm.conf yet,
 * and admins edit it later: whoever asks has the files checked, at most once a second.
 */
export class LiveNode {
  #view: NodeView;
  #reports: readonly DeviceReport[];
  #nvml: DeviceReport | undefined;
  #wiring: Wiring | undefined;
  #files: readonly string[] = [];
  #stamp = '';
  #checkedAt = -Infinity;
  #checking: Promise<unknown> | undefined;

  private constructor(
    private hardware: Hardware,
    private readonly sources: NodeSources,
    private readonly log: Log,
    private readonly onRead?: (view: NodeView) => void,
  ) {
    this.#reports = readDevices(hardware, sources);
    this.#view = this.#viewOf(NO_SLURM, undefined);
  }

  static async open(
    config: Config,
    log: Log,
    onRead?: (view: NodeView) => void,
  ): Promise<LiveNode> {
    const sources = { ...sourcesIn(config), cgroupBase: config.cgroup.base };
    const node = new LiveNode(await discoverHardware(sources), sources, log, onRead);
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
      const reading = this.#readSlurmIfChanged().finally(
        () => (this.#checkedAt = performance.now()),
      );
      this.#checking = Promise.race([reading, delay(PATIENCE_MS, undefined, { ref: false })]);
    }
    await this.#checking;
    return this.#view;
  }

  /** The view keeps the CPUs that it was built with, as slurmd does. */
  onlineNow(): CpuSet {
    const { inXml, sys, topology } = this.hardware;
    return inXml ? topology.online : readOnlineCpus(sys);
  }

  /** Reads everything again, the hardware too. */
  async reload(): Promise<void> {
    this.hardware = await discoverHardware(this.sources);
    this.#reports = readDevices(this.hardware, this.sources);
    await this.#readSlurm();
  }

  /** May take long. Until it is done, the view has what the other sources say of the GPUs. */
  async askNvml(): Promise<void> {
    if (!usesNvml(this.sources)) return;
    this.#nvml = await askNvml(this.hardware, this.sources);
    this.#view = this.#viewOf(this.#view.slurm, this.#view.slurmError);
    const { gpus, sources, warnings } = this.#view.devices;
    this.log.info({ gpus: gpus.length, sources }, 'read the GPUs');
    for (const warning of warnings) this.log.warn({ warning }, 'sources disagree about a GPU');
  }

  async #readSlurmIfChanged(): Promise<void> {
    if ((await stampOf(this.#files)).join() !== this.#stamp) await this.#readSlurm();
  }

  async #readSlurm(): Promise<void> {
    // Each file is stamped before it is read, so that a change in between is seen next time.
    const confs = [this.sources.slurmConf ?? confCandidates()].flat();
    // A folder's stamp changes when gres.conf or cgroup.conf appears in it.
    const files = [...confs, ...confs.map((conf) => dirname(conf)), ...slurmdCandidates()];
    const stamps = await stampOf(files);
    const read = async (path: string) => {
      files.push(path);
      stamps.push(...(await stampOf([path])));
      return readText(path);
    };
    try {
      const slurmConf = this.sources.slurmConf ?? (await findSlurmConf());
      const slurm = await discoverSlurm({ ...this.sources, slurmConf }, { ...LOCAL_FILES, read });
      this.#wiring = await readWiring(slurm.files, this.sources, { ...LOCAL_FILES, read });
      this.#view = this.#viewOf(slurm, slurm.sideProblem?.message);
      const { version, nodeName, nodeLine } = slurm;
      const fields = { version: String(version), slurmConf, nodeName, nodeLine: nodeLine?.where };
      this.log.info(fields, "read Slurm's view of this node");
      for (const finding of this.#view.findings) this.log.warn(finding, 'configuration finding');
    } catch (error) {
      const version = await discoverVersion(this.sources).catch(() => this.#view.slurm.version);
      this.#view = this.#viewOf({ ...this.#view.slurm, version }, messageOf(error));
      this.log.warn({ cause: messageOf(error) }, "cannot read Slurm's configuration");
    }
    this.onRead?.(this.#view);
    this.#files = files;
    this.#stamp = stamps.join();
  }

  #viewOf(slurm: SlurmSite, slurmError: string | undefined): NodeView {
    const slice = setting(slurm.files.cgroup?.lines ?? [], 'CgroupSlice');
    const cgroups = SlurmCgroups.discover({ base: this.sources.cgroupBase, slice });
    const machine = machineOf(
      this.hardware.topology,
      slurm,
      [this.#reports, this.#nvml ?? []].flat(),
    );
    let findings: Finding[] = [];
    try {
      if (this.#wiring && slurmError === undefined) findings = check(machine, this.#wiring);
    } catch (error) {
      slurmError = messageOf(error);
    }
    return {
      ...machine,
      slurm,
      cgroups,
      slurmError,
      findings,
      shape: shapeOf(this.hardware.topology),
      sharesCores: sharesCores(slurm.files.slurm?.lines ?? [], slurm.nodeName),
    };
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
