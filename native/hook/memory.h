#pragma once

// Binds the calling thread's future memory to a list of NUMA nodes such as "0,2-3". Only a
// process can do this for itself. A failure is one line on stderr. Fits `actions.bind_memory`.
void memory_bind_or_warn(void *context, const char *numa_nodes);
