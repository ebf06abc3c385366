#include "epilog.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "self.h"
#include "task.h"
#include "variables.h"

static const char *const OF_JOBS[] = {JOB_VARIABLES};

void add_job_variables(struct text *json) {
  text_add(json, "\"env\":{");
  for (size_t i = 0; i < sizeof OF_JOBS / sizeof *OF_JOBS; i++) {
    text_add_member(json, OF_JOBS[i], getenv(OF_JOBS[i]));
  }
  text_add(json, "}");
}

// The daemon makes these files (src/audit/report/report-flags.ts).
static bool is_flagged(const struct daemon *daemon, const char *name) {
  char flag[256];
  snprintf(flag, sizeof flag, "%s.reports/%s", daemon->socket, name);
  return access(flag, F_OK) == 0;
}

// The daemon writes no report into a file that may hold the job's data.
static void name_stderr(void) {
  char path[PATH_MAX] = "";
  if (readlink("/proc/self/fd/2", path, sizeof path - 1) > 0 && path[0] == '/' && !isatty(2))
    setenv("AFFINITY_STDERR", path, 1);
}

void task_epilog(const struct daemon *daemon) {
  const char *job = getenv("SLURM_JOB_ID"), *step = getenv("SLURM_STEP_ID");
  const char *mode = getenv("SLURM_AFFINITY_REPORT");
  if (!job || !*job || job[strspn(job, "0123456789")]) return;
  // A script ends once for each job, and its call gives the job its last figures.
  const bool is_script = !step || strtoul(step, NULL, 10) >= FIRST_SCRIPT_STEP;
  const bool wants_summary = mode && strcasecmp(mode, "always") == 0;
  // The tasks of a heterogeneous job all have its leader's id, so they cannot look for their flag.
  const bool must_call = is_script || wants_summary || getenv("SLURM_HET_SIZE");
  if (!must_call && !is_flagged(daemon, job) && !is_flagged(daemon, "all")) return;

  name_stderr();
  struct text json = {0}, storage = {0};
  text_add(&json, "{");
  add_job_variables(&json);
  text_add(&json, "}");
  char path[64];
  snprintf(path, sizeof path, "/v1/jobs/%.10s/report", job);
  struct reply reply;
  const struct actions to_stderr = {.print = SELF_ACTIONS.print};
  if (daemon_call(daemon, "POST", path, &json, &storage, &reply) == 0 && reply.status == 200) {
    directives_obey(reply.body, &to_stderr);
  }
  text_free(&json);
  text_free(&storage);
}
