/*
 * A process's executable mappings over time: a deferred sample needs them as they were.
 *
 * The kernel logs no munmap, so a mapping lives until another replaces it. That is harmless, since
 * no code runs where there is none.
 */
#pragma once

#include "base/text.h"
#include "base/vector.h"
#include "sampler/module/module.h"
#include "sampler/process/tree.h"

struct processes;

/* The kernel's name for shared anonymous memory. */
#define SHARED_MEMORY_PATH "/dev/zero"

/*
 * A JIT compiler maps a memfd shared, so as to write to its code through a second mapping. A loader
 * maps one private. So the first is taken for shared anonymous memory, which needs no opening.
 */
static inline const char *mapped_path(const char *path, bool is_shared)
{
    return is_shared && starts_with(path, "/memfd:") ? SHARED_MEMORY_PATH : path;
}

/* What one call to mmap named. The parts of the mapping, and forked copies, share it. */
struct mapped_file {
    unsigned references;
    struct file_identity identity;
    bool is_resolved;
    /*
     * The mapping has no such file, but may be a copy of a part of it, as programs make for huge
     * pages. The file has been seen with this offset at this address.
     */
    bool is_supposed, is_shared;
    uint64_t seen_address, seen_offset;
    bool is_searched;                         /* for a runtime */
    bool lacks_thread_context, lacks_environ; /* these variables, as has been found */
    uint64_t environ_address;                 /* in the processes that share this; or 0 */
    struct module *module;                    /* once resolved; NULL for a file that is not ELF */
    char path[];
};

typedef VECTOR(struct mapping) mapping_vector;

struct space {
    struct mapping_tree live;
    mapping_vector past;
    /* Where `live` has nothing, nothing has been mapped since then. */
    uint64_t known_since_ns;
    bool is_exhaustive;    /* and nothing was there before, either */
    size_t scanned_count;  /* of `live`, when it was last compared with /proc */
    bool is_cut;           /* some did not fit in memory, so /proc is of no use for now */
    bool has_jit_code;     /* it has had executable memory without a file */
    bool has_guessed_code; /* and some of that is walked by frame pointers alone */
};

enum {
    FEW_MAPPINGS = 4096,
    ENOUGH_GUESSES = 16,
};

/*
 * Code without a file gets a rule for each address, at the cost of a deferred sample. That stops
 * for a mapping in which no better rule than the frame pointer turns up, as is so for V8's.
 */
void stackring_space_note_lesson(struct space *space, struct mapping *mapping, bool has_found_rule);

/* Gives the mapping a new file, or none if the kernel's name for it says so. */
bool stackring_mapping_set_file(struct processes *processes, struct mapping *mapping,
                                struct file_identity identity, const char *path);

/* Whether the mapping is of memory alone, private or shared. */
bool stackring_mapping_is_memory(const struct mapping *mapping);

/* Takes such a mapping for a copy of the file of another, which it has replaced or lies beside. */
bool stackring_mapping_suppose(struct processes *processes, struct mapping *mapping,
                               const struct mapping *other);

/* Gives the mapping a file of its own, like the one that it shares. */
bool stackring_mapping_unshare(struct processes *processes, struct mapping *mapping);
void stackring_file_release(struct processes *processes, struct mapped_file *file);

/* Ends all mappings of a range at a time. Says whether there were any. */
bool stackring_space_unmap(struct processes *processes, struct space *space, uint64_t start,
                           uint64_t end, uint64_t time_ns);

/* Adds a copy of a mapping: in place of what is there, or only where nothing is. */
void stackring_space_map(struct processes *processes, struct space *space, struct mapping mapping,
                         uint64_t time_ns);
void stackring_space_fill(struct processes *processes, struct space *space, struct mapping mapping);

/* Ends the mappings that /proc has not listed, unless they were logged after it was opened. */
void stackring_space_keep_only(struct processes *processes, struct space *space,
                               const mapping_vector *listed, uint64_t opened_ns);

/* Fills `space` with what `parent` had at a time. */
void stackring_space_inherit(struct processes *processes, struct space *space,
                             const struct space *parent, uint64_t time_ns);

struct mapping *stackring_space_find(const struct space *space, uint64_t address, uint64_t time_ns);

/*
 * Whether to make a pass over all live mappings now, for which `*next_ns` keeps the time. Samples
 * ask for such passes. With very many mappings they are spaced out, to keep their share of the CPU.
 */
bool stackring_space_is_pass_due(const struct space *space, uint64_t *next_ns, uint64_t now_ns);

/* The memory that the space would take if it shared nothing. */
size_t stackring_space_bytes(const struct space *space);

/* Frees its mappings, live and past. */
void stackring_space_clear(struct processes *processes, struct space *space);

/* Appends a copy. False if there is no room. */
bool stackring_mappings_add(struct processes *processes, mapping_vector *mappings,
                            struct mapping mapping);
void stackring_mappings_free(struct processes *processes, mapping_vector *mappings);
