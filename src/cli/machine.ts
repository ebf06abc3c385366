import { existsSync } from 'node:fs';
import {
  discoverSlurm,
  discoverTopology,
  findSlurmConf,
  type Sources,
} from '../linux/discovery.ts';
import { DEFAULT_CONFIG } from '../paths.ts';
import { Problem } from '../problem.ts';
import { machineOf, type Machine } from '../slurm/machine.ts';

/** The machine that the options describe. This node's settings apply only to this node. */
export async function loadMachine(options: Sources): Promise<Machine> {
  const isThisNode = options.sysroot === undefined && options.xml === undefined;
  const sources = { ...(isThisNode ? await siteSources() : {}), ...options };
  const [topology, slurm] = await Promise.all([discoverTopology(sources), discoverSlurm(sources)]);
  if (options.slurmConf !== undefined && !slurm.nodeLine) {
    throw new Problem(
      'bad-request',
      `${options.slurmConf} has no line for this host; name one with --node`,
    );
  }
  return machineOf(topology, slurm);
}

async function siteSources(): Promise<Sources> {
  let configured: Sources = {};
  if (existsSync(DEFAULT_CONFIG)) {
    const { loadConfig, sourcesIn } = await import('../linux/config-file.ts');
    configured = sourcesIn(await loadConfig());
  }
  return { ...configured, slurmConf: configured.slurmConf ?? (await findSlurmConf()) };
}
