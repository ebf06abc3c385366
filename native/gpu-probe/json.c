#include <stdbool.h>

#include "probe.h"

static FILE *out;
static bool is_first = true;

void json_start(FILE *stream) { out = stream; }

static void begin_value(const char *key) {
  if (!is_first) fputc(',', out);
  if (key) fprintf(out, "\"%s\":", key);
  is_first = false;
}

void json_open(const char *key, char bracket) {
  begin_value(key);
  fputc(bracket, out);
  is_first = true;
}

void json_close(char bracket) {
  fputc(bracket, out);
  is_first = false;
}

void json_number(const char *key, long long number) {
  begin_value(key);
  fprintf(out, "%lld", number);
}

void json_string(const char *key, const char *text) {
  begin_value(key);
  fputc('"', out);
  for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
    fprintf(out, *at < 0x20 || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
  }
  fputc('"', out);
}
