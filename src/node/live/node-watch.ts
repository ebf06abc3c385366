import { Type } from '@sinclair/typebox';
import { Value } from '@sinclair/typebox/value';
import type { Finding } from '../../base/finding.ts';
import { hotplugFinding, shapeChangedFinding } from './node-findings.ts';
import { unknownLayoutFinding, type Shape } from './node-findings.ts';
import { findProcesses, listChildren, readRootsArguments } from '../linux/procfs.ts';
import { unlessProblem } from '../../base/problem.ts';
import { jobIdInTitle } from '../slurm/cgroup-layout.ts';
import type { Store } from '../../base/journal.ts';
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
  #strayStep: string | undefined;
  #searchedAt = -Infinity;

  constructor(
    private readonly node: LiveNode,
    /** Kept across reboots. */
    private readonly shapes: Store<Shape>,
  ) {
    if (shapes.entries.size === 0) this.accept();
  }

  /** Takes the hardware as it is now for the way that it should be. */
  accept(): void {
    this.shapes.set('node', this.node.view.shape);
  }

  /** With no job in sight, looks for a slurmstepd that is running one all the same. */
  async checkLayout(jobsInSight: boolean): Promise<void> {
    const now = this.node.view.cgroups.kernel.clock.now();
    if (jobsInSight) this.#strayStep = undefined;
    if (jobsInSight || now - this.#searchedAt < SEARCH_EVERY_MS) return;
    this.#searchedAt = now;
    this.#strayStep = await this.#findStrayStep();
  }

  hardwareFinding(): Finding | undefined {
    const { topology, shape } = this.node.view;
    const online = unlessProblem(() => this.node.onlineNow()) ?? topology.online;
    if (!online.equals(topology.online)) return hotplugFinding(topology.online, online);
    const accepted = this.shapes.entries.get('node') ?? shape;
    if (accepted.fingerprint === shape.fingerprint) return undefined;
    return shapeChangedFinding(accepted, shape);
  }

  layoutFinding([unknownStep]: readonly string[]): Finding | undefined {
    if (unknownStep) return unknownLayoutFinding(unknownStep, false);
    const stray = this.#strayStep;
    if (stray === undefined) return undefined;
    return unknownLayoutFinding(stray, this.node.view.cgroups.layout.isSlurms(stray));
  }

  async #findStrayStep(): Promise<string | undefined> {
    const { cgroups } = this.node.view;
    const { kernel } = cgroups;
    for (const pid of await findProcesses(kernel, 'slurmstepd')) {
      // A step that is starting or ending has no tasks, and is rightly outside its cgroups.
      if (listChildren(kernel, pid).length === 0) continue;
      if (jobIdInTitle((await readRootsArguments(kernel, pid)).join(' ')) === undefined) continue;
      const location = cgroups.locate(pid);
      if (location && !location.step) return location.slurmPath ?? location.cpusetPath;
    }
    return undefined;
  }
}
