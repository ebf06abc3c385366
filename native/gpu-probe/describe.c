// What each GPU is, and where. This wakes all of them.
#include "probe.h"

// MAX_DEVICES bounds the work that a confused library can cause.
enum { MASK_WORDS = 128, WORD_DIGITS = 2 * sizeof(long), MAX_DEVICES = 1024 };

static void add_address(const char *key, struct nvml_pci *pci) {
  pci->bus_id[sizeof pci->bus_id - 1] = '\0';
  json_string(key, pci->bus_id);
}

static void add_names(nvml_device device) {
  char text[TEXT_BYTES + 1] = "";
  if (NVML(nvmlDeviceGetName, device, text, TEXT_BYTES) == RESULT_OK) json_string("name", text);
  if (NVML(nvmlDeviceGetUUID, device, text, TEXT_BYTES) == RESULT_OK) json_string("uuid", text);
}

static void add_number(const char *key, nvml_result (*get)(nvml_device, unsigned *),
                       nvml_device device) {
  unsigned number = 0;
  if (get && get(device, &number) == RESULT_OK) json_number(key, number);
}

static void add_mask(const char *key, const unsigned long *words) {
  char hex[MASK_WORDS * WORD_DIGITS + 1];
  int top = MASK_WORDS - 1;
  while (top > 0 && words[top] == 0) top--;
  for (int word = top; word >= 0; word--) {
    snprintf(hex + (top - word) * WORD_DIGITS, WORD_DIGITS + 1, "%0*lx", WORD_DIGITS, words[word]);
  }
  json_string(key, hex);
}

static void add_locality(nvml_device device) {
  unsigned long cpus[MASK_WORDS] = {0}, nodes[MASK_WORDS] = {0};
  if (NVML(nvmlDeviceGetCpuAffinity, device, MASK_WORDS, cpus) == RESULT_OK) {
    add_mask("cpuMask", cpus);
  }
  if (NVML(nvmlDeviceGetMemoryAffinity, device, MASK_WORDS, nodes, SCOPE_NUMA_NODE) == RESULT_OK) {
    add_mask("memoryMask", nodes);
  }
}

static void add_links(nvml_device device) {
  json_open("linkEnds", '[');
  for (unsigned link = 0; link < MAX_LINKS; link++) {
    int enabled = 0;
    struct nvml_pci far = {0};
    if (NVML(nvmlDeviceGetNvLinkState, device, link, &enabled) == RESULT_OK && enabled &&
        NVML(nvmlDeviceGetNvLinkRemotePciInfo_v2, device, link, &far) == RESULT_OK) {
      add_address(NULL, &far);
    }
  }
  json_close(']');
}

static void add_ancestors(nvml_device device, const nvml_device *all, unsigned count) {
  json_open("ancestors", '[');
  for (unsigned index = 0; index < count; index++) {
    int level = -1;
    const int known =
        all[index] && all[index] != device &&
        NVML(nvmlDeviceGetTopologyCommonAncestor, device, all[index], &level) == RESULT_OK;
    json_number(NULL, known ? level : -1);
  }
  json_close(']');
}

static void add_migs(nvml_device device) {
  unsigned slots = 0;
  if (NVML(nvmlDeviceGetMaxMigDeviceCount, device, &slots) != RESULT_OK) return;
  json_open("migs", '[');
  for (unsigned slot = 0; slot < slots && slot < MAX_DEVICES; slot++) {
    nvml_device mig = NULL;
    if (NVML(nvmlDeviceGetMigDeviceHandleByIndex, device, slot, &mig) != RESULT_OK) continue;
    json_open(NULL, '{');
    add_names(mig);
    add_number("gpuInstance", nvml.nvmlDeviceGetGpuInstanceId, mig);
    add_number("computeInstance", nvml.nvmlDeviceGetComputeInstanceId, mig);
    json_close('}');
  }
  json_close(']');
}

static nvml_result describe(nvml_device device, const nvml_device *all, unsigned count) {
  struct nvml_pci pci = {0};
  const nvml_result result = NVML(nvmlDeviceGetPciInfo_v3, device, &pci);
  if (result != RESULT_OK) return result;
  add_address("pci", &pci);
  add_names(device);
  add_number("minor", nvml.nvmlDeviceGetMinorNumber, device);
  int mode = 0;
  if (NVML(nvmlDeviceGetPersistenceMode, device, &mode) == RESULT_OK)
    json_number("persistence", mode);
  add_locality(device);
  add_links(device);
  add_ancestors(device, all, count);
  add_migs(device);
  return RESULT_OK;
}

nvml_result describe_gpus(void) {
  unsigned count = 0;
  const nvml_result result = NVML(nvmlDeviceGetCount_v2, &count);
  if (result != RESULT_OK) return result;
  if (count > MAX_DEVICES) count = MAX_DEVICES;

  static nvml_device devices[MAX_DEVICES];
  static nvml_result results[MAX_DEVICES];
  for (unsigned index = 0; index < count; index++) {
    results[index] = NVML(nvmlDeviceGetHandleByIndex_v2, index, &devices[index]);
    if (results[index] != RESULT_OK) devices[index] = NULL;
  }
  json_open("gpus", '[');
  for (unsigned index = 0; index < count; index++) {
    json_open(NULL, '{');
    json_number("result",
                devices[index] ? describe(devices[index], devices, count) : results[index]);
    json_close('}');
  }
  json_close(']');
  return RESULT_OK;
}
