#include "memory.h"

#include <errno.h>
#include <limits.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_NODES = 1024, WORD_BITS = sizeof(unsigned long) * CHAR_BIT };

static int memory_bind(const char *numa_nodes) {
  unsigned long mask[MAX_NODES / WORD_BITS] = {0};
  for (const char *at = numa_nodes;; at++) {
    char *end;
    const unsigned long first = strtoul(at, &end, 10);
    const unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
    if (end == at || last >= MAX_NODES || (*end && *end != ',')) return EINVAL;
    for (unsigned long node = first; node <= last; node++) {
      mask[node / WORD_BITS] |= 1UL << (node % WORD_BITS);
    }
    if (!*(at = end)) break;
  }
  // The kernel reads one bit fewer than it is told.
  return syscall(SYS_set_mempolicy, MPOL_BIND, mask, MAX_NODES + 1) == 0 ? 0 : errno;
}

void memory_bind_or_warn(void *context, const char *numa_nodes) {
  (void)context;
  const int error = memory_bind(numa_nodes);
  if (error) dprintf(STDERR_FILENO, "affinityd: mem_local not applied: %s\n", strerror(error));
}
