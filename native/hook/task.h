// Asks the daemon to bind one Slurm task.
#pragma once

#include "client.h"

#define REQUEST_VARIABLE "SLURM_AFFINITY_BIND"

struct task {
  unsigned long pid;
  // One of the task's variables, or NULL. The result need only last until the next call.
  const char *(*variable)(void *context, const char *name);
  struct actions actions;
};

// False if the task must not run. Without the daemon it keeps Slurm's binding, unless its
// request says "strict".
bool task_bind(const struct daemon *daemon, const struct task *task);
