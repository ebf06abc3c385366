// Has affinityctl read a spec, on the host where a job is submitted.
#pragma once

#include <stdbool.h>

// Prints the reason on stderr if it does. Without an affinityctl, or without its answer in time,
// nothing is refused: the job's nodes will judge the spec.
bool spec_is_refused(const char *spec, int timeout_ms);
