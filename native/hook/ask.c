#include "ask.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client.h"

int ask_daemon(const char *method, const char *path, const char *socket) {
  // The login node's idea of the socket need not hold here.
  if (socket && access(socket, F_OK) != 0) socket = NULL;
  const struct daemon daemon = daemon_at(socket, getenv("AFFINITY_TIMEOUT"));
  const char *node = getenv("SLURMD_NODENAME");
  struct text storage = {0};
  struct reply reply;
  const int error = daemon_call(&daemon, method, path, NULL, &storage, &reply);
  // A site's TaskProlog prints here too, so each field is set off (src/cli/login/overlap.ts).
  printf("\036%s\036%d\036%s\036\n", node ? node : "", error ? 0 : reply.status,
         error ? strerror(error) : reply.body);
  text_free(&storage);
  return EXIT_SUCCESS;
}
