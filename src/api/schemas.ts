import { Type, type TProperties } from '@sinclair/typebox';
import { HOLDS } from '../binding/spec.ts';
import { MAX_TASKS } from '../binding/step.ts';
import { MAX_ID } from '../ids/id-set.ts';
import { oneOf } from '../schema.ts';
import { ID_KINDS } from '../slurm/translate.ts';

/** A mistyped field must be refused, not dropped. */
export const Closed = <Fields extends TProperties>(fields: Fields) =>
  Type.Object(fields, { additionalProperties: false });

export const IdList = Type.String({ description: 'A kernel list such as 0-3,8' });
const Tasks = Type.Integer({ minimum: 1, maximum: MAX_TASKS });
const CpusPerTask = Type.Integer({ minimum: 1, maximum: MAX_ID });
const Variables = Type.Record(Type.String(), Type.String());

const CpuMap = {
  cpus: Type.Integer(),
  sockets: Type.Integer(),
  coresPerSocket: Type.Integer(),
  threadsPerCore: Type.Integer(),
  abstractToMachine: Type.Array(Type.Integer()),
};

export const TopologyReply = Type.Object({
  online: IdList,
  offline: IdList,
  packages: Type.Array(IdList),
  dies: Type.Array(IdList),
  l3Caches: Type.Array(IdList),
  numaNodes: Type.Array(
    Type.Object({ id: Type.Integer(), cpus: IdList, memoryMiB: Type.Optional(Type.Integer()) }),
  ),
  cores: Type.Array(Type.Object({ cpus: IdList, kind: Type.Optional(Type.String()) })),
  slurm: Type.Object({
    version: Type.String(),
    parameters: Type.Array(Type.String()),
    ...CpuMap,
    regular: Type.Boolean(),
    hardware: Type.Object(CpuMap),
  }),
  gpus: Type.Array(Type.Object({ pci: Type.String(), cpus: IdList })),
});

export const Translation = Closed({
  from: oneOf(ID_KINDS),
  to: oneOf(ID_KINDS),
  value: Type.String(),
});
export const TranslationReply = Type.Object({ ...Translation.properties, result: Type.String() });

export const PlanBody = Closed({
  cpuIds: Type.Optional(IdList),
  cpus: Type.Optional(IdList),
  tasks: Tasks,
  cpusPerTask: Type.Optional(CpusPerTask),
  oneThreadPerCore: Type.Optional(Type.Boolean()),
  bind: Type.String(),
});

export const PlanReply = Type.Object({
  spec: Type.String(),
  cpus: IdList,
  abstractCpus: IdList,
  tasks: Type.Array(
    Type.Object({
      localId: Type.Integer(),
      cpus: IdList,
      abstractCpus: IdList,
      numaNodes: IdList,
      gpus: Type.Array(Type.String()),
    }),
  ),
  findings: Type.Array(Type.Unknown()),
  cpuBind: Type.String(),
});

export const BindingBody = Closed({
  pid: Type.Integer({ minimum: 1, maximum: 2 ** 22 }),
  spec: Type.Optional(Type.String()),
  localId: Type.Optional(Type.Integer({ minimum: 0, maximum: MAX_TASKS - 1 })),
  tasks: Type.Optional(Tasks),
  cpusPerTask: Type.Optional(CpusPerTask),
  cpus: Type.Optional(IdList),
  env: Type.Optional(Variables),
  setsMemoryPolicy: Type.Optional(Type.Boolean()),
});

export const BindingReply = Type.Object({
  bound: Type.Boolean(),
  job: Type.Optional(Type.Integer()),
  step: Type.Optional(Type.String()),
  cpus: Type.Optional(IdList),
  abstractCpus: Type.Optional(IdList),
  memory: Type.Optional(IdList),
  hold: Type.Optional(oneOf(HOLDS)),
  fenced: Type.Optional(Type.Boolean()),
  whyNotFenced: Type.Optional(Type.String()),
  export: Variables,
  unset: Type.Array(Type.String()),
  messages: Type.Array(Type.String()),
});

export const HealthReply = Type.Object({
  status: oneOf(['ok', 'degraded']),
  version: Type.String(),
  problems: Type.Array(Type.String()),
});
