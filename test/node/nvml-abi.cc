// Compiles only if native/gpu-probe/nvml_abi.h agrees with NVIDIA's nvml.h.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>

#include <cstddef>
#include <type_traits>

#include "../../native/gpu-probe/nvml_abi.h"

// What each of NVIDIA's types is in our header.
template <typename T, typename = void>
struct Ours {
  using Type = T;
};
template <typename T>
struct Ours<T, std::enable_if_t<std::is_enum_v<T>>> {
  static_assert(sizeof(T) == sizeof(int));
  using Type = int;
};
template <typename T>
struct Ours<T *> {
  using Type = typename Ours<T>::Type *;
};
template <>
struct Ours<nvmlDevice_t> {
  using Type = nvml_device;
};
template <>
struct Ours<nvmlPciInfo_t> {
  using Type = nvml_pci;
};
template <>
struct Ours<nvmlProcessInfo_t> {
  using Type = nvml_process;
};
template <>
struct Ours<nvmlUtilization_t> {
  using Type = nvml_utilization;
};
template <typename R, typename... Arguments>
struct Ours<R(Arguments...)> {
  using Type = typename Ours<R>::Type(typename Ours<Arguments>::Type...);
};

#define CHECK(name, ...) \
  static_assert(std::is_same_v<Ours<decltype(::name)>::Type, nvml_result(__VA_ARGS__)>, #name);
NVML_CALLS(CHECK)

static_assert(sizeof(nvml_pci) == sizeof(nvmlPciInfo_t));
static_assert(offsetof(nvml_pci, bus_id) == offsetof(nvmlPciInfo_t, busId));
static_assert(sizeof(nvml_process) == sizeof(nvmlProcessInfo_t));
static_assert(offsetof(nvml_process, pid) == offsetof(nvmlProcessInfo_t, pid));
static_assert(offsetof(nvml_process, memory) == offsetof(nvmlProcessInfo_t, usedGpuMemory));
static_assert(sizeof(nvml_utilization) == sizeof(nvmlUtilization_t));
static_assert(offsetof(nvml_utilization, gpu) == offsetof(nvmlUtilization_t, gpu));
static_assert(+RESULT_OK == +NVML_SUCCESS && +RESULT_TOO_SMALL == +NVML_ERROR_INSUFFICIENT_SIZE &&
              +RESULT_NO_FUNCTION == +NVML_ERROR_FUNCTION_NOT_FOUND);
static_assert(SCOPE_NUMA_NODE == NVML_AFFINITY_SCOPE_NODE && MAX_LINKS >= NVML_NVLINK_MAX_LINKS);
static_assert(TEXT_BYTES >= NVML_DEVICE_UUID_V2_BUFFER_SIZE &&
              TEXT_BYTES >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);

// The numbers in src/node/devices/nvml-report.ts and nvml-use.ts.
static_assert(NVML_ERROR_NOT_SUPPORTED == 3 && NVML_ERROR_NOT_FOUND == 6 &&
              NVML_FEATURE_DISABLED == 0);
static_assert(NVML_ERROR_NO_PERMISSION == 4 && NVML_ERROR_DRIVER_NOT_LOADED == 9 &&
              NVML_ERROR_FUNCTION_NOT_FOUND == 13);
static_assert(NVML_ERROR_GPU_IS_LOST == 15 && NVML_ERROR_RESET_REQUIRED == 16 &&
              NVML_ERROR_OPERATING_SYSTEM == 17 && NVML_ERROR_LIB_RM_VERSION_MISMATCH == 18);
static_assert(NVML_TOPOLOGY_INTERNAL == 0 && NVML_TOPOLOGY_SINGLE == 10 &&
              NVML_TOPOLOGY_MULTIPLE == 20 && NVML_TOPOLOGY_HOSTBRIDGE == 30 &&
              NVML_TOPOLOGY_NODE == 40 && NVML_TOPOLOGY_SYSTEM == 50);
