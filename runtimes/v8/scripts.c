#include "runtimes/v8/scripts.h"

#include "base/minmax.h"
#include "base/text.h"

enum {
    LARGEST_SOURCE = 15 << 20, /* in bytes: it is read twice, and so must fit a sample's reads */
    LARGEST_MAP = 32 << 20,
    MOST_BYTES = 16 << 20, /* for all scripts. Past that, all are forgotten. */
    BYTES_PER_ENTRY = 256,
};

uint32_t stackring_v8_add_name(struct script *script, const char *name)
{
    size_t offset = script->names.count;

    if (offset < MOST_BYTES && vector_append(&script->names, name, strlen(name) + 1))
        return (uint32_t)offset;
    script->is_out_of_memory |= offset < MOST_BYTES;
    return 0;
}

void stackring_v8_add_stretch(struct script *script, stretch_vector *stretches, struct stretch next)
{
    struct stretch last = stretches->count ? *vector_last(stretches) : (struct stretch){0};

    if (next.start >= last.start && (next.name != last.name || next.line != last.line) &&
        stretches->count < MOST_BYTES / sizeof next)
        script->is_out_of_memory |= !vector_push(stretches, next);
}

static struct stretch stretch_at(const stretch_vector *stretches, uint32_t position)
{
    size_t rank = vector_rank(stretches, start, position);

    return rank ? stretches->items[rank - 1] : (struct stretch){0};
}

struct location stackring_v8_locate(const struct script *script, uint32_t position)
{
    struct stretch origin = stretch_at(&script->origins, position);
    int64_t line = (int64_t)vector_rank(&script->lines, start, position) + script->first_line;

    if (origin.name)
        return (struct location){script->names.items + origin.name, origin.line};
    return (struct location){script->names.items + script->path,
                             script->lines.count && line > 0 ? (uint32_t)line : 0};
}

const char *stackring_v8_class_at(const struct script *script, uint32_t position)
{
    return script->names.items + stretch_at(&script->classes, position).name;
}

/* Reads the characters from `position` on, as far as the buffer goes. */
void stackring_v8_refill(struct source_reader *reader)
{
    size_t count = MIN(reader->length - reader->position, ARRAY_SIZE(reader->buffer));
    size_t width = reader->text.width;
    uint8_t narrow[ARRAY_SIZE(reader->buffer)];

    reader->has_failed |=
        !memory_read(reader->memory, reader->text.address + reader->position * width,
                     width == 1 ? narrow : (void *)reader->buffer, count * width);
    reader->at = 0;
    reader->count = reader->has_failed ? 0 : count;
    for (size_t i = 0; width == 1 && i < reader->count; i++)
        reader->buffer[i] = narrow[i];
}

/* What tells a source from another; and the same for its ASCII alone, which its file has too. */
struct digests {
    uint64_t whole, ascii;
};

static uint64_t add_ascii(uint64_t digest, uint32_t character)
{
    return character < 0x80 ? digest * 31 + character : digest;
}

static struct digests digest_source(struct source_reader *reader)
{
    struct digests digests = {0};

    for (; stackring_v8_refill(reader), reader->count;
         reader->position += (uint32_t)reader->count) {
        digests.whole =
            sr_mix(digests.whole, stackring_map_hash(reader->buffer, 2 * reader->count));
        for (size_t i = 0; i < reader->count; i++)
            digests.ascii = add_ascii(digests.ascii, reader->buffer[i]);
    }
    reader->position = 0;
    return digests;
}

/* A script that has been built again since it was loaded has a map that does not fit. */
static bool is_on_disk(const struct heap *heap, const char *path, uint64_t ascii)
{
    byte_vector file = {0};
    uint64_t digest = 0;
    bool is_read = heap->memory->read_file(heap->memory, path, 4 * LARGEST_SOURCE, &file);

    vector_for_each (byte, &file)
        digest = add_ascii(digest, *byte);
    vector_free(&file);
    return is_read && digest == ascii;
}

/* The map is where the script's last comment says, or else has the script's name and ".map". */
static void load_map(const struct heap *heap, uint64_t object, const char *script_path,
                     uint64_t ascii, byte_vector *map, char path[SR_MAX_NAME])
{
    uint64_t comment = heap_field(heap, object, heap->layout->script_map_url);
    char url[SR_MAX_NAME];
    struct sr_text text;

    if (stackring_v8_text(heap, comment, url) && starts_with(url, "data:")) {
        snprintf(path, SR_MAX_NAME, "%s", script_path);
        if (stackring_v8_characters(heap, comment, &text) && text.width == 1 &&
            text.size <= LARGEST_SOURCE && vector_reserve(map, text.size) &&
            memory_read(heap->memory, text.address, map->items, map->count = text.size))
            stackring_v8_decode_data_url(map);
        else
            map->count = 0;
        return;
    }
    if (*url)
        stackring_v8_resolve_url(url, script_path, path);
    else
        snprintf(path, SR_MAX_NAME, "%.*s.map", SR_MAX_NAME - 8, script_path);
    if (*script_path == '/' && *path == '/' && heap->memory->read_file &&
        heap->memory->read_file(heap->memory, path, LARGEST_MAP, map) &&
        !is_on_disk(heap, script_path, ascii))
        map->count = 0;
}

static void free_script(void *value)
{
    struct script *script = value;

    vector_free(&script->names);
    vector_free(&script->lines);
    vector_free(&script->classes);
    vector_free(&script->origins);
    free(script);
}

static size_t bytes_of(const struct script *script)
{
    return BYTES_PER_ENTRY + script->names.capacity + script->lines.capacity * sizeof(uint32_t) +
           (script->classes.capacity + script->origins.capacity) * sizeof(struct stretch);
}

/* A source that is missing or too large gives a script without lines. */
static struct script *study(struct source_reader *reader, const char *path, int32_t first_line)
{
    struct script *script = reader->script = calloc(1, sizeof *script);

    if (!script)
        return NULL;
    script->first_line = first_line;
    stackring_v8_add_name(script, "");
    script->path = stackring_v8_add_name(script, path);
    if (!reader->length)
        return script;
    script->is_out_of_memory |= !vector_push(&script->lines, (struct line_start){0});
    stackring_v8_refill(reader);
    reader->next = reader->count ? reader->buffer[reader->at++] : END_OF_SOURCE;
    stackring_v8_find_classes(reader);
    return script;
}

/* Whether the collector has left the source where it was while that was being read. */
static bool has_stayed(const struct heap *heap, uint64_t object, const struct sr_text *before)
{
    struct sr_text now;

    memory_refresh(heap->memory, 0, SIZE_MAX);
    return !before->size ||
           (stackring_v8_characters(heap, heap_field(heap, object, heap->layout->script_source),
                                    &now) &&
            now.address == before->address);
}

/* Processes that run the same script share what is known of it. */
static struct script *find_by_contents(const struct heap *heap, uint64_t object,
                                       struct source_reader *reader, const char *path)
{
    int32_t first_line = v8_smi(heap_field(heap, object, heap->layout->script_line));
    struct digests digests = digest_source(reader);
    char map_path[SR_MAX_NAME];
    byte_vector map = {0};

    load_map(heap, object, path, digests.ascii, &map, map_path);

    uint64_t parts[] = {digests.whole, (uint64_t)first_line, stackring_map_hash(path, strlen(path)),
                        map.count ? stackring_map_hash(map.items, map.count) : 0};
    uint64_t key = stackring_map_hash(parts, sizeof parts);
    struct script *known = map_get(&heap->file->scripts, key);
    struct script *script = known ?: study(reader, path, first_line);

    if (script && !known && map.count)
        stackring_v8_read_source_map(script, &map, map_path);
    vector_free(&map);

    bool is_whole = script && !script->is_out_of_memory && !reader->has_failed &&
                    has_stayed(heap, object, &reader->text);

    if (known || !script)
        return is_whole ? known : NULL;
    if (!is_whole || !map_put(&heap->file->scripts, key, script)) {
        free_script(script);
        return NULL;
    }
    heap->file->script_bytes += bytes_of(script);
    return script;
}

static void free_ids(void *ids)
{
    if (ids)
        stackring_map_free(ids, NULL);
    free(ids);
}

static void remember(const struct heap *heap, uint64_t key, struct script *script)
{
    struct map *ids = stackring_map_get_or_add(&heap->file->script_ids, heap->process, sizeof *ids);

    if (ids && map_put(ids, key, script))
        heap->file->script_bytes += BYTES_PER_ENTRY;
}

const struct script *stackring_v8_script(const struct heap *heap, uint64_t object, uint64_t hash)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t id = heap_field(heap, object, layout->script_id);
    uint64_t parts[] = {heap->thread, object, hash};
    uint64_t key = stackring_map_hash(parts, sizeof parts);
    const struct map *ids = map_get(&heap->file->script_ids, heap->process);
    struct script *script = ids ? map_get(ids, key) : NULL;

    if (script || heap_type(heap, object) != layout->types.script)
        return script;

    uint64_t source = heap_field(heap, object, layout->script_source);
    uint64_t name = heap_field(heap, object, layout->script_name);
    struct source_reader reader = {heap->memory};
    char url[SR_MAX_NAME], path[SR_MAX_NAME];

    /* Either may be on the move. */
    if (heap_type(heap, source) == UINT16_MAX || heap_type(heap, name) == UINT16_MAX)
        return NULL;
    if (!stackring_v8_text(heap, heap_field(heap, object, layout->script_url), url) || !*url)
        stackring_v8_text(heap, name, url);
    if (starts_with(url, "file:"))
        stackring_v8_resolve_url(url, "", path);
    else
        snprintf(path, sizeof path, "%s", url);
    if (!stackring_v8_characters(heap, source, &reader.text) || reader.text.size > LARGEST_SOURCE)
        reader.text = (struct sr_text){.width = 1};
    reader.length = reader.text.size / reader.text.width;
    script = find_by_contents(heap, object, &reader, path);
    if (heap_field_now(heap, object, layout->script_id) != id ||
        heap_field(heap, object, layout->script_name) != name)
        return NULL;
    if (script)
        remember(heap, key, script);
    return script;
}

void stackring_v8_scripts_forget(struct v8_file *file, uint64_t process)
{
    struct map *ids = stackring_map_remove(&file->script_ids, process);

    file->script_bytes -= ids ? ids->count * BYTES_PER_ENTRY : 0;
    free_ids(ids);
}

void stackring_v8_scripts_free(struct v8_file *file)
{
    stackring_map_free(&file->scripts, free_script);
    stackring_map_free(&file->script_ids, free_ids);
    file->script_bytes = 0;
}

void stackring_v8_scripts_trim(struct v8_file *file)
{
    if (file->script_bytes > MOST_BYTES && file->scripts.count > 1)
        stackring_v8_scripts_free(file);
}
