// Compiles only if native/addon/nvml_abi.h agrees with NVIDIA's nvml.h.
#include <nvml.h>

#include <cstddef>
#include <type_traits>

#include "../../native/addon/nvml_abi.h"

using namespace nvml;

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
  using Type = Device;
};
template <>
struct Ours<nvmlPciInfo_t> {
  using Type = PciInfo;
};
template <typename R, typename... Arguments>
struct Ours<R(Arguments...)> {
  using Type = typename Ours<R>::Type(typename Ours<Arguments>::Type...);
};

#define CHECK(name, ...) \
  static_assert(std::is_same_v<Ours<decltype(::name)>::Type, Result(__VA_ARGS__)>, #name);
NVML_CALLS(CHECK)

static_assert(sizeof(PciInfo) == sizeof(nvmlPciInfo_t));
static_assert(offsetof(PciInfo, bus_id) == offsetof(nvmlPciInfo_t, busId));
static_assert(kSuccess == NVML_SUCCESS && kScopeNumaNode == NVML_AFFINITY_SCOPE_NODE);
static_assert(kTextBytes >= NVML_DEVICE_UUID_V2_BUFFER_SIZE &&
              kTextBytes >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);
static_assert(kMaxLinks >= NVML_NVLINK_MAX_LINKS);

// The numbers in src/node/devices/nvml-report.ts.
static_assert(NVML_ERROR_NO_PERMISSION == 4 && NVML_ERROR_DRIVER_NOT_LOADED == 9 &&
              NVML_ERROR_FUNCTION_NOT_FOUND == 13);
static_assert(NVML_ERROR_GPU_IS_LOST == 15 && NVML_ERROR_RESET_REQUIRED == 16 &&
              NVML_ERROR_OPERATING_SYSTEM == 17 && NVML_ERROR_LIB_RM_VERSION_MISMATCH == 18);
static_assert(NVML_TOPOLOGY_INTERNAL == 0 && NVML_TOPOLOGY_SINGLE == 10 &&
              NVML_TOPOLOGY_MULTIPLE == 20 && NVML_TOPOLOGY_HOSTBRIDGE == 30 &&
              NVML_TOPOLOGY_NODE == 40 && NVML_TOPOLOGY_SYSTEM == 50);
