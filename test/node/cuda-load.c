// Holds 256 MiB on the first GPU, prints its address, and keeps it busy. It needs only the driver.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static const char KERNEL[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry spin() {\n"
    "  .reg .u64 end, now;\n  .reg .pred more;\n"
    "  mov.u64 end, %clock64;\n  add.u64 end, end, 50000000;\n"
    "again:\n  mov.u64 now, %clock64;\n  setp.lt.u64 more, now, end;\n  @more bra again;\n"
    "  ret;\n}\n";

static void require(int result, const char *what) {
  if (result == 0) return;
  fprintf(stderr, "%s failed with %d\n", what, result);
  exit(1);
}

#define CUDA(name, parameters, ...) \
  require(((int(*) parameters)dlsym(cuda, name))(__VA_ARGS__), name)

int main(void) {
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
  require(!cuda, "loading libcuda.so.1");
  int device;
  void *context, *module, *spin;
  unsigned long long memory;
  char address[32];
  CUDA("cuInit", (unsigned), 0);
  CUDA("cuDeviceGet", (int *, int), &device, 0);
  CUDA("cuDeviceGetPCIBusId", (char *, int, int), address, sizeof address, device);
  CUDA("cuCtxCreate_v2", (void **, unsigned, int), &context, 0, device);
  CUDA("cuMemAlloc_v2", (unsigned long long *, size_t), &memory, 256 << 20);
  CUDA("cuModuleLoadData", (void **, const void *), &module, KERNEL);
  CUDA("cuModuleGetFunction", (void **, void *, const char *), &spin, module, "spin");
  puts(address);
  fflush(stdout);
  for (;;) {
    CUDA("cuLaunchKernel",
         (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
          void **, void **),
         spin, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    CUDA("cuCtxSynchronize", (void));
  }
}
