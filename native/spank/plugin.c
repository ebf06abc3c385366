// The SPANK plugin: --affinity for srun, sbatch and salloc, each step's cores registered as root,
// and binding from inside the task.
// In plugstack.conf:  optional /path/affinity.so [socket=PATH] [timeout=SECONDS]

#include <slurm/spank.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../hook/memory.h"
#include "../hook/task.h"
#include "spec_check.h"

// Slurm finds a plugin's names and callbacks by symbol.
#pragma GCC visibility push(default)

SPANK_PLUGIN(affinity, 1)

// Slurm cuts its lists of cores to fit a buffer of this size, without a word.
enum { CORE_LIST_BYTES = 1024, MAX_VARIABLE_BYTES = 1 << 18 };
static const uint32_t BATCH_STEP = 0xfffffffb, EXTERN_STEP = 0xfffffffc;

// One slurmstepd serves one step, so these are the step's.
static char *option_spec;
static char asked_of_slurm[64];
static bool registered;
static int timeout_ms;

// Slurm's copies of the option in a job's variables, by which it would reach every srun there.
static const char *const COPIES_OF_OPTION[] = {"SLURM_SPANK__SLURM_SPANK_OPTION_affinity_affinity",
                                               "_SLURM_SPANK_OPTION_affinity_affinity"};
// Says that those came from sbatch or salloc.
static const char FROM_JOB_VARIABLE[] = "SLURM_AFFINITY_FROM_JOB";

// An error from here ends the command, even where the plugin is optional.
static int take_option(int value, const char *spec, int remote) {
  (void)value;
  const bool is_new = spec && !(option_spec && strcmp(option_spec, spec) == 0);
  const bool is_for_job = spank_context() == S_CTX_ALLOCATOR;
  // A step in a running job does not queue, and its node refuses a typo at once.
  const bool may_queue = !remote && (is_for_job || !getenv("SLURM_JOB_ID"));
  if (is_new && may_queue && spec_is_refused(spec, timeout_ms)) return -1;
  free(option_spec);
  option_spec = spec ? strdup(spec) : NULL;
  // As the variable, it reaches mpirun's ranks too, and the job's script can change it.
  if (spec && is_for_job) {
    setenv(REQUEST_VARIABLE, spec, 1);
    setenv(FROM_JOB_VARIABLE, "1", 1);
  }
  return ESPANK_SUCCESS;
}

static struct spank_option option = {
    "affinity", "SPEC", "Bind tasks on any share of a node, e.g. auto or relative,map_cpu:1,0",
    1,          0,      take_option};

static const char *argument(int count, char **arguments, const char *prefix) {
  for (int i = 0; i < count; i++) {
    if (strncmp(arguments[i], prefix, strlen(prefix)) == 0) return arguments[i] + strlen(prefix);
  }
  return NULL;
}

// Never from the job's variables: root must not connect where a user says.
static struct daemon configured_daemon(int count, char **arguments) {
  return daemon_at(argument(count, arguments, "socket="), argument(count, arguments, "timeout="));
}

int slurm_spank_init(spank_t spank, int count, char **arguments) {
  timeout_ms = configured_daemon(count, arguments).timeout_ms;
  spank_option_register(spank, &option);
  if (spank_remote(spank) == 1) {
    // Later callbacks see the binding only as slurmd rewrote it.
    spank_getenv(spank, "SLURM_CPU_BIND_TYPE", asked_of_slurm, sizeof asked_of_slurm);
  } else if (getenv(FROM_JOB_VARIABLE)) {
    for (size_t i = 0; i < sizeof COPIES_OF_OPTION / sizeof *COPIES_OF_OPTION; i++) {
      unsetenv(COPIES_OF_OPTION[i]);
    }
  }
  return ESPANK_SUCCESS;
}

static const char *cores(spank_t spank, spank_item_t item) {
  char *list = NULL;
  if (spank_get_item(spank, item, &list) != ESPANK_SUCCESS || !list || !*list) return NULL;
  return strlen(list) < CORE_LIST_BYTES - 1 ? list : NULL;
}

static struct text describe_step(uid_t uid, uint32_t step, const char *job_cores,
                                 const char *step_cores) {
  struct text json = {0};
  text_add(&json, "{\"uid\":");
  text_add_number(&json, uid);
  text_add(&json, ",\"cores\":");
  text_add_json(&json, job_cores);
  text_add(&json, ",\"step\":{\"name\":\"");
  if (step < FIRST_SCRIPT_STEP) {
    text_add_number(&json, step);
  } else {
    text_add(&json, step == BATCH_STEP ? "batch" : step == EXTERN_STEP ? "extern" : "interactive");
  }
  text_add(&json, "\",\"cores\":");
  text_add_json(&json, step_cores);
  text_add(&json, "}}");
  return json;
}

// Runs as root once Slurm has written its cpusets and before any task is let go. It always
// succeeds: a failure here would drain the node.
int slurm_spank_task_post_fork(spank_t spank, int count, char **arguments) {
  if (registered) return ESPANK_SUCCESS;
  registered = true;
  uint32_t job, step;
  uid_t uid;
  const char *job_cores = cores(spank, S_JOB_ALLOC_CORES);
  if (!job_cores || spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS ||
      spank_get_item(spank, S_JOB_STEPID, &step) != ESPANK_SUCCESS ||
      spank_get_item(spank, S_JOB_UID, &uid) != ESPANK_SUCCESS) {
    return ESPANK_SUCCESS;
  }
  const bool has_whole_job = step == BATCH_STEP || step == EXTERN_STEP;
  const char *step_cores = has_whole_job ? job_cores : cores(spank, S_STEP_ALLOC_CORES);
  if (!step_cores) return ESPANK_SUCCESS;

  struct text json = describe_step(uid, step, job_cores, step_cores);
  const struct daemon daemon = configured_daemon(count, arguments);
  const int error = daemon_tell_of_job(&daemon, "PUT", job, NULL, &json);
  if (error) slurm_verbose("affinity: cannot register the step: %s", strerror(error));
  text_free(&json);
  return ESPANK_SUCCESS;
}

static const char *variable(void *spank, const char *name) {
  static char value[MAX_VARIABLE_BYTES];
  if (option_spec && strcmp(name, OPTION_VARIABLE) == 0) return option_spec;
  if (strcmp(name, ASKED_OF_SLURM_VARIABLE) == 0) return asked_of_slurm;
  return spank_getenv(spank, name, value, sizeof value) == ESPANK_SUCCESS ? value : NULL;
}

static void set(void *spank, const char *name, const char *value) {
  spank_setenv(spank, name, value, 1);
}

static void unset(void *spank, const char *name) { spank_unsetenv(spank, name); }

static void print(void *spank, const char *message) {
  (void)spank;
  dprintf(STDERR_FILENO, "%s\n", message);
}

// Runs in the task, as the user.
int slurm_spank_task_init(spank_t spank, int count, char **arguments) {
  uint32_t step;
  if (spank_get_item(spank, S_JOB_STEPID, &step) != ESPANK_SUCCESS || step >= FIRST_SCRIPT_STEP) {
    return ESPANK_SUCCESS;
  }
  const struct daemon daemon = configured_daemon(count, arguments);
  const struct task task = {
      (unsigned long)getpid(), variable, {set, unset, print, memory_bind_or_warn, spank}, false};
  const enum task_result result = task_bind(&daemon, &task);
  // Slurm ignores an error from an optional plugin, and would run the task unbound.
  if (result == TASK_REFUSED) _exit(EXIT_FAILURE);
  if (result == TASK_ANSWERED) {
    char pid[24];
    snprintf(pid, sizeof pid, "%lu", task.pid);
    set(spank, HANDLED_VARIABLE, pid);
  }
  return ESPANK_SUCCESS;
}

#pragma GCC visibility pop
