/*
 * A process's resource. Of two values for a key the first stands, in this order: its target's
 * labels, what the sampler has seen of it, what it says of itself, the report's attributes, and
 * what is known of the host. So a container or a pod cannot pass for another.
 */
#include "libring/report/otlp/otlp.h"
#include "libring/stream/service.h"

#include <locale.h>

struct resource {
    struct profile *profile;
    struct interner keys;
    byte_vector *out;
};

/* `key` is UTF-8. */
static void add(struct resource *resource, const char *key, Stackring__Otlp__Value value)
{
    size_t known = resource->keys.entries.count;
    int id = stackring_intern(&resource->keys, key, strlen(key));
    Stackring__Otlp__KeyValue pair = STACKRING__OTLP__KEY_VALUE__INIT;

    resource->profile->out_of_memory |= id < 0;
    pair.key = (char *)key;
    pair.value = &value;
    if (id == (int)known)
        PACK_ELEMENT(resource->profile, resource->out, Stackring__Otlp__Resource,
                     STACKRING__OTLP__RESOURCE__INIT, attributes, &pair);
}

static void add_text(struct resource *resource, const char *key, const char *text)
{
    if (*text)
        add(resource, key, text_value(text));
}

/* For text that has not been through the profile. `text` may be NULL. */
static void add_raw(struct resource *resource, const char *key, size_t length, const char *text)
{
    char *own_key = strndup(key, length);
    char *safe_key = own_key ? stackring_text_copy(own_key, TEXT_UTF8) : NULL;
    char *safe = stackring_text_copy(text ?: "", TEXT_UTF8);

    resource->profile->out_of_memory |= !safe_key || !safe;
    if (text && safe_key && safe)
        add(resource, safe_key, text_value(safe));
    free(own_key);
    free(safe_key);
    free(safe);
}

/* A text that is not what its type says stays a text. */
static Stackring__Otlp__Value value_of(const char *text, uint32_t type)
{
    Stackring__Otlp__Value value = text_value(text);
    char *end = (char *)text;

    if (type == STACKRING_LABEL_INTEGER) {
        value = integer_value(strtoll(text, &end, 10));
    } else if (type == STACKRING_LABEL_DOUBLE) {
        locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);

        value.kind_case = STACKRING__OTLP__VALUE__KIND_DOUBLE_VALUE;
        value.double_value = plain ? strtod_l(text, &end, plain) : 0;
        if (plain)
            freelocale(plain);
    } else if (type == STACKRING_LABEL_BOOLEAN) {
        value.kind_case = STACKRING__OTLP__VALUE__KIND_BOOL_VALUE;
        value.bool_value = strcmp(text, "true") == 0;
        return value;
    }
    return *text && !*end ? value : text_value(text);
}

static void add_labels(struct resource *resource, const struct profile_label *labels, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add(resource, profile_text(resource->profile, labels[i].key),
            value_of(profile_text(resource->profile, labels[i].value), labels[i].type));
}

/* As /proc/PID/cgroup has them. */
static void add_cgroups(struct resource *resource, const struct profile_process *process)
{
    const char *v1 = profile_text(resource->profile, process->v1_cgroup);
    char *lines;

    if (asprintf(&lines, "%s%s0::%s", v1, *v1 ? "\n" : "",
                 profile_text(resource->profile, process->cgroup)) < 0) {
        resource->profile->out_of_memory = true;
        return;
    }
    add_text(resource, "process.linux.cgroup", lines);
    free(lines);
}

static void add_process(struct resource *resource, const struct profile_process *process)
{
    const char *executable = profile_text(resource->profile, process->executable);

    if (process->name || process->pid)
        add(resource, "process.pid", integer_value(process->pid));
    if (process->inner_pid && process->inner_pid != process->pid)
        add(resource, "process.vpid", integer_value(process->inner_pid));
    add_text(resource, "process.executable.name", basename(executable));
    add_text(resource, "process.executable.path", executable);
    if (process->cgroup)
        add_cgroups(resource, process);
    add_text(resource, "container.id", profile_text(resource->profile, process->container));
    add_text(resource, "k8s.pod.uid", profile_text(resource->profile, process->pod));
}

static void add_host(struct resource *resource, const struct profile_process *process,
                     const void *header)
{
    const char *host = profile_text(resource->profile, process->host);
    const char *release = profile_text(resource->profile, process->kernel_release);
    /* The row that stands for many processes has no host of its own. */
    const char *own[][2] = {
        {"host.name", *host ? host : stackring_record_text(header, STACKRING_ATTRIBUTE_HOST)},
        {"os.type", "linux"},
        {"os.version",
         *release ? release : stackring_record_text(header, STACKRING_ATTRIBUTE_KERNEL_RELEASE)},
    };

    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        add_raw(resource, own[i][0], strlen(own[i][0]), own[i][1]);
}

void stackring_otlp_resource(struct stackring_report *report, uint32_t row, byte_vector *out)
{
    struct profile *profile = &report->profile;
    struct resource resource = {profile, .out = out};
    struct profile_process process = profile_process(profile, row);
    size_t count;

    add_labels(&resource, profile_labels(profile, row, &count),
               profile_context(profile, row)->target_labels);
    add_process(&resource, &process);

    const struct profile_label *declared = profile_label_array(profile, process.labels, &count);

    add_labels(&resource, declared, count);
    for (size_t i = report->options.attribute_count; i--;) {
        const char *pair = report->options.attributes[i], *value = strchr(pair, '=');

        add_raw(&resource, pair, (size_t)(value - pair), value + 1);
    }
    add_text(&resource, SERVICE_KEY, profile_text(profile, process.inferred_service));
    add_text(&resource, SERVICE_KEY, "unknown_service");
    add_host(&resource, &process, report_coverage(report)->header);
    stackring_interner_free(&resource.keys);
}

uint32_t stackring_otlp_resource_id(struct profile *profile, struct interner *resources, size_t row)
{
    const struct profile_context *context = profile_context(profile, row);
    struct profile_label key[1 + MAX_LABELS];
    size_t count;

    key[0] = (struct profile_label){context->process};
    memcpy(key + 1, profile_labels(profile, row, &count), context->target_labels * sizeof *key);

    int id = stackring_intern(resources, key, (1 + context->target_labels) * sizeof *key);

    profile->out_of_memory |= id < 0;
    return (uint32_t)id;
}
