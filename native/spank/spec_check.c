#include "spec_check.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// How affinityctl starts a refusal, as opposed to any failure of its own.
static const char REFUSAL[] = "affinityctl: bad ";

static bool start(pid_t *child, const char *spec, int errors) {
  char *const command[] = {"affinityctl", "spec", "--", (char *)spec, NULL};
  posix_spawn_file_actions_t files;
  if (posix_spawn_file_actions_init(&files) != 0) return false;
  const bool started =
      posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO) == 0 &&
      posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0) == 0 &&
      posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
      posix_spawnp(child, command[0], &files, NULL, command, environ) == 0;
  posix_spawn_file_actions_destroy(&files);
  return started;
}

bool spec_is_refused(const char *spec, int timeout_ms) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  pid_t child;
  const bool started = start(&child, spec, ends[1]);
  close(ends[1]);

  // The pipe holds all that it has to say, so we need only wait for it to hang up.
  struct pollfd watched = {.fd = ends[0]};
  char said[4096] = "";
  const bool answered =
      started && poll(&watched, 1, timeout_ms) > 0 && read(ends[0], said, sizeof said - 1) >= 0;
  close(ends[0]);
  if (started && !answered) kill(child, SIGKILL);
  // One that is stuck on a file server does not die at once.
  if (started) waitpid(child, NULL, answered ? 0 : WNOHANG);

  const char *reason = strstr(said, REFUSAL);
  if (reason) fputs(reason, stderr);
  return reason != NULL;
}
