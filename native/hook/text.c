#include "text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void text_add_bytes(struct text *text, const char *bytes, size_t length) {
  if (text->failed) return;
  const size_t needed = text->length + length + 1;
  if (needed > text->capacity) {
    char *larger = realloc(text->data, needed * 2);
    if (!larger) {
      text->failed = true;
      return;
    }
    text->data = larger;
    text->capacity = needed * 2;
  }
  memcpy(text->data + text->length, bytes, length);
  text->length += length;
  text->data[text->length] = '\0';
}

void text_add(struct text *text, const char *string) {
  text_add_bytes(text, string, strlen(string));
}

void text_add_number(struct text *text, unsigned long number) {
  char digits[24];
  snprintf(digits, sizeof digits, "%lu", number);
  text_add(text, digits);
}

void text_add_json(struct text *text, const char *string) {
  text_add(text, "\"");
  for (const char *at = string; *at; at++) {
    const unsigned char byte = (unsigned char)*at;
    if (byte < 0x20 || byte == '"' || byte == '\\') {
      char escape[8];
      snprintf(escape, sizeof escape, "\\u%04x", byte);
      text_add(text, escape);
    } else {
      text_add_bytes(text, at, 1);
    }
  }
  text_add(text, "\"");
}

void text_add_url(struct text *text, const char *string) {
  for (const char *at = string; *at; at++) {
    char escape[4];
    snprintf(escape, sizeof escape, "%%%02x", (unsigned char)*at);
    text_add(text, escape);
  }
}

void text_free(struct text *text) {
  free(text->data);
  *text = (struct text){0};
}

void text_add_member(struct text *text, const char *name, const char *value) {
  if (!value || text->failed) return;
  if (text->data[text->length - 1] != '{') text_add(text, ",");
  text_add_json(text, name);
  text_add(text, ":");
  text_add_json(text, value);
}
