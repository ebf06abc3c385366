#include "gate.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memory.h"
#include "reply.h"
#include "text.h"

enum { GATE_FD = 3, EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

static void set(void *context, const char *name, const char *value) {
  (void)context;
  setenv(name, value, 1);
}

static void unset(void *context, const char *name) {
  (void)context;
  unsetenv(name);
}

static void print(void *context, const char *message) {
  (void)context;
  fprintf(stderr, "%s\n", message);
}

int gate_exec(char **command) {
  struct text lines = {0};
  char chunk[4096];
  for (ssize_t length; (length = read(GATE_FD, chunk, sizeof chunk)) > 0;) {
    text_add_bytes(&lines, chunk, (size_t)length);
  }
  close(GATE_FD);

  // A gate that closes without a word means that another task was refused.
  const struct actions actions = {set, unset, print, memory_bind_or_warn, NULL};
  const bool may_run = lines.data && !lines.failed && directives_obey(lines.data, &actions);
  text_free(&lines);
  if (!may_run) return EXIT_FAILURE;

  execvp(command[0], command);
  const int error = errno;
  fprintf(stderr, "affinityctl: cannot run %s: %s\n", command[0], strerror(error));
  return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
