// Growing text, for building requests and collecting replies.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Start from {0}. `data` always ends with a NUL once anything was added. After a failed
// allocation `failed` stays set and additions do nothing, so callers check once at the end.
struct text {
  char *data;
  size_t length;
  size_t capacity;
  bool failed;
};

void text_add_bytes(struct text *text, const char *bytes, size_t length);
void text_add(struct text *text, const char *string);
void text_add_number(struct text *text, unsigned long number);

// Adds `string` as a JSON string, with its quotes.
void text_add_json(struct text *text, const char *string);

// Adds a string member to the JSON object that `text` has opened, unless `value` is NULL.
void text_add_member(struct text *text, const char *name, const char *value);

// Adds `string` with every byte percent-encoded.
void text_add_url(struct text *text, const char *string);

void text_free(struct text *text);
