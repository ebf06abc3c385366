// A library with NVML's ABI. FAKE_NVML picks a fault: no-driver, hang, crash, lost, wide (entries
// of 32 bytes), growing (lists that grow between calls) or decoding (video). It has three GPUs,
// unless the file that FAKE_NVML_STATE names says otherwise. test/support/fake-nvml.js writes that
// file.
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "../../native/gpu-probe/nvml_abi.h"

using Result = nvml_result;
using Device = nvml_device;
using PciInfo = nvml_pci;

namespace {
constexpr Result kSuccess = 0, kUnsupported = 3, kNotFound = 6, kNoDriver = 9, kLost = 15;
constexpr unsigned kFirstMig = 100, kMaxProcesses = 4096;

struct Gpu {
  unsigned bus, minor, busy, persistent, mig;
} gpus[64] = {{0x1a, 2, 0, 1, 0}, {0x1b, 0, 0, 1, 0}, {0x1c, 1, 0, 1, 1}};
unsigned gpu_count = 3;

struct Process {
  char list[16];
  unsigned gpu, pid;
  long long bytes;
} processes[kMaxProcesses];
unsigned process_count;
char fault[16];

void ReadState() {
  const char *path = getenv("FAKE_NVML_STATE");
  FILE *file = path ? fopen(path, "r") : nullptr;
  snprintf(fault, sizeof fault, "%s", getenv("FAKE_NVML") ? getenv("FAKE_NVML") : "");
  if (!file) return;
  gpu_count = 0;
  for (char line[256]; fgets(line, sizeof line, file);) {
    Gpu &g = gpus[gpu_count];
    Process &p = processes[process_count];
    gpu_count +=
        sscanf(line, "gpu %u %u %u %u %u", &g.bus, &g.minor, &g.busy, &g.persistent, &g.mig) == 5;
    process_count += sscanf(line, "process %15s %u %u %lld", p.list, &p.gpu, &p.pid, &p.bytes) == 4;
    sscanf(line, "fault %15s", fault);
  }
  fclose(file);
}

void Append(const char *variable, long long number) {
  const char *path = getenv(variable);
  if (FILE *file = path ? fopen(path, "a") : nullptr) {
    fprintf(file, "%lld\n", number);
    fclose(file);
  }
}

// The benchmark needs the probe's CPU time, which /proc has only in hundredths of a second.
__attribute__((destructor)) void NoteTime() {
  timespec used{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  Append("FAKE_NVML_TIMES", used.tv_sec * 1000000000LL + used.tv_nsec);
}

bool Fault(const char *name) { return !strcmp(fault, name); }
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

Result List(const char *list, Device device, unsigned *count, nvml_process *entries) {
  static unsigned calls;
  const size_t size = Fault("wide") ? 32 : sizeof *entries;
  const unsigned room = *count;
  *count = 0;
  for (unsigned index = 0; index < process_count; index++) {
    const Process &process = processes[index];
    if (process.gpu != Index(device) || strcmp(process.list, list)) continue;
    const nvml_process entry{process.pid, static_cast<unsigned long long>(process.bytes), ~0u, ~0u};
    if (*count < room)
      memcpy(reinterpret_cast<char *>(entries) + *count * size, &entry, sizeof entry);
    ++*count;
  }
  if (Fault("growing") && calls++ < 2) *count = room + 1;
  return *count > room ? RESULT_TOO_SMALL : kSuccess;
}
}  // namespace

extern "C" {
#define DECLARE(name, ...) Result name(__VA_ARGS__);
NVML_CALLS(DECLARE)

Result nvmlInit_v2() {
  ReadState();
  puts("a banner, as NVIDIA's stub prints one");
  while (Fault("hang")) pause();
  if (Fault("crash")) _exit(1);
  return Fault("no-driver") ? kNoDriver : kSuccess;
}
Result nvmlShutdown() { return kSuccess; }
Result nvmlDeviceGetCount_v2(unsigned *count) { return Give(count, gpu_count); }
Result nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *device) {
  // A real driver starts a GPU when its handle is taken.
  Append("FAKE_NVML_WOKEN", index);
  return Fault("lost") && index == 1 ? kLost : Give(device, Handle(index));
}
Result nvmlDeviceGetHandleByPciBusId_v2(const char *address, Device *device) {
  unsigned bus = 0;
  sscanf(address, "%*x:%x", &bus);
  for (unsigned index = 0; index < gpu_count; index++) {
    if (gpus[index].bus == bus) return nvmlDeviceGetHandleByIndex_v2(index, device);
  }
  return kNotFound;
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
  return Give(minor, gpus[Index(device)].minor);
}
Result nvmlDeviceGetPciInfo_v3(Device device, PciInfo *pci) {
  return Address(pci, gpus[Index(device)].bus);
}
Result nvmlDeviceGetPersistenceMode(Device device, int *mode) {
  return Give(mode, gpus[Index(device)].persistent);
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
  return Index(device) > 1 ? kUnsupported : Give(enabled, link < 3);
}
Result nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo *pci) {
  return Address(pci, link == 2 ? 0xff : 0x1b - Index(device));
}

Result nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned *count) {
  return Give(count, gpus[Index(device)].mig ? 7 : 0);
}
Result nvmlDeviceGetMigDeviceHandleByIndex(Device, unsigned slot, Device *mig) {
  return slot == 0 || slot == 2 ? Give(mig, Handle(kFirstMig + slot)) : kNotFound;
}
Result nvmlDeviceGetGpuInstanceId(Device mig, unsigned *id) {
  return Give(id, 7 + Index(mig) - kFirstMig);
}
Result nvmlDeviceGetComputeInstanceId(Device, unsigned *id) { return Give(id, 0); }

Result nvmlDeviceGetUtilizationRates(Device device, nvml_utilization *rates) {
  const Gpu &gpu = gpus[Index(device)];
  return gpu.mig ? kUnsupported : Give(rates, nvml_utilization{gpu.busy, 0});
}
Result nvmlDeviceGetDecoderUtilization(Device, unsigned *percent, unsigned *) {
  return Give(percent, Fault("decoding") ? 40 : 0);
}

#ifndef WITHOUT_LISTS
Result nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned *count, nvml_process *all) {
  return List("compute", device, count, all);
}
Result nvmlDeviceGetGraphicsRunningProcesses_v2(Device device, unsigned *count, nvml_process *all) {
  return List("graphics", device, count, all);
}
Result nvmlDeviceGetMPSComputeRunningProcesses_v3(Device device, unsigned *count,
                                                  nvml_process *all) {
  return List("mps", device, count, all);
}
#endif
}
