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

// Linux 5.15's MPOL_PREFERRED_MANY, which older headers lack.
enum { PREFERRED_MANY = 5 };

static int set_policy(int mode, const unsigned long *mask) {
  // The kernel reads one bit fewer than it is told.
  return syscall(SYS_set_mempolicy, mode, mask, mask ? MAX_NODES + 1 : 0) == 0 ? 0 : errno;
}

static int memory_bind(const char *numa_nodes, bool may_spill) {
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
  if (!may_spill) return set_policy(MPOL_BIND, mask);
  if (!strpbrk(numa_nodes, ",-")) return set_policy(MPOL_PREFERRED, mask);
  // An older kernel prefers one node at most. Given none, that is the one the thread runs on.
  return set_policy(PREFERRED_MANY, mask) == 0 ? 0 : set_policy(MPOL_PREFERRED, NULL);
}

void memory_bind_or_warn(void *context, const char *numa_nodes, bool may_spill) {
  (void)context;
  const int error = memory_bind(numa_nodes, may_spill);
  const char *keyword = may_spill ? "mem_prefer" : "mem_local";
  if (error) dprintf(STDERR_FILENO, "affinityd: %s not applied: %s\n", keyword, strerror(error));
}
