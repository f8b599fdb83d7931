/* Samples added up by their stack. Memory follows distinct stacks. All zeros is empty. */
#pragma once

#include "base/interner.h"
#include "base/text.h"

#include <stackring/symbolizer.h>

/* What tells two samples apart, beyond their event. */
enum profile_detail {
    PROFILE_NAMES,     /* frames are named_frames with a name alone; names have no semicolons */
    PROFILE_THREADS,   /* and the rest of them, the pid and the thread's name */
    PROFILE_ADDRESSES, /* frames are placed_frames; all of the context */
};

/* Kinds for the frames that the profile adds itself, such as "[truncated: REASON]". */
enum {
    FRAME_MARKER = 32,
    FRAME_STATE,
};

/* Below, a name or other text is the id of a string. These are keys, and so have no padding. */
struct named_frame {
    uint32_t name, language;
    uint32_t added_kind; /* FRAME_MARKER or FRAME_STATE; 0 for a frame of the stream */
};

struct profile_mapping {
    uint64_t start, limit, offset;
    uint32_t path, gnu_build_id, go_build_id, file_hash;
    uint32_t language, frame_type; /* of a runtime's module */
};

struct profile_function {
    uint32_t name, linker_name, file;
};

struct placed_frame {
    uint64_t address;
    uint32_t mapping; /* + 1 */
    uint32_t kind;
    struct profile_line {
        uint32_t function, line;
    } lines[]; /* innermost first */
};

struct profile_context {
    uint32_t event, pid, tid, thread, process, container, cgroup;
    uint32_t labels;        /* an array of profile_labels */
    uint32_t target_labels; /* how many of those, from the first, are its target's */
};

struct profile_label {
    uint32_t key, value;
};

struct profile_row {
    uint32_t context, stack;
};

struct profile_event {
    uint32_t name;
    uint16_t unit;
    uint64_t period;
    uint64_t least_weight; /* of its samples, but for 0 */
    bool is_uneven;        /* they differ in weight */
};

struct profile {
    enum profile_detail detail;
    struct interner strings; /* valid UTF-8; id 0 is empty */
    struct interner mappings, functions, frames, contexts, labels;
    struct interner stacks; /* arrays of uint32_t frame ids, leaf first */
    struct interner rows;
    word_vector counts, weights; /* by row */
    VECTOR(struct profile_event) events;
    struct map frame_ids; /* location id to frame id + 1 */
    VECTOR(uint32_t) scratch;
    struct map event_ids;   /* from the serial of a definition to an index in `events`, plus one */
    struct map mapping_ids; /* from a module's serial and a segment to a mapping's id, plus one */
    uint32_t last_row;      /* of the latest sample */
    bool is_full;           /* nothing new is interned */
    bool has_missed;        /* the sample that is being added needs something new */
    uint64_t overflowed;    /* samples that have lost their stacks for that */
    bool out_of_memory;
};

/* With `is_full`, a sample that needs more memory goes to its event's row for those. */
bool stackring_profile_add(struct profile *profile, const struct stackring_reader *reader,
                           const struct stackring_stack *stack, bool is_full);

/* About what it takes. */
size_t stackring_profile_bytes(const struct profile *profile);

/* The id of a string, escaped as the profile's detail needs. A failure sets `out_of_memory`. */
uint32_t stackring_profile_string(struct profile *profile, const char *text);

static inline const char *profile_text(const struct profile *profile, uint32_t id)
{
    return id ? interned_bytes(&profile->strings, id) : "";
}

static inline const struct profile_row *profile_row(const struct profile *profile, size_t row)
{
    return interned_bytes(&profile->rows, row);
}

static inline const struct profile_context *profile_context(const struct profile *profile,
                                                            size_t row)
{
    return interned_bytes(&profile->contexts, profile_row(profile, row)->context);
}

static inline const struct profile_label *profile_labels(const struct profile *profile, size_t row,
                                                         size_t *count)
{
    uint32_t id = profile_context(profile, row)->labels;

    *count = interned_size(&profile->labels, id) / sizeof(struct profile_label);
    return interned_bytes(&profile->labels, id);
}

static inline const uint32_t *profile_stack(const struct profile *profile, size_t id, size_t *depth)
{
    *depth = interned_size(&profile->stacks, id) / sizeof(uint32_t);
    return interned_bytes(&profile->stacks, id);
}

static inline const char *profile_name(const struct profile *profile, uint32_t frame)
{
    return profile_text(
        profile, ((const struct named_frame *)interned_bytes(&profile->frames, frame))->name);
}

static inline const struct placed_frame *profile_placed(const struct profile *profile, size_t frame,
                                                        size_t *lines)
{
    *lines = (interned_size(&profile->frames, frame) - sizeof(struct placed_frame)) /
             sizeof(struct profile_line);
    return interned_bytes(&profile->frames, frame);
}

/* The indexes of `counts`, largest count first, in a new array. NULL when out of memory. */
uint32_t *stackring_profile_rank(const uint64_t *counts, size_t count);

void stackring_profile_free(struct profile *profile);

/* The name of the frame that goes at the root of a stack, in `buffer`; NULL if it needs none. */
enum {
    MARKER_SIZE = 48
};
const char *stackring_stack_marker(const struct stackring_stack *stack, char buffer[MARKER_SIZE]);

/* As stackring_end_name(), but a reason from a later version is "unknown". */
static inline const char *end_name(unsigned end)
{
    return stackring_end_name(end) ?: "unknown";
}
