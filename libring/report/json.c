#include "libring/report/json.h"

#include "libring/base/text.h"

#include <stdlib.h>

static void add(json_object **object, const char *key, json_object *value, bool is_valid)
{
    if (*object && is_valid && json_object_object_add(*object, key, value) == 0)
        return;
    json_object_put(value);
    json_object_put(*object);
    *object = NULL;
}

void stackring_json_add(json_object **object, const char *key, json_object *value)
{
    add(object, key, value, value != NULL);
}

void stackring_json_add_null(json_object **object, const char *key)
{
    add(object, key, NULL, true);
}

void stackring_json_add_text(json_object **object, const char *key, const char *text)
{
    char *valid = text ? stackring_text_copy(text, TEXT_UTF8) : NULL;
    json_object *value = valid ? json_object_new_string(valid) : NULL;

    add(object, key, value, value || !text);
    free(valid);
}

bool stackring_json_print(json_object *object, FILE *out)
{
    const char *text =
        object ? json_object_to_json_string_ext(object, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    bool printed = text;

    if (printed)
        fprintf(out, "%s\n", text);
    json_object_put(object);
    return printed;
}
