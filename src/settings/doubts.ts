/** Settings that are valid, and will not do what their author meant. */
import { messageOf } from '../base/problem.ts';
import { nearest, printable, quote } from '../base/text.ts';
import type { SiteFiles } from '../node/linux/site-files.ts';
import { findSlurmConf } from '../node/live/discovery.ts';
import { readConf } from '../node/slurm/conf-syntax.ts';
import { records } from '../node/slurm/slurm-conf.ts';
import { withDefaults } from './config.ts';
import { mergeLayers, settingsOf, type Layer } from './layers.ts';

export async function doubtsAbout(layers: readonly Layer[], disk: SiteFiles): Promise<string[]> {
  const config = withDefaults(mergeLayers(layers));
  const doubtsAboutRules = async (table: 'binding' | 'report') => {
    const named = new Set(config[table].rules.flatMap(({ partition = [] }) => partition));
    if (named.size === 0) return [];
    const file = settingsOf(layers).find(({ key }) => key === `${table}.rules`)?.path ?? '';
    const doubts = await unknownPartitions([...named], config.slurm.conf, disk).catch(
      (error: unknown) => [`its partitions were not checked: ${messageOf(error)}`],
    );
    return doubts.map((doubt) => printable(`${file}: ${table}.rules: ${doubt}`));
  };
  return [...(await doubtsAboutRules('binding')), ...(await doubtsAboutRules('report'))];
}

/** They are no error, since scontrol can make a partition that slurm.conf lacks. */
async function unknownPartitions(names: string[], conf: string | undefined, disk: SiteFiles) {
  const path = conf ?? (await findSlurmConf(disk));
  if (path === undefined) throw new Error('this host has no slurm.conf');
  const known = records(await readConf(path, disk.read), 'partitionname').flatMap(
    ({ settings }) => settings.get('partitionname') ?? [],
  );
  return names
    .filter((name) => !known.includes(name))
    .map((name) => {
      const meant = nearest(name, known);
      const hint = meant === undefined ? '' : `. Did you mean ${quote(meant)}?`;
      return `${path} has no partition ${quote(name)}${hint}`;
    });
}
