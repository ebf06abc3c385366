#pragma once

#include <stdbool.h>

// Takes the calling thread's future memory from a list of NUMA nodes such as "0,2-3": only from
// them, or with `may_spill` from them first. Only a process can do this for itself. A failure is
// one line on stderr. Fits `actions.bind_memory`.
void memory_bind_or_warn(void *context, const char *numa_nodes, bool may_spill);
