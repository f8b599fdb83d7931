#include "libring/report/firefox/tables.h"

#include "base/minmax.h"
#include "libring/report/labels.h"
#include "libring/report/unnamed.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_CATEGORIES = 255, /* the profiler keeps a stack's category in a byte */
    MARKER_CATEGORY = 1,
};

/* The categories of languages follow these. shared.c has the colours, in this order. */
static const char *const fixed_categories[FIXED_CATEGORIES] = {"other", "truncated", "native",
                                                               "kernel"};

static int32_t intern(struct firefox_tables *tables, struct interner *table, const void *bytes,
                      size_t size)
{
    int id = stackring_intern(table, bytes, size);

    tables->out_of_memory |= id < 0;
    return MAX(id, 0);
}

int32_t stackring_firefox_string(struct firefox_tables *tables, const char *text)
{
    return intern(tables, &tables->strings, text, strlen(text));
}

static int32_t category_of(struct firefox_tables *tables, const char *name)
{
    if (tables->categories.entries.count < MAX_CATEGORIES)
        return intern(tables, &tables->categories, name, strlen(name));
    return MAX(stackring_interned_id(&tables->categories, name, strlen(name)), OTHER_CATEGORY);
}

static int32_t library_of(struct firefox_tables *tables, const struct profile_mapping *mapping)
{
    const char *path = profile_text(tables->profile, mapping->path);
    struct firefox_library library = {mapping->path, mapping->gnu_build_id,
                                      stackring_firefox_string(tables, basename(path))};

    return intern(tables, &tables->libraries, &library, sizeof library);
}

/*
 * The profiler counts from a file's first segment, and a capture has only the executable ones. The
 * first is at 0, or for a program with a fixed address at a multiple of 2 MiB.
 */
static int32_t relative_address(const struct profile_mapping *mapping, uint64_t address)
{
    uint64_t relative = address - ((mapping->start - mapping->offset) & -(UINT64_C(2) << 20));

    return relative <= INT32_MAX ? (int32_t)relative : NO_INDEX;
}

/* The profile does not say where a function starts, so its lowest sampled address stands for it. */
static int32_t symbol_of(struct firefox_tables *tables, int32_t library, const char *name,
                         int32_t address)
{
    struct firefox_symbol symbol = {library, stackring_firefox_string(tables, name)};
    int32_t id = intern(tables, &tables->symbols, &symbol, sizeof symbol);

    if ((size_t)id == tables->symbol_addresses.count)
        tables->out_of_memory |= !vector_push(&tables->symbol_addresses, INT32_MAX);
    if (!tables->out_of_memory && address != NO_INDEX)
        tables->symbol_addresses.items[id] = MIN(tables->symbol_addresses.items[id], address);
    return id;
}

static int32_t line_of(uint32_t line)
{
    return line && line <= INT32_MAX ? (int32_t)line : NO_INDEX;
}

static void push_frame(struct firefox_tables *tables, struct firefox_frame frame,
                       struct firefox_function function, const char *name, const char *file)
{
    int32_t filename = *file ? stackring_firefox_string(tables, file) : NO_INDEX;

    function.name = stackring_firefox_string(tables, name);
    function.source =
        *file ? intern(tables, &tables->sources, &filename, sizeof filename) : NO_INDEX;
    frame.function = intern(tables, &tables->functions, &function, sizeof function);
    tables->out_of_memory |= !vector_push(&tables->frames, frame);
}

static const char *language_of(const struct profile *profile, const struct placed_frame *placed,
                               const struct profile_mapping *mapping)
{
    if (placed->kind == FRAME_MARKER)
        return fixed_categories[MARKER_CATEGORY];
    if (mapping && mapping->language)
        return profile_text(profile, mapping->language);
    return stackring_frame_kind_name(placed->kind) ?: fixed_categories[OTHER_CATEGORY];
}

static void add_placed(struct firefox_tables *tables, size_t id)
{
    const struct profile *profile = tables->profile;
    size_t lines;
    const struct placed_frame *placed = profile_placed(profile, id, &lines);
    const struct profile_mapping *mapping =
        placed->mapping ? interned_bytes(&profile->mappings, placed->mapping - 1) : NULL;
    const char *language = language_of(profile, placed, mapping);
    bool is_native =
        placed->kind == STACKRING_FRAME_NATIVE || placed->kind == STACKRING_FRAME_KERNEL;
    struct firefox_frame frame = {
        0, NO_INDEX, NO_INDEX, NO_INDEX, NO_INDEX, 0, category_of(tables, language)};
    struct firefox_function function = {.line = NO_INDEX, .is_added = placed->kind == FRAME_MARKER};
    char unnamed[UNNAMED_SIZE];

    if (mapping && (placed->address || placed->kind != STACKRING_FRAME_MANAGED))
        snprintf(unnamed, sizeof unnamed, "%.255s+0x%" PRIx64,
                 basename(profile_text(profile, mapping->path)), placed->address);
    else
        snprintf(unnamed, sizeof unnamed, "[unknown %.255s]", language);
    if (mapping && is_native) {
        const char *name =
            lines ? profile_text(profile,
                                 profile_function(profile, placed->lines[lines - 1].function)->name)
                  : unnamed;

        frame.library = library_of(tables, mapping);
        frame.address = relative_address(mapping, placed->address);
        frame.symbol = symbol_of(tables, frame.library, name, frame.address);
    }
    function.library = frame.library;
    function.is_managed = !is_native && !function.is_added;
    tables->has_managed |= function.is_managed;
    tables->out_of_memory |=
        !vector_push(&tables->ranges,
                     (struct frame_range){(uint32_t)tables->frames.count, (uint32_t)MAX(lines, 1)});
    if (!lines)
        push_frame(tables, frame, function, unnamed, "");
    for (; lines--; frame.inline_depth++) {
        const struct profile_function *source =
            profile_function(profile, placed->lines[lines].function);

        frame.line = line_of(placed->lines[lines].line);
        function.line = line_of(source->start_line);
        push_frame(tables, frame, function, profile_text(profile, source->name),
                   profile_text(profile, source->file));
    }
}

static int32_t stack_of(struct firefox_tables *tables, int32_t prefix, uint32_t frame)
{
    uint64_t key = (uint64_t)(uint32_t)prefix << 32 | frame;
    uintptr_t known = map_get_number(&tables->stack_ids, key);

    if (known)
        return (int32_t)(known - 1);
    tables->out_of_memory |=
        tables->stacks.count == INT32_MAX ||
        !vector_push(&tables->stacks, (struct firefox_stack){prefix, (int32_t)frame}) ||
        !stackring_map_put_number(&tables->stack_ids, key, tables->stacks.count);
    return (int32_t)tables->stacks.count - 1;
}

/* Adds a frame that stands for labels, which a sample cannot have in this format. */
static int32_t stack_with(struct firefox_tables *tables, int32_t prefix, const char *name)
{
    uint64_t key = (uint64_t)stackring_firefox_string(tables, name);
    uintptr_t known = map_get_number(&tables->added_frames, key);

    if (!known) {
        push_frame(
            tables, (struct firefox_frame){0, NO_INDEX, NO_INDEX, NO_INDEX, NO_INDEX},
            (struct firefox_function){.library = NO_INDEX, .line = NO_INDEX, .is_added = true},
            name, "");
        known = tables->frames.count;
        tables->out_of_memory =
            tables->out_of_memory || !stackring_map_put_number(&tables->added_frames, key, known);
    }
    return stack_of(tables, prefix, (uint32_t)known - 1);
}

/* The frames are those that "folded" has: a target's labels at the root, and a state as the leaf.
 */
static int32_t add_row(struct firefox_tables *tables, size_t row)
{
    const struct profile *profile = tables->profile;
    size_t depth, count, length = 0, of_target = profile_context(profile, row)->target_labels;
    const uint32_t *frames = profile_stack(profile, profile_row(profile, row)->stack, &depth);
    const struct profile_label *labels = profile_labels(profile, row, &count);
    char name[LABEL_FRAME_SIZE * TEXT_GROWTH];
    int32_t stack = NO_INDEX;

    for (size_t i = 0; i < of_target && length < sizeof name; i++)
        length +=
            (size_t)snprintf(name + length, sizeof name - length, "%c%s=%s%s", i ? ',' : '[',
                             profile_text(profile, labels[i].key),
                             profile_text(profile, labels[i].value), i + 1 < of_target ? "" : "]");
    if (of_target)
        stack = stack_with(tables, stack, name);
    while (depth--) {
        struct frame_range range = tables->ranges.items[frames[depth]];

        for (uint32_t i = 0; i < range.count; i++)
            stack = stack_of(tables, stack, range.first + i);
    }
    for (size_t i = of_target; i < count; i++) {
        const char *value = profile_text(profile, labels[i].value);

        if (strcmp(profile_text(profile, labels[i].key), "state") == 0 &&
            (strcmp(value, "preempted") == 0 || strcmp(value, "unclassified") == 0)) {
            snprintf(name, sizeof name, "[%s]", value);
            stack = stack_with(tables, stack, name);
        }
    }
    return stack;
}

void stackring_firefox_fill(struct firefox_tables *tables)
{
    const struct profile *profile = tables->profile;

    for (size_t i = 0; i < ARRAY_SIZE(fixed_categories); i++)
        category_of(tables, fixed_categories[i]);
    for (size_t id = 0; id < profile->frames.entries.count && !tables->out_of_memory; id++)
        add_placed(tables, id);
    for (size_t row = 0; row < profile->counts.count && !tables->out_of_memory; row++) {
        int32_t stack = profile->counts.items[row] ? add_row(tables, row) : NO_INDEX;

        tables->out_of_memory |= !vector_push(&tables->row_stacks, stack);
    }
    stackring_map_free(&tables->stack_ids, NULL);
}

void stackring_firefox_free(struct firefox_tables *tables)
{
    struct interner *interners[] = {&tables->strings, &tables->categories, &tables->libraries,
                                    &tables->sources, &tables->functions,  &tables->symbols};

    for (size_t i = 0; i < ARRAY_SIZE(interners); i++)
        stackring_interner_free(interners[i]);
    stackring_map_free(&tables->added_frames, NULL);
    stackring_map_free(&tables->stack_ids, NULL);
    vector_free(&tables->symbol_addresses);
    vector_free(&tables->frames);
    vector_free(&tables->ranges);
    vector_free(&tables->stacks);
    vector_free(&tables->row_stacks);
}
