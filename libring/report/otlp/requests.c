/* Puts a profile's rows in order, and into as many requests as they take. */
#include "base/minmax.h"
#include "libring/report/otlp/otlp.h"
#include "libring/stream/join.h"

#include <sys/random.h>

enum {
    MOST_FRAMING = 64, /* bytes that a resource and its last profile add around their parts */
    MOST_PER_OBSERVATION = 18, /* bytes of a value and a timestamp */
};

/* What becomes one Sample: a row, or as many of its observations as any request has room for. */
struct run {
    uint32_t resource, event, row;
    size_t first, count; /* in the profile's observations */
};

struct export
{
    struct stackring_report *report;
    struct profile *profile;
    struct report_period period;
    struct report_totals totals;
    uint32_t warnings; /* a string, with one on each line */
    VECTOR(struct run) runs;
    word_vector values, timestamps; /* of one run */
};

/* A request that is being put together. Each part goes into the one before it when it is whole. */
struct draft {
    struct dictionary dictionary;
    byte_vector request, resource, scope, profile;
    word_vector profile_samples;
};

static int compare_observations(const void *left, const void *right)
{
    const struct observation *a = left, *b = right;

    return a->row != b->row ? COMPARE(a->row, b->row) : COMPARE(a->time_ns, b->time_ns);
}

static int compare_runs(const void *left, const void *right)
{
    const struct run *a = left, *b = right;

    return COMPARE(a->resource, b->resource) ?: COMPARE(a->event, b->event) ?: COMPARE(a->row, b->row) ?: COMPARE(a->first, b->first);
}

static void list_runs(struct export *export)
{
    struct profile *profile = export->profile;
    uint64_t limit = export->report->options.max_request_size;
    size_t longest = limit ? MAX(limit / 8 / MOST_PER_OBSERVATION, 1) : SIZE_MAX, next = 0;
    struct interner resources = {0};

    vector_sort(&profile->observations, compare_observations);
    for (uint32_t row = 0; row < profile->counts.count; row++) {
        struct run run = {stackring_otlp_resource_id(profile, &resources, row),
                          profile_context(profile, row)->event, row};
        size_t end = next;

        while (end < profile->observations.count && profile->observations.items[end].row == row)
            end++;
        /* In a report of memory in use, all of a row's blocks may have been freed. */
        for (bool has_more = profile->counts.items[row]; has_more; has_more = next < end) {
            run.first = next;
            next += run.count = MIN(end - next, longest);
            profile->out_of_memory |= !vector_push(&export->runs, run);
        }
    }
    stackring_interner_free(&resources);
    vector_sort(&export->runs, compare_runs);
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

static void begin_profile(const struct export *export, struct draft *draft, uint32_t event_id)
{
    const struct profile_event *event = &export->profile->events.items[event_id];
    struct dictionary *dictionary = &draft->dictionary;
    Stackring__Otlp__Profile heading = STACKRING__OTLP__PROFILE__INIT;
    Stackring__Otlp__ValueType type = STACKRING__OTLP__VALUE_TYPE__INIT;
    struct attribute_list list = {0};
    uint8_t id[16];

    type.type_strindex =
        stackring_otlp_text(dictionary, profile_text(export->profile, event->name));
    type.unit_strindex =
        stackring_otlp_text(dictionary, stackring_unit_name(event->unit) ?: "count");
    stackring_otlp_list_number(dictionary, &list, "stackring.samples.delivered",
                               export->totals.delivered);
    stackring_otlp_list_number(dictionary, &list, "stackring.samples.lost", export->totals.lost);
    stackring_otlp_list_text(dictionary, &list, "stackring.warnings",
                             profile_text(export->profile, export->warnings));
    heading.sample_type = heading.period_type = &type;
    heading.period = (int64_t)event->period;
    heading.time_unix_nano = export->period.wall_ns;
    heading.duration_nano = export->period.duration_ns;
    if (getrandom(id, sizeof id, GRND_NONBLOCK) == sizeof id)
        heading.profile_id = (ProtobufCBinaryData){sizeof id, id};
    heading.n_attribute_indices = list.count;
    heading.attribute_indices = list.indices;
    stackring_pack(export->profile, &draft->profile, &heading.base);
    export->profile->out_of_memory |= !vector_push(&draft->profile_samples, 0);
}

static void end_profile(struct profile *profile, struct draft *draft)
{
    Stackring__Otlp__ScopeProfiles part = STACKRING__OTLP__SCOPE_PROFILES__INIT;

    part.profiles = binary(&draft->profile);
    stackring_pack(profile, &draft->scope, &part.base);
    draft->profile.count = 0;
}

static void begin_resource(const struct export *export, struct draft *draft, uint32_t row)
{
    Stackring__Otlp__ScopeProfiles part = STACKRING__OTLP__SCOPE_PROFILES__INIT;
    Stackring__Otlp__Scope scope = STACKRING__OTLP__SCOPE__INIT;

    scope.name = "stackring";
    scope.version = STACKRING_VERSION;
    part.scope = &scope;
    stackring_pack(export->profile, &draft->scope, &part.base);
    stackring_otlp_resource(export->report, row, &draft->resource);
}

static void end_resource(struct profile *profile, struct draft *draft)
{
    Stackring__Otlp__ResourceProfiles whole = STACKRING__OTLP__RESOURCE_PROFILES__INIT;

    whole.resource = binary(&draft->resource);
    whole.scope_profiles = binary(&draft->scope);
    PACK_ELEMENT(profile, &draft->request, Stackring__Otlp__Request, STACKRING__OTLP__REQUEST__INIT,
                 resource_profiles, &whole);
    draft->resource.count = draft->scope.count = 0;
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
static uint32_t list_labels(struct dictionary *dictionary, size_t row, struct attribute_list *list)
{
    const struct profile *profile = dictionary->profile;
    struct stackring_trace trace = {0}, none = {0};
    size_t count;
    const struct profile_label *labels = profile_labels(profile, row, &count);

    for (size_t i = profile_context(profile, row)->target_labels; i < count; i++) {
        const char *key = profile_text(profile, labels[i].key);
        const char *value = profile_text(profile, labels[i].value);

        if (!(strcmp(key, "trace_id") == 0 &&
              from_hex(value, trace.trace_id, sizeof trace.trace_id)) &&
            !(strcmp(key, "span_id") == 0 && from_hex(value, trace.span_id, sizeof trace.span_id)))
            stackring_otlp_list_text(dictionary, list, key, value);
    }
    return memcmp(&trace, &none, sizeof trace) ? stackring_otlp_link(dictionary, trace) : 0;
}

/* A wait may have begun before the profile's time, within which its timestamp has to be. */
static uint64_t timestamp_of(const struct export *export, const struct observation *observation)
{
    return export->period.wall_ns + less_or_zero(observation->time_ns, export->period.start_ns);
}

/* Lists a run's values and timestamps. Returns how many samples they stand for. */
static uint64_t list_values(struct export *export, const struct run *run)
{
    struct profile *profile = export->profile;
    uint64_t samples = 0;

    export->values.count = export->timestamps.count = 0;
    if (!profile->has_times) {
        profile->out_of_memory |= !vector_push(&export->values, profile->weights.items[run->row]);
        return profile->counts.items[run->row];
    }
    for (size_t i = run->first; i < run->first + run->count; i++) {
        const struct observation *observation = &profile->observations.items[i];

        profile->out_of_memory |=
            !vector_push(&export->values, observation->weight) ||
            !vector_push(&export->timestamps, timestamp_of(export, observation));
        samples += observation->samples;
    }
    return samples;
}

static void add_sample(struct export *export, struct draft *draft, const struct run *run)
{
    struct profile *profile = export->profile;
    const struct profile_context *context = profile_context(profile, run->row);
    Stackring__Otlp__Sample sample = STACKRING__OTLP__SAMPLE__INIT;
    struct attribute_list list = {0};
    uint64_t samples = list_values(export, run);

    if (context->process)
        stackring_otlp_list_number(&draft->dictionary, &list, "thread.id", context->tid);
    stackring_otlp_list_text(&draft->dictionary, &list, "thread.name",
                             profile_text(profile, context->thread));
    sample.link_index = list_labels(&draft->dictionary, run->row, &list);
    sample.stack_index =
        stackring_otlp_stack(&draft->dictionary, profile_row(profile, run->row)->stack);
    sample.n_attribute_indices = list.count;
    sample.attribute_indices = list.indices;
    sample.n_values = export->values.count;
    sample.values = export->values.items;
    sample.n_timestamps_unix_nano = export->timestamps.count;
    sample.timestamps_unix_nano = export->timestamps.items;
    PACK_ELEMENT(profile, &draft->profile, Stackring__Otlp__Profile, STACKRING__OTLP__PROFILE__INIT,
                 samples, &sample);
    if (!profile->out_of_memory)
        *vector_last(&draft->profile_samples) += samples;
}

static bool is_too_large(const struct export *export, const struct draft *draft)
{
    uint64_t limit = export->report->options.max_request_size;

    return limit && draft->dictionary.size + draft->request.count + draft->resource.count +
                            draft->scope.count + draft->profile.count + MOST_FRAMING >
                        limit;
}

/*
 * Makes a request of the runs before `end`, and returns that. If one of them makes it too large,
 * this returns its index at once, and the request has to be begun again: the run has left its
 * strings and stacks in the dictionary.
 */
static size_t fill(struct export *export, struct draft *draft, size_t first, size_t end)
{
    const struct run *runs = export->runs.items;

    stackring_otlp_dictionary_open(&draft->dictionary, export->profile);
    for (size_t i = first; i < end && !export->profile->out_of_memory; i++) {
        if (!draft->scope.count)
            begin_resource(export, draft, runs[i].row);
        if (!draft->profile.count)
            begin_profile(export, draft, runs[i].event);
        add_sample(export, draft, &runs[i]);
        if (i > first && is_too_large(export, draft))
            return i;

        bool ends_resource = i + 1 == end || runs[i + 1].resource != runs[i].resource;

        if (ends_resource || runs[i + 1].event != runs[i].event)
            end_profile(export->profile, draft);
        if (ends_resource)
            end_resource(export->profile, draft);
    }
    stackring_otlp_dictionary_pack(&draft->dictionary, &draft->request);
    return end;
}

static void discard(struct draft *draft)
{
    stackring_otlp_dictionary_free(&draft->dictionary);
    vector_free(&draft->request);
    vector_free(&draft->resource);
    vector_free(&draft->scope);
    vector_free(&draft->profile);
    vector_free(&draft->profile_samples);
}

/* Takes what has just been written to the report's memory. */
static bool keep_as_part(const struct export *export, const struct draft *draft, size_t size)
{
    struct stackring_report *report = export->report;
    struct request request = {{.value = "",
                               .start_ns = export->period.start_ns,
                               .request_size = size,
                               .profiles = draft->profile_samples.count}};
    const void *bytes = stackring_report_output(report, &request.public.size);

    if (!vector_reserve(&report->requests, 1) ||
        !vector_append(&request.bytes, bytes, request.public.size))
        return false;
    request.public.bytes = request.bytes.items;
    vector_for_each (samples, &draft->profile_samples)
        request.public.samples += *samples;
    return vector_push(&report->requests, request);
}

/* Writes a request that starts with the run at `*next`, and moves that past its last. */
static bool write_request(struct export *export, size_t *next)
{
    struct stackring_report *report = export->report;
    struct draft draft = {0};
    size_t end = fill(export, &draft, *next, export->runs.count);

    if (end < export->runs.count) {
        discard(&draft);
        fill(export, &draft, *next, end);
    }

    size_t size = draft.request.count;
    bool is_written = stackring_report_emit(report, &draft.request,
                                            report->options.flags & STACKRING_REPORT_GZIP) &&
                      vector_append(&report->profile_samples, draft.profile_samples.items,
                                    draft.profile_samples.count) &&
                      (!report->options.max_request_size || keep_as_part(export, &draft, size));

    discard(&draft);
    *next = end;
    return is_written;
}

static bool finish(struct stackring_report *report)
{
    struct export export = {report, &report->profile, stackring_report_period(report),
                            stackring_report_totals(report), join_warnings(report)};
    bool is_written = true;
    size_t next = 0;

    /* The protocol leaves a profile's last instant out of it. */
    vector_for_each (observation, &report->profile.observations)
        export.period.duration_ns =
            MAX(export.period.duration_ns,
                less_or_zero(observation->time_ns, export.period.start_ns) + 1);
    list_runs(&export);
    /* A file without samples is still a request. */
    for (bool has_more = export.runs.count || !report->options.max_request_size;
         has_more && is_written; has_more = next < export.runs.count)
        is_written = write_request(&export, &next);
    vector_free(&export.runs);
    vector_free(&export.values);
    vector_free(&export.timestamps);
    return is_written && !report->profile.out_of_memory;
}

const struct report_format stackring_format_otlp = {"otlp", stackring_report_aggregate, finish,
                                                    PROFILE_ADDRESSES, .has_times = true};
