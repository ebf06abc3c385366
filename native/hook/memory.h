#pragma once

// Binds the calling thread's future memory to a list of NUMA nodes such as "0,2-3". Only a
// process can do this for itself. Returns 0, or an errno value.
int memory_bind(const char *numa_nodes);
