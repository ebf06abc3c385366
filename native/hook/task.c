#include "task.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

// What the daemon reads (src/slurm/task-environment.ts). The rest stays with the user.
static const char *const FORWARDED[] = {
    REQUEST_VARIABLE,      "SLURM_LOCALID",          "SLURM_GTIDS",
    "SLURM_STEP_ID",       "SLURM_STEP_NUM_TASKS",   "SLURM_STEP_NUM_NODES",
    "SLURM_CPUS_PER_TASK", "SLURM_THREADS_PER_CORE", "SLURM_CPU_BIND_TYPE",
    "SLURM_CPU_BIND_LIST", "SLURM_MEM_BIND_TYPE",    "SLURM_EXTERNAL_LAUNCHER",
    "OMPI_TOOL_NAME",      "GOMP_CPU_AFFINITY",
};

static const char *variable(const struct task *task, const char *name) {
  return task->variable(task->actions.context, name);
}

static struct text describe(const struct task *task) {
  struct text json = {0};
  text_add(&json, "{\"pid\":");
  text_add_number(&json, task->pid);
  if (task->actions.bind_memory) text_add(&json, ",\"setsMemoryPolicy\":true");
  text_add(&json, ",\"env\":{");
  const char *separator = "";
  for (size_t i = 0; i < sizeof FORWARDED / sizeof *FORWARDED; i++) {
    const char *value = variable(task, FORWARDED[i]);
    if (!value) continue;
    text_add(&json, separator);
    text_add_json(&json, FORWARDED[i]);
    text_add(&json, ":");
    text_add_json(&json, value);
    separator = ",";
  }
  text_add(&json, "}}");
  return json;
}

static bool has_keyword(const char *spec, const char *keyword) {
  static const char separators[] = ",+; \t\r\n";
  while (*(spec += strspn(spec, separators))) {
    const size_t length = strcspn(spec, separators);
    if (length == strlen(keyword) && strncasecmp(spec, keyword, length) == 0) return true;
    spec += length;
  }
  return false;
}

// The one decision that the daemon cannot make: what happens without it.
static bool go_on_unbound(const struct task *task, const char *cause) {
  const char *spec = variable(task, REQUEST_VARIABLE);
  if (!spec || !*spec) return true;
  const bool strict = has_keyword(spec, "strict");
  if (strict || !(has_keyword(spec, "quiet") || has_keyword(spec, "q"))) {
    char message[512];
    snprintf(message, sizeof message, "affinityd: binding not applied (%s); %s", cause,
             strict ? "the task fails, as the request is strict" : "Slurm's own binding stays");
    task->actions.print(task->actions.context, message);
  }
  return !strict;
}

bool task_bind(const struct daemon *daemon, const struct task *task) {
  struct text json = describe(task), storage = {0};
  struct reply reply;
  const int error = daemon_call(daemon, "POST", "/v1/bindings", &json, &storage, &reply);

  bool may_run = error || directives_obey(reply.body, &task->actions);
  if (may_run && (error || reply.status != 200)) {
    char cause[256];
    if (error) {
      snprintf(cause, sizeof cause, "no answer from the daemon: %s", strerror(error));
    } else {
      // An error that is not the user's comes as one line of plain text.
      snprintf(cause, sizeof cause, "%s", *reply.body ? reply.body : "the daemon failed");
    }
    may_run = go_on_unbound(task, cause);
  }
  text_free(&json);
  text_free(&storage);
  return may_run;
}
