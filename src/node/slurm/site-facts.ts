/** What a site's slurm.conf implies for the jobs that we see. */
import { Problem } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import { wordsOf, type ConfLine } from './conf-syntax.ts';
import { Hostlist } from './hostlist.ts';
import { lineSetting, records, setting, type SlurmFiles } from './slurm-conf.ts';
import type { SlurmVersion } from './version.ts';

const EXCLUSIVE = [
  ['Exclusive', 'NODE'],
  ['Exclusive', 'TOPO'],
  ['OverSubscribe', 'EXCLUSIVE'],
  ['Shared', 'EXCLUSIVE'],
] as const;

/** The setting by which a partition gives whole nodes. It overrides one that would share them. */
export function exclusiveSetting(
  { settings }: ConfLine,
  version: SlurmVersion,
): string | undefined {
  if (version.atLeast('26.05') && isYes(settings.get('exclusivetopo'))) return 'ExclusiveTopo=YES';
  return EXCLUSIVE.find(
    ([key, value]) => settings.get(key.toLowerCase())?.toUpperCase() === value,
  )?.join('=');
}

/** Whether two jobs may hold the same core of this node on purpose. */
export function sharesCores(
  lines: readonly ConfLine[],
  node: string | undefined,
  version: SlurmVersion,
): boolean {
  const says = (value: string | undefined, pattern: RegExp) => pattern.test(value ?? '');
  const byThread = /cr_cpu|cr_memory/i;
  const inTurns = /gang|suspend/i;
  const oversubscribes = (line: ConfLine) =>
    says(
      line.settings.get('oversubscribe') ?? line.settings.get('shared'),
      /^(yes|force)(?!:1$)/i,
    ) && !exclusiveSetting(line, version);
  const partitionShares = (line: ConfLine) =>
    mayHold(lines, line.settings.get('nodes') ?? '', node) &&
    (oversubscribes(line) || says(line.settings.get('preemptmode'), inTurns));
  return (
    says(setting(lines, 'SelectTypeParameters'), byThread) ||
    says(setting(lines, 'PreemptMode'), inTurns) ||
    says(setting(lines, 'SlurmdParameters'), /config_overrides/i) ||
    records(lines, 'partitionname').some(partitionShares)
  );
}

/** The names in `TaskPlugin`, without their `task/`. */
export function taskPlugins(lines: readonly ConfLine[]): Set<string> {
  return wordsOf(setting(lines, 'TaskPlugin')?.replaceAll('task/', ''));
}

/** The `TaskPlugin` line with the two that binding needs, unless the site has them both. */
export function neededTaskPlugins(lines: readonly ConfLine[]): string | undefined {
  const plugins = taskPlugins(lines);
  if (plugins.has('affinity') && plugins.has('cgroup')) return undefined;
  const all = [...new Set(['affinity', 'cgroup', ...plugins])].filter((name) => name !== 'none');
  return `TaskPlugin=${all.map((name) => `task/${name}`).join()}`;
}

/** Whether nodes may get their configuration from the controller. */
export function isConfigless(lines: readonly ConfLine[]): boolean {
  return wordsOf(setting(lines, 'SlurmctldParameters')).has('enable_configless');
}

export function isYes(value = ''): boolean {
  return /^(yes|up|true|1)$/i.test(value);
}

/** A key of cgroup.conf does nothing without task/cgroup. */
export function constrains({ slurm, cgroup }: SlurmFiles, key: string): boolean {
  const line = lineSetting(cgroup?.lines ?? [], key);
  const value = line?.settings.get(key.toLowerCase()) ?? 'no';
  if (line && !isYes(value) && !/^(no|down|false|0)$/i.test(value)) {
    throw new Problem(
      'unreadable-input',
      `${line.where}: ${key} must be yes or no, not ${quote(value)}`,
    );
  }
  return isYes(value) && (!slurm || taskPlugins(slurm.lines).has('cgroup'));
}

/** A node set may be chosen by features that only the controller knows, so it counts as a yes. */
function mayHold(lines: readonly ConfLine[], nodes: string, node: string | undefined): boolean {
  const names = wordsOf(nodes);
  const namesASet = lines.some(({ settings }) =>
    names.has(settings.get('nodeset')?.toLowerCase() ?? ''),
  );
  if (node === undefined || names.has('all') || namesASet) return true;
  try {
    return new Hostlist(nodes).includes(node);
  } catch {
    return true;
  }
}
