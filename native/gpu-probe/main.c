// affinity-gpu-probe: asks NVIDIA's driver once, and exits. Any call may hang, and a client that
// stays attached blocks GPU resets, so the daemon never loads NVML itself. The answers are
// described in src/node/devices/nvml-report.ts and nvml-use.ts.
#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "older_systems.h"
#include "probe.h"

static const char USAGE[] =
    "Usage: affinity-gpu-probe describe LIBRARY\n"
    "       affinity-gpu-probe use LIBRARY PCI_ADDRESS...\n"
    "       affinity-gpu-probe files PID...\n";

struct nvml nvml;

// With no `addresses`, it describes all GPUs.
static void ask_nvml(const char *path, char **addresses) {
  void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  if (!library) {
    json_string("loadError", dlerror());
    return;
  }
#define LOAD(name, ...) nvml.name = (nvml_result(*)(__VA_ARGS__))dlsym(library, #name);
  NVML_CALLS(LOAD)

  nvml_result result = NVML(nvmlInit_v2);
  if (result == RESULT_OK) {
    result = addresses ? report_use(addresses) : describe_gpus();
    NVML(nvmlShutdown);
  }
  json_number("result", result);
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
  const int wants_files = strcmp(mode, "files") == 0;
  const int wants_use = strcmp(mode, "use") == 0 && argc > 2;
  if (!wants_files && !wants_use && !(strcmp(mode, "describe") == 0 && argc == 3)) {
    fputs(USAGE, stderr);
    return 2;
  }
  // What the library prints must not get into the answer.
  FILE *answer = fdopen(dup(STDOUT_FILENO), "w");
  if (!answer || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) return 1;

  json_start(answer);
  json_open(NULL, '{');
  if (wants_files) {
    report_open_files(argv + 2);
  } else {
    ask_nvml(argv[2], wants_use ? argv + 3 : NULL);
  }
  json_close('}');
  fputc('\n', answer);
  return fclose(answer) != 0;
}
