/* Reads a source map (ECMA-426) for its files and lines. One that is made of sections gives none.
 */
#include "base/cursor.h"
#include "base/text.h"
#include "runtimes/v8/scripts.h"

#include <ctype.h>
#include <json.h>

enum {
    MOST_SOURCES = 1 << 16,
    MOST_VALUES = 1 << 19,
};

static const char base64_digits[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/* Drops the segments "." and "..", from a path that starts with a slash. */
static void normalize(char *path)
{
    char *end = path;

    for (const char *next = path; *next;) {
        size_t length = 1 + strcspn(next + 1, "/");

        if (length == 3 && starts_with(next, "/..")) {
            while (end > path && *--end != '/')
                continue;
        } else if (length > 2 || (length == 2 && next[1] != '.')) {
            memmove(end, next, length);
            end += length;
        }
        next += length;
    }
    *end = '\0';
}

void stackring_v8_resolve_url(const char *url, const char *base, char path[SR_MAX_NAME])
{
    const char *slash = strrchr(base, '/');

    url += starts_with(url, "file:///") ? strlen("file://") : 0;
    if (url[strcspn(url, ":/")] == ':') {
        snprintf(path, SR_MAX_NAME, "%s", url);
        return;
    }

    size_t used = *url == '/' || !slash ? 0 : (size_t)(slash + 1 - base);

    memcpy(path, base, used);
    for (; *url && used < SR_MAX_NAME - 1; used++) {
        bool is_escape = *url == '%' && isxdigit((uint8_t)url[1]) && isxdigit((uint8_t)url[2]);

        path[used] = (char)(is_escape ? strtol((char[]){url[1], url[2], 0}, NULL, 16) : *url);
        url += is_escape ? 3 : 1;
    }
    path[used] = '\0';
    if (*path == '/')
        normalize(path);
}

void stackring_v8_decode_data_url(byte_vector *bytes)
{
    const uint8_t *next = memchr(bytes->items, ',', bytes->count),
                  *end = bytes->items + bytes->count;
    uint32_t bits = 0, count = 0;

    bytes->count = 0;
    for (const char *digit;
         next && ++next < end && *next && (digit = strchr(base64_digits, *next));) {
        bits = bits << 6 | (uint32_t)(digit - base64_digits);
        if ((count += 6) >= 8)
            bytes->items[bytes->count++] = (uint8_t)(bits >> (count -= 8));
    }
}

/* Base64 with five bits to a digit, lowest first; the lowest of all is the sign. */
static int64_t take_number(struct cursor *mappings)
{
    uint64_t bits = 0;

    for (unsigned shift = 0, digit = 32; digit & 32 && !mappings->failed; shift += 5) {
        const char *found = strchr(base64_digits, cursor_byte(mappings));

        mappings->failed |= !found || !*found || shift > 30;
        digit = mappings->failed ? 0 : (unsigned)(found - base64_digits);
        bits |= (uint64_t)(digit & 31) << shift;
    }
    return bits & 1 ? -(int64_t)(bits >> 1) : (int64_t)(bits >> 1);
}

static bool is_in_segment(const struct cursor *mappings)
{
    return cursor_has_more(mappings) && mappings->bytes[mappings->at] != ',' &&
           mappings->bytes[mappings->at] != ';';
}

/* A segment has a column; then a source, a line and a column in that; then a name. All are deltas.
 */
static void read_mappings(struct script *script, struct cursor mappings, const word_vector *sources)
{
    int64_t fields[5] = {0};
    bool is_line_mapped = false;
    size_t line = 0;

    while (cursor_has_more(&mappings) && line < script->lines.count) {
        struct stretch next = {script->lines.items[line].start};
        size_t count = 0;

        for (; is_in_segment(&mappings) && count < ARRAY_SIZE(fields); count++)
            fields[count] += take_number(&mappings);
        if (count >= 4 && (uint64_t)fields[1] < sources->count && fields[2] >= 0)
            next = (struct stretch){next.start, (uint32_t)sources->items[fields[1]],
                                    (uint32_t)fields[2] + 1};
        next.start += count ? (uint32_t)fields[0] : 0;
        if (count || !is_line_mapped)
            stackring_v8_add_stretch(script, &script->origins, next);
        is_line_mapped = true;
        if (cursor_has_more(&mappings) && cursor_byte(&mappings) == ';') {
            line++;
            fields[0] = is_line_mapped = false;
        }
    }
    if (mappings.failed)
        vector_free(&script->origins);
    else if ((line += is_line_mapped) < script->lines.count)
        stackring_v8_add_stretch(script, &script->origins,
                                 (struct stretch){script->lines.items[line].start});
}

/* Empty unless it is a string. */
static const char *text_of(struct json_object *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

static void read_sources(struct script *script, struct json_object *map, const char *base,
                         word_vector *sources)
{
    struct json_object *list = json_object_object_get(map, "sources");
    const char *root = text_of(json_object_object_get(map, "sourceRoot"));
    const char *slash = *root && root[strlen(root) - 1] != '/' ? "/" : "";
    size_t count = json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
    char url[SR_MAX_NAME], path[SR_MAX_NAME];

    for (size_t i = 0; i < count && i < MOST_SOURCES; i++) {
        const char *name = text_of(json_object_array_get_idx(list, i));

        snprintf(url, sizeof url, "%s%s%s", root, slash, name);
        stackring_v8_resolve_url(url, base, path);
        script->is_out_of_memory |=
            !vector_push(sources, *name ? stackring_v8_add_name(script, path) : 0);
    }
}

/* Each value costs the parser about 100 bytes, and the largest bundles have 100,000 names. */
static bool has_few_values(const byte_vector *text)
{
    size_t values = 0;
    bool is_in_string = false;

    for (size_t i = 0; i < text->count; i++) {
        uint8_t byte = text->items[i];

        is_in_string ^= byte == '"';
        i += is_in_string && byte == '\\';
        values += is_in_string ? 0 : byte == ',' ? 1 : byte == '{' || byte == '[' ? 8 : 0;
    }
    return values <= MOST_VALUES;
}

void stackring_v8_read_source_map(struct script *script, const byte_vector *text, const char *path)
{
    /* A byte order mark, or a line against inclusion as a script, may come first. */
    const char *start = memchr(text->items, '{', text->count);
    struct json_tokener *parser = start && has_few_values(text) ? json_tokener_new() : NULL;

    if (!parser)
        return;

    struct json_object *map = json_tokener_parse_ex(
        parser, start, (int)(text->count - (size_t)(start - (const char *)text->items)));
    const char *mappings = text_of(json_object_object_get(map, "mappings"));
    word_vector sources = {0};

    json_tokener_free(parser);
    read_sources(script, map, path, &sources);
    read_mappings(script, cursor_over(mappings, strlen(mappings)), &sources);
    vector_free(&sources);
    json_object_put(map);
}
