import type { Outcome } from '../binding/outcome.ts';
import { loadConfig, sourcesIn } from '../linux/config-file.ts';
import type { Log } from '../log.ts';
import { Binder, type IntentStore } from './binder.ts';
import type { Intent } from './intent.ts';
import type { BindRequest } from './launch-facts.ts';
import { LiveNode } from './live-node.ts';

const ignore = () => undefined;
const SILENT: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };

/** The daemon's launch path inside the calling process, with its rights and no saved state. */
export async function bindInProcess(): Promise<(request: BindRequest) => Promise<Outcome>> {
  const config = await loadConfig();
  const node = await LiveNode.open(
    { ...sourcesIn(config), cgroupBase: config.cgroup.base },
    SILENT,
  );
  const entries = new Map<string, Intent>();
  const intents: IntentStore = {
    entries,
    set: (pid, intent) => Promise.resolve(void entries.set(pid, intent)),
    delete: (pid) => Promise.resolve(void entries.delete(pid)),
  };
  const binder = new Binder(node, intents);
  const caller = { pid: process.pid, uid: process.geteuid?.() ?? -1, hungUp: () => false };
  return (request) => binder.bind(caller, request);
}
