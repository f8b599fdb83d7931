/* Makes untrusted bytes safe to print. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

/* No byte becomes more than \xNN. */
#define TEXT_GROWTH 4

enum text_style {
    TEXT_TERMINAL, /* escape control characters */
    TEXT_FOLDED,   /* and the semicolons that separate frames */
    TEXT_UTF8,     /* only what is not UTF-8: the container escapes the rest */
};

/* As stackring_escape(), in a style. */
char *stackring_text_escape(const char *text, enum text_style style, char *buffer, size_t size);

/* How many of the first bytes are ASCII that every style leaves as it is. */
size_t stackring_text_plain_length(const char *text);

/* As stackring_text_escape(), into a new string of the right size. NULL when out of memory. */
char *stackring_text_copy(const char *text, enum text_style style);

/* Prints JSON so that a terminal is safe from it too. Serializers escape only ASCII's controls. */
void stackring_text_print_json(const char *json, FILE *out);

/* Writes two digits for each byte, and a terminator. Returns `buffer`. */
char *stackring_text_hex(const void *bytes, size_t size, char *buffer);

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}
