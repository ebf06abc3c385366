// libFuzzer's entry to the C client's reading of an answer.
#include "../../native/hook/reply.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static size_t seen;

static void one(void *context, const char *text) {
  (void)context;
  if (strchr(text, '\n')) abort();  // It would start a directive of its own in a TaskProlog.
  seen += strlen(text);
}

static void two(void *context, const char *name, const char *value) {
  one(context, name);
  one(context, value);
}

static void memory(void *context, const char *numa_nodes, bool may_spill) {
  (void)may_spill;
  one(context, numa_nodes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *bytes = memcpy(calloc(size + 1, 1), data, size);
  const struct actions actions = {two, one, one, memory, NULL};
  struct reply reply;
  directives_obey(reply_parse(bytes, size, &reply) ? reply.body : bytes, &actions);
  free(bytes);
  return 0;
}
