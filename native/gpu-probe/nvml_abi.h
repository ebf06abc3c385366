// The part of NVML's ABI that we use, so that building needs no CUDA. test/node/nvml-abi.cc
// checks it against NVIDIA's own header.
#pragma once

typedef int nvml_result;
typedef struct nvml_device_handle *nvml_device;

enum { RESULT_OK = 0, RESULT_TOO_SMALL = 7, RESULT_NO_FUNCTION = 13 };
enum { TEXT_BYTES = 96, MAX_LINKS = 18, SCOPE_NUMA_NODE = 0 };

struct nvml_pci {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

struct nvml_process {
  unsigned pid;
  // In bytes. All ones means unknown.
  unsigned long long memory;
  unsigned gpu_instance, compute_instance;
};

struct nvml_utilization {
  unsigned gpu, memory;
};

// CALL(name, parameters...). Each returns an nvml_result.
#define NVML_CALLS(CALL)                                                              \
  CALL(nvmlInit_v2, void)                                                             \
  CALL(nvmlShutdown, void)                                                            \
  CALL(nvmlDeviceGetCount_v2, unsigned *)                                             \
  CALL(nvmlDeviceGetHandleByIndex_v2, unsigned, nvml_device *)                        \
  CALL(nvmlDeviceGetHandleByPciBusId_v2, const char *, nvml_device *)                 \
  CALL(nvmlDeviceGetName, nvml_device, char *, unsigned)                              \
  CALL(nvmlDeviceGetUUID, nvml_device, char *, unsigned)                              \
  CALL(nvmlDeviceGetMinorNumber, nvml_device, unsigned *)                             \
  CALL(nvmlDeviceGetPciInfo_v3, nvml_device, struct nvml_pci *)                       \
  CALL(nvmlDeviceGetPersistenceMode, nvml_device, int *)                              \
  CALL(nvmlDeviceGetCpuAffinity, nvml_device, unsigned, unsigned long *)              \
  CALL(nvmlDeviceGetMemoryAffinity, nvml_device, unsigned, unsigned long *, unsigned) \
  CALL(nvmlDeviceGetTopologyCommonAncestor, nvml_device, nvml_device, int *)          \
  CALL(nvmlDeviceGetNvLinkState, nvml_device, unsigned, int *)                        \
  CALL(nvmlDeviceGetNvLinkRemotePciInfo_v2, nvml_device, unsigned, struct nvml_pci *) \
  CALL(nvmlDeviceGetMaxMigDeviceCount, nvml_device, unsigned *)                       \
  CALL(nvmlDeviceGetMigDeviceHandleByIndex, nvml_device, unsigned, nvml_device *)     \
  CALL(nvmlDeviceGetGpuInstanceId, nvml_device, unsigned *)                           \
  CALL(nvmlDeviceGetComputeInstanceId, nvml_device, unsigned *)                       \
  CALL(nvmlDeviceGetUtilizationRates, nvml_device, struct nvml_utilization *)         \
  CALL(nvmlDeviceGetEncoderUtilization, nvml_device, unsigned *, unsigned *)          \
  CALL(nvmlDeviceGetDecoderUtilization, nvml_device, unsigned *, unsigned *)          \
  PROCESS_LISTS(CALL, Compute)                                                        \
  PROCESS_LISTS(CALL, Graphics)                                                       \
  PROCESS_LISTS(CALL, MPSCompute)

// Older drivers have only the first of each pair.
#define PROCESS_LISTS(CALL, kind)                                                                \
  CALL(nvmlDeviceGet##kind##RunningProcesses_v2, nvml_device, unsigned *, struct nvml_process *) \
  CALL(nvmlDeviceGet##kind##RunningProcesses_v3, nvml_device, unsigned *, struct nvml_process *)
