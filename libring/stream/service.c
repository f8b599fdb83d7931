#include "libring/stream/service.h"

#include <string.h>

static const char *unless_empty(const char *text)
{
    return text && *text ? text : NULL;
}

static const char *service_in(struct stackring_labels labels)
{
    for (const char *key, *value; stackring_labels_next(&labels, &key, &value);)
        if (strcmp(key, SERVICE_KEY) == 0)
            return unless_empty(value);
    return NULL;
}

const char *stackring_process_executable(const struct stackring_reader *reader,
                                         const struct stackring_process *process)
{
    const void *program = process ? stackring_reader_module(reader, process->main_module) : NULL;

    return stackring_record_text(program, STACKRING_ATTRIBUTE_PATH);
}

const char *stackring_inferred_service(const struct stackring_reader *reader,
                                       const struct stackring_sample *sample)
{
    const struct stackring_process *process = stackring_reader_process(reader, sample->process);
    const void *cgroup = stackring_reader_cgroup(reader, sample->cgroup);

    return unless_empty(stackring_record_text(cgroup, STACKRING_ATTRIBUTE_SERVICE))
               ?: unless_empty(basename(stackring_process_executable(reader, process) ?: ""))
               ?: stackring_record_text((const void *)process, STACKRING_ATTRIBUTE_NAME) ?: "";
}

const char *stackring_reader_service(const struct stackring_reader *reader,
                                     const struct stackring_sample *sample)
{
    return service_in(stackring_target_labels(stackring_reader_target(reader, sample->target)))
               ?: service_in(stackring_process_labels(stackring_reader_process(reader, sample->process)))
               ?: stackring_inferred_service(reader, sample);
}
