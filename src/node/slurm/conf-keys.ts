/** The keys that Slurm 22.05 to 26.05 read. A daemon that meets any other does not start. */
import type { SlurmVersion } from './version.ts';

export type KeyScope = 'slurm' | 'nodename' | 'partitionname' | 'gres' | 'cgroup';

/** Under each release, the keys that it has and the one before it in this table does not. */
const KEYS: Record<KeyScope, Record<string, string>> = {
  slurm: {
    '22.05': `AccountingStorageBackupHost AccountingStorageEnforce AccountingStorageExternalHost
  AccountingStorageHost AccountingStorageLoc AccountingStorageParameters AccountingStoragePass
  AccountingStoragePort AccountingStorageTRES AccountingStorageType AccountingStorageUser
  AccountingStoreFlags AccountingStoreJobComment AcctGatherEnergyType AcctGatherFilesystemType
  AcctGatherInfinibandType AcctGatherInterconnectType AcctGatherNodeFreq AcctGatherProfileType
  AllowSpecResourcesUsage AuthAltParameters AuthAltTypes AuthInfo AuthType BackupAddr
  BackupController BatchStartTimeout BcastExclude BcastParameters BurstBufferParameters
  BurstBufferType CliFilterPlugins ClusterName CommunicationParameters CompleteWait ControlAddr
  ControlMachine CoreSpecPlugin CpuFreqDef CpuFreqGovernors CredType CryptoType DebugFlags
  DefCPUPerGPU DefMemPerCPU DefMemPerGPU DefMemPerNode DependencyParameters DisableRootJobs
  DownNodes EioTimeout EnforcePartLimits Epilog EpilogMsgTime EpilogSlurmctld ExtSensorsFreq
  ExtSensorsType FairShareDampeningFactor FastSchedule FederationParameters FirstJobId
  FrontendName GetEnvTimeout GpuFreqDef GresTypes GroupUpdateForce GroupUpdateTime
  HealthCheckInterval HealthCheckNodeState HealthCheckProgram InactiveLimit InteractiveStepOptions
  JobAcctGatherFrequency JobAcctGatherParams JobAcctGatherType JobCompHost JobCompLoc
  JobCompParams JobCompPass JobCompPort JobCompType JobCompUser JobContainerType
  JobCredentialPrivateKey JobCredentialPublicCertificate JobFileAppend JobRequeue JobSubmitPlugins
  KeepAliveTime KillOnBadExit KillWait LaunchParameters LaunchType Licenses LogTimeFormat
  MailDomain MailProg MaxArraySize MaxDBDMsgs MaxJobCount MaxJobId MaxMemPerCPU MaxMemPerNode
  MaxNodeCount MaxStepCount MaxTasksPerNode MCSParameters MCSPlugin MessageTimeout MinJobAge
  MpiDefault MpiParams NodeFeaturesPlugins NodeName NodeSet OverTimeLimit PartitionName PluginDir
  PlugStackConfig PowerParameters PowerPlugin PreemptExemptTime PreemptMode PreemptType
  PrEpParameters PrEpPlugins PriorityCalcPeriod PriorityDecayHalfLife PriorityFavorSmall
  PriorityFlags PriorityMaxAge PriorityParameters PrioritySiteFactorParameters
  PrioritySiteFactorPlugin PriorityType PriorityUsageResetPeriod PriorityWeightAge
  PriorityWeightAssoc PriorityWeightFairshare PriorityWeightJobSize PriorityWeightPartition
  PriorityWeightQOS PriorityWeightTRES PrivateData ProctrackType Prolog PrologEpilogTimeout
  PrologFlags PrologSlurmctld PropagatePrioProcess PropagateResourceLimits
  PropagateResourceLimitsExcept RebootProgram ReconfigFlags RequeueExit RequeueExitHold
  ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout ResvEpilog ResvOverRun ResvProlog
  ReturnToService RoutePlugin SallocDefaultCommand SbcastParameters SchedulerAuth
  SchedulerParameters SchedulerTimeSlice SchedulerType ScronParameters SelectType
  SelectTypeParameters SlurmctldAddr SlurmctldDebug SlurmctldHost SlurmctldLogFile
  SlurmctldParameters SlurmctldPidFile SlurmctldPlugstack SlurmctldPort SlurmctldPrimaryOffProg
  SlurmctldPrimaryOnProg SlurmctldSyslogDebug SlurmctldTimeout SlurmdDebug SlurmdLogFile
  SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir SlurmdSyslogDebug SlurmdTimeout
  SlurmdUser SlurmSchedLogFile SlurmSchedLogLevel SlurmUser SrunEpilog SrunPortRange SrunProlog
  StateSaveLocation SuspendExcNodes SuspendExcParts SuspendProgram SuspendRate SuspendTime
  SuspendTimeout SwitchParameters SwitchType TaskEpilog TaskPlugin TaskPluginParam TaskProlog
  TCPTimeout TmpFS TopologyParam TopologyPlugin TrackWCKey TreeWidth UnkillableStepProgram
  UnkillableStepTimeout UsePAM VSizeFactor WaitTime X11Parameters`,
    '24.11': `CertmgrParameters CertmgrType DataParserParameters HashPlugin MaxBatchRequeue
  PreemptParameters SuspendExcStates TLSParameters TLSType`,
    '26.05': `CertgenParameters CertgenType CliFilterParameters EpilogTimeout HealthCheckTimeout
  HttpParserType JobCompPassScript LicenseParameters MetricsAuthUsers MetricsParameters MetricsType
  NamespaceType PowerAction PrologTimeout SlurmctldHttpAuthParameters SlurmdHttpAuthParameters
  UrlParserType`,
  },
  nodename: {
    '22.05': `NodeName BcastAddr Boards CoreSpecCount CoresPerSocket CpuBind CPUs CPUSpecList Feature Features Gres
  MemSpecLimit NodeAddr NodeHostname Port Procs RealMemory Reason Sockets SocketsPerBoard State
  ThreadsPerCore TmpDisk TRESWeights Weight`,
    '24.11': 'RestrictedCoresPerGPU',
    '26.05': 'GresConf Parameters SuspendTime Topology',
  },
  partitionname: {
    '22.05': `PartitionName AllocNodes AllowAccounts AllowGroups AllowQos Alternate CpuBind Default DefaultTime DefCPUPerGPU
  DefMemPerCPU DefMemPerGPU DefMemPerNode DenyAccounts DenyQos DisableRootJobs ExclusiveUser
  GraceTime Hidden LLN MaxCPUsPerNode MaxMemPerCPU MaxMemPerNode MaxNodes MaxTime MinNodes Nodes
  OverSubscribe OverTimeLimit PreemptMode Priority PriorityJobFactor PriorityTier QOS ReqResv
  ResumeTimeout RootOnly SelectTypeParameters Shared State SuspendTime SuspendTimeout
  TRESBillingWeights`,
    '24.11': 'ExclusiveTopo MaxCPUsPerSocket PowerDownOnIdle',
    '26.05': 'Exclusive Topology',
  },
  gres: {
    '22.05': `AutoDetect Cores Count CPUs File Files Flags Link Links MultipleFiles Name NodeName
  Type`,
  },
  cgroup: {
    '22.05': `AllowedDevicesFile AllowedKmemSpace AllowedRAMSpace AllowedSwapSpace CgroupAutomount
  CgroupMountpoint CgroupPlugin CgroupReleaseAgentDir ConstrainCores ConstrainDevices
  ConstrainKmemSpace ConstrainRAMSpace ConstrainSwapSpace IgnoreSystemd IgnoreSystemdOnFailure
  MaxKmemPercent MaxRAMPercent MaxSwapPercent MemoryLimitEnforcement MemoryLimitThreshold
  MemorySwappiness MinKmemSpace MinRAMSpace`,
    '24.11': 'EnableControllers SignalChildrenProcesses SystemdTimeout',
    '26.05': 'CgroupJobIdPaths CgroupSlice EnableExtraControllers',
  },
};

/** The first release that may have a key of each list. We know only that the one before lacks it. */
const EARLIEST: Partial<Record<string, string>> = { '24.11': '23.02', '26.05': '25.05' };

/** The keys that a release may have, by their lower-case form. */
export function keysOf(scope: KeyScope, version: SlurmVersion): Map<string, string> {
  const keys = Object.entries(KEYS[scope])
    .filter(([release]) => version.atLeast(EARLIEST[release] ?? '00.00'))
    .flatMap(([, list]) => list.split(/\s+/));
  return new Map(keys.map((key) => [key.toLowerCase(), key]));
}
