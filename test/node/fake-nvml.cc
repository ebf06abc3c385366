// A library with NVML's ABI and three GPUs. FAKE_NVML picks a fault: no-driver, hang, crash or
// lost.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../../native/addon/nvml_abi.h"

using namespace nvml;

namespace {
constexpr Result kUnsupported = 3, kNotFound = 6, kNoDriver = 9, kLost = 15;
constexpr unsigned kMigGpu = 2, kFirstMig = 100, kMinors[] = {2, 0, 1};

bool Fault(const char *name) { return getenv("FAKE_NVML") && !strcmp(getenv("FAKE_NVML"), name); }
unsigned Index(Device device) { return reinterpret_cast<uintptr_t>(device) - 1; }
Device Handle(unsigned index) { return reinterpret_cast<Device>(uintptr_t{index} + 1); }

template <typename T, typename V>
Result Give(T *place, V value) {
  *place = value;
  return kSuccess;
}

Result Address(PciInfo *pci, unsigned bus) {
  snprintf(pci->bus_id, sizeof pci->bus_id, "00000000:%02X:00.0", bus);
  return kSuccess;
}
}  // namespace

extern "C" {
#define DECLARE(name, ...) Result name(__VA_ARGS__);
NVML_CALLS(DECLARE)

Result nvmlInit_v2() {
  puts("a banner, as NVIDIA's stub prints one");
  while (Fault("hang")) pause();
  if (Fault("crash")) _exit(1);
  return Fault("no-driver") ? kNoDriver : kSuccess;
}
Result nvmlShutdown() { return kSuccess; }
Result nvmlDeviceGetCount_v2(unsigned *count) { return Give(count, 3); }
Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) {
  return Fault("lost") && index == 1 ? kLost : Give(device, Handle(index));
}
Result nvmlDeviceGetName(Device device, char *text, unsigned size) {
  snprintf(text, size, "NVIDIA A100%s", Index(device) >= kFirstMig ? " MIG 1g.5gb" : "");
  return kSuccess;
}
Result nvmlDeviceGetUUID(Device device, char *text, unsigned size) {
  snprintf(text, size, "%s-%u", Index(device) >= kFirstMig ? "MIG" : "GPU", Index(device));
  return kSuccess;
}
Result nvmlDeviceGetMinorNumber(Device device, unsigned *minor) {
  return Give(minor, kMinors[Index(device)]);
}
Result nvmlDeviceGetPciInfo_v3(Device device, PciInfo *pci) {
  return Address(pci, 0x1a + Index(device));
}

// The real one cuts this mask down to the caller's CPUs, even to nothing.
Result nvmlDeviceGetCpuAffinity(Device device, unsigned, unsigned long *mask) {
  return Give(mask, Index(device) == 0 ? 0x1 : 0);
}
Result nvmlDeviceGetMemoryAffinity(Device, unsigned, unsigned long *mask, unsigned) {
  return Give(mask, 0x2);
}
Result nvmlDeviceGetTopologyCommonAncestor(Device a, Device b, int *level) {
  return Give(level, Index(a) && Index(b) ? 10 : 50);
}

// GPUs 0 and 1 have two links to each other and one to a switch.
Result nvmlDeviceGetNvLinkState(Device device, unsigned link, int *enabled) {
  return Index(device) == kMigGpu ? kUnsupported : Give(enabled, link < 3);
}
Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo *pci) {
  return Address(pci, link == 2 ? 0xff : 0x1b - Index(device));
}

Result nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned *count) {
  return Give(count, Index(device) == kMigGpu ? 7 : 0);
}
Result nvmlDeviceGetMigDeviceHandleByIndex(Device, unsigned slot, Device *mig) {
  return slot == 0 || slot == 2 ? Give(mig, Handle(kFirstMig + slot)) : kNotFound;
}
Result nvmlDeviceGetGpuInstanceId(Device mig, unsigned *id) {
  return Give(id, 7 + Index(mig) - kFirstMig);
}
Result nvmlDeviceGetComputeInstanceId(Device, unsigned *id) { return Give(id, 0); }
}
