import type { Finding } from '../../base/finding.ts';
import type { Store } from '../../base/journal.ts';
import { logFindings } from '../../base/log-findings.ts';
import { shapeOf, type Shape } from './node-findings.ts';
import type { CpuSet } from '../ids/ids.ts';
import type { Kernel } from '../linux/kernel.ts';
import { SlurmCgroups } from '../linux/slurm-cgroups.ts';
import type { Log } from '../../base/log.ts';
import { messageOf } from '../../base/problem.ts';
import { machineOf, type Machine } from '../slurm/machine.ts';
import { sharesCores } from '../slurm/site-facts.ts';
import { scriptsOfKind, TASK_EPILOG } from '../slurm/site-scripts.ts';
import { setting } from '../slurm/slurm-conf.ts';
import type { Wiring } from '../slurm/wiring.ts';
import { isExpected } from '../topology/devices.ts';
import type { SlurmSite, Sources } from './discovery.ts';
import { HardwareSource } from './hardware-source.ts';
import { Refresh } from './refresh.ts';
import { SlurmSource } from './slurm-source.ts';
import type { NumberingInForce } from './slurmds-numbering.ts';

const USUAL_AGE_MS = 1000;

export interface NodeView extends Machine {
  /** Grows with every change. What is derived from a view is cached under it. */
  readonly revision: number;
  readonly slurm: SlurmSite;
  readonly cgroups: SlurmCgroups;
  /** What `affinityctl check` would say. */
  readonly findings: readonly Finding[];
  /** Why that could not be worked out, if it could not. */
  readonly checkError?: string | undefined;
  readonly shape: Shape;
  /** Empty where slurm.conf gives none. */
  readonly clusterName: string;
  /** Whether Slurm may give two jobs the same core. */
  readonly sharesCores: boolean;
  /** Whether squeue hides other users' jobs. So do we until slurm.conf has been read. */
  readonly hidesJobs: boolean;
  /** Whether the hook is called when a task ends, and so can speak on its stderr. */
  readonly hasTaskEpilog: boolean;
}

/** Finds the faults in a node's configuration. */
type Check = (machine: Machine, wiring: Wiring) => readonly Finding[];

/** For each source of facts, what is wrong with it, if anything. */
export type Health = Record<string, string | undefined>;

/**
 * This node, kept current. Each source is read again when someone needs it and it is old, so an
 * idle node is never woken. A source that fails or hangs leaves its last facts, and the others'.
 */
export class LiveNode {
  #view: NodeView;
  readonly #listeners: ((view: NodeView) => void)[] = [];
  readonly #slurm: SlurmSource;
  readonly #refresh: Record<'slurm' | 'devices' | 'nvml', Refresh>;

  private constructor(
    private hardware: HardwareSource,
    private sources: Sources,
    private readonly kernel: Kernel,
    private readonly log: Log,
    private readonly check: Check,
    numberings: Store<NumberingInForce> | undefined,
  ) {
    this.#slurm = new SlurmSource(kernel, log, numberings);
    this.#view = this.#viewOf(0);
    const refresh = (read: () => Promise<boolean>) =>
      new Refresh(kernel.clock, async () => {
        if (await read()) this.#publish();
      });
    this.#refresh = {
      slurm: refresh(() => this.#slurm.refresh(this.sources, this.#view.topology)),
      devices: refresh(() => this.hardware.refresh()),
      nvml: new Refresh(kernel.clock, () => this.#askNvml()),
    };
  }

  static async open(
    sources: Sources,
    kernel: Kernel,
    log: Log,
    check: Check = () => [],
    numberings?: Store<NumberingInForce>,
  ): Promise<LiveNode> {
    const hardware = await HardwareSource.open(sources, kernel.clock);
    const node = new LiveNode(hardware, sources, kernel, log, check, numberings);
    await node.#refresh.slurm.start();
    return node;
  }

  /** As last read. */
  get view(): NodeView {
    return this.#view;
  }

  /** Calls `listener` with this view and with each later one. */
  follow(listener: (view: NodeView) => void): void {
    this.#listeners.push(listener);
    listener(this.#view);
  }

  async current(maxAgeMs = USUAL_AGE_MS): Promise<NodeView> {
    const { slurm, devices, nvml } = this.#refresh;
    await Promise.all([slurm.ensure(maxAgeMs), devices.ensure(maxAgeMs)]);
    if (this.hardware.needsNvml) void nvml.start();
    return this.#view;
  }

  /** For a launch that places by GPUs, NICs or memory, which may have come up a moment ago. */
  async withPresentDevices(): Promise<NodeView> {
    const { devices, nvml } = this.#refresh;
    await devices.ensure(0);
    const hasNvidia = this.#view.devices.gpus.some(({ vendor }) => vendor === 'nvidia');
    if (hasNvidia && this.hardware.needsNvml) await nvml.ensure(0);
    return this.#view;
  }

  /** The view keeps the CPUs that it was built with, as slurmd does. */
  onlineNow(): CpuSet {
    return this.hardware.onlineNow();
  }

  /** Reads everything again, the CPUs too. */
  async reload(sources: Sources): Promise<void> {
    this.hardware = await HardwareSource.open(sources, this.kernel.clock);
    this.sources = sources;
    this.#publish();
    await this.#refresh.slurm.wait();
    this.#slurm.expire();
    await this.current(0);
  }

  health(): Health {
    const { devices, checkError } = this.#view;
    const silent = (source: 'slurm' | 'devices', subject: string) =>
      this.#refresh[source].isOverdue ? `${subject} do not answer` : undefined;
    const ofDevices = devices.sources.map((one): [string, string | undefined] => [
      one.source,
      isExpected(one, devices.gpus)
        ? undefined
        : `${one.source}: ${one.status}: ${one.detail ?? ''}`,
    ]);
    return {
      slurm: this.#slurm.error ?? silent('slurm', "Slurm's files") ?? checkError,
      hardware: this.hardware.error ?? silent('devices', "the devices' files in /sys"),
      ...Object.fromEntries(ofDevices),
    };
  }

  async #askNvml(): Promise<void> {
    await this.hardware.askNvml();
    this.#publish();
    const { gpus, sources, warnings } = this.#view.devices;
    this.log.info({ gpus: gpus.length, sources }, 'read the GPUs');
    for (const warning of warnings) this.log.warn({ warning }, 'sources disagree about a GPU');
  }

  #publish(): void {
    const before = this.#view;
    try {
      this.#view = this.#viewOf(before.revision + 1);
    } catch (error) {
      this.#view = { ...before, checkError: messageOf(error) };
      return;
    }
    const known = new Set(before.findings.map(({ message }) => message));
    const news = this.#view.findings.filter(({ message }) => !known.has(message));
    logFindings(this.log, {}, news, 'configuration finding');
    for (const listener of this.#listeners) listener(this.#view);
  }

  #viewOf(revision: number): NodeView {
    const { site: slurm, wiring, error } = this.#slurm;
    const { topology } = this.hardware.hardware;
    const slice = setting(slurm.files.cgroup?.lines ?? [], 'CgroupSlice');
    const machine = machineOf(topology, slurm, this.hardware.reports);
    const view = {
      ...machine,
      revision,
      slurm,
      cgroups: SlurmCgroups.discover(this.kernel, { base: this.sources.cgroupBase, slice }),
      findings: [],
      shape: shapeOf(topology),
      clusterName: setting(slurm.files.slurm?.lines ?? [], 'ClusterName') ?? '',
      hidesJobs: hidesJobs(slurm),
      hasTaskEpilog: scriptsOfKind(wiring?.scripts ?? [], TASK_EPILOG, slurm.version).running.some(
        (script) => script.callsHook,
      ),
      sharesCores: sharesCores(slurm.files.slurm?.lines ?? [], slurm.nodeName, slurm.version),
    };
    try {
      return wiring && error === undefined
        ? { ...view, findings: this.check(machine, wiring) }
        : view;
    } catch (cause) {
      return { ...view, checkError: messageOf(cause) };
    }
  }
}

function hidesJobs({ files, whyUnknown }: SlurmSite): boolean {
  if (!files.slurm) return whyUnknown !== undefined;
  // Slurm looks for these words anywhere in the value.
  return /job|all/i.test(setting(files.slurm.lines, 'PrivateData') ?? '');
}
