/* Samples added up by their stack. Memory follows distinct stacks. All zeros is empty. */
#pragma once

#include "base/interner.h"
#include "base/text.h"
#include "libring/report/source_frame.h"

#include <stackring/symbolizer.h>

/* What tells two samples apart, beyond their event. */
enum profile_detail {
    PROFILE_NAMES,     /* frames are named_frames with a name alone; names have no semicolons */
    PROFILE_SOURCES,   /* frames are source_frames; the cause of the sample */
    PROFILE_THREADS,   /* frames are whole named_frames; the process and the thread */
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
    uint32_t file, module;
};

/* In a comparison, this follows each named_frame or source_frame until the builds are matched. */
struct frame_origin {
    uint32_t module, build; /* of native code: the file's name without its folder, and its id */
    uint8_t is_inlined, is_unnamed, has_line, may_be_clone;
};

struct profile_mapping {
    uint64_t start, limit, offset;
    uint32_t path, gnu_build_id, go_build_id, file_hash;
    uint32_t language, frame_type; /* of a runtime's module */
};

struct profile_function {
    uint32_t name, linker_name, file, start_line;
    uint32_t is_unnamed; /* `name` is FILE+0xSTART, and a debug file may yet give a real one */
};

struct placed_frame {
    uint64_t address;
    uint32_t mapping; /* + 1 */
    uint32_t kind;
    struct profile_line {
        uint32_t function, line;
    } lines[]; /* innermost first */
};

/* A process, while it is in one cgroup. */
struct profile_process {
    uint32_t pid, inner_pid, name, executable;
    uint32_t program; /* the mapping of its executable, + 1 */
    uint32_t cgroup, v1_cgroup, container, pod;
    uint32_t labels;           /* an array of profile_labels */
    uint32_t inferred_service; /* for want of a label */
    uint32_t host, kernel_release;
};

struct profile_context {
    uint32_t event, pid, tid, thread;
    uint32_t process;       /* a profile_process, + 1 */
    uint32_t labels;        /* an array of profile_labels */
    uint32_t target_labels; /* how many of those, from the first, are its target's */
    uint32_t is_baseline;   /* of a comparison */
    uint32_t cause;         /* enum sample_cause, for PROFILE_SOURCES */
};

struct profile_label {
    uint32_t key, value;
    uint32_t type; /* enum stackring_label_type */
};

/* The time of a sample. Where there is no room for its own, it joins the last of its row. */
struct observation {
    uint64_t time_ns, weight;
    uint32_t row, samples;
    uint64_t since_ns; /* the start of a wait, which lasts as long as it weighs; or NOT_A_WAIT */
};

#define NOT_A_WAIT UINT64_MAX

enum profile_room {
    ROOM_FOR_ALL,
    ROOM_FOR_STACKS,
    ROOM_FOR_NOTHING, /* a sample that needs more memory goes to its event's row for those */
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
    uint64_t run_weight;   /* since the last run ended */
    /* The sum of the runs' weights, and of their squares: for a baseline, and for the rest. */
    double run_sums[2], run_squares[2];
};

struct profile {
    enum profile_detail detail;
    bool has_lines;          /* in its source_frames, or in the names of its named_frames */
    bool has_origins;        /* after its frames */
    bool has_addresses;      /* in its source_frames */
    struct interner strings; /* valid UTF-8; id 0 is empty */
    struct interner mappings, functions, frames, processes, contexts, labels;
    struct interner stacks; /* arrays of uint32_t frame ids, leaf first */
    struct interner rows;
    word_vector counts, weights; /* by row */
    bool has_times;
    uint64_t shift_ns; /* from the current stream's clock to that of the observations */
    VECTOR(struct observation) observations; /* if it has */
    word_vector last_observations;           /* by row: an index in those */
    uint64_t untimed;                        /* samples that have joined another's */
    struct map process_ids; /* from the serials of a process and a cgroup to an id, plus one */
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

bool stackring_profile_add(struct profile *profile, const struct stackring_reader *reader,
                           const struct stackring_stack *stack, enum profile_room room);

/* Forgets what goes by the ids of one reader and its symbolizer. */
void stackring_profile_forget_stream(struct profile *profile);

/* Adds the weights since the last call to each event's sums, as one run of the program. */
void stackring_profile_end_run(struct profile *profile);

/* Marks all of its rows as a comparison's baseline. False when out of memory. */
bool stackring_profile_make_baseline(struct profile *profile);

/* About what it takes. */
size_t stackring_profile_bytes(const struct profile *profile);

/* The id of a string, escaped as the profile's detail needs. A failure sets `out_of_memory`. */
uint32_t stackring_profile_string(struct profile *profile, const char *text);

/* These four are for the files that make a profile. Each sets its flags if it fails. */
uint32_t stackring_profile_intern(struct profile *profile, struct interner *table,
                                  const void *bytes, size_t size);

/* For the caches that go by a definition's serial. */
void stackring_profile_cache(struct profile *profile, struct map *cache, uint64_t key,
                             uintptr_t id);

/* The id of the mapping that has an address of a module, plus one; 0 if there is no module. */
uint32_t stackring_profile_mapping(struct profile *profile, const struct stackring_reader *reader,
                                   uint16_t module_id, uint64_t address);

/* profile_process.c: the id of a sample's profile_process, plus one. */
uint32_t stackring_profile_process(struct profile *profile, const struct stackring_reader *reader,
                                   const struct stackring_sample *sample);

/* clones.c: the length of a function's name without what marks a compiler's clone of it, such as
 * ".cold". */
size_t stackring_name_without_suffix(const char *name);

static inline uint32_t profile_attribute(struct profile *profile, const void *record, uint16_t type)
{
    return stackring_profile_string(profile, stackring_record_text(record, type));
}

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

/* It is empty for the row that stands for many processes. */
static inline struct profile_process profile_process(const struct profile *profile, size_t row)
{
    uint32_t id = profile_context(profile, row)->process;

    return id ? *(const struct profile_process *)interned_bytes(&profile->processes, id - 1)
              : (struct profile_process){.labels = profile_context(profile, row)->labels};
}

static inline const struct profile_label *profile_label_array(const struct profile *profile,
                                                              uint32_t id, size_t *count)
{
    *count = interned_size(&profile->labels, id) / sizeof(struct profile_label);
    return interned_bytes(&profile->labels, id);
}

static inline const struct profile_label *profile_labels(const struct profile *profile, size_t row,
                                                         size_t *count)
{
    return profile_label_array(profile, profile_context(profile, row)->labels, count);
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

static inline const struct profile_function *profile_function(const struct profile *profile,
                                                              uint32_t id)
{
    return interned_bytes(&profile->functions, id);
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
