#include "task.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "variables.h"

#define GPU_BINDING_VARIABLE "SLURMD_TRES_BIND"
#define GPU_FILES_VARIABLE "AFFINITY_GPU_FILES"
// What else we set in a bound task, as NAME=value words.
#define EXPORTS_VARIABLE "AFFINITY_EXPORTED"

static const char *const FORWARDED[] = {TASK_VARIABLES};
static const char *const OF_RANKS[] = {RANK_VARIABLES};
static const char *const EXPORTED[] = {"AFFINITY_CPUS", "AFFINITY_LOCAL_ID", "AFFINITY_GPUS",
                                       "AFFINITY_NIC", GPU_FILES_VARIABLE};

static const char *variable(const struct task *task, const char *name) {
  const bool is_request = strcmp(name, REQUEST_VARIABLE) == 0;
  const char *option = is_request ? task->variable(task->actions.context, OPTION_VARIABLE) : NULL;
  return option ? option : task->variable(task->actions.context, name);
}

// access() asks the task's device cgroup without waking the device, as open() would.
static void add_openable(struct text *list, const char *folder, const char *prefix) {
  const size_t length = strlen(prefix);
  DIR *entries = opendir(folder);
  for (const struct dirent *entry; entries && (entry = readdir(entries));) {
    const char *name = entry->d_name;
    if (strncmp(name, prefix, length) != 0 || name[length + strspn(name + length, "0123456789")])
      continue;
    char path[320];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (access(path, R_OK) != 0) continue;
    if (list->length > 0) text_add(list, ",");
    text_add(list, path);
  }
  if (entries) closedir(entries);
}

// Where Slurm gives each task its own GPUs, its variables do not say which. Only a process in the
// task's cgroup can find out, so we leave the answer in the task, where the audit reads it.
static void note_gpu_files(const struct task *task) {
  struct text list = {0};
  add_openable(&list, "/dev", "nvidia");
  add_openable(&list, "/dev/dri", "renderD");
  if (list.data && !list.failed)
    task->actions.set(task->actions.context, GPU_FILES_VARIABLE, list.data);
  text_free(&list);
}

static void add_variables(struct text *json, const struct task *task, const char *const *names,
                          size_t count) {
  for (size_t i = 0; i < count; i++) text_add_member(json, names[i], variable(task, names[i]));
}

static struct text describe(const struct task *task) {
  struct text json = {0};
  text_add(&json, "{\"pid\":");
  text_add_number(&json, task->pid);
  if (task->actions.bind_memory) text_add(&json, ",\"setsMemoryPolicy\":true");
  if (task->is_rank) text_add(&json, ",\"rank\":true");
  text_add(&json, ",\"env\":{");
  add_variables(&json, task, FORWARDED, sizeof FORWARDED / sizeof *FORWARDED);
  if (task->is_rank) add_variables(&json, task, OF_RANKS, sizeof OF_RANKS / sizeof *OF_RANKS);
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

// Room for the 8,192 CPUs that Linux supports.
struct mask {
  cpu_set_t sets[8192 / CPU_SETSIZE];
};

static struct mask mask_of(const struct task *task) {
  struct mask mask = {0};
  sched_getaffinity((pid_t)task->pid, sizeof mask.sets, mask.sets);
  return mask;
}

// The one decision that the daemon cannot make: what happens without it. A daemon that dies may
// have moved the task already, so the kernel tells us what to say.
static bool go_on_unanswered(const struct task *task, const struct mask *before,
                             const char *cause) {
  const char *spec = variable(task, REQUEST_VARIABLE);
  if (task->is_rank && (!spec || !*spec)) spec = "auto";
  if (!spec || !*spec || has_keyword(spec, "off")) return true;
  const bool strict = has_keyword(spec, "strict");
  if (strict || !(has_keyword(spec, "quiet") || has_keyword(spec, "q"))) {
    const struct mask now = mask_of(task);
    const bool moved = memcmp(before, &now, sizeof now) != 0;
    char message[512];
    snprintf(message, sizeof message, "affinityd: binding not %s (%s); %s",
             moved ? "confirmed" : "applied", cause,
             strict          ? "the task fails, as the request is strict"
             : moved         ? "the task has been moved, but has none of its variables"
             : task->is_rank ? "the rank runs where it was"
                             : "Slurm's own binding stays");
    task->actions.print(task->actions.context, message);
  }
  return !strict;
}

// The daemon makes this file where the site has a rule for tasks that ask for nothing.
static bool wants_all_tasks(const struct daemon *daemon) {
  char flag[256];
  snprintf(flag, sizeof flag, "%s.all-tasks", daemon->socket);
  return access(flag, F_OK) == 0;
}

// A value that the user has changed since is theirs, and stays.
static void take_back_exports(const struct task *task) {
  const char *record = variable(task, EXPORTS_VARIABLE);
  if (!record) return;
  char words[1024], *rest;
  snprintf(words, sizeof words, "%s", record);
  for (char *name = strtok_r(words, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
    char *equals = strchr(name, '=');
    if (!equals) continue;
    *equals = '\0';
    const char *value = variable(task, name);
    if (value && strcmp(value, equals + 1) == 0) task->actions.unset(task->actions.context, name);
  }
  task->actions.unset(task->actions.context, EXPORTS_VARIABLE);
}

// Inherited from a bound task that ran srun, these would describe the wrong task.
static void start_afresh(const struct task *task) {
  for (size_t i = 0; i < sizeof EXPORTED / sizeof *EXPORTED; i++) {
    if (variable(task, EXPORTED[i])) task->actions.unset(task->actions.context, EXPORTED[i]);
  }
  take_back_exports(task);
  if (variable(task, GPU_BINDING_VARIABLE)) note_gpu_files(task);
}

enum task_result task_bind(const struct daemon *daemon, const struct task *task) {
  if (!task->is_rank) start_afresh(task);
  const char *spec = variable(task, REQUEST_VARIABLE);
  if ((!spec || !*spec) && !task->is_rank && !wants_all_tasks(daemon)) return TASK_NOT_ASKED;

  const struct mask before = mask_of(task);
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
    may_run = go_on_unanswered(task, &before, cause);
  }
  if (variable(task, OPTION_VARIABLE)) task->actions.unset(task->actions.context, OPTION_VARIABLE);
  text_free(&json);
  text_free(&storage);
  return may_run ? TASK_ANSWERED : TASK_REFUSED;
}
