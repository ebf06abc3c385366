import { join } from 'node:path';
import type { Config } from '../config.ts';
import { gravestFirst, type Finding } from '../findings/finding.ts';
import { readBootId } from '../linux/procfs.ts';
import type { Log } from '../log.ts';
import { isExpected } from '../topology/devices.ts';
import { Allocations, reviveRegistration } from '../allocations/allocations.ts';
import { Binder } from '../launch/binder.ts';
import { History } from '../audit/history.ts';
import { reviveIntent } from '../enforce/intents.ts';
import { Journal } from '../state/journal.ts';
import { LiveNode } from '../node/live-node.ts';
import { Monitor } from '../audit/audit-loop.ts';
import { NodeWatch, reviveShape } from '../node/node-watch.ts';
import { keepToReservedCores } from './reserved-cores.ts';
import { recoverIntents } from '../enforce/recovery.ts';
import { Registrar } from '../allocations/registrar.ts';

export type Services = Awaited<ReturnType<typeof openServices>>;

/** The daemon's working parts, with no HTTP in them. */
export async function openServices(config: Config, log: Log) {
  const node = await LiveNode.open(config, log, keepToReservedCores(log));
  const bootId = readBootId();
  const file = (name: string) => join(config.state_dir, name);
  const intents = new Journal({ file: file('intents.jsonl'), bootId, revive: reviveIntent, log });
  const registrations = new Journal({
    file: file('allocations.jsonl'),
    bootId,
    revive: reviveRegistration,
    log,
  });
  const shapes = new Journal({ file: file('node.jsonl'), revive: reviveShape, log });
  const history = await History.open(file('history'), log);
  await recoverIntents(intents, node.view.cgroups, log);

  const watch = new NodeWatch(node, shapes);
  if (shapes.entries.size === 0) watch.accept();
  const allocations = new Allocations(registrations);
  const registrar = new Registrar(node, allocations, config.cgroup.write_allocations, log);
  const checkCpus = () => {
    // The kernel rewrites cpusets when a CPU goes, and tells no watch.
    if (watch.checkCpus()) monitor.registry.rescan();
  };
  const parts = { node, intents, allocations, history, settings: config.audit, log };
  const monitor: Monitor = new Monitor(parts, checkCpus);
  await monitor.audit();
  void node.askNvml();
  monitor.wake();

  const nodeFindings = (): Finding[] =>
    gravestFirst([...node.view.findings, ...watch.findings(monitor.registry.strangers)]);
  const stateError = () => intents.error ?? registrations.error;
  return {
    node,
    monitor,
    registrar,
    allocations,
    binder: new Binder(node, intents, { registrar, policy: config.binding }),

    /** Looks at the node again. Nothing does so unasked while it has no jobs. */
    async checkNode(): Promise<void> {
      await node.current();
      checkCpus();
      await watch.checkLayout(monitor.records.some(({ job }) => job.base !== undefined));
    },

    nodeFindings,
    understandsLayout: () => !nodeFindings().some(({ code }) => code === 'cgroup-layout-unknown'),
    stateError,

    /** What keeps the daemon from working fully. */
    problems: (): string[] => {
      const { slurmError, devices } = node.view;
      const sources = devices.sources.filter((source) => !isExpected(source, devices.gpus));
      const described = sources.map(
        ({ source, status, detail = '' }) => `${source}: ${status}: ${detail}`,
      );
      return [slurmError ?? [], stateError() ?? [], described].flat();
    },

    async reload(): Promise<void> {
      await node.reload();
      watch.accept();
      monitor.wake();
      await node.askNvml();
    },

    async close(): Promise<void> {
      await monitor.close();
      await history.close();
      for (const journal of [intents, registrations, shapes]) journal.close();
    },
  };
}
