/* Describes each of a profile's processes once, and not for each of its samples. */
#include "libring/report/labels.h"
#include "libring/report/profile.h"
#include "libring/stream/definitions.h"
#include "libring/stream/service.h"

static uint32_t add_labels(struct profile *profile, const struct stackring_process *process)
{
    struct profile_label labels[MAX_PROCESS_LABELS] = {0};
    struct stackring_labels own = stackring_process_labels(process);
    size_t count = 0, typed;
    const uint8_t *types =
        stackring_record_attribute((const void *)process, STACKRING_ATTRIBUTE_LABEL_TYPES, &typed);

    for (const char *key, *value;
         count < ARRAY_SIZE(labels) && stackring_labels_next(&own, &key, &value); count++)
        labels[count] = (struct profile_label){stackring_profile_string(profile, key),
                                               stackring_profile_string(profile, value),
                                               count < typed ? types[count] : STACKRING_LABEL_TEXT};
    return stackring_profile_intern(profile, &profile->labels, labels, count * sizeof *labels);
}

static uint32_t describe(struct profile *profile, const struct stackring_reader *reader,
                         const struct stackring_sample *sample)
{
    const struct stackring_process *process = stackring_reader_process(reader, sample->process);
    const struct stackring_cgroup *cgroup = stackring_reader_cgroup(reader, sample->cgroup);
    const struct stackring_header *header = stackring_reader_header(reader);
    struct profile_process described = {
        .name = profile_attribute(profile, process, STACKRING_ATTRIBUTE_NAME),
        .executable =
            stackring_profile_string(profile, stackring_process_executable(reader, process)),
        .cgroup = profile_attribute(profile, cgroup, STACKRING_ATTRIBUTE_PATH),
        .v1_cgroup = profile_attribute(profile, cgroup, STACKRING_ATTRIBUTE_V1_CGROUP),
        .container = profile_attribute(profile, cgroup, STACKRING_ATTRIBUTE_CONTAINER_ID),
        .pod = profile_attribute(profile, cgroup, STACKRING_ATTRIBUTE_POD_UID),
        .labels = add_labels(profile, process),
        .inferred_service =
            stackring_profile_string(profile, stackring_inferred_service(reader, sample)),
        .host = profile_attribute(profile, header, STACKRING_ATTRIBUTE_HOST),
        .kernel_release = profile_attribute(profile, header, STACKRING_ATTRIBUTE_KERNEL_RELEASE),
    };

    if (process) {
        described.pid = process->pid;
        described.inner_pid = process->inner_pid;
        described.program = stackring_profile_mapping(profile, reader, process->main_module, 0);
    }
    if (profile->has_missed || profile->out_of_memory)
        return 0;
    return stackring_profile_intern(profile, &profile->processes, &described, sizeof described) + 1;
}

static uint64_t serial_of(const struct stackring_reader *reader, uint16_t type, uint64_t id)
{
    const struct definition *found =
        definitions_find(stackring_reader_definitions(reader), type, id);

    return found ? found->serial : 0;
}

uint32_t stackring_profile_process(struct profile *profile, const struct stackring_reader *reader,
                                   const struct stackring_sample *sample)
{
    uint64_t key = serial_of(reader, STACKRING_RECORD_PROCESS, sample->process) << 32 |
                   (uint32_t)serial_of(reader, STACKRING_RECORD_CGROUP, sample->cgroup);
    uint32_t id = (uint32_t)map_get_number(&profile->process_ids, key);

    if (id)
        return id;
    id = describe(profile, reader, sample);
    if (id && !profile->has_missed)
        stackring_profile_cache(profile, &profile->process_ids, key, id);
    return id;
}
