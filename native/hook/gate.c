#include "gate.h"

#include <stdlib.h>
#include <unistd.h>

#include "self.h"
#include "text.h"

enum { GATE_FD = 3 };

int gate_exec(char **command) {
  struct text lines = {0};
  char chunk[4096];
  for (ssize_t length; (length = read(GATE_FD, chunk, sizeof chunk)) > 0;) {
    text_add_bytes(&lines, chunk, (size_t)length);
  }
  close(GATE_FD);

  // A gate that closes without a word means that another task was refused.
  const bool may_run = lines.data && !lines.failed && directives_obey(lines.data, &SELF_ACTIONS);
  text_free(&lines);
  if (!may_run) return EXIT_FAILURE;

  return self_exec("affinityctl", command);
}
