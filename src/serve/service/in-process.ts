import type { Outcome } from '../../bind/decide/outcome.ts';
import { Intents } from '../../bind/hold/intents.ts';
import type { TaskIntent } from '../../jobs/state/task-intent.ts';
import { Repairer } from '../../bind/hold/repair.ts';
import { Binder } from '../../bind/launch/binder.ts';
import type { BindRequest } from '../../bind/launch/launch-facts.ts';
import { RankLineage } from '../../bind/launch/rank-lineage.ts';
import { Turns } from '../../base/turns.ts';
import { LINUX } from '../../node/linux/kernel.ts';
import { SlowReads } from '../../node/linux/slow-reads.ts';
import type { Log } from '../../base/log.ts';
import { loadConfig, sourcesIn } from '../../settings/config-file.ts';
import { LiveNode, type NodeView } from '../../node/live/live-node.ts';
import { boundTask } from '../../jobs/snapshot/observed-tasks.ts';
import { sampleProcessTrees } from '../../jobs/snapshot/process-trees.ts';
import { ThrottledLog } from '../../base/throttled-log.ts';

const ignore = () => undefined;
const SILENT: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** The daemon's binding and repair inside the calling process, with its rights and no saved state. */
export async function bindInProcess(): Promise<(request: BindRequest) => Promise<Outcome>> {
  const { clock } = LINUX;
  const config = await loadConfig();
  const node = await LiveNode.open(sourcesIn(config), LINUX, SILENT);
  const entries = new Map<string, TaskIntent>();
  const store = { entries, set: entries.set.bind(entries), delete: entries.delete.bind(entries) };
  const intents = new Intents(store);
  const repairer = new Repairer(
    intents,
    new ThrottledLog(SILENT, () => clock.now()),
    () => config.audit.interval,
  );
  const holdSoon = () =>
    clock.after(config.audit.interval * 1000, () => {
      // The tasks must outlive any failure to hold them.
      void holdAll(node.view, intents, repairer).catch(ignore).then(holdSoon);
    });
  holdSoon();

  const slowReads = new SlowReads(LINUX);
  const binder = new Binder({
    node,
    intents,
    turns: new Turns(clock),
    slowReads,
    lineage: new RankLineage(slowReads),
  });
  const caller = { pid: process.pid, uid: process.geteuid?.() ?? -1, hungUp: () => false };
  return async (request) => {
    const { outcome, error } = await binder.bind(caller, request);
    if (!outcome) throw error;
    return outcome;
  };
}

async function holdAll(node: NodeView, intents: Intents, repairer: Repairer): Promise<void> {
  const held = intents.all();
  const samples = await sampleProcessTrees(LINUX, held, new Set(held.map(({ pid }) => pid)));
  const tasks = held.map((intent, index) =>
    boundTask(node, { pid: intent.pid, groups: samples[index] ?? [] }, intent),
  );
  await repairer.hold(node.cgroups, { id: '', steps: [{ name: '0', tasks }] });
}
