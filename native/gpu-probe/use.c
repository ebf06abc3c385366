// Who uses some GPUs, and how busy they are. This wakes only those.
#include <stdbool.h>
#include <stdlib.h>

#include "probe.h"

// Early R535 drivers write entries of this size, with one more field at the end.
enum { WIDE_ENTRY = 32 };
enum { FIRST_ROOM = 64, MAX_ROOM = 65536, MAX_PID = 1 << 22 };

typedef nvml_result (*lister)(nvml_device, unsigned *, struct nvml_process *);

static const struct nvml_process *entry_at(const void *entries, size_t size, unsigned index) {
  return (const struct nvml_process *)((const char *)entries + index * size);
}

static bool has_only_pids(const void *entries, size_t size, unsigned count) {
  for (unsigned index = 0; index < count; index++) {
    const unsigned pid = entry_at(entries, size, index)->pid;
    if (pid == 0 || pid >= MAX_PID) return false;
  }
  return true;
}

static void add_entries(const void *entries, unsigned count) {
  size_t size = sizeof(struct nvml_process);
  if (!has_only_pids(entries, size, count) && has_only_pids(entries, WIDE_ENTRY, count)) {
    size = WIDE_ENTRY;
  }
  json_open("processes", '[');
  for (unsigned index = 0; index < count; index++) {
    const struct nvml_process *process = entry_at(entries, size, index);
    json_open(NULL, '{');
    json_number("pid", process->pid);
    if (process->memory != ~0ULL) json_number("bytes", (long long)process->memory);
    json_close('}');
  }
  json_close(']');
}

// The list can grow between two calls, so each try has room to spare.
static nvml_result add_processes(lister list, nvml_device device) {
  if (!list) return RESULT_NO_FUNCTION;
  nvml_result result = RESULT_TOO_SMALL;
  for (size_t room = FIRST_ROOM; result == RESULT_TOO_SMALL && room <= MAX_ROOM;) {
    void *entries = calloc(room, WIDE_ENTRY);
    if (!entries) break;
    unsigned count = room;
    result = list(device, &count, entries);
    if (result == RESULT_OK && count > room) result = RESULT_TOO_SMALL;
    if (result == RESULT_OK) add_entries(entries, count);
    free(entries);
    room = 2 * (count > room ? count : room);
  }
  return result;
}

static void add_list(const char *key, lister newer, lister older, nvml_device device) {
  json_open(key, '{');
  json_number("result", add_processes(newer ? newer : older, device));
  json_close('}');
}

#define ADD_LIST(key, kind)                                    \
  add_list(key, nvml.nvmlDeviceGet##kind##RunningProcesses_v3, \
           nvml.nvmlDeviceGet##kind##RunningProcesses_v2, device)

static void add_load(nvml_device device) {
  struct nvml_utilization rates = {0};
  const nvml_result result = NVML(nvmlDeviceGetUtilizationRates, device, &rates);
  json_open("load", '{');
  json_number("result", result);
  if (result == RESULT_OK) {
    json_open("percents", '[');
    json_number(NULL, rates.gpu);
    // Video engines work while no kernel runs.
    unsigned percent = 0, period = 0;
    if (NVML(nvmlDeviceGetEncoderUtilization, device, &percent, &period) == RESULT_OK)
      json_number(NULL, percent);
    if (NVML(nvmlDeviceGetDecoderUtilization, device, &percent, &period) == RESULT_OK)
      json_number(NULL, percent);
    json_close(']');
  }
  json_close('}');
}

nvml_result report_use(char **addresses) {
  json_open("gpus", '[');
  for (; *addresses; addresses++) {
    nvml_device device = NULL;
    const nvml_result result = NVML(nvmlDeviceGetHandleByPciBusId_v2, *addresses, &device);
    json_open(NULL, '{');
    json_number("result", result);
    if (result == RESULT_OK) {
      int mode = 0;
      if (NVML(nvmlDeviceGetPersistenceMode, device, &mode) == RESULT_OK)
        json_number("persistence", mode);
      add_load(device);
      ADD_LIST("compute", Compute);
      ADD_LIST("graphics", Graphics);
      ADD_LIST("mps", MPSCompute);
    }
    json_close('}');
  }
  json_close(']');
  return RESULT_OK;
}
