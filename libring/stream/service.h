/* Which service a sample is of. */
#pragma once

#include <stackring/reader.h>

#define SERVICE_KEY "service.name"

enum {
    MAX_PROCESS_LABELS = 128, /* that the sampler gives a process, and that an export takes */
};

/* The path of a process's executable, or NULL. `process` may be NULL. */
const char *stackring_process_executable(const struct stackring_reader *reader,
                                         const struct stackring_process *process);

/* The name of a sample's service if no label gives one. Never NULL. */
const char *stackring_inferred_service(const struct stackring_reader *reader,
                                       const struct stackring_sample *sample);
