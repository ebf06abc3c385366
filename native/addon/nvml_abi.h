#pragma once

// The part of NVML's ABI that we use, so that building needs no CUDA. test/node/nvml-abi.cc
// checks it against NVIDIA's own header.

namespace nvml {

using Result = int;
using Device = struct DeviceHandle *;

constexpr Result kSuccess = 0;
constexpr unsigned kTextBytes = 96;
constexpr unsigned kMaxLinks = 18;
constexpr unsigned kScopeNumaNode = 0;

struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

// CALL(name, parameters...). Each returns a Result.
#define NVML_CALLS(CALL)                                                         \
  CALL(nvmlInit_v2, void)                                                        \
  CALL(nvmlShutdown, void)                                                       \
  CALL(nvmlDeviceGetCount_v2, unsigned *)                                        \
  CALL(nvmlDeviceGetHandleByIndex_v2, unsigned, Device *)                        \
  CALL(nvmlDeviceGetName, Device, char *, unsigned)                              \
  CALL(nvmlDeviceGetUUID, Device, char *, unsigned)                              \
  CALL(nvmlDeviceGetMinorNumber, Device, unsigned *)                             \
  CALL(nvmlDeviceGetPciInfo_v3, Device, PciInfo *)                               \
  CALL(nvmlDeviceGetCpuAffinity, Device, unsigned, unsigned long *)              \
  CALL(nvmlDeviceGetMemoryAffinity, Device, unsigned, unsigned long *, unsigned) \
  CALL(nvmlDeviceGetTopologyCommonAncestor, Device, Device, int *)               \
  CALL(nvmlDeviceGetNvLinkState, Device, unsigned, int *)                        \
  CALL(nvmlDeviceGetNvLinkRemotePciInfo_v2, Device, unsigned, PciInfo *)         \
  CALL(nvmlDeviceGetMaxMigDeviceCount, Device, unsigned *)                       \
  CALL(nvmlDeviceGetMigDeviceHandleByIndex, Device, unsigned, Device *)          \
  CALL(nvmlDeviceGetGpuInstanceId, Device, unsigned *)                           \
  CALL(nvmlDeviceGetComputeInstanceId, Device, unsigned *)

}  // namespace nvml
