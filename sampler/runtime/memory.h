/* A process's memory as a late sample has it: what the kernel sent along, or else what is there now. */
#pragma once

#include "bpf/shared.h"
#include "libring/base/vector.h"

struct stackring_sampler;
struct process;

/* Set the first two fields, and `fd` to -1. */
struct memory {
    const struct stackring_sampler *sampler;
    const struct process *process;
    int fd;
    bool is_out_of_reach;
    VECTOR(const struct sr_piece *) pieces;
};

/* False unless all of it could be read. The rest is then zeros. */
bool stackring_memory_read(struct memory *memory, uint64_t address, void *buffer, size_t size);

void stackring_memory_close(struct memory *memory);
