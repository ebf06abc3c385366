// affinity-hook: Slurm's TaskProlog, TaskEpilog, Prolog and Epilog. It carries facts to the daemon
// and the daemon's answer back.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ask.h"
#include "epilog.h"
#include "gate.h"
#include "task.h"

enum { EXIT_USAGE = 2 };

static const char USAGE[] =
    "Usage: affinity-hook [task-prolog | task-epilog | prolog | epilog]\n"
    "Set it as Slurm's TaskProlog, TaskEpilog, Prolog and Epilog, or call it from those scripts.\n"
    "With no argument, SLURM_SCRIPT_CONTEXT says which it is.\n";

static const char *variable(void *context, const char *name) {
  (void)context;
  return getenv(name);
}

// Our own variables follow the task's, so that `variable` sees what we have changed.
static void set(void *context, const char *name, const char *value) {
  (void)context;
  setenv(name, value, 1);
  printf("export %s=%s\n", name, value);
}

static void unset(void *context, const char *name) {
  (void)context;
  unsetenv(name);
  printf("unset %s\n", name);
}

static void print(void *context, const char *message) {
  (void)context;
  printf("print %s\n", message);
}

static struct daemon find_daemon(void) {
  return daemon_at(getenv("AFFINITY_SOCKET"), getenv("AFFINITY_TIMEOUT"));
}

// The daemon leaves these steps alone. Knowing it here too keeps an inherited "strict" from
// failing a batch script while the daemon is away.
static bool in_script_step(void) {
  char cgroups[8192] = "";
  FILE *file = fopen("/proc/self/cgroup", "re");
  if (!file) return false;
  cgroups[fread(cgroups, 1, sizeof cgroups - 1, file)] = '\0';
  fclose(file);
  return strstr(cgroups, "/step_batch") || strstr(cgroups, "/step_interactive");
}

static int task_prolog(void) {
  const char *pid = getenv("SLURM_TASK_PID"), *handled = getenv(HANDLED_VARIABLE);
  if (handled) unset(NULL, HANDLED_VARIABLE);
  if (!pid || (handled && strcmp(handled, pid) == 0)) return EXIT_SUCCESS;
  // The look at our cgroup costs a tenth of a launch, so srun's own tasks take it only if refused.
  const char *step = getenv("SLURM_STEP_ID");
  const bool is_sruns = step && strtoul(step, NULL, 10) < FIRST_SCRIPT_STEP;
  if (!is_sruns && getenv(REQUEST_VARIABLE) && in_script_step()) unsetenv(REQUEST_VARIABLE);

  const struct daemon daemon = find_daemon();
  const struct task task = {
      strtoul(pid, NULL, 10), variable, {set, unset, print, NULL, NULL}, false};
  return task_bind(&daemon, &task) == TASK_REFUSED && !in_script_step() ? EXIT_FAILURE
                                                                        : EXIT_SUCCESS;
}

// Whatever happens, this succeeds: a failing Prolog or Epilog drains the node.
static int job_script(const char *method, const struct text *json) {
  const char *id = getenv("SLURM_JOB_ID");
  const struct daemon daemon = find_daemon();
  if (id)
    daemon_tell_of_job(&daemon, method, strtoul(id, NULL, 10), getenv("SLURMD_NODENAME"), json);
  return EXIT_SUCCESS;
}

static int prolog(void) {
  struct text json = {0};
  const char *uid = getenv("SLURM_JOB_UID"), *gpus = getenv("SLURM_JOB_GPUS");
  text_add(&json, "{\"gpus\":");
  text_add_json(&json, gpus ? gpus : "");
  if (uid) {
    text_add(&json, ",\"uid\":");
    text_add_number(&json, strtoul(uid, NULL, 10));
  }
  text_add(&json, ",");
  add_job_variables(&json);
  text_add(&json, "}");
  const int status = job_script("PUT", &json);
  text_free(&json);
  return status;
}

static bool is(const char *role, const char *argument, const char *context) {
  return strcmp(role, argument) == 0 || strcmp(role, context) == 0;
}

int main(int argc, char **argv) {
  if (argc > 2 && strcmp(argv[1], "exec") == 0) return gate_exec(argv + 2);
  if (argc > 3 && strcmp(argv[1], "ask") == 0) return ask_daemon(argv[2], argv[3], argv[4]);

  const char *context = getenv("SLURM_SCRIPT_CONTEXT");
  const char *role = argc > 1 ? argv[1] : context ? context : "";
  if (is(role, "task-prolog", "prolog_task")) return task_prolog();
  if (is(role, "task-epilog", "epilog_task")) {
    const struct daemon daemon = find_daemon();
    task_epilog(&daemon);
    return EXIT_SUCCESS;
  }
  if (is(role, "prolog", "prolog_slurmd")) return prolog();
  if (is(role, "epilog", "epilog_slurmd")) return job_script("DELETE", NULL);
  if (is(role, "--help", "-h")) return fputs(USAGE, stdout) < 0;
  if (!*role && getenv("SLURM_TASK_PID")) return task_prolog();

  fputs(USAGE, stderr);
  // Called by Slurm in a role that we do not have, failing could drain the node.
  return context ? EXIT_SUCCESS : EXIT_USAGE;
}
