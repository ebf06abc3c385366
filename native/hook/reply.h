// The daemon's answer: HTTP around lines of directives (src/bind/decide/directives.ts).
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct reply {
  int status;
  char *body;  // Points into the parsed bytes.
};

// `bytes[length]` must be a NUL. False unless the bytes are one whole response.
bool reply_parse(char *bytes, size_t length, struct reply *reply);

// What a client does for each directive. Any may be NULL.
struct actions {
  void (*set)(void *context, const char *name, const char *value);
  void (*unset)(void *context, const char *name);
  void (*print)(void *context, const char *message);
  void (*bind_memory)(void *context, const char *numa_nodes, bool may_spill);
  void *context;
};

// Acts on each whole line, cutting `lines` up as it goes. Unknown directives are passed over, so
// that an older client works with a newer daemon. False if the task must fail.
bool directives_obey(char *lines, const struct actions *actions);
