/* pprof's profile.proto, compressed. Its ids start from 1, and the profile's from 0. */
#include "libring/report/labels.h"
#include "libring/report/protobuf.h"
#include "libring/stream/service.h"

#include "pprof.pb-c.h"

#include <inttypes.h>

#define ADD(field, element)                                                                        \
    PACK_ELEMENT(profile, out, Stackring__Pprof__Profile, STACKRING__PPROF__PROFILE__INIT, field,  \
                 element)

static Stackring__Pprof__ValueType value_type(struct profile *profile, uint32_t name, unsigned unit)
{
    Stackring__Pprof__ValueType type = STACKRING__PPROF__VALUE_TYPE__INIT;

    type.type = name;
    type.unit = stackring_profile_string(profile, stackring_unit_name(unit) ?: "count");
    return type;
}

/* A sample's values are a count, and then a weight for each event. */
static void add_heading(struct stackring_report *report, byte_vector *out)
{
    struct profile *profile = &report->profile;
    struct report_totals totals = stackring_report_totals(report);
    struct report_period period = stackring_report_period(report);
    Stackring__Pprof__Profile heading = STACKRING__PPROF__PROFILE__INIT;
    Stackring__Pprof__ValueType type =
        value_type(profile, stackring_profile_string(profile, "samples"), STACKRING_UNIT_COUNT);
    const char *warning;
    char comment[1024];

    ADD(sample_type, &type);
    vector_for_each (event, &profile->events) {
        type = value_type(profile, event->name, event->unit);
        ADD(sample_type, &type);
    }
    if (profile->events.count) {
        type = value_type(profile, profile->events.items[0].name, profile->events.items[0].unit);
        heading.period_type = &type;
        heading.period = (int64_t)profile->events.items[0].period;
        heading.default_sample_type = type.type;
    }
    heading.time_nanos = (int64_t)period.wall_ns;
    heading.duration_nanos = (int64_t)period.duration_ns;
    stackring_pack(profile, out, &heading.base);
    snprintf(comment, sizeof comment,
             "stackring: %" PRIu64 " taken, %" PRIu64 " delivered, %" PRIu64 " lost", totals.taken,
             totals.delivered, totals.lost);
    ADD(comment, stackring_profile_string(profile, comment));
    /* pprof prints comments to a terminal as they are. */
    report_for_each_warning (warning, report) {
        char *rest = stpcpy(comment, "stackring: warning: ");

        stackring_escape(warning, rest, sizeof comment - (size_t)(rest - comment));
        ADD(comment, stackring_profile_string(profile, comment));
    }
}

enum {
    OWN_LABELS = 9
};

/* The labels of one sample. There is room for all that it can have. */
struct sample_labels {
    Stackring__Pprof__Label *items, **pointers;
    size_t count;
};

/* Of two values for a key, the first stands. */
static void add_label(struct sample_labels *labels, uint32_t key, uint32_t text, uint32_t number)
{
    Stackring__Pprof__Label *label = &labels->items[labels->count];

    for (size_t i = 0; i < labels->count; i++)
        if (labels->items[i].key == key)
            return;
    stackring__pprof__label__init(label);
    label->key = key;
    label->str = text;
    label->num = number;
    if (text || number)
        labels->pointers[labels->count++] = label;
}

/* The report's attributes, of which a later one wins. NULL when out of memory. */
static struct profile_label *list_attributes(struct stackring_report *report)
{
    size_t count = report->options.attribute_count;
    struct profile_label *attributes = calloc(count + 1, sizeof *attributes);

    for (size_t i = 0; attributes && i < count; i++) {
        const char *pair = report->options.attributes[count - 1 - i], *value = strchr(pair, '=');
        char *key = strndup(pair, (size_t)(value - pair));

        report->profile.out_of_memory |= !key;
        attributes[i] =
            (struct profile_label){stackring_profile_string(&report->profile, key),
                                   stackring_profile_string(&report->profile, value + 1)};
        free(key);
    }
    return attributes;
}

static void fill_labels(struct stackring_report *report, size_t row,
                        const struct profile_label *attributes, struct sample_labels *labels)
{
    struct profile *profile = &report->profile;
    const struct profile_context *context = profile_context(profile, row);
    struct profile_process process = profile_process(profile, row);
    const struct {
        const char *key;
        uint32_t text, number;
    } all[OWN_LABELS] = {
        {"event", profile->events.items[context->event].name},
        {"pid", 0, context->pid},
        {"process", process.name},
        {"tid", 0, context->tid},
        {"thread", context->thread},
        {"container_id", process.container},
        {"pod_uid", process.pod},
        {"cgroup", process.cgroup},
        {SERVICE_KEY, process.inferred_service},
    };
    size_t count, declared_count;
    const struct profile_label *others = profile_labels(profile, row, &count);
    const struct profile_label *declared =
        profile_label_array(profile, process.labels, &declared_count);
    uint32_t service_key = stackring_profile_string(profile, SERVICE_KEY);

    labels->count = 0;
    for (size_t i = 0; i < context->target_labels; i++)
        add_label(labels, others[i].key, others[i].value, 0);
    for (size_t i = 0; i < declared_count; i++)
        if (declared[i].key == service_key)
            add_label(labels, service_key, declared[i].value, 0);
    for (size_t i = 0; i < report->options.attribute_count; i++)
        add_label(labels, attributes[i].key, attributes[i].value, 0);
    for (size_t i = 0; i < OWN_LABELS; i++)
        add_label(labels, stackring_profile_string(profile, all[i].key), all[i].text,
                  all[i].number);
    for (size_t i = context->target_labels; i < count; i++)
        add_label(labels, others[i].key, others[i].value, 0);
}

static void add_samples(struct stackring_report *report, byte_vector *out)
{
    struct profile *profile = &report->profile;
    size_t most_labels = OWN_LABELS + MAX_LABELS + report->options.attribute_count;
    struct sample_labels labels = {calloc(most_labels, sizeof *labels.items),
                                   calloc(most_labels, sizeof(void *))};
    struct profile_label *attributes = list_attributes(report);
    int64_t *values = calloc(profile->events.count + 1, sizeof *values);
    bool has_room = labels.items && labels.pointers && attributes && values;
    word_vector locations = {0};

    profile->out_of_memory |= !has_room;
    for (size_t row = 0; has_room && row < profile->counts.count; row++) {
        Stackring__Pprof__Sample sample = STACKRING__PPROF__SAMPLE__INIT;
        int64_t *weight = &values[1 + profile_context(profile, row)->event];
        size_t depth;
        const uint32_t *frames = profile_stack(profile, profile_row(profile, row)->stack, &depth);

        locations.count = 0;
        for (size_t i = 0; i < depth; i++)
            profile->out_of_memory |= !vector_push(&locations, frames[i] + 1);
        values[0] = (int64_t)profile->counts.items[row];
        *weight = (int64_t)profile->weights.items[row];
        sample.n_location_id = locations.count;
        sample.location_id = locations.items;
        sample.n_value = profile->events.count + 1;
        sample.value = values;
        fill_labels(report, row, attributes, &labels);
        sample.n_label = labels.count;
        sample.label = labels.pointers;
        if (values[0])
            ADD(sample, &sample);
        *weight = 0;
    }
    vector_free(&locations);
    free(values);
    free(attributes);
    free(labels.items);
    free(labels.pointers);
}

/* What a mapping's locations have. pprof looks for its file only if it claims to have nothing. */
enum {
    HAS_FUNCTIONS = 1,
    HAS_LINES = 2,
    HAS_UNNAMED = 4,
};

static void add_locations(struct profile *profile, byte_vector *out, uint8_t *known)
{
    Stackring__Pprof__Line lines[STACKRING_MAX_LINES], *pointers[STACKRING_MAX_LINES];

    for (size_t id = 0; id < profile->frames.entries.count; id++) {
        Stackring__Pprof__Location location = STACKRING__PPROF__LOCATION__INIT;
        const struct placed_frame *frame = profile_placed(profile, id, &location.n_line);

        for (size_t i = 0; i < location.n_line; i++) {
            stackring__pprof__line__init(pointers[i] = &lines[i]);
            lines[i].function_id = frame->lines[i].function + 1;
            lines[i].line = frame->lines[i].line;
            known[frame->mapping] |= HAS_FUNCTIONS | (lines[i].line ? HAS_LINES : 0);
            if (profile_function(profile, frame->lines[i].function)->is_unnamed)
                known[frame->mapping] |= HAS_UNNAMED;
        }
        known[frame->mapping] |= location.n_line ? 0 : HAS_UNNAMED;
        location.id = id + 1;
        location.mapping_id = frame->mapping;
        location.address = frame->address;
        location.line = pointers;
        ADD(location, &location);
    }
}

static void add_mapping(struct profile *profile, byte_vector *out, size_t id, uint8_t known)
{
    const struct profile_mapping *own = interned_bytes(&profile->mappings, id - 1);
    Stackring__Pprof__Mapping mapping = STACKRING__PPROF__MAPPING__INIT;

    mapping.id = id;
    mapping.memory_start = own->start;
    mapping.memory_limit = own->limit;
    mapping.file_offset = own->offset;
    mapping.filename = own->path;
    mapping.build_id = own->gnu_build_id;
    mapping.has_functions = (known & (HAS_FUNCTIONS | HAS_UNNAMED)) == HAS_FUNCTIONS;
    mapping.has_filenames = mapping.has_line_numbers = mapping.has_inline_frames =
        mapping.has_functions && (known & HAS_LINES);
    ADD(mapping, &mapping);
}

/* The mapping of the program whose processes have the most samples, or 0. */
static size_t find_main_mapping(struct profile *profile)
{
    uint64_t *samples = calloc(profile->mappings.entries.count + 1, sizeof *samples);
    size_t most = 0;

    profile->out_of_memory |= !samples;
    for (size_t row = 0; samples && row < profile->counts.count; row++) {
        uint32_t program = profile_process(profile, row).program;

        samples[program] += program ? profile->counts.items[row] : 0;
        most = samples[program] > samples[most] ? program : most;
    }
    free(samples);
    return most;
}

/* pprof takes the first for the main binary, which a file on its command line stands in for. */
static void add_mappings(struct profile *profile, byte_vector *out, const uint8_t *known)
{
    size_t first = find_main_mapping(profile);

    if (first)
        add_mapping(profile, out, first, known[first]);
    for (size_t id = 1; id <= profile->mappings.entries.count; id++)
        if (id != first && known[id])
            add_mapping(profile, out, id, known[id]);
}

static void add_functions(struct profile *profile, byte_vector *out)
{
    for (size_t id = 1; id <= profile->functions.entries.count; id++) {
        const struct profile_function *own = interned_bytes(&profile->functions, id - 1);
        Stackring__Pprof__Function function = STACKRING__PPROF__FUNCTION__INIT;

        function.id = id;
        function.name = own->name;
        /* If the two are equal, pprof cuts whatever looks like C++ arguments out of the name. */
        function.system_name = own->linker_name == own->name ? 0 : own->linker_name;
        function.filename = own->file;
        function.start_line = own->start_line;
        ADD(function, &function);
    }
}

static bool finish(struct stackring_report *report)
{
    struct profile *profile = &report->profile;
    uint8_t *known = calloc(profile->mappings.entries.count + 1, 1);
    byte_vector bytes = {0}, *out = &bytes;

    if (!known)
        return false;
    add_heading(report, out);
    add_samples(report, out);
    add_locations(profile, out, known);
    add_mappings(profile, out, known);
    add_functions(profile, out);
    for (uint32_t id = 0; id < profile->strings.entries.count; id++)
        ADD(string_table, (char *)profile_text(profile, id));
    free(known);
    return stackring_report_emit(report, out, true);
}

const struct report_format stackring_format_pprof = {"pprof", stackring_report_aggregate, finish,
                                                     PROFILE_ADDRESSES};
