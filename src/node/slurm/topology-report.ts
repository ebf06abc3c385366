import type { Machine } from './machine.ts';
import type { Geometry } from './node-line.ts';

export type TopologyReport = ReturnType<typeof reportTopology>;

/** What `affinityctl topology --json` and `GET /v1/topology` answer. */
export function reportTopology({ topology, devices, numbering, slurm }: Machine) {
  const { hardware, geometry } = numbering;
  const differs = JSON.stringify(counts(geometry)) !== JSON.stringify(counts(hardware));
  return {
    online: String(topology.online),
    offline: String(topology.offline),
    packages: topology.packages.map(String),
    dies: topology.dies.map(String),
    l3Caches: topology.l3Caches.map(String),
    numaNodes: topology.numaNodes.map(({ id, cpus, memoryMiB }) => ({
      id,
      cpus: String(cpus),
      memoryMiB,
    })),
    cores: topology.cores.map(({ cpus, kind }) => ({
      cpus: String(cpus),
      kind,
      abstractCpus: String(numbering.toAbstract(cpus)),
      abstractCores: String(numbering.coresOf(numbering.toAbstract(cpus))),
    })),
    slurm: {
      version: String(slurm.version),
      parameters: [...slurm.parameters],
      ...counts(geometry),
      abstractToMachine: [...(differs ? numbering : hardware).abstractToMachine],
      regular: hardware.regular,
      hardware: { ...counts(hardware), abstractToMachine: [...hardware.abstractToMachine] },
    },
    gpus: devices.gpus.map(({ pci, cpus, localitySource, slurmIndices, parts, ...facts }) => ({
      ...facts,
      // These only say how to talk to its driver.
      isPersistent: undefined,
      kfdIds: undefined,
      stacks: undefined,
      pci: pci ?? null,
      pciePath: facts.pciePath?.slice(),
      cpus: cpus?.toString() ?? null,
      localitySource: localitySource ?? 'unknown',
      slurmIndices: [...slurmIndices],
      parts: parts?.map((part) => ({ ...part, files: [...part.files] })),
    })),
    nics: devices.nics.map((nic) => ({
      ...nic,
      pciePath: nic.pciePath?.slice(),
      cpus: nic.cpus?.toString() ?? null,
    })),
    sources: [...devices.sources],
    warnings: [...devices.warnings],
  };
}

function counts({ cpus, sockets, coresPerSocket, threadsPerCore }: Geometry): Geometry {
  return { cpus, sockets, coresPerSocket, threadsPerCore };
}
