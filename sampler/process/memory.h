/* A process's memory as a deferred sample has it: what the kernel has attached, or else what is
 * there now. */
#pragma once

#include "sampler/common/memory.h"
#include "sampler/process/process.h"

struct process_memory {
    struct memory memory;
    struct processes *processes;
    struct process *process;
    int fd;
    int error; /* from opening it */
    size_t bytes_read;
    VECTOR(const struct sr_attachment *) attached;
    struct memory_cache *cache; /* of what has been read live */
};

/* It opens the process only when it has to. */
struct process_memory stackring_memory_of(struct processes *processes, struct process *process);
void stackring_memory_close(struct process_memory *memory);
