import { Type, type TProperties, type TSchema } from '@sinclair/typebox';
import { TypeCompiler } from '@sinclair/typebox/compiler';
import { HOLDS } from '../../planner/spec.ts';
import { MAX_TASKS } from '../../planner/placement/step.ts';
import { FindingSchema, RunSchema } from '../../jobs/model/run.ts';
import { MAX_ID } from '../../node/ids/id-set.ts';
import { quote } from '../../base/text.ts';
import { Problem, PROBLEMS } from '../../base/problem.ts';
import { oneOf } from '../../base/schema.ts';
import { ID_KINDS } from '../../node/slurm/translate.ts';

/** Nothing is coerced or dropped, as fastify's own validator would. */
export function validatorOf({ schema, httpPart = '' }: { schema: TSchema; httpPart?: string }) {
  const compiled = TypeCompiler.Compile(schema);
  return (input: unknown) => {
    const fault = compiled.Check(input) ? undefined : compiled.Errors(input).First();
    if (!fault) return true;
    const where = fault.path === '' ? '' : ` at ${quote(fault.path)}`;
    return { error: new Problem('bad-request', `bad ${httpPart}${where}: ${fault.message}`) };
  };
}

/** A mistyped field must be refused, not dropped. */
const Closed = <Fields extends TProperties>(fields: Fields) =>
  Type.Object(fields, { additionalProperties: false });

/** The C client gets directives in place of the JSON. */
export const textOr = <Reply extends TSchema>(schema: Reply) => ({
  content: { 'application/json': { schema }, 'text/plain': { schema: Type.String() } },
});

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

const MaybeText = Type.Optional(Type.String());
const NearCpus = Type.Union([IdList, Type.Null()], { description: 'Null where unknown' });

const PciePath = Type.Optional(
  Type.Array(Type.String(), { description: 'The bridges above it, from the host bridge down' }),
);

const Gpu = Type.Object({
  id: Type.String({ description: 'The PCI address, or the file where only gres.conf knows it' }),
  pci: Type.Union([Type.String(), Type.Null()]),
  cpus: NearCpus,
  localitySource: Type.String(),
  vendor: MaybeText,
  model: MaybeText,
  uuid: MaybeText,
  file: MaybeText,
  cardFile: MaybeText,
  pciePath: PciePath,
  minor: Type.Optional(Type.Integer()),
  nvmlIndex: Type.Optional(Type.Integer()),
  slurmIndices: Type.Array(Type.Integer()),
  links: Type.Optional(Type.Record(Type.String(), Type.Integer())),
  commonAncestors: Type.Optional(Type.Record(Type.String(), Type.String())),
  parts: Type.Optional(
    Type.Array(
      Type.Object({ files: Type.Array(Type.String()), uuid: MaybeText, profile: MaybeText }),
    ),
  ),
});

export const TopologyReply = Type.Object({
  online: IdList,
  offline: IdList,
  packages: Type.Array(IdList),
  dies: Type.Array(IdList),
  l3Caches: Type.Array(IdList),
  numaNodes: Type.Array(
    Type.Object({ id: Type.Integer(), cpus: IdList, memoryMiB: Type.Optional(Type.Integer()) }),
  ),
  cores: Type.Array(
    Type.Object({
      cpus: IdList,
      kind: Type.Optional(Type.String()),
      abstractCpus: IdList,
      abstractCores: IdList,
    }),
  ),
  slurm: Type.Object({
    version: Type.String(),
    parameters: Type.Array(Type.String()),
    ...CpuMap,
    regular: Type.Boolean(),
    hardware: Type.Object(CpuMap),
  }),
  gpus: Type.Array(Gpu),
  nics: Type.Array(
    Type.Object({
      name: Type.String(),
      pci: Type.String(),
      kind: Type.String(),
      cpus: NearCpus,
      pciePath: PciePath,
      port: Type.Optional(Type.Integer()),
      isRoce: Type.Optional(Type.Boolean()),
      cxiDevice: MaybeText,
    }),
  ),
  sources: Type.Array(
    Type.Object({ source: Type.String(), status: Type.String(), detail: MaybeText }),
  ),
  warnings: Type.Array(Type.String()),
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
  gpus: Type.Optional(
    Type.String({ description: 'PCI addresses, UUIDs, files or Slurm indices, with commas' }),
  ),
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
      nic: MaybeText,
      reason: MaybeText,
    }),
  ),
  findings: Type.Array(FindingSchema),
  gpuOrder: Type.Optional(Type.Array(Type.String())),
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
  rank: Type.Optional(Type.Boolean({ description: 'A rank of mpirun or torchrun, as env tells' })),
});

export const BindingReply = Type.Object({
  bound: Type.Boolean(),
  job: Type.Optional(Type.String()),
  step: Type.Optional(Type.String()),
  cpus: Type.Optional(IdList),
  abstractCpus: Type.Optional(IdList),
  memory: Type.Optional(IdList),
  preferredMemory: Type.Optional(IdList),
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
  lastAuditAgeSeconds: Type.Number({ description: 'No audit runs while there are no jobs' }),
});

export const JobPath = Closed({ id: Type.String({ pattern: '^[\\w+-]{1,32}(\\.\\w{1,16})?$' }) });
export const SlurmJobPath = Closed({ id: Type.String({ pattern: '^[1-9]\\d{0,9}$' }) });
const NodeName = Type.String({ maxLength: 255, description: "Slurm's name for this node" });
export const NodeQuery = Closed({ node: Type.Optional(NodeName) });

export const JobsReply = Type.Object({
  layout: oneOf(['understood', 'unknown'], { description: 'If unknown, jobs may be missing' }),
  jobs: Type.Array(RunSchema),
});
export const HistoryReply = Type.Object({ jobs: Type.Array(RunSchema) });
export const ReportBody = Closed({ env: Variables });
export const ReportReply = Type.Object({ messages: Type.Array(Type.String()) });
export const FindingsReply = Type.Object({ findings: Type.Array(FindingSchema) });

export const RegistrationBody = Type.Union([
  Closed({
    node: Type.Optional(NodeName),
    uid: Type.Optional(Type.Integer({ minimum: 0 })),
    gpus: Type.Optional(
      Type.String({ pattern: '^[\\d,]{0,4096}$', description: 'SLURM_JOB_GPUS' }),
    ),
    env: Type.Optional(Variables),
    cpuIds: Type.Optional(Type.String({ description: "Abstract CPUs: scontrol's CPU_IDs" })),
    cores: Type.Optional(Type.String({ description: 'Abstract cores, as SPANK gives them' })),
    scontrol: Type.Optional(Type.String({ description: 'What scontrol -d show job printed' })),
    step: Type.Optional(Closed({ name: Type.String({ pattern: '^\\w{1,16}$' }), cores: IdList })),
  }),
  Type.Object({ jobs: Type.Array(Type.Unknown()) }, { description: 'scontrol show job --json' }),
  Type.String({ description: 'What scontrol -d show job printed, sent as text/plain' }),
]);
export const RegistrationReply = Type.Pick(RunSchema, ['id', 'cpus', 'abstractCpus']);

export const RespreadReply = Type.Object({
  moves: Type.Array(Type.Object({ pid: Type.Integer(), cpus: IdList })),
});

export const ProblemBody = Type.Object({
  title: Type.Optional(Type.String()),
  status: Type.Integer(),
  code: oneOf(Object.keys(PROBLEMS)),
  detail: Type.String(),
});
export const ProblemReply = {
  description: 'A refusal or a failure',
  content: { 'application/problem+json': { schema: ProblemBody } },
};
