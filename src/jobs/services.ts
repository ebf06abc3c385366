import { join } from 'node:path';
import type { Config } from '../config.ts';
import { sourcesIn } from '../linux/config-file.ts';
import { isAlive, readBootId } from '../linux/procfs.ts';
import type { Log } from '../log.ts';
import { Binder } from './binder.ts';
import { reviveIntent } from './intent.ts';
import { Journal } from './journal.ts';
import { LiveNode } from './live-node.ts';

/** The daemon's working parts, with no HTTP in them. */
export interface Services {
  readonly node: LiveNode;
  readonly binder: Binder;
  /** What keeps the daemon from working fully. */
  readonly problems: () => string[];
  readonly close: () => Promise<void>;
}

export async function openServices(config: Config, log: Log): Promise<Services> {
  const node = await LiveNode.open({ ...sourcesIn(config), cgroupBase: config.cgroup.base }, log);
  const file = join(config.state_dir, 'intents.jsonl');
  const intents = await Journal.open({ file, bootId: readBootId(), revive: reviveIntent, log });
  for (const [key, intent] of intents.entries) if (!isAlive(intent)) void intents.delete(key);
  return {
    node,
    binder: new Binder(node, intents),
    problems: () =>
      [node.view.slurmError, intents.error].filter((problem) => problem !== undefined),
    close: () => intents.close(),
  };
}
