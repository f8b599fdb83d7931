#include "libring/report/profile.h"

#include "base/minmax.h"
#include "libring/elf/elf.h"
#include "libring/report/labels.h"
#include "libring/report/unnamed.h"
#include "libring/stream/definitions.h"
#include "libring/stream/record.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

uint32_t stackring_profile_intern(struct profile *profile, struct interner *table,
                                  const void *bytes, size_t size)
{
    int id = (profile->is_full ? stackring_interned_id(table, bytes, size)
                               : stackring_intern(table, bytes, size));

    profile->has_missed |= id == -ENOENT;
    profile->out_of_memory |= id == -ENOMEM;
    return (uint32_t)MAX(id, 0);
}

uint32_t stackring_profile_string(struct profile *profile, const char *text)
{
    static const enum text_style styles[] = {[PROFILE_NAMES] = TEXT_FOLDED,
                                             [PROFILE_SOURCES] = TEXT_UTF8,
                                             [PROFILE_THREADS] = TEXT_TERMINAL,
                                             [PROFILE_ADDRESSES] = TEXT_UTF8};

    if (!profile->strings.entries.count)
        stackring_profile_intern(profile, &profile->strings, "", 0);
    if (!text)
        return 0;

    size_t length = stackring_text_plain_length(text);

    if (!text[length])
        return stackring_profile_intern(profile, &profile->strings, text, length);

    char *safe = stackring_text_copy(text, styles[profile->detail]);
    uint32_t id =
        safe ? stackring_profile_intern(profile, &profile->strings, safe, strlen(safe)) : 0;

    profile->out_of_memory |= !safe;
    free(safe);
    return id;
}

static uint32_t hex_of(struct profile *profile, const void *record, uint16_t attribute)
{
    char hex[2 * MAX_BUILD_ID + 1];
    size_t size;
    const void *bytes = stackring_record_attribute(record, attribute, &size);

    return stackring_profile_string(profile,
                                    stackring_text_hex(bytes, MIN(size, MAX_BUILD_ID), hex));
}

/* `location` is NULL for a frame that the profile adds itself. */
static uint32_t add_frame(struct profile *profile, const void *frame, size_t size,
                          const struct stackring_location *location)
{
    struct frame_origin origin = {0};
    uint8_t bytes[sizeof(struct source_frame) + sizeof origin];

    _Static_assert(sizeof(struct named_frame) <= sizeof(struct source_frame), "either one fits");
    if (!profile->has_origins)
        return stackring_profile_intern(profile, &profile->frames, frame, size);
    if (location && location->frame.kind == STACKRING_FRAME_NATIVE && location->module)
        origin = (struct frame_origin){
            stackring_profile_string(profile, basename(location->module)),
            stackring_profile_string(profile, location->build_id ?: location->file_hash),
            location->inlined, !location->function, location->file != NULL};
    origin.may_be_clone = location && may_be_clone(location);
    memcpy(mempcpy(bytes, frame, size), &origin, sizeof origin);
    return stackring_profile_intern(profile, &profile->frames, bytes, size + sizeof origin);
}

static uint32_t add_named(struct profile *profile, const char *name,
                          const struct stackring_location *location, unsigned added_kind)
{
    struct named_frame frame = {stackring_profile_string(profile, name)};

    if (profile->detail == PROFILE_SOURCES)
        return add_frame(profile, &(struct source_frame){frame.name, .traits = TRAIT_ADDED},
                         sizeof(struct source_frame), NULL);
    if (profile->detail != PROFILE_NAMES)
        frame.added_kind = added_kind;
    if (profile->detail != PROFILE_NAMES && location) {
        frame.language = stackring_profile_string(profile, location->language);
        frame.file = stackring_profile_string(profile, location->file);
        frame.module = stackring_profile_string(profile, location->module);
    }
    return add_frame(profile, &frame, sizeof frame, location);
}

static uint32_t add_source(struct profile *profile, const struct stackring_reader *reader,
                           const struct stackring_location *location, const char *name)
{
    struct source_frame frame = {stackring_profile_string(profile, name),
                                 stackring_profile_string(profile, location->module),
                                 .traits = stackring_location_traits(reader, location)};

    if (profile->has_lines || (frame.traits & TRAIT_MANAGED))
        frame.file = stackring_profile_string(profile, location->file);
    if (profile->has_lines) {
        frame.line = location->line;
        frame.start_line = location->start_line;
    }
    if (profile->has_addresses && !(frame.traits & TRAIT_MANAGED)) {
        frame.address = stackring_frame_lookup_address(&location->frame);
        frame.build_id = stackring_profile_string(profile, location->build_id);
    }
    return add_frame(profile, &frame, sizeof frame, location);
}

static uint32_t name_location(struct profile *profile, const struct stackring_reader *reader,
                              const struct stackring_location *location)
{
    char buffer[UNNAMED_SIZE], *with_line = NULL;
    const char *name = location_name(location, buffer);

    if (profile->detail == PROFILE_SOURCES)
        return add_source(profile, reader, location, name);
    if (profile->has_lines && location->file && location->line &&
        asprintf(&with_line, "%s %s:%" PRIu32, name, basename(location->file), location->line) <
            0) {
        profile->out_of_memory = true;
        return 0;
    }

    uint32_t id = add_named(profile, with_line ?: name, location, 0);

    free(with_line);
    return id;
}

/* The module's own addresses serve as those in memory, so one mapping does for all processes. */
static uint32_t describe_mapping(struct profile *profile, const struct stackring_module *module,
                                 const struct stackring_segment *segment)
{
    struct profile_mapping mapping = {
        .limit = STACKRING_FRAME_ADDRESS_MASK,
        .path = profile_attribute(profile, module, STACKRING_ATTRIBUTE_PATH),
        .gnu_build_id = hex_of(profile, module, STACKRING_ATTRIBUTE_GNU_BUILD_ID),
        .go_build_id = profile_attribute(profile, module, STACKRING_ATTRIBUTE_GO_BUILD_ID),
        .file_hash = hex_of(profile, module, STACKRING_ATTRIBUTE_FILE_HASH),
        .language = profile_attribute(profile, module, STACKRING_ATTRIBUTE_LANGUAGE),
        .frame_type = profile_attribute(profile, module, STACKRING_ATTRIBUTE_FRAME_TYPE),
    };

    if (segment) {
        mapping.start = segment->address;
        mapping.limit = segment->address + segment->size;
        mapping.offset = segment->offset;
    }
    return stackring_profile_intern(profile, &profile->mappings, &mapping, sizeof mapping) + 1;
}

/* Serials never end, so a full one starts anew. */
void stackring_profile_cache(struct profile *profile, struct map *cache, uint64_t key, uintptr_t id)
{
    const size_t most_ids = 1 << 16;

    if (cache->count == most_ids)
        stackring_map_free(cache, NULL);
    profile->out_of_memory = profile->out_of_memory || !stackring_map_put_number(cache, key, id);
}

uint32_t stackring_profile_mapping(struct profile *profile, const struct stackring_reader *reader,
                                   uint16_t module_id, uint64_t address)
{
    const struct definition *definition =
        definitions_find(stackring_reader_definitions(reader), STACKRING_RECORD_MODULE, module_id);

    if (!definition)
        return 0;

    const struct stackring_module *module = (const void *)definition_record(definition);
    size_t size, index = 0;
    const struct stackring_segment *segments =
        stackring_record_attribute(&module->record, STACKRING_ATTRIBUTE_SEGMENTS, &size);

    for (size_t i = 1; i < size / sizeof *segments; i++)
        index = address - segments[i].address < segments[i].size ? i : index;

    /* A record is too short for more segments than that. */
    uint64_t key = definition->serial << 20 | index;
    uint32_t id = (uint32_t)map_get_number(&profile->mapping_ids, key);

    if (id)
        return id;
    id = describe_mapping(profile, module, size < sizeof *segments ? NULL : &segments[index]);
    if (!profile->has_missed)
        stackring_profile_cache(profile, &profile->mapping_ids, key, id);
    return id;
}

/* `locations` are those of one frame. */
static uint32_t place_frame(struct profile *profile, const struct stackring_reader *reader,
                            const struct stackring_location *const *locations, size_t count,
                            unsigned kind)
{
    const struct stackring_frame *frame = &locations[0]->frame;
    uint64_t words[2 + STACKRING_MAX_LINES + 1]; /* the last line may be a marker */
    struct placed_frame *placed = (void *)words;

    *placed =
        (struct placed_frame){frame->address ? stackring_frame_lookup_address(frame) : 0, 0, kind};
    placed->mapping = stackring_profile_mapping(profile, reader, frame->module, placed->address);
    if (count == 1 && !locations[0]->function && !is_unnamed_function(locations[0]))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        char label[UNNAMED_SIZE];
        bool is_unnamed = is_unnamed_function(locations[i]);
        struct profile_function function = {
            stackring_profile_string(profile, is_unnamed ? unnamed_label(locations[i], label) : locations[i]->function ?: "[unknown]"),
            stackring_profile_string(profile, locations[i]->linker_name),
            stackring_profile_string(profile, locations[i]->file), locations[i]->start_line, is_unnamed};

        placed->lines[i] = (struct profile_line){
            stackring_profile_intern(profile, &profile->functions, &function, sizeof function),
            locations[i]->line};
    }
    return stackring_profile_intern(profile, &profile->frames, placed,
                                    sizeof *placed + count * sizeof *placed->lines);
}

static void push(struct profile *profile, uint32_t frame)
{
    profile->out_of_memory |= !vector_push(&profile->scratch, frame);
}

static void push_frames(struct profile *profile, const struct stackring_reader *reader,
                        const struct stackring_stack *stack)
{
    const size_t most_ids = 1 << 21; /* a long stream retires its locations */
    bool is_placed = profile->detail == PROFILE_ADDRESSES;

    if (profile->frame_ids.count > most_ids)
        stackring_map_free(&profile->frame_ids, NULL);
    for (size_t first = 0, i = 0; i < stack->depth; i++) {
        const struct stackring_location *location = stack->locations[i];

        if (is_placed && location->inlined)
            continue;

        /* One frame comes with a marker and without. That is the location before its last. */
        uint64_t id = stack->locations[first < i ? i - 1 : i]->id;
        uintptr_t known = map_get_number(&profile->frame_ids, id);

        if (!known) {
            known = 1 + (is_placed ? place_frame(profile, reader, stack->locations + first,
                                                 i + 1 - first, location->frame.kind)
                                   : name_location(profile, reader, location));
            if (profile->has_missed)
                return;
            profile->out_of_memory |= !stackring_map_put_number(&profile->frame_ids, id, known);
        }
        push(profile, (uint32_t)known - 1);
        first = i + 1;
    }
}

const char *stackring_stack_marker(const struct stackring_stack *stack, char buffer[MARKER_SIZE])
{
    if (!stack->depth && (stack->sample->flags & STACKRING_SAMPLE_BETWEEN_TICKS))
        return "[between ticks]";
    if (stack->sample->end == STACKRING_END_COMPLETE)
        return stack->depth ? NULL : "[no frames]";
    snprintf(buffer, MARKER_SIZE, "[truncated: %s]", end_name(stack->sample->end));
    return buffer;
}

/* `name` may be NULL. */
static void push_marker(struct profile *profile, const struct stackring_reader *reader,
                        const char *name)
{
    struct stackring_location marker = {.function = name};
    const struct stackring_location *locations[] = {&marker};

    if (name)
        push(profile, profile->detail == PROFILE_ADDRESSES
                          ? place_frame(profile, reader, locations, 1, FRAME_MARKER)
                          : add_named(profile, name, NULL, FRAME_MARKER));
}

/* An id may come to stand for another event, so events go by their name and unit. */
static uint32_t find_event(struct profile *profile, const struct stackring_event *event)
{
    struct profile_event added = {
        stackring_profile_string(
            profile,
            stackring_record_text((const void *)event, STACKRING_ATTRIBUTE_NAME) ?: "unknown"),
        event ? event->unit : 0, event ? event->period : 0};

    for (uint32_t i = 0; i < profile->events.count; i++)
        if (profile->events.items[i].name == added.name &&
            profile->events.items[i].unit == added.unit)
            return i;
    profile->out_of_memory |= !vector_push(&profile->events, added);
    return (uint32_t)profile->events.count - 1;
}

static uint32_t add_event(struct profile *profile, const struct stackring_reader *reader,
                          const struct stackring_sample *sample)
{
    const struct definition *definition = definitions_find(stackring_reader_definitions(reader),
                                                           STACKRING_RECORD_EVENT, sample->event);
    uint64_t serial = definition ? definition->serial : 0;
    uintptr_t known = map_get_number(&profile->event_ids, serial);

    if (!known) {
        known = 1 + find_event(profile, (const void *)definition_record(definition));
        stackring_profile_cache(profile, &profile->event_ids, serial, known);
        if (profile->out_of_memory)
            return 0;
    }

    struct profile_event *event = &profile->events.items[known - 1];

    event->run_weight += sample->weight;
    event->is_uneven |= event->least_weight && sample->weight != event->least_weight;
    if (sample->weight)
        event->least_weight = MIN(event->least_weight ?: UINT64_MAX, sample->weight);
    return (uint32_t)known - 1;
}

static void add_labels(struct profile *profile, const struct label_list *list, size_t count,
                       struct profile_context *context)
{
    struct profile_label labels[MAX_LABELS];

    labels[0] = (struct profile_label){0}; /* gcc takes an empty array for an uninitialized one */
    for (size_t i = 0; i < count; i++)
        labels[i] = (struct profile_label){stackring_profile_string(profile, list->items[i].key),
                                           stackring_profile_string(profile, list->items[i].value)};
    context->labels =
        stackring_profile_intern(profile, &profile->labels, labels, count * sizeof *labels);
    context->target_labels = (uint32_t)MIN(list->of_target, count);
}

static uint32_t add_context(struct profile *profile, const struct stackring_reader *reader,
                            const struct stackring_sample *sample, uint32_t event)
{
    const struct stackring_process *process = stackring_reader_process(reader, sample->process);
    struct profile_context context = {event};

    if (profile->detail == PROFILE_SOURCES)
        context.cause = stackring_sample_cause(reader, sample);
    if (profile->detail >= PROFILE_THREADS) {
        context.pid = process ? process->pid : 0;
        context.thread =
            stackring_profile_string(profile, stackring_reader_thread_name(reader, sample));
        context.tid = sample->tid;
        context.process = stackring_profile_process(profile, reader, sample);
    }
    if (profile->detail == PROFILE_ADDRESSES) {
        struct label_list list;

        stackring_labels_list(reader, sample, &list);
        add_labels(profile, &list, list.count, &context);
    }
    return stackring_profile_intern(profile, &profile->contexts, &context, sizeof context);
}

/* Of the frames that have been pushed. */
static uint32_t add_row(struct profile *profile, uint32_t context)
{
    struct profile_row row = {context};

    if (profile->out_of_memory || profile->has_missed)
        return 0;
    row.stack = stackring_profile_intern(profile, &profile->stacks, profile->scratch.items,
                                         profile->scratch.count * sizeof(uint32_t));
    return profile->out_of_memory || profile->has_missed
               ? 0
               : stackring_profile_intern(profile, &profile->rows, &row, sizeof row);
}

static uint32_t add_whole(struct profile *profile, const struct stackring_reader *reader,
                          const struct stackring_stack *stack, uint32_t event)
{
    const struct stackring_sample *sample = stack->sample;
    uint32_t context = add_context(profile, reader, sample, event);
    /* The formats that have labels say with those what the others say with frames. */
    bool lacks_labels = profile->detail != PROFILE_ADDRESSES;
    char marker[MARKER_SIZE], labels[LABEL_FRAME_SIZE];

    profile->scratch.count = 0;
    if (lacks_labels && (sample->flags & STACKRING_SAMPLE_PREEMPTED))
        push(profile, add_named(profile, "[preempted]", NULL, FRAME_STATE));
    if (lacks_labels && stackring_sample_is_of(reader, sample, "unclassified"))
        push(profile, add_named(profile, "[unclassified]", NULL, FRAME_STATE));
    push_frames(profile, reader, stack);
    push_marker(profile, reader, stackring_stack_marker(stack, marker));
    if (lacks_labels &&
        stackring_labels_frame(stackring_reader_target(reader, sample->target), labels))
        push(profile, add_named(profile, labels, NULL, FRAME_STATE));
    return add_row(profile, context);
}

/* There is one such row for each event. */
static uint32_t add_overflow(struct profile *profile, const struct stackring_reader *reader,
                             uint32_t event)
{
    struct profile_context context = {event};

    profile->overflowed++;
    profile->scratch.count = 0;
    add_labels(profile, &(struct label_list){0}, 0, &context);
    push_marker(profile, reader, "[over the memory cap]");
    return add_row(profile,
                   stackring_profile_intern(profile, &profile->contexts, &context, sizeof context));
}

static bool add_time(struct profile *profile, const struct stackring_reader *reader, uint32_t row,
                     const struct stackring_sample *sample, bool has_room)
{
    word_vector *last = &profile->last_observations;
    struct observation *earlier =
        row < last->count ? &profile->observations.items[last->items[row]] : NULL;

    if (earlier && !has_room && earlier->samples < UINT32_MAX) {
        earlier->weight += sample->weight;
        earlier->samples++;
        profile->untimed++;
        return true;
    }
    if (!earlier && !vector_push(last, 0))
        return false;
    last->items[row] = profile->observations.count;

    bool is_wait = sample->weight && stackring_sample_is_wait(reader, sample);

    return vector_push(
        &profile->observations,
        (struct observation){sample->time_ns + profile->shift_ns, sample->weight, row, 1,
                             is_wait ? sample_since(sample) + profile->shift_ns : NOT_A_WAIT});
}

bool stackring_profile_add(struct profile *profile, const struct stackring_reader *reader,
                           const struct stackring_stack *stack, enum profile_room room)
{
    uint32_t event = add_event(profile, reader, stack->sample);

    if (profile->out_of_memory || !vector_reserve(&profile->counts, 1) ||
        !vector_reserve(&profile->weights, 1))
        return false;
    profile->is_full = room == ROOM_FOR_NOTHING;

    uint32_t id = add_whole(profile, reader, stack, event);
    bool has_missed = profile->has_missed;

    profile->is_full = profile->has_missed = false;
    if (has_missed)
        id = add_overflow(profile, reader, event);
    if (profile->out_of_memory)
        return false;
    if (id == profile->counts.count) {
        profile->counts.items[profile->counts.count++] = 0;
        profile->weights.items[profile->weights.count++] = 0;
    }
    profile->last_row = id;
    profile->counts.items[id]++;
    profile->weights.items[id] += stack->sample->weight;
    profile->out_of_memory =
        profile->has_times && !add_time(profile, reader, id, stack->sample, room == ROOM_FOR_ALL);
    return !profile->out_of_memory;
}

static int compare_counts(const void *left, const void *right, void *context)
{
    const uint64_t *counts = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return counts[a] != counts[b] ? COMPARE(counts[b], counts[a]) : COMPARE(a, b);
}

uint32_t *stackring_profile_rank(const uint64_t *counts, size_t count)
{
    uint32_t *order = calloc(count + 1, sizeof *order);

    if (!order)
        return NULL;
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, compare_counts, (void *)counts);
    return order;
}

#define TABLES(profile)                                                                            \
    {                                                                                              \
        &(profile)->strings, &(profile)->mappings, &(profile)->functions, &(profile)->frames,      \
            &(profile)->contexts, &(profile)->stacks, &(profile)->rows, &(profile)->labels,        \
            &(profile)->processes                                                                  \
    }

size_t stackring_profile_bytes(const struct profile *profile)
{
    const struct interner *tables[] = TABLES(profile);
    size_t bytes = (profile->counts.capacity + profile->weights.capacity +
                    profile->last_observations.capacity) *
                       sizeof(uint64_t) +
                   profile->observations.capacity * sizeof(struct observation) +
                   profile->frame_ids.capacity * sizeof(struct map_entry);

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        bytes += interner_bytes(tables[i]);
    return bytes;
}

void stackring_profile_end_run(struct profile *profile)
{
    vector_for_each (event, &profile->events) {
        event->run_sums[1] += (double)event->run_weight;
        event->run_squares[1] += (double)event->run_weight * (double)event->run_weight;
        event->run_weight = 0;
    }
}

/* The contexts keep their ids, so the rows need no change. */
bool stackring_profile_make_baseline(struct profile *profile)
{
    struct interner old = profile->contexts;

    profile->contexts = (struct interner){0};
    for (size_t id = 0; id < old.entries.count; id++) {
        struct profile_context context = *(const struct profile_context *)interned_bytes(&old, id);

        context.is_baseline = true;
        stackring_profile_intern(profile, &profile->contexts, &context, sizeof context);
    }
    stackring_interner_free(&old);
    vector_for_each (event, &profile->events) {
        event->run_sums[0] = event->run_sums[1];
        event->run_squares[0] = event->run_squares[1];
        event->run_sums[1] = event->run_squares[1] = 0;
        event->run_weight = 0;
    }
    return !profile->out_of_memory;
}

void stackring_profile_forget_stream(struct profile *profile)
{
    stackring_map_free(&profile->event_ids, NULL);
    stackring_map_free(&profile->mapping_ids, NULL);
    stackring_map_free(&profile->process_ids, NULL);
    stackring_map_free(&profile->frame_ids, NULL);
}

void stackring_profile_free(struct profile *profile)
{
    struct interner *tables[] = TABLES(profile);

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        stackring_interner_free(tables[i]);
    stackring_profile_forget_stream(profile);
    vector_free(&profile->observations);
    vector_free(&profile->last_observations);
    vector_free(&profile->counts);
    vector_free(&profile->weights);
    vector_free(&profile->events);
    vector_free(&profile->scratch);
}
