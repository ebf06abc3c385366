#pragma once

#include <napi.h>

// Everything that NVML says of the GPUs, as src/node/devices/nvml-report.ts describes it. Any call may
// hang, so only a short-lived child process uses this.
Napi::Value QueryNvml(const Napi::CallbackInfo &info);
