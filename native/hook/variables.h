// The variables that the hook reads, sends and clears.
#pragma once

#include "task.h"

#define GPU_BINDING_VARIABLE "SLURMD_TRES_BIND"
#define GPU_FILES_VARIABLE "AFFINITY_GPU_FILES"
// What else we set in a bound task, as NAME=value words.
#define EXPORTS_VARIABLE "AFFINITY_EXPORTED"

// What the daemon reads (src/node/slurm/task-environment.ts). The rest stays with the user.
static const char *const FORWARDED[] = {
    REQUEST_VARIABLE,
    ASKED_OF_SLURM_VARIABLE,
    "SLURM_LOCALID",
    "SLURM_GTIDS",
    "SLURM_NODEID",
    "SLURMD_NODENAME",
    "SLURM_STEP_ID",
    "SLURM_STEP_NUM_TASKS",
    "SLURM_STEP_NUM_NODES",
    "SLURM_CPUS_PER_TASK",
    "SLURM_THREADS_PER_CORE",
    "SLURM_CPU_BIND_TYPE",
    "SLURM_CPU_BIND_LIST",
    "SLURM_MEM_BIND_TYPE",
    "SLURM_EXTERNAL_LAUNCHER",
    "OMPI_TOOL_NAME",
    "GOMP_CPU_AFFINITY",
    "OMP_NUM_THREADS",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_STEP_GPUS",
    GPU_BINDING_VARIABLE,
    GPU_FILES_VARIABLE,
    "SLURM_JOB_PARTITION",
    "SLURM_JOB_ACCOUNT",
    "SLURM_JOB_QOS",
    "SLURM_JOB_USER",
    "ZE_AFFINITY_MASK",
    "ZE_FLAT_DEVICE_HIERARCHY",
    "CUDA_DEVICE_ORDER",
    "SLURM_CPU_BIND_VERBOSE",
    "SLURM_DISTRIBUTION",
    "SLURM_NTASKS_PER_CORE",
    "SLURM_NTASKS_PER_SOCKET",
    "OMP_PLACES",
    "KMP_AFFINITY",
    "UCX_NET_DEVICES",
    "FI_VERBS_DEVICE_NAME",
    "FI_VERBS_IFACE",
    "FI_CXI_DEVICE_NAME",
    "FI_TCP_IFACE",
};

// What it reads of a rank besides (src/node/slurm/rank.ts).
static const char *const OF_RANKS[] = {
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "LOCAL_SIZE",
    "TORCHELASTIC_RUN_ID",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MVP_COMM_WORLD_LOCAL_RANK",
    "MVP_COMM_WORLD_LOCAL_SIZE",
    "PALS_LOCAL_RANKID",
    "PALS_LOCAL_SIZE",
    "MPI_LOCALRANKID",
    "MPI_LOCALNRANKS",
    "SLURM_JOB_GPUS",
    EXPORTS_VARIABLE,
};

static const char *const EXPORTED[] = {"AFFINITY_CPUS", "AFFINITY_LOCAL_ID", "AFFINITY_GPUS",
                                       "AFFINITY_NIC", GPU_FILES_VARIABLE};
