/*
 * OpenTelemetry's profiles signal: a resource for each container and set of a target's labels, and
 * in it a profile for each event. Element 0 of every table is empty, so indexes are the profile's
 * ids plus one.
 */
#include "libring/report/labels.h"
#include "libring/report/protobuf.h"

#include "otlp.pb-c.h"

#include <stackring/bpf.h>

#include <sys/random.h>

struct export
{
    struct stackring_report *report;
    struct profile *profile;
    struct interner attributes, links;
    byte_vector dictionary, request;
    uint32_t warnings; /* a string, with one on each line */
};

#define ADD(table, ...)                                                                            \
    PACK_ELEMENT(export->profile, &export->dictionary, Stackring__Otlp__Dictionary,                \
                 STACKRING__OTLP__DICTIONARY__INIT, table, __VA_ARGS__)

struct attribute {
    uint32_t key, text;
    uint64_t number; /* if there is no text */
};

struct attribute_list {
    uint32_t indices[8 + MAX_LABELS], keys[8 + MAX_LABELS];
    size_t count;
};

static ProtobufCBinaryData binary(const byte_vector *bytes)
{
    return (ProtobufCBinaryData){bytes->count, bytes->items};
}

/* A key may appear only once in a list. */
static void list_by_id(struct export *export, struct attribute_list *list,
                       struct attribute attribute)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->keys[i] == attribute.key)
            return;
    list->keys[list->count] = attribute.key;

    int id = stackring_intern(&export->attributes, &attribute, sizeof attribute);

    export->profile->out_of_memory |= id < 0;
    list->indices[list->count++] = (uint32_t)(id + 1);
}

static void list_attribute(struct export *export, struct attribute_list *list, const char *key,
                           uint32_t text, uint64_t number)
{
    list_by_id(export, list,
               (struct attribute){stackring_profile_string(export->profile, key), text, number});
}

static void list_text(struct export *export, struct attribute_list *list, const char *key,
                      uint32_t text)
{
    if (text)
        list_attribute(export, list, key, text, 0);
}

static void add_link(struct export *export, struct stackring_trace *trace)
{
    Stackring__Otlp__Link link = STACKRING__OTLP__LINK__INIT;

    link.trace_id = (ProtobufCBinaryData){sizeof trace->trace_id, trace->trace_id};
    link.span_id = (ProtobufCBinaryData){sizeof trace->span_id, trace->span_id};
    ADD(link_table, &link);
}

static void add_zero_values(struct export *export)
{
    add_link(export, &(struct stackring_trace){0});
    ADD(mapping_table, &(Stackring__Otlp__Mapping)STACKRING__OTLP__MAPPING__INIT);
    ADD(location_table, &(Stackring__Otlp__Location)STACKRING__OTLP__LOCATION__INIT);
    ADD(function_table, &(Stackring__Otlp__Function)STACKRING__OTLP__FUNCTION__INIT);
    ADD(attribute_table, &(Stackring__Otlp__Attribute)STACKRING__OTLP__ATTRIBUTE__INIT);
    ADD(stack_table, &(Stackring__Otlp__Stack)STACKRING__OTLP__STACK__INIT);
}

static void add_mappings(struct export *export)
{
    for (size_t id = 0; id < export->profile->mappings.entries.count; id++) {
        const struct profile_mapping *own = interned_bytes(&export->profile->mappings, id);
        Stackring__Otlp__Mapping mapping = STACKRING__OTLP__MAPPING__INIT;
        struct attribute_list list = {0};

        list_text(export, &list, "process.executable.build_id.gnu", own->gnu_build_id);
        list_text(export, &list, "process.executable.build_id.go", own->go_build_id);
        list_text(export, &list, "process.executable.build_id.htlhash", own->file_hash);
        mapping.memory_start = own->start;
        mapping.memory_limit = own->limit;
        mapping.file_offset = own->offset;
        mapping.filename_strindex = own->path;
        mapping.n_attribute_indices = list.count;
        mapping.attribute_indices = list.indices;
        ADD(mapping_table, &mapping);
    }
}

/* Stores drop a frame without a type, and the conventions have none for JIT code as such. */
static const char *fixed_frame_type(uint32_t kind)
{
    static const char *const types[] = {[STACKRING_FRAME_KERNEL] = "kernel",
                                        [STACKRING_FRAME_PHP] = "php",
                                        [STACKRING_FRAME_PYTHON] = "cpython",
                                        [STACKRING_FRAME_JAVA] = "jvm"};

    return kind < ARRAY_SIZE(types) && types[kind] ? types[kind] : "native";
}

/* A string's id. The conventions call most runtimes by their language. */
static uint32_t frame_type(struct profile *profile, const struct placed_frame *frame)
{
    const struct profile_mapping *mapping =
        frame->mapping ? interned_bytes(&profile->mappings, frame->mapping - 1) : NULL;

    if (mapping && mapping->frame_type)
        return mapping->frame_type;
    if (mapping && mapping->language && frame->kind == STACKRING_FRAME_MANAGED)
        return mapping->language;
    return stackring_profile_string(profile, fixed_frame_type(frame->kind));
}

/* The index of the attribute with a frame's type. `known` keeps those, by mapping and kind. */
static uint32_t type_attribute(struct export *export, struct map *known,
                               const struct placed_frame *frame)
{
    uint64_t key = (uint64_t)frame->mapping << 32 | frame->kind;
    uint32_t index = (uint32_t)map_get_number(known, key);

    if (!index) {
        struct attribute_list list = {0};

        list_text(export, &list, "profile.frame.type", frame_type(export->profile, frame));
        index = list.indices[0];
        export->profile->out_of_memory |= !index || !stackring_map_put_number(known, key, index);
    }
    return index;
}

static void add_locations(struct export *export)
{
    struct profile *profile = export->profile;
    Stackring__Otlp__Line lines[STACKRING_MAX_LINES], *pointers[STACKRING_MAX_LINES];
    struct map types = {0};

    for (size_t id = 0; id < profile->frames.entries.count; id++) {
        Stackring__Otlp__Location location = STACKRING__OTLP__LOCATION__INIT;
        const struct placed_frame *frame = profile_placed(profile, id, &location.n_lines);
        uint32_t type = type_attribute(export, &types, frame);

        for (size_t i = 0; i < location.n_lines; i++) {
            stackring__otlp__line__init(pointers[i] = &lines[i]);
            lines[i].function_index = frame->lines[i].function + 1;
            lines[i].line = frame->lines[i].line;
        }
        location.mapping_index = frame->mapping;
        location.address = frame->address;
        location.lines = pointers;
        location.n_attribute_indices = 1;
        location.attribute_indices = &type;
        ADD(location_table, &location);
    }
    stackring_map_free(&types, NULL);
}

static void add_functions_and_stacks(struct export *export)
{
    struct profile *profile = export->profile;

    for (size_t id = 0; id < profile->functions.entries.count; id++) {
        const struct profile_function *own = interned_bytes(&profile->functions, id);
        Stackring__Otlp__Function function = STACKRING__OTLP__FUNCTION__INIT;

        function.name_strindex = own->name;
        function.system_name_strindex = own->linker_name;
        function.filename_strindex = own->file;
        ADD(function_table, &function);
    }
    for (size_t id = 0; id < profile->stacks.entries.count; id++) {
        Stackring__Otlp__Stack stack = STACKRING__OTLP__STACK__INIT;
        const uint32_t *frames = profile_stack(profile, id, &stack.n_location_indices);

        /* The scratch vector has held the deepest stack. */
        stack.location_indices = profile->scratch.items;
        for (size_t i = 0; i < stack.n_location_indices; i++)
            stack.location_indices[i] = frames[i] + 1;
        ADD(stack_table, &stack);
    }
}

static Stackring__Otlp__Value value_of(const struct profile *profile, uint32_t text,
                                       uint64_t number)
{
    Stackring__Otlp__Value value = STACKRING__OTLP__VALUE__INIT;

    value.kind_case =
        text ? STACKRING__OTLP__VALUE__KIND_STRING_VALUE : STACKRING__OTLP__VALUE__KIND_INT_VALUE;
    if (text)
        value.string_value = (char *)profile_text(profile, text);
    else
        value.int_value = (int64_t)number;
    return value;
}

static void add_attributes_and_strings(struct export *export)
{
    for (size_t id = 0; id < export->attributes.entries.count; id++) {
        const struct attribute *own = interned_bytes(&export->attributes, id);
        Stackring__Otlp__Attribute attribute = STACKRING__OTLP__ATTRIBUTE__INIT;
        Stackring__Otlp__Value value = value_of(export->profile, own->text, own->number);

        attribute.key_strindex = own->key;
        attribute.value = &value;
        ADD(attribute_table, &attribute);
    }
    ADD(string_table, "");
    for (uint32_t id = 1; id < export->profile->strings.entries.count; id++)
        ADD(string_table, (char *)profile_text(export->profile, id));
}

static void start_profile(struct export *export, const struct profile_event *event,
                          byte_vector *out)
{
    struct report_period period = stackring_report_period(export->report);
    struct report_totals totals = stackring_report_totals(export->report);
    Stackring__Otlp__Profile heading = STACKRING__OTLP__PROFILE__INIT;
    Stackring__Otlp__ValueType type = STACKRING__OTLP__VALUE_TYPE__INIT;
    struct attribute_list list = {0};
    uint8_t id[16];

    type.type_strindex = event->name;
    type.unit_strindex =
        stackring_profile_string(export->profile, stackring_unit_name(event->unit) ?: "count");
    list_attribute(export, &list, "stackring.samples.delivered", 0, totals.delivered);
    list_attribute(export, &list, "stackring.samples.lost", 0, totals.lost);
    list_text(export, &list, "stackring.warnings", export->warnings);
    heading.sample_type = heading.period_type = &type;
    heading.period = (int64_t)event->period;
    heading.time_unix_nano = period.wall_ns;
    heading.duration_nano = period.duration_ns;
    if (getrandom(id, sizeof id, GRND_NONBLOCK) == sizeof id)
        heading.profile_id = (ProtobufCBinaryData){sizeof id, id};
    heading.n_attribute_indices = list.count;
    heading.attribute_indices = list.indices;
    stackring_pack(export->profile, out, &heading.base);
}

static bool from_hex(const char *text, uint8_t *bytes, size_t size)
{
    if (strlen(text) != 2 * size || strspn(text, "0123456789abcdef") != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    return true;
}

/* A trace and its span become a link, whose index is returned. The other labels are attributes. */
static uint32_t list_labels(struct export *export, size_t row, struct attribute_list *list)
{
    struct stackring_trace trace = {0}, none = {0};
    size_t count, known = export->links.entries.count;
    const struct profile_label *labels = profile_labels(export->profile, row, &count);

    for (size_t i = profile_context(export->profile, row)->target_labels; i < count; i++) {
        const char *key = profile_text(export->profile, labels[i].key);
        const char *value = profile_text(export->profile, labels[i].value);

        if (!(strcmp(key, "trace_id") == 0 &&
              from_hex(value, trace.trace_id, sizeof trace.trace_id)) &&
            !(strcmp(key, "span_id") == 0 &&
              from_hex(value, trace.span_id, sizeof trace.span_id)) &&
            *value)
            list_by_id(export, list, (struct attribute){labels[i].key, labels[i].value});
    }

    int id = memcmp(&trace, &none, sizeof trace)
                 ? stackring_intern(&export->links, &trace, sizeof trace)
                 : -1;

    if (id == (int)known)
        add_link(export, &trace);
    return id < 0 ? 0 : (uint32_t)id + 1;
}

static void add_sample(struct export *export, size_t row, byte_vector *out)
{
    struct profile *profile = export->profile;
    const struct profile_context *context = profile_context(profile, row);
    Stackring__Otlp__Sample sample = STACKRING__OTLP__SAMPLE__INIT;
    struct attribute_list list = {0};

    list_attribute(export, &list, "process.pid", 0, context->pid);
    list_text(export, &list, "process.executable.name", context->process);
    list_text(export, &list, "process.linux.cgroup", context->cgroup);
    list_attribute(export, &list, "thread.id", 0, context->tid);
    list_text(export, &list, "thread.name", context->thread);
    sample.link_index = list_labels(export, row, &list);
    sample.stack_index = profile_row(profile, row)->stack + 1;
    sample.n_attribute_indices = list.count;
    sample.attribute_indices = list.indices;
    sample.n_values = 1;
    sample.values = &profile->weights.items[row];
    PACK_ELEMENT(profile, out, Stackring__Otlp__Profile, STACKRING__OTLP__PROFILE__INIT, samples,
                 &sample);
}

/* Of two values for a key, the first stands. */
static void add_resource_attribute(struct profile *profile, struct interner *keys, const char *key,
                                   size_t length, const char *text, byte_vector *out)
{
    size_t known = keys->entries.count;
    Stackring__Otlp__KeyValue pair = STACKRING__OTLP__KEY_VALUE__INIT;
    Stackring__Otlp__Value value = STACKRING__OTLP__VALUE__INIT;

    if (!text || stackring_intern(keys, key, length) != (int)known)
        return;
    pair.key = stackring_text_copy(interned_bytes(keys, known), TEXT_UTF8);
    pair.value = &value;
    value.kind_case = STACKRING__OTLP__VALUE__KIND_STRING_VALUE;
    value.string_value = stackring_text_copy(text, TEXT_UTF8);
    profile->out_of_memory |= !pair.key || !value.string_value;
    PACK_ELEMENT(profile, out, Stackring__Otlp__Resource, STACKRING__OTLP__RESOURCE__INIT,
                 attributes, &pair);
    free(pair.key);
    free(value.string_value);
}

/* That of a row. */
static void describe_resource(struct export *export, uint32_t row, byte_vector *out)
{
    const struct profile_context *context = profile_context(export->profile, row);
    uint32_t container = context->container;
    const struct stackring_report_options *options = &export->report->options;
    const void *header = stackring_reader_header(export->report->reader);
    const char *own[][2] = {
        {"container.id", container ? profile_text(export->profile, container) : NULL},
        {"host.name", stackring_record_text(header, STACKRING_ATTRIBUTE_HOST)},
        {"os.type", "linux"},
        {"os.version", stackring_record_text(header, STACKRING_ATTRIBUTE_KERNEL_RELEASE)},
    };
    struct interner keys = {0};
    size_t count;
    const struct profile_label *labels = profile_labels(export->profile, row, &count);

    for (size_t i = 0; i < context->target_labels; i++) {
        const char *key = profile_text(export->profile, labels[i].key);

        add_resource_attribute(export->profile, &keys, key, strlen(key),
                               profile_text(export->profile, labels[i].value), out);
    }
    for (size_t i = options->attribute_count; i--;) {
        const char *pair = options->attributes[i], *value = strchr(pair, '=');

        add_resource_attribute(export->profile, &keys, pair, (size_t)(value - pair), value + 1,
                               out);
    }
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        add_resource_attribute(export->profile, &keys, own[i][0], strlen(own[i][0]), own[i][1],
                               out);
    stackring_interner_free(&keys);
}

/*
 * Takes the rows, from `rows` on, that have the first one's resource. Returns the next row. A row's
 * group has its resource in the upper half, and its event in the lower.
 */
static const uint32_t *add_resource(struct export *export, const uint64_t *groups,
                                    const uint32_t *rows, const uint32_t *end)
{
    struct profile *profile = export->profile;
    uint32_t first = *rows;
    Stackring__Otlp__ResourceProfiles whole = STACKRING__OTLP__RESOURCE_PROFILES__INIT;
    Stackring__Otlp__Scope scope = STACKRING__OTLP__SCOPE__INIT;
    byte_vector resource = {0}, profiles = {0}, samples = {0};

    scope.name = "stackring";
    scope.version = STACKRING_VERSION;
    while (rows < end && groups[*rows] >> 32 == groups[first] >> 32) {
        Stackring__Otlp__ScopeProfiles part = STACKRING__OTLP__SCOPE_PROFILES__INIT;
        uint32_t event = profile_context(profile, *rows)->event;
        uint64_t group = groups[*rows], count = 0;

        samples.count = 0;
        start_profile(export, &profile->events.items[event], &samples);
        for (; rows < end && groups[*rows] == group; rows++) {
            if (profile->counts.items[*rows])
                add_sample(export, *rows, &samples);
            count += profile->counts.items[*rows];
        }
        profile->out_of_memory |= count && !vector_push(&export->report->profile_samples, count);
        part.scope = profiles.count ? NULL : &scope;
        part.profiles = binary(&samples);
        stackring_pack(profile, &profiles, &part.base);
    }
    describe_resource(export, first, &resource);
    whole.resource = binary(&resource);
    whole.scope_profiles = binary(&profiles);
    PACK_ELEMENT(profile, &export->request, Stackring__Otlp__Request,
                 STACKRING__OTLP__REQUEST__INIT, resource_profiles, &whole);
    vector_free(&resource);
    vector_free(&profiles);
    vector_free(&samples);
    return rows;
}

/* Numbers a row's container together with its target's labels. */
static uint64_t resource_of(struct profile *profile, struct interner *resources, size_t row)
{
    const struct profile_context *context = profile_context(profile, row);
    struct profile_label key[1 + MAX_LABELS] = {{context->container}};
    size_t count;

    memcpy(key + 1, profile_labels(profile, row, &count), context->target_labels * sizeof *key);

    int id = stackring_intern(resources, key, (1 + context->target_labels) * sizeof *key);

    profile->out_of_memory |= id < 0;
    return (uint32_t)id;
}

static void add_resources(struct export *export)
{
    struct profile *profile = export->profile;
    size_t count = profile->counts.count;
    uint64_t *groups = calloc(count + 1, sizeof *groups);
    struct interner resources = {0};

    for (size_t row = 0; groups && row < count; row++)
        groups[row] =
            ~(resource_of(profile, &resources, row) << 32 | profile_context(profile, row)->event);
    stackring_interner_free(&resources);

    uint32_t *order = groups ? stackring_profile_rank(groups, count) : NULL;

    profile->out_of_memory |= !order;
    for (const uint32_t *rows = order; order && rows < order + count;)
        rows = add_resource(export, groups, rows, order + count);
    free(order);
    free(groups);
}

static uint32_t join_warnings(struct stackring_report *report)
{
    struct profile *profile = &report->profile;
    byte_vector lines = {0};
    const char *text;

    report_for_each_warning (text, report) {
        if (lines.count)
            *vector_last(&lines) = '\n';
        profile->out_of_memory |= !vector_append(&lines, text, strlen(text) + 1);
    }

    uint32_t id =
        profile->out_of_memory ? 0 : stackring_profile_string(profile, (const char *)lines.items);

    vector_free(&lines);
    return id;
}

static bool finish(struct stackring_report *report)
{
    struct export export = {report, &report->profile, .warnings = join_warnings(report)};
    Stackring__Otlp__Request request = STACKRING__OTLP__REQUEST__INIT;

    add_zero_values(&export);
    add_resources(&export);
    add_mappings(&export);
    add_locations(&export);
    add_functions_and_stacks(&export);
    add_attributes_and_strings(&export);
    request.dictionary = binary(&export.dictionary);
    stackring_pack(export.profile, &export.request, &request.base);
    vector_free(&export.dictionary);
    stackring_interner_free(&export.attributes);
    stackring_interner_free(&export.links);
    return stackring_report_emit(report, &export.request,
                                 report->options.flags & STACKRING_REPORT_GZIP);
}

const struct report_format stackring_format_otlp = {"otlp", stackring_report_aggregate, finish,
                                                    PROFILE_ADDRESSES};
