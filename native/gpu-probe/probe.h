// What the parts of affinity-gpu-probe share.
#pragma once

#include <stdio.h>

#include "nvml_abi.h"

// The library's functions. One that it lacks is NULL.
struct nvml {
#define MEMBER(name, ...) nvml_result (*name)(__VA_ARGS__);
  NVML_CALLS(MEMBER)
#undef MEMBER
};
extern struct nvml nvml;

// Calls one. A missing function fails as it would in NVML itself.
#define NVML(name, ...) (nvml.name ? nvml.name(__VA_ARGS__) : RESULT_NO_FUNCTION)

// The answer, as JSON. `key` is NULL for the items of a list, and `bracket` is one of {[]}.
void json_start(FILE *stream);
void json_open(const char *key, char bracket);
void json_close(char bracket);
void json_number(const char *key, long long number);
void json_string(const char *key, const char *text);

// Each adds members to the answer. What fails is left out.
nvml_result describe_gpus(void);
nvml_result report_use(char **addresses);
void report_open_files(char **pids);
