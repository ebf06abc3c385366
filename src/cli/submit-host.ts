/** Slurm's configuration as sbatch finds it, on a host that may run no slurmd. */
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { errnoOf } from '../base/files.ts';
import { messageOf, Problem } from '../base/problem.ts';
import { readSiteConf, type SiteConf, type Sources } from '../node/live/discovery.ts';
import { controllerLines } from '../node/slurm/controller-conf.ts';
import { setting } from '../node/slurm/slurm-conf.ts';
import { SlurmVersion } from '../node/slurm/version.ts';
import { withSiteDefaults } from './machine.ts';

const LIMITS = { timeout: 30_000, killSignal: 'SIGKILL', maxBuffer: 2 ** 28 } as const;

/** Undefined where the host has neither a slurm.conf nor Slurm's commands. */
export async function findSiteConf(options: Sources): Promise<SiteConf | undefined> {
  // Slurm's commands take the variable at its word, even where the file is missing.
  const named = options.slurmConf ?? process.env.SLURM_CONF;
  const sources = await withSiteDefaults({ ...options, ...(named && { slurmConf: named }) });
  if (sources.slurmConf === undefined) return askController(sources);
  const conf = await readSiteConf(sources);
  if (conf.sideProblem) throw conf.sideProblem;
  if (!conf.version.isAssumed) return conf;
  const told = await ask('sbatch', '--version').catch(() => undefined);
  return told === undefined ? conf : { ...conf, version: SlurmVersion.parse(told) };
}

/** On a configless site, only Slurm's own commands can reach the configuration. */
async function askController({ slurmVersion }: Sources): Promise<SiteConf | undefined> {
  const show = (what: string) => ask('scontrol', '--all', '--oneliner', 'show', what);
  try {
    const config = await ask('scontrol', 'show', 'config');
    const lines = controllerLines(config, await show('nodes'), await show('partitions'));
    const version = SlurmVersion.parse(slurmVersion ?? setting(lines, 'SLURM_VERSION') ?? '');
    return { version, files: { slurm: { path: "the controller's configuration", lines } } };
  } catch (error) {
    if (errnoOf(error) === 'ENOENT') return undefined;
    throw new Problem(
      'unreadable-input',
      `there is no slurm.conf here, and scontrol gave none: ${messageOf(error).trim()}`,
    );
  }
}

async function ask(program: string, ...words: string[]): Promise<string> {
  return (await promisify(execFile)(program, words, LIMITS)).stdout;
}
