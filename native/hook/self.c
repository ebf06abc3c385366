#include "self.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memory.h"

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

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

const struct actions SELF_ACTIONS = {set, unset, print, memory_bind_or_warn, NULL};

int self_exec(const char *caller, char **command) {
  execvp(command[0], command);
  const int error = errno;
  fprintf(stderr, "%s: cannot run %s: %s\n", caller, command[0], strerror(error));
  return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}
