/* Builds JSON objects with json-c. A failure sticks, so only the result needs a check. */
#pragma once

#include <json-c/json_object.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Each adds a member to `*object`, which `key` must outlive. Failure frees it and leaves NULL. */
void stackring_json_add(json_object **object, const char *key, json_object *value);
void stackring_json_add_null(json_object **object, const char *key);

/* NULL becomes null; bytes that are not UTF-8 become \xNN. */
void stackring_json_add_text(json_object **object, const char *key, const char *text);

/* The same for an element of an array, which is not NULL. */
void stackring_json_append_text(json_object **array, const char *text);

static inline void json_add_number(json_object **object, const char *key, uint64_t number)
{
    stackring_json_add(object, key, json_object_new_uint64(number));
}

static inline void json_add_bool(json_object **object, const char *key, bool value)
{
    stackring_json_add(object, key, json_object_new_boolean(value));
}

/* Frees the value, and gives it as one line in a new string; NULL if it is, or for no memory. */
char *stackring_json_text(json_object *value);

/* Prints a string that is safe in a terminal and in a page. False when out of memory. */
bool stackring_json_print_text(const char *text, FILE *out);
