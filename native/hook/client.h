// One HTTP request to affinityd, within a deadline. Uses no signals and no global state, as it
// also runs inside slurmstepd.
#pragma once

#include "reply.h"
#include "text.h"

#define DEFAULT_SOCKET "/run/affinityd/api.sock"

struct daemon {
  const char *socket;
  int timeout_ms;
};

// Either setting may be NULL, empty or nonsense, and then has its default.
struct daemon daemon_at(const char *socket, const char *timeout_seconds);

// Returns 0, or an errno value. `json` may be NULL. `reply` points into `storage`, which the
// caller frees either way.
int daemon_call(const struct daemon *daemon, const char *method, const char *path,
                const struct text *json, struct text *storage, struct reply *reply);

// A PUT or DELETE of /v1/jobs/JOB whose answer nobody can act on. `node` and `json` may be NULL.
// Returns 0, or an errno value.
int daemon_tell_of_job(const struct daemon *daemon, const char *method, unsigned long job,
                       const char *node, const struct text *json);
