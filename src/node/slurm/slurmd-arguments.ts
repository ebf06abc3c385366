import { parseArgs } from 'node:util';
import { blaming } from '../../base/problem.ts';
import type { Topology } from '../topology/topology.ts';
import { parseSettings } from './conf-syntax.ts';
import { buildCpuMap } from './cpu-map.ts';
import { formatGeometry, resolveNodeLine, type NodeLine } from './node-line.ts';
import type { SlurmView } from './numbering.ts';

/** What slurmd's command line says of the node, which beats slurm.conf. */
export interface SlurmdArguments {
  readonly node: string | undefined;
  readonly slurmConf: string | undefined;
  /** The `--conf` of a dynamic node, which has no line in slurm.conf. Undefined on any other. */
  readonly dynamicConf: string | undefined;
}

const text = (short: string) => ({ type: 'string', short }) as const;
const OPTIONS = { N: text('N'), f: text('f'), d: text('d'), L: text('L'), n: text('n') };

/** Undefined for a slurmd that only prints something and exits. */
export function parseSlurmdArguments(args: readonly string[]): SlurmdArguments | undefined {
  const options = { ...OPTIONS, conf: { type: 'string' } } as const;
  const { values } = parseArgs({ args: [...args], options, strict: false });
  if (['V', 'version', 'C', 'G', 'h', 'help'].some((name) => name in values)) return undefined;
  const given = (name: string) => (typeof values[name] === 'string' ? values[name] : undefined);
  return {
    node: given('N') ?? /\bNodeName=(\S+)/i.exec(given('conf') ?? '')?.[1],
    slurmConf: given('f')?.startsWith('/') ? given('f') : undefined,
    dynamicConf: values.Z ? (given('conf') ?? '') : undefined,
  };
}

/** The `where` of a dynamic node's line. */
export const SLURMD_CONF = 'slurmd --conf';

/** slurmd takes the counts from the hardware unless `--conf` has `CPUs=`. */
export function dynamicNodeLine(topology: Topology, slurm: SlurmView, conf: string): NodeLine {
  const hardware = buildCpuMap(topology, slurm.version, slurm.parameters);
  const counts = /\bCPUs=/i.test(conf) ? [] : [formatGeometry(hardware)];
  const text = [`NodeName=${slurm.nodeName ?? ''}`, ...counts, conf].join(' ').trim();
  const where = SLURMD_CONF;
  return blaming(where, () => resolveNodeLine({ where, text, settings: parseSettings(text) }));
}
