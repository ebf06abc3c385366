import { setTimeout as delay } from 'node:timers/promises';
import type { Outcome } from '../binding/outcome.ts';
import { loadConfig } from '../node/config-file.ts';
import type { Log } from '../log.ts';
import { Binder } from '../launch/binder.ts';
import type { Intent, Intents } from '../enforce/intents.ts';
import { Keeper, needsWork } from '../enforce/repair.ts';
import type { BindRequest } from '../launch/launch-facts.ts';
import { LiveNode } from '../node/live-node.ts';
import { boundTask, sampleProcessTrees } from '../observe/process-trees.ts';

const ignore = () => undefined;
const SILENT: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** The daemon's binding and repair inside the calling process, with its rights and no saved state. */
export async function bindInProcess(): Promise<(request: BindRequest) => Promise<Outcome>> {
  const config = await loadConfig();
  const node = await LiveNode.open(config, SILENT);
  const entries = new Map<string, Intent>();
  const intents: Intents = {
    entries,
    set: entries.set.bind(entries),
    delete: entries.delete.bind(entries),
  };
  // The tasks must outlive any failure to hold them.
  holdForever(node, intents, config.audit.interval * 1000).catch(ignore);
  const binder = new Binder(node, intents);
  const caller = { pid: process.pid, uid: process.geteuid?.() ?? -1, hungUp: () => false };
  return (request) => binder.bind(caller, request);
}

async function holdForever(node: LiveNode, intents: Intents, intervalMs: number): Promise<never> {
  const keeper = new Keeper(intents, SILENT);
  for (;;) {
    await delay(intervalMs, undefined, { ref: false });
    keeper.startRound();
    const held = [...intents.entries.values()];
    const samples = await sampleProcessTrees(held, (pid) => intents.entries.has(String(pid)));
    for (const [index, intent] of held.entries()) {
      const task = boundTask(intent, samples[index] ?? []);
      if (needsWork(intent, task)) await keeper.hold(node.view.cgroups, intent, task);
    }
  }
}
