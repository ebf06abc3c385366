/** What Slurm's releases removed, from their release notes and manuals. The lab tries each row. */

export interface RemovedSetting {
  readonly file: 'slurm' | 'cgroup';
  readonly key: string;
  /** One word of the key's value, or all of it. Absent where the key itself is gone. */
  readonly word?: string | undefined;
  /** The first release without it. */
  readonly since: string;
  /** Otherwise it is logged and ignored. */
  readonly isFatal: boolean;
  /** Before that release too, only a Slurm that was built for it would start. */
  readonly needsOwnBuild: boolean;
  /** The word, or the `Key=word`, that does its job now. */
  readonly successor?: string | undefined;
}

/** The release, the settings, and what replaces them. Of two rows for a setting, the later wins. */
type Row = readonly [since: string, settings: string, successor?: string];

const IGNORED: Record<RemovedSetting['file'], readonly Row[]> = {
  slurm: [
    ['20.02', 'FastSchedule MpiDefault=openmpi'],
    ['20.11', 'DebugFlags=Task', 'CPU_Bind'],
    ['20.11', 'CacheGroups CheckpointType JobCheckpointDir'],
    ['20.11', 'MemLimitEnforce SchedulerAuth SchedulerPort SchedulerRootFilter'],
    ['23.11', 'CommunicationParameters=NoAddrCache SlurmctldParameters=cloud_reg_addrs'],
    ['23.11', 'JobCredentialPrivateKey JobCredentialPublicCertificate'],
    ['24.05', 'CoreSpecPlugin ExtSensorsFreq ExtSensorsType PowerParameters PowerPlugin'],
    ['25.05', 'GetEnvTimeout'],
    ['25.11', 'AccountingStorageUser'],
    ['26.05', 'SchedulerParameters=enable_job_state_cache'],
  ],
  cgroup: [
    ['22.05', 'AllowedDevicesFile'],
    ['23.11', 'CgroupAutomount'],
  ],
};

const FATAL: Record<RemovedSetting['file'], readonly Row[]> = {
  slurm: [
    ['19.05', 'ChosLoc SelectTypeParameters=NHC_Absolutely_No SelectTypeParameters=NHC_No'],
    ['19.05', 'SelectTypeParameters=NHC_No_Steps'],
    ['19.05', 'SelectType=select/serial SelectType=select/cray', 'select/cons_tres'],
    ['19.05', 'CryptoType=crypto/openssl'],
    ['19.05', 'SchedulerType=sched/wiki SchedulerType=sched/wiki2', 'sched/backfill'],
    ['19.05', 'BurstBufferType=burst_buffer/cray', 'burst_buffer/datawarp'],
    ['20.02', 'FastSchedule=0'],
    ['20.02', 'FastSchedule=2', 'SlurmdParameters=config_overrides'],
    ['20.11', 'AccountingStorageLoc AccountingStorageType=accounting_storage/filetxt'],
    ['20.11', 'Layouts MsgAggregationParams SwitchType=switch/generic'],
    ['20.11', 'SallocDefaultCommand', 'LaunchParameters=use_interactive_step'],
    ['21.08', 'AccountingStoreJobComment'],
    ['21.08', 'AccountingStoreJobComment=yes', 'AccountingStoreFlags=job_comment'],
    ['21.08', 'CacheGroups CheckpointType JobCheckpointDir SchedulerPort SchedulerRootFilter'],
    ['21.08', 'DefaultStorageHost DefaultStorageLoc DefaultStoragePass DefaultStoragePort'],
    ['21.08', 'DefaultStorageType DefaultStorageUser MemLimitEnforce'],
    ['21.08', 'MemLimitEnforce=yes', 'JobAcctGatherParams=OverMemoryKill'],
    ['21.08', 'SchedulerType=sched/hold', 'sched/backfill'],
    ['22.05', 'TaskPluginParam=Boards TaskPluginParam=Cpusets TaskPluginParam=Sched'],
    ['23.02', 'SlurmctldPlugstack'],
    ['23.11', 'SchedulerAuth TopologyPlugin=topology/hypercube'],
    ['23.11', 'SelectType=select/cons_res', 'select/cons_tres'],
    ['23.11', 'SelectTypeParameters=OTHER_CONS_RES'],
    ['24.05', 'SelectType=select/cray_aries', 'select/cons_tres'],
    ['24.05', 'ProctrackType=proctrack/cray_aries', 'proctrack/cgroup'],
    ['24.05', 'JobContainerType=job_container/cncu JobSubmitPlugins=cray_aries'],
    ['24.05', 'NodeFeaturesPlugins=knl_cray SwitchType=switch/cray_aries TaskPlugin=cray_aries'],
    ['24.05', 'DebugFlags=ExtSensors DebugFlags=TimeCray SelectTypeParameters=OTHER_CONS_TRES'],
    ['25.05', 'DebugFlags=FrontEnd FrontendName'],
    ['25.11', 'NodeFeaturesPlugins=knl_generic'],
    ['26.05', 'TopologyPlugin=topology/3d_torus'],
  ],
  cgroup: [
    ['21.08', 'TaskAffinity=yes'],
    ['22.05', 'CgroupReleaseAgentDir TaskAffinity'],
    ['23.11', 'AllowedKmemSpace ConstrainKmemSpace MaxKmemPercent MinKmemSpace'],
  ],
};

const NEED_OWN_BUILD = ['FrontendName', 'TopologyPlugin=topology/3d_torus'];

export const REMOVED_SETTINGS: readonly RemovedSetting[] = [IGNORED, FATAL].flatMap((table) =>
  (['slurm', 'cgroup'] as const).flatMap((file) =>
    table[file].flatMap(([since, settings, successor]) =>
      settings.split(' ').map((setting) => {
        const [key = '', word] = setting.split('=');
        const needsOwnBuild = NEED_OWN_BUILD.includes(setting);
        return { file, key, word, since, successor, isFatal: table === FATAL, needsOwnBuild };
      }),
    ),
  ),
);

/** A pair that Slurm takes one by one, and dies on together. The first is the one to give up. */
interface Clash {
  readonly one: string;
  readonly other: string;
  readonly since?: string;
  readonly successor?: string;
}

export const CLASHES: readonly Clash[] = [
  ...['GresTypes=mps', 'GresTypes=shard'].flatMap((shared) => [
    { one: shared, other: 'SelectType=select/linear' },
    { one: 'SelectType=select/cons_res', other: shared, successor: 'select/cons_tres' },
  ]),
  { since: '22.05', one: 'JobAcctGatherParams=NoShared', other: 'JobAcctGatherParams=UsePss' },
  { since: '24.05', one: 'TopologyPlugin=topology/tree', other: 'SelectType=select/linear' },
];
