import { readDevices } from '../devices/discovery.ts';
import { askNvml, usesNvml } from '../devices/nvml.ts';
import { signsOfDevices, type Signs } from '../devices/signs.ts';
import { withDriverFiles } from './driver-files.ts';
import { shapeOf } from './node-findings.ts';
import type { CpuSet } from '../ids/ids.ts';
import { within, type Clock } from '../../base/clock.ts';
import { discoverHardware, type Hardware, type HardwareSources } from '../linux/hardware.ts';
import { readOnlineCpus } from '../linux/sysfs-topology.ts';
import { MemorySysroot } from '../linux/sysroot.ts';
import { messageOf } from '../../base/problem.ts';
import { isExpected, type DeviceReport } from '../topology/devices.ts';

/** Doubles each time, as each try at a stuck driver leaves a process behind. */
const FIRST_NVML_RETRY_MS = 15_000;
/** Tasks can be bound without the devices. */
const FIRST_READING_MS = 1500;

/** The CPUs as they were at the last reload, as slurmd keeps them, and the devices as they are. */
export class HardwareSource {
  error: string | undefined;
  #reports: readonly DeviceReport[] = [];
  #nvml: DeviceReport | undefined;
  #nvmlDueAt = -Infinity;
  #nvmlRetryMs = FIRST_NVML_RETRY_MS;
  #readSigns: (() => Promise<Signs>) | undefined;
  #signs: Signs | undefined;
  #withDriverFiles: Hardware | undefined;

  private constructor(
    public hardware: Hardware,
    private readonly sources: HardwareSources,
    private readonly clock: Clock,
  ) {}

  static async open(sources: HardwareSources, clock: Clock): Promise<HardwareSource> {
    const source = new HardwareSource(await discoverHardware(sources), sources, clock);
    source.error = "the devices' files do not answer";
    await within(clock, FIRST_READING_MS, source.#readDevices());
    return source;
  }

  get reports(): DeviceReport[] {
    return [this.#reports, this.#nvml ?? []].flat();
  }

  get needsNvml(): boolean {
    return (
      usesNvml(this.sources) && this.error === undefined && this.clock.now() >= this.#nvmlDueAt
    );
  }

  onlineNow(): CpuSet {
    const { inXml, sys, topology } = this.hardware;
    return inXml ? topology.online : readOnlineCpus(sys);
  }

  /** True if a device has come, gone or changed. Never rejects. */
  async refresh(): Promise<boolean> {
    try {
      const [before, now] = [this.#signs, await this.#readSigns?.()];
      const isSame = now?.nvidia === before?.nvidia && now?.others === before?.others;
      if (isSame && this.error === undefined) return false;
      const found = await discoverHardware(this.sources);
      const { fingerprint } = shapeOf(this.hardware.topology);
      // A GPU's memory is a NUMA node, which comes without a change to any CPU.
      if (shapeOf(found.topology).fingerprint === fingerprint) this.hardware = found;
      await this.#readDevices();
      if (this.#signs?.nvidia !== before?.nvidia) {
        this.#nvml = undefined;
        this.#nvmlDueAt = -Infinity;
      }
      return true;
    } catch (error) {
      this.error = messageOf(error);
      return false;
    }
  }

  /** May take long. Until it is done, the other sources tell of the GPUs. Never rejects. */
  async askNvml(): Promise<void> {
    const asked = this.#signs?.nvidia;
    if (!this.#withDriverFiles) return;
    const report = await askNvml(this.#withDriverFiles, this.sources);
    if (asked !== this.#signs?.nvidia) return;
    this.#nvml = report;
    const gpus = this.reports.flatMap((one) => one.gpus);
    const works = !report.status || isExpected(report.status, gpus);
    this.#nvmlDueAt = works ? Infinity : this.clock.now() + this.#nvmlRetryMs;
    this.#nvmlRetryMs = works ? FIRST_NVML_RETRY_MS : 2 * this.#nvmlRetryMs;
  }

  /** The signs come first, so that a change in between is seen next time. */
  async #readDevices(): Promise<void> {
    const { sys, topology, inXml } = this.hardware;
    const canChange = !inXml && !(sys instanceof MemorySysroot);
    this.#readSigns = canChange ? signsOfDevices(sys, topology) : undefined;
    this.#signs = await this.#readSigns?.();
    this.#withDriverFiles = { ...this.hardware, sys: await withDriverFiles(sys) };
    this.#reports = readDevices(this.#withDriverFiles, this.sources);
    this.error = undefined;
  }
}
