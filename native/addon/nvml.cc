#include "nvml.h"

#include <dlfcn.h>

#include <cstring>
#include <string>
#include <vector>

#include "cpu_mask.h"
#include "nvml_abi.h"
#include "older_systems.h"

namespace {

using namespace nvml;

constexpr Result kNoSuchFunction = 13;
constexpr unsigned kMaskWords = 128;
// Bounds the work that a confused library can cause.
constexpr unsigned kMaxDevices = 1024;

// An older driver lacks some functions; calling one then fails as NVML itself would.
template <typename Signature>
struct Function {
  Signature *address;
  template <typename... Arguments>
  Result operator()(Arguments... arguments) const {
    return address ? address(arguments...) : kNoSuchFunction;
  }
};

// What fails is left out of the answer.
class Query {
 public:
  Query(Napi::Env env, void *library) : env_(env), library_(library) {}

  Napi::Object Run() {
    Napi::Object answer = Napi::Object::New(env_);
    unsigned count = 0;
    Result result = nvmlInit_v2();
    if (result == kSuccess) result = nvmlDeviceGetCount_v2(&count);
    answer.Set("result", result);
    if (result != kSuccess) return answer;

    std::vector<Result> results;
    for (unsigned index = 0; index < count && index < kMaxDevices; index++) {
      Device device = nullptr;
      results.push_back(nvmlDeviceGetHandleByIndex_v2(index, &device));
      devices_.push_back(results.back() == kSuccess ? device : nullptr);
    }
    Napi::Array gpus = Napi::Array::New(env_);
    for (unsigned index = 0; index < devices_.size(); index++) {
      Napi::Object gpu = Napi::Object::New(env_);
      gpu.Set("result", devices_[index] ? Describe(devices_[index], gpu) : results[index]);
      gpus.Set(index, gpu);
    }
    answer.Set("gpus", gpus);
    nvmlShutdown();
    return answer;
  }

 private:
  Result Describe(Device device, Napi::Object gpu) {
    PciInfo pci{};
    const Result result = nvmlDeviceGetPciInfo_v3(device, &pci);
    if (result != kSuccess) return result;
    gpu.Set("pci", BusId(pci));
    SetNames(gpu, device);
    SetNumber(gpu, "minor", nvmlDeviceGetMinorNumber, device);
    std::vector<unsigned long> words(kMaskWords);
    if (nvmlDeviceGetCpuAffinity(device, kMaskWords, words.data()) == kSuccess) {
      gpu.Set("cpuMask", CpuMask(words).ToHex());
    }
    words.assign(kMaskWords, 0);
    if (nvmlDeviceGetMemoryAffinity(device, kMaskWords, words.data(), kScopeNumaNode) == kSuccess) {
      gpu.Set("memoryMask", CpuMask(words).ToHex());
    }
    gpu.Set("linkEnds", LinkEnds(device));
    gpu.Set("ancestors", Ancestors(device));
    gpu.Set("migs", Migs(device));
    return kSuccess;
  }

  Napi::Array LinkEnds(Device device) {
    Napi::Array ends = Napi::Array::New(env_);
    for (unsigned link = 0; link < kMaxLinks; link++) {
      int enabled = 0;
      PciInfo far{};
      if (nvmlDeviceGetNvLinkState(device, link, &enabled) == kSuccess && enabled &&
          nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &far) == kSuccess) {
        ends.Set(ends.Length(), BusId(far));
      }
    }
    return ends;
  }

  Napi::Array Ancestors(Device device) {
    Napi::Array levels = Napi::Array::New(env_);
    for (Device other : devices_) {
      int level = -1;
      const bool known = other && other != device &&
                         nvmlDeviceGetTopologyCommonAncestor(device, other, &level) == kSuccess;
      levels.Set(levels.Length(), known ? level : -1);
    }
    return levels;
  }

  Napi::Array Migs(Device device) {
    Napi::Array migs = Napi::Array::New(env_);
    unsigned slots = 0;
    if (nvmlDeviceGetMaxMigDeviceCount(device, &slots) != kSuccess) return migs;
    for (unsigned slot = 0; slot < slots && slot < kMaxDevices; slot++) {
      Device handle = nullptr;
      if (nvmlDeviceGetMigDeviceHandleByIndex(device, slot, &handle) != kSuccess) continue;
      Napi::Object mig = Napi::Object::New(env_);
      SetNames(mig, handle);
      SetNumber(mig, "gpuInstance", nvmlDeviceGetGpuInstanceId, handle);
      SetNumber(mig, "computeInstance", nvmlDeviceGetComputeInstanceId, handle);
      migs.Set(migs.Length(), mig);
    }
    return migs;
  }

  void SetNames(Napi::Object object, Device device) {
    char text[kTextBytes + 1] = "";
    if (nvmlDeviceGetName(device, text, kTextBytes) == kSuccess) object.Set("name", text);
    if (nvmlDeviceGetUUID(device, text, kTextBytes) == kSuccess) object.Set("uuid", text);
  }

  static void SetNumber(Napi::Object object, const char *key,
                        Function<Result(Device, unsigned *)> get, Device device) {
    unsigned number = 0;
    if (get(device, &number) == kSuccess) object.Set(key, number);
  }

  static std::string BusId(const PciInfo &pci) {
    return {pci.bus_id, strnlen(pci.bus_id, sizeof pci.bus_id)};
  }

  Napi::Env env_;
  void *library_;
  std::vector<Device> devices_;

#define LOAD(name, ...)                     \
  const Function<Result(__VA_ARGS__)> name{ \
      reinterpret_cast<Result (*)(__VA_ARGS__)>(dlsym(library_, #name))};
  NVML_CALLS(LOAD)
#undef LOAD
};

}  // namespace

Napi::Value QueryNvml(const Napi::CallbackInfo &info) {
  const std::string path = info[0].As<Napi::String>();
  void *library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library) return Query(info.Env(), library).Run();
  Napi::Object answer = Napi::Object::New(info.Env());
  answer.Set("loadError", dlerror());
  return answer;
}
