/*
 * V8 keeps a position as an offset into a script's source, in UTF-16 units. What turns that into a
 * file, a line and a class is worked out once for each script.
 */
#pragma once

#include "runtimes/v8/heap.h"

/* From `start` on, the source belongs to something: see `struct script`. */
struct stretch {
    uint32_t start;
    uint32_t name; /* an offset into the script's names, or 0 for nothing */
    uint32_t line;
};

typedef VECTOR(struct stretch) stretch_vector;

struct script {
    uint32_t path;
    int32_t first_line; /* how many lines come before the source, as in a page that holds it */
    VECTOR(char) names;
    VECTOR(struct line_start { uint32_t start; }) lines;
    stretch_vector classes; /* whose body that is, outside of any brackets within it */
    stretch_vector origins; /* the file and line that its source map gives */
    bool is_out_of_memory;
};

struct location {
    const char *file;
    uint32_t line;
};

/* Hands out a source one character at a time, and notes where its lines start. */
struct source_reader {
    struct memory *memory;
    struct script *script;
    struct sr_text text;
    uint32_t position, length; /* the first is that of `next` */
    uint32_t next;             /* END_OF_SOURCE at the end, and where it cannot be read */
    bool has_failed;
    size_t at, count;
    uint16_t buffer[8192];
};

enum {
    END_OF_SOURCE = UINT16_MAX + 1
};

/*
 * scripts.c. `hash` is from v8_hash_script(). NULL if the script cannot be read. The result lasts
 * until stackring_v8_scripts_trim().
 */
const struct script *stackring_v8_script(const struct heap *heap, uint64_t object, uint64_t hash);
void stackring_v8_scripts_trim(struct v8_file *file);
void stackring_v8_scripts_free(struct v8_file *file);

/* Forgets where a process had its scripts. What is known of them stays, for later runs. */
void stackring_v8_scripts_forget(struct v8_file *file, uint64_t process);

struct location stackring_v8_locate(const struct script *script, uint32_t position);

/* The class in whose body a function starts; empty if there is none. */
const char *stackring_v8_class_at(const struct script *script, uint32_t position);

/* Returns the offset of a copy among the script's names. */
uint32_t stackring_v8_add_name(struct script *script, const char *name);

/* Adds a stretch, unless it is like the last. One that starts too early is left out. */
void stackring_v8_add_stretch(struct script *script, stretch_vector *stretches,
                              struct stretch next);

void stackring_v8_refill(struct source_reader *reader);

static inline bool is_line_end(uint32_t character)
{
    return character == '\n' || character == '\r' || character >> 1 == 0x2028 >> 1;
}

/* Returns `next`, and moves on. */
static inline uint32_t source_take(struct source_reader *reader)
{
    uint32_t character = reader->next;

    if (character == END_OF_SOURCE)
        return character;
    reader->position++;
    if (reader->at == reader->count)
        stackring_v8_refill(reader);
    reader->next = reader->at < reader->count ? reader->buffer[reader->at++] : END_OF_SOURCE;
    if (is_line_end(character) && (character != '\r' || reader->next != '\n'))
        reader->script->is_out_of_memory |=
            !vector_push(&reader->script->lines, (struct line_start){reader->position});
    return character;
}

/* classes.c. Reads the source to its end, and fills in the script's `classes`. */
void stackring_v8_find_classes(struct source_reader *reader);

/* source_map.c. Fills in `origins`, given the lines. `path` is that of the map. */
void stackring_v8_read_source_map(struct script *script, const byte_vector *text, const char *path);

/* Replaces a data: URL with what its base64 holds. */
void stackring_v8_decode_data_url(byte_vector *bytes);

/* Resolves a URL against the path of the file that has it. One of another scheme stays as it is. */
void stackring_v8_resolve_url(const char *url, const char *base, char path[SR_MAX_NAME]);
