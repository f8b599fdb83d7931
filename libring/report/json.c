#include "libring/report/json.h"

#include "base/text.h"

#include <errno.h>
#include <stdlib.h>

static void add(json_object **object, const char *key, json_object *value, bool is_valid)
{
    /* json-c would leak its copy of the key if memory ran out. */
    if (*object && is_valid &&
        json_object_object_add_ex(*object, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT) == 0)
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

static json_object *new_text(const char *text)
{
    char *valid = text ? stackring_text_copy(text, TEXT_UTF8) : NULL;
    json_object *value = valid ? json_object_new_string(valid) : NULL;

    free(valid);
    return value;
}

void stackring_json_add_text(json_object **object, const char *key, const char *text)
{
    json_object *value = new_text(text);

    add(object, key, value, value || !text);
}

void stackring_json_append_text(json_object **array, const char *text)
{
    json_object *value = new_text(text);

    if (*array && value && json_object_array_add(*array, value) == 0)
        return;
    json_object_put(value);
    json_object_put(*array);
    *array = NULL;
}

char *stackring_json_text(json_object *value)
{
    char *text = NULL;
    size_t size;

    /* json-c leaves out what it has no memory for, and says nothing. */
    errno = 0;

    const char *json =
        value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    FILE *out = json && errno != ENOMEM ? open_memstream(&text, &size) : NULL;

    if (out) {
        stackring_text_print_json(json, out);
        if (fclose(out) != 0 || errno == ENOMEM) {
            free(text);
            text = NULL;
        }
    }
    json_object_put(value);
    return text;
}

/* Without a '<', nothing can end a script element or start a comment in it. */
bool stackring_json_print_text(const char *text, FILE *out)
{
    char *safe = stackring_text_copy(text, TEXT_TERMINAL);
    char *json = safe ? stackring_json_text(json_object_new_string(safe)) : NULL;
    bool is_made = json;

    for (const char *at = json; at && *at; at++)
        *at == '<' ? fputs("\\u003c", out) : fputc(*at, out);
    free(json);
    free(safe);
    return is_made;
}
