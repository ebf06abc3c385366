// affinity-rank: has the daemon bind this rank of mpirun or torchrun, and then becomes the program,
// so that its memory is local from the first page.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "self.h"
#include "task.h"

enum { EXIT_USAGE = 2 };

static const char USAGE[] =
    "Usage: affinity-rank [--bind SPEC] COMMAND...\n"
    "Binds this rank to its share of its task's CPUs, and runs COMMAND.\n"
    "SPEC defaults to SLURM_AFFINITY_BIND, and then to auto. Examples:\n"
    "  mpirun affinity-rank ./prog\n"
    "  torchrun --no-python affinity-rank python train.py\n";

static const char *variable(void *spec, const char *name) {
  return strcmp(name, OPTION_VARIABLE) == 0 ? spec : getenv(name);
}

static int usage(const char *mistake) {
  fprintf(stderr, "affinity-rank: %s\n%s", mistake, USAGE);
  return EXIT_USAGE;
}

int main(int argc, char **argv) {
  char *spec = NULL, **command = argv + (argc > 0);
  while (*command && **command == '-') {
    char *option = *command++;
    if (strcmp(option, "--") == 0) break;
    if (strcmp(option, "--help") == 0 || strcmp(option, "-h") == 0) return fputs(USAGE, stdout) < 0;
    if (strncmp(option, "--bind=", 7) == 0) {
      spec = option + 7;
    } else if (strcmp(option, "--bind") != 0) {
      return usage("its only option is --bind");
    } else if (*command) {
      spec = *command++;
    }
  }
  if (!*command) return usage("there is no command to run");

  const struct daemon daemon = daemon_at(getenv("AFFINITY_SOCKET"), getenv("AFFINITY_TIMEOUT"));
  struct task task = {(unsigned long)getpid(), variable, SELF_ACTIONS, true};
  task.actions.context = spec;
  if (task_bind(&daemon, &task) == TASK_REFUSED) return EXIT_FAILURE;
  return self_exec("affinity-rank", command);
}
