#include "reply.h"

#include <stdlib.h>
#include <string.h>

// What follows `prefix`, or NULL if `string` does not start with it.
static char *after(char *string, const char *prefix) {
  const size_t length = strlen(prefix);
  return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}

bool reply_parse(char *bytes, size_t length, struct reply *reply) {
  static const char length_header[] = "\r\ncontent-length:";
  const char *status = after(bytes, "HTTP/1.1 ");
  char *gap = strstr(bytes, "\r\n\r\n");
  if (!status || strspn(status, "0123456789") != 3 || !gap) return false;

  reply->status = atoi(status);
  reply->body = gap + 4;
  const char *stated = strcasestr(bytes, length_header);
  if (!stated || stated > gap) return false;
  const size_t body_length = length - (size_t)(reply->body - bytes);
  return strtoul(stated + strlen(length_header), NULL, 10) == body_length;
}

bool directives_obey(char *lines, const struct actions *actions) {
  bool may_run = true;
  for (char *line = lines, *end; (end = strchr(line, '\n')); line = end + 1) {
    *end = '\0';
    char *rest;
    if ((rest = after(line, "export "))) {
      char *equals = strchr(rest, '=');
      if (!equals || !actions->set) continue;
      *equals = '\0';
      actions->set(actions->context, rest, equals + 1);
    } else if ((rest = after(line, "unset "))) {
      if (actions->unset) actions->unset(actions->context, rest);
    } else if ((rest = after(line, "print "))) {
      if (actions->print) actions->print(actions->context, rest);
    } else if ((rest = after(line, "membind "))) {
      if (actions->bind_memory) actions->bind_memory(actions->context, rest, false);
    } else if ((rest = after(line, "memprefer "))) {
      if (actions->bind_memory) actions->bind_memory(actions->context, rest, true);
    } else if (strcmp(line, "fail") == 0) {
      may_run = false;
    }
  }
  return may_run;
}
