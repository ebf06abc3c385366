import { Type, type TProperties } from '@sinclair/typebox';
import { HOLDS } from '../binding/spec.ts';
import { MAX_TASKS } from '../binding/step.ts';
import { MAX_ID } from '../ids/id-set.ts';
import { oneOf } from '../schema.ts';
import { ID_KINDS } from '../slurm/translate.ts';

const { Optional } = Type;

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
    Type.Object({ id: Type.Integer(), cpus: IdList, memoryMiB: Optional(Type.Integer()) }),
  ),
  cores: Type.Array(Type.Object({ cpus: IdList, kind: Optional(Type.String()) })),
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
  cpuIds: Optional(IdList),
  cpus: Optional(IdList),
  tasks: Tasks,
  cpusPerTask: Optional(CpusPerTask),
  oneThreadPerCore: Optional(Type.Boolean()),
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
  spec: Optional(Type.String()),
  localId: Optional(Type.Integer({ minimum: 0, maximum: MAX_TASKS - 1 })),
  tasks: Optional(Tasks),
  cpusPerTask: Optional(CpusPerTask),
  cpus: Optional(IdList),
  env: Optional(Variables),
  setsMemoryPolicy: Optional(Type.Boolean()),
});

export const BindingReply = Type.Object({
  bound: Type.Boolean(),
  job: Optional(Type.Integer()),
  step: Optional(Type.String()),
  cpus: Optional(IdList),
  abstractCpus: Optional(IdList),
  memory: Optional(IdList),
  hold: Optional(oneOf(HOLDS)),
  fenced: Optional(Type.Boolean()),
  whyNotFenced: Optional(Type.String()),
  export: Variables,
  unset: Type.Array(Type.String()),
  messages: Type.Array(Type.String()),
});

export const HealthReply = Type.Object({
  status: oneOf(['ok', 'degraded']),
  version: Type.String(),
  problems: Type.Array(Type.String()),
});
