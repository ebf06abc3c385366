import { readdir } from 'node:fs/promises';
import { Type } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import type { Finding } from '../findings/finding.ts';
import { hotplugFinding, shapeChangedFinding, shapeOf } from '../findings/node-state.ts';
import { unknownLayoutFinding, type Shape } from '../findings/node-state.ts';
import type { CpuSet } from '../ids/ids.ts';
import { addon } from '../linux/addon.ts';
import { listChildren, readCommandLine, readStatus } from '../linux/procfs.ts';
import { jobIdInTitle } from '../slurm/cgroup-layout.ts';
import type { Store } from '../state/journal.ts';
import type { LiveNode } from './live-node.ts';

/** A search of all processes is not cheap, and layouts change only with an upgrade. */
const SEARCH_EVERY_MS = 10_000;

const StoredShape = Type.Object({ fingerprint: Type.String(), summary: Type.String() });

export function reviveShape(stored: unknown): Shape {
  Value.Assert(StoredShape, stored);
  return stored;
}

/** Notices when the node is not what we take it for: other hardware, or jobs that we cannot see. */
export class NodeWatch {
  #online: CpuSet | undefined;
  #strayStep: string | undefined;
  #searchedAt = -Infinity;

  constructor(
    private readonly node: LiveNode,
    /** Kept across reboots. */
    private readonly shapes: Store<Shape>,
  ) {}

  /** Takes the hardware as it is now for the way that it should be. */
  accept(): void {
    this.#online = undefined;
    this.shapes.set('node', shapeOf(this.node.view.topology));
  }

  /** True when the online CPUs have just changed. */
  checkCpus(): boolean {
    const before = this.#online ?? this.node.view.topology.online;
    this.#online = this.node.onlineNow();
    return !this.#online.equals(before);
  }

  /** With no job in sight, looks for a slurmstepd that is running one all the same. */
  async checkLayout(jobsInSight: boolean): Promise<void> {
    if (jobsInSight) this.#strayStep = undefined;
    if (jobsInSight || performance.now() - this.#searchedAt < SEARCH_EVERY_MS) return;
    this.#searchedAt = performance.now();
    this.#strayStep = await this.#findStrayStep();
  }

  findings(strangers: readonly string[]): Finding[] {
    const { topology, cgroups, shape } = this.node.view;
    const findings: Finding[] = [];
    const accepted = this.shapes.entries.get('node');
    if (this.#online && !this.#online.equals(topology.online)) {
      findings.push(hotplugFinding(topology.online, this.#online));
    } else if (accepted && accepted.fingerprint !== shape.fingerprint) {
      findings.push(shapeChangedFinding(accepted, shape));
    }
    const [stranger] = strangers;
    if (stranger) findings.push(unknownLayoutFinding(stranger, false));
    else if (this.#strayStep !== undefined) {
      findings.push(
        unknownLayoutFinding(this.#strayStep, cgroups.layout.isSlurms(this.#strayStep)),
      );
    }
    return findings;
  }

  async #findStrayStep(): Promise<string | undefined> {
    const { cgroups } = this.node.view;
    const pids = (await readdir('/proc')).map(Number).filter((pid) => pid > 0);
    const names = await addon().readFiles(pids.map((pid) => `/proc/${pid}/comm`));
    for (const pid of pids.filter((_, index) => names[index] === 'slurmstepd\n')) {
      const status = readStatus(pid);
      // A step that is starting or ending has no tasks, and is rightly outside its cgroups.
      if (status?.uid !== 0 || listChildren(pid).length === 0) continue;
      if (jobIdInTitle((await readCommandLine(pid)) ?? '') === undefined) continue;
      const location = cgroups.locate(pid);
      if (location && !location.step) return location.slurmPath ?? location.cpusetPath;
    }
    return undefined;
  }
}
