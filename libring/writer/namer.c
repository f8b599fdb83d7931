#include "libring/writer/namer.h"

#include "base/interner.h"
#include "base/minmax.h"

struct told_symbol {
    struct range range;
    uint64_t name_hash; /* 0 for none */
};

struct told {
    struct map addresses; /* that have been dealt with: 1 more than `changes` was then */
    uint64_t changes;     /* symbols of the incoming stream that may have renamed one of those */
    uint64_t unnamed_from, unnamed_to; /* bounds of those that have had no name, but for 0 */
    struct range_set symbols, function_ranges;
    struct interner strings;
};

static void free_told(void *value)
{
    struct told *told = value;

    if (!told)
        return;
    stackring_map_free(&told->addresses, NULL);
    stackring_ranges_free(&told->symbols, free);
    stackring_ranges_free(&told->function_ranges, free);
    stackring_interner_free(&told->strings);
    free(told);
}

static struct told *told_of(struct map *map, uint64_t id)
{
    return stackring_map_get_or_add(map, id, sizeof(struct told));
}

static bool put(struct namer *namer)
{
    const struct stackring_record *record = stackring_encoded(&namer->encoder);

    return record && namer->outlet.put(namer->outlet.context, record);
}

/* A reader in another language may have no demangler. */
static void encode_name(struct encoder *encoder, const struct stackring_frame *frame,
                        const char *name)
{
    char buffer[MAX_DEMANGLED];

    if (!name || strnlen(name, MAX_SYMBOL_NAME + 1) > MAX_SYMBOL_NAME)
        return;
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_NAME, name);
    if (!frame_is_managed(frame) && stackring_demangle(name, buffer) == buffer)
        stackring_encode_text(encoder, STACKRING_ATTRIBUTE_DEMANGLED, buffer);
}

static bool tell_function_range(struct namer *namer, struct told *told, uint16_t module,
                                struct range range)
{
    const struct range *known = stackring_ranges_find(&told->function_ranges, range);
    struct stackring_function_range head = {
        .module = module, .address = range.start, .size = range.size};

    if (known && known->start == range.start && known->size == range.size)
        return true;

    struct range *copy = malloc(sizeof *copy);

    if (!copy)
        return false;
    if (known)
        stackring_map_free(&told->addresses, NULL);
    *copy = range;
    stackring_encode_head(&namer->encoder, STACKRING_RECORD_FUNCTION_RANGE, &head, sizeof head);
    return stackring_ranges_replace(&told->function_ranges, copy) && put(namer);
}

static bool tell_function(struct namer *namer, struct told *told,
                          const struct stackring_sample *sample,
                          const struct stackring_frame *frame)
{
    uint64_t address = stackring_frame_lookup_address(frame);
    const struct told_symbol *known = ranges_at(&told->symbols, address);
    struct function function = {0};

    if (namer->names != STACKRING_NAMES_NONE ||
        stackring_reader_symbol(namer->finder->reader, sample, frame))
        function = stackring_find_function(namer->finder, sample, frame);
    else
        function.range = kept_function_range(namer->finder, frame);
    if (frame->module && !function.name && function.range.size &&
        !tell_function_range(namer, told, frame->module, function.range))
        return false;
    if (!function.name && address) {
        told->unnamed_from = MIN(told->unnamed_from ?: address, address);
        told->unnamed_to = MAX(told->unnamed_to, address);
    }
    if (frame->module && !function.name && namer->names == STACKRING_NAMES_NONE)
        return true;

    uint64_t hash =
        function.name ? stackring_map_hash(function.name, strlen(function.name)) | 1 : 0;

    if (hash == (known ? known->name_hash : 0))
        return true;
    /* A symbol without a name takes back one that has been replaced. */
    if (!function.name)
        function.range = known->range;

    struct stackring_symbol head = {.module = frame->module,
                                    .address = function.range.start,
                                    .size = function.range.size,
                                    .process = frame->module ? 0 : sample->process};
    struct told_symbol *symbol = malloc(sizeof *symbol);

    if (!symbol)
        return false;
    if (stackring_ranges_find(&told->symbols, function.range))
        stackring_map_free(&told->addresses, NULL);
    *symbol = (struct told_symbol){function.range, hash};
    stackring_encode_head(&namer->encoder, STACKRING_RECORD_SYMBOL, &head, sizeof head);
    encode_name(&namer->encoder, frame, function.name);
    return stackring_ranges_replace(&told->symbols, &symbol->range) && put(namer);
}

static bool tell_string(struct namer *namer, struct told *told, const struct stackring_frame *frame,
                        const char *text, uint32_t *id)
{
    size_t before = told->strings.entries.count;
    int index = text ? stackring_intern(&told->strings, text, strlen(text)) : -1;
    struct stackring_string head = {.module = frame->module, .id = *id = (uint32_t)(index + 1)};

    if (index < 0 || (size_t)index < before)
        return !text || index >= 0;
    stackring_encode_head(&namer->encoder, STACKRING_RECORD_STRING, &head, sizeof head);
    encode_name(&namer->encoder, frame, text);
    return put(namer);
}

static bool tell_lines(struct namer *namer, struct told *told,
                       const struct stackring_sample *sample, const struct stackring_frame *frame)
{
    static const enum lines_effort efforts[] = {[STACKRING_NAMES_FUNCTIONS] = LINES_IF_FLEETING,
                                                [STACKRING_NAMES_ALL] = LINES_ANYWHERE,
                                                [STACKRING_NAMES_NONE] = LINES_IN_STREAM};
    struct stackring_source head = {.module = frame->module,
                                    .address = stackring_frame_lookup_address(frame)};
    const struct told_symbol *symbol = ranges_at(&told->symbols, head.address);
    struct stackring_line encoded[STACKRING_MAX_LINES];
    uint32_t starts[STACKRING_MAX_LINES], any_start = 0;
    struct source_lines lines;
    char path[PATH_MAX];

    stackring_find_lines(namer->finder, sample, frame, efforts[namer->names], &lines);
    if (!symbol && namer->names != STACKRING_NAMES_NONE &&
        (!lines.count || !lines.items[lines.count - 1].function))
        stackring_finder_miss(namer->finder, frame);
    /* Code such as _start has no line. Saying so spares a reader the search for the file. */
    if (lines.count == 0 && lines.is_final && symbol && symbol->name_hash)
        lines.items[lines.count++] = (struct source_line){0};
    if (lines.count == 0)
        return true;
    if (symbol && symbol->name_hash)
        lines.items[lines.count - 1].function = NULL;
    for (size_t i = 0; i < lines.count; i++) {
        const struct source_line *line = &lines.items[i];

        encoded[i] = (struct stackring_line){.line = line->line};
        any_start |= starts[i] = line->start_line;
        if (!tell_string(namer, told, frame, line->function, &encoded[i].function) ||
            !tell_string(namer, told, frame, source_path(line, path), &encoded[i].file))
            return false;
    }
    stackring_encode_head(&namer->encoder, STACKRING_RECORD_SOURCE, &head, sizeof head);
    stackring_encode_attribute(&namer->encoder, STACKRING_ATTRIBUTE_LINES, encoded,
                               lines.count * sizeof *encoded);
    stackring_encode_attribute(&namer->encoder, STACKRING_ATTRIBUTE_START_LINES, starts,
                               any_start ? lines.count * sizeof *starts : 0);
    if (lines.is_approximate)
        stackring_encode_attribute(&namer->encoder, STACKRING_ATTRIBUTE_APPROXIMATE, "\1", 1);
    return put(namer);
}

static bool cover_frame(struct namer *namer, const struct stackring_sample *sample,
                        const struct stackring_frame *frame)
{
    uint64_t address = stackring_frame_lookup_address(frame);
    struct told *told;

    if (!frame->module)
        return frame->kind != STACKRING_FRAME_JIT ||
               ((told = told_of(&namer->processes, sample->process)) &&
                tell_function(namer, told, sample, frame));
    told = told_of(&namer->modules, frame->module);
    if (!told)
        return false;

    uint64_t dealt_with = map_get_number(&told->addresses, address);

    return dealt_with == told->changes + 1 ||
           (tell_function(namer, told, sample, frame) &&
            (dealt_with || tell_lines(namer, told, sample, frame)) &&
            stackring_map_put_number(&told->addresses, address, told->changes + 1));
}

void stackring_namer_note_range(struct namer *namer, uint16_t module, struct range range)
{
    struct told *told = map_get(&namer->modules, module);

    if (told && range_is_valid(range) &&
        ((range.start <= told->unnamed_to && range.start + range.size > told->unnamed_from) ||
         range.start == 0 || stackring_ranges_find(&told->symbols, range)))
        told->changes++;
}

bool stackring_namer_cover(struct namer *namer, const struct stackring_sample *sample)
{
    struct stackring_frames frames = stackring_sample_frames(sample);
    struct stackring_frame frame;

    while (stackring_frames_next(&frames, &frame))
        if (!cover_frame(namer, sample, &frame))
            return false;
    return !namer->finder->out_of_memory;
}

void stackring_namer_choose(struct namer *namer, enum stackring_names names)
{
    namer->names = names;
    map_for_each (entry, &namer->modules)
        stackring_map_free(&((struct told *)entry->value)->addresses, NULL);
}

void stackring_namer_retire(struct namer *namer, uint16_t type, uint64_t id)
{
    if (type == STACKRING_RECORD_MODULE)
        free_told(stackring_map_remove(&namer->modules, id));
    if (type == STACKRING_RECORD_PROCESS)
        free_told(stackring_map_remove(&namer->processes, id));
}

void stackring_namer_forget(struct namer *namer)
{
    stackring_map_free(&namer->modules, free_told);
    stackring_map_free(&namer->processes, free_told);
    vector_free(&namer->encoder.bytes);
}
