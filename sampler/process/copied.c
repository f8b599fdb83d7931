/*
 * To run from huge pages, a program may copy its code to memory at the same address. That memory
 * counts as a mapping of the file once all its bytes have been found to be the file's.
 */
#include "base/file.h"
#include "base/minmax.h"
#include "sampler/process/memory.h"

enum {
    PART = 64 << 10,
    HUGE_PAGE = 2 << 20, /* the copy may reach this far beyond the code */
    LARGEST_COPY = 1 << 30,
};

#define LONGEST_COPYING_NS 1000000000ULL

enum likeness {
    DIFFERENT,
    UNFINISHED, /* the memory has the file's bytes or zeros, so the copy may be under way */
    SAME,
};

static enum likeness compare_bytes(const uint8_t *file, const uint8_t *memory, size_t size)
{
    if (memcmp(file, memory, size) == 0)
        return SAME;
    for (size_t i = 0; i < size; i++)
        if (memory[i] && memory[i] != file[i])
            return DIFFERENT;
    return UNFINISHED;
}

static enum likeness compare_range(struct elf_file *file, struct process_memory *memory,
                                   uint64_t address, uint64_t offset, uint64_t size)
{
    uint8_t *ours = malloc(2 * (size_t)PART), *theirs = ours + PART;
    enum likeness found =
        allocated(memory->processes->common, ours) && size <= LARGEST_COPY ? SAME : DIFFERENT;

    for (uint64_t done = 0; found != DIFFERENT && done < size; done += PART) {
        size_t part = MIN(size - done, PART);

        memory->bytes_read = 0;

        enum likeness next = stackring_elf_read_at(file, offset + done, ours, part) == part &&
                                     memory_read(&memory->memory, address + done, theirs, part)
                                 ? compare_bytes(ours, theirs, part)
                                 : DIFFERENT;

        found = MIN(found, next);
    }
    free(ours);
    return found;
}

/* Takes the file to be loaded with `bias`. If the mapping has its code, sets the mapping's offset.
 */
static enum likeness compare_at(struct elf_file *file, struct process_memory *memory,
                                struct mapping *mapping, uint64_t bias)
{
    uint64_t start = mapping->start - bias, end = mapping->end - bias;

    vector_for_each (code, &file->code) {
        uint64_t from = MAX(start, code->address), to = MIN(end, code->address + code->size);
        uint64_t offset = code->offset + (from - code->address);

        if (from >= to || from - start > MIN(offset, HUGE_PAGE) || end - to > HUGE_PAGE)
            continue;

        enum likeness found = compare_range(file, memory, from + bias, offset, to - from);

        if (found == SAME)
            mapping->offset = offset - (from - start);
        if (found != DIFFERENT)
            return found;
    }
    return DIFFERENT;
}

/* Segments can share a page of the file, so the place where it was seen may be in several. */
static enum likeness compare(struct elf_file *file, struct process_memory *memory,
                             struct mapping *mapping)
{
    const size_t most_tries = 4;
    uint64_t address = mapping->file->seen_address, offset = mapping->file->seen_offset;
    enum likeness best = DIFFERENT;
    size_t tries = 0;

    vector_for_each (segment, &file->segments) {
        if (best == SAME || segment->p_type != PT_LOAD ||
            offset >= segment->p_offset + segment->p_filesz ||
            segment->p_offset >= offset + (uint64_t)getpagesize() || tries++ >= most_tries)
            continue;

        enum likeness found = compare_at(file, memory, mapping,
                                         address - (offset - segment->p_offset + segment->p_vaddr));

        best = MAX(best, found);
    }
    return best;
}

bool stackring_verify_copied_code(struct processes *processes, struct process *process,
                                  struct mapping *mapping)
{
    struct mapped_file *supposed = mapping->file;
    struct process_memory memory = stackring_memory_of(processes, process);
    struct stat status;
    struct elf_file file = {.fd = stackring_mapping_open(processes, process, mapping, &status)};
    int result = file.fd < 0 ? file.fd : open_elf(processes->common, &file, file.fd, "", NULL);
    enum likeness found = result == 0 ? compare(&file, &memory, mapping) : DIFFERENT;
    bool is_verified = found == SAME;
    bool is_told = result != -ETIMEDOUT && file.budget.failure != -ETIMEDOUT &&
                   (found != UNFINISHED ||
                    processes->timeline->synced_ns > mapping->born_ns + LONGEST_COPYING_NS);

    stackring_module_close_elf(&file);
    stackring_memory_close(&memory);
    if (!is_told)
        return false;

    struct file_identity identity = is_verified           ? supposed->identity
                                    : supposed->is_shared ? (struct file_identity){.inode = 1}
                                                          : (struct file_identity){0};

    if (!allocated(processes->common,
                   stackring_mapping_set_file(processes, mapping, identity,
                                              is_verified ? supposed->path : SHARED_MEMORY_PATH))) {
        mapping->file = supposed;
        return false;
    }
    stackring_file_release(processes, supposed);
    return true;
}
