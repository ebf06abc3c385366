// Asks the daemon to bind one Slurm task, or one rank.
#pragma once

#include "client.h"

#define REQUEST_VARIABLE "SLURM_AFFINITY_BIND"
// A spec from srun's command line, which beats an inherited request.
#define OPTION_VARIABLE "SLURM_AFFINITY_OPTION"
// The user's --cpu-bind type, which only the SPANK plugin sees before slurmd rewrites it.
#define ASKED_OF_SLURM_VARIABLE "AFFINITY_ASKED_OF_SLURM"
// The plugin sets it to the task's pid, so that the TaskProlog does not ask again.
#define HANDLED_VARIABLE "AFFINITY_HANDLED"

// Step ids from here up stand for the batch, extern and interactive steps.
#define FIRST_SCRIPT_STEP 0xfffffff0UL

struct task {
  unsigned long pid;
  // One of the task's variables, or NULL. The result need only last until the next call.
  const char *(*variable)(void *context, const char *name);
  struct actions actions;
  // A rank of mpirun or torchrun, which asks by calling at all.
  bool is_rank;
};

enum task_result { TASK_NOT_ASKED, TASK_ANSWERED, TASK_REFUSED };

// A refused task must not run. Without the daemon a task keeps Slurm's binding, unless its
// request says "strict".
enum task_result task_bind(const struct daemon *daemon, const struct task *task);
