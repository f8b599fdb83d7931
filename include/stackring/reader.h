/* Reads a stream from a ring or a capture. Needs no privilege, and no library but libc. */
#ifndef STACKRING_READER_H
#define STACKRING_READER_H

#include <stackring/error.h>
#include <stackring/format.h>

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_reader;

/* All that a reader needs to map a ring. */
struct stackring_ring {
    size_t size; /* of this struct */
    int fd;      /* maps the ring, and polls readable when it should be read */
    uint32_t page_size;
    uint64_t data_size;
};

/* Becomes the ring's one reader. The ring's descriptor is duplicated. */
int stackring_reader_open_ring(const struct stackring_ring *ring, struct stackring_reader **reader,
                               struct stackring_error *error);

/* Reads the capture at `path`, or from a duplicate of `fd`, which may be a pipe. */
int stackring_reader_open_path(const char *path, struct stackring_reader **reader,
                               struct stackring_error *error);
int stackring_reader_open_fd(int fd, struct stackring_reader **reader,
                             struct stackring_error *error);

/* Gives the ring's room back, and frees the reader. */
void stackring_reader_close(struct stackring_reader *reader);

/*
 * Caps the bytes that the reader keeps of definitions and names; 0 selects the default of 1 GiB.
 * Near the cap it drops new names, and at the cap new definitions, whose ids then count as 0. It
 * still delivers every sample. The totals count what it drops, and a warning is listed.
 */
void stackring_reader_set_max_memory(struct stackring_reader *reader, uint64_t bytes);

/* The descriptor to poll before reading. The reader owns it. */
int stackring_reader_fd(const struct stackring_reader *reader);

/* Waits up to `timeout_ms` (-1: no limit) for that. False if the time ran out, or a signal came. */
bool stackring_reader_wait(const struct stackring_reader *reader, int timeout_ms);

/*
 * Releases the previous batch and points `records` at up to `capacity` more, in place. They, and
 * the definitions that they name, stay valid until the next call. Each has been checked against
 * its length, and may be cast to the struct of its type.
 *
 * Returns how many there are. 0 means that a ring is empty for now, or that a capture has ended.
 * Damage gives -EBADMSG, after all whole records before it. A capture that stops short of its
 * finish record gives -ENODATA; if it is still being written, call again later. So does a served
 * ring whose server has died. On a pipe it waits, unless a signal or O_NONBLOCK gives -EINTR or
 * -EAGAIN.
 */
int stackring_reader_read(struct stackring_reader *reader, const struct stackring_record **records,
                          size_t capacity, struct stackring_error *error);

/*
 * The same, but a sample whose weight comes later is held back until it has it, and completion
 * records are left out. Such a sample can be older than the watermark. It is still `open` if no
 * completion came. JIT code in it has the names of the time at which it is given. Use one of the
 * two calls on a reader: this for profiles, the first for a writer or a server.
 */
int stackring_reader_read_joined(struct stackring_reader *reader,
                                 const struct stackring_record **records, size_t capacity,
                                 struct stackring_error *error);

/*
 * For a host that reads joined, and makes a profile for each interval: call this at the end of one.
 * It points `records` at a sample for each wait that is still going on, which weighs the part of it
 * up to the watermark. That part is left out of what is given for the wait later. Returns how many
 * there are. They stay valid until the next call on the reader.
 */
int stackring_reader_split_waits(struct stackring_reader *reader,
                                 const struct stackring_record *const **records,
                                 struct stackring_error *error);

/* Whether joined records of the last batch are left over, which did not fit its capacity. */
bool stackring_reader_has_more(const struct stackring_reader *reader);

/*
 * For a reader from stackring_client_resume(): tells the server that all which has been read is
 * safely stored, so that a later reader goes on from here. Call it between batches. It gives
 * -EAGAIN while the reader has more. A wait that is going on will weigh only its time from here.
 */
int stackring_reader_commit(struct stackring_reader *reader, struct stackring_error *error);

/* Whether the finish record has been read: nothing follows it. */
bool stackring_reader_finished(const struct stackring_reader *reader);

/* The definitions read so far and not retired; NULL for any other id. */
const struct stackring_header *stackring_reader_header(const struct stackring_reader *reader);
const struct stackring_event *stackring_reader_event(const struct stackring_reader *reader,
                                                     uint16_t id);
const struct stackring_target *stackring_reader_target(const struct stackring_reader *reader,
                                                       uint32_t id);
const struct stackring_process *stackring_reader_process(const struct stackring_reader *reader,
                                                         uint64_t key);
const struct stackring_cgroup *stackring_reader_cgroup(const struct stackring_reader *reader,
                                                       uint32_t id);
const struct stackring_module *stackring_reader_module(const struct stackring_reader *reader,
                                                       uint16_t id);

/* The name of the sampled thread. Never NULL. */
const char *stackring_reader_thread_name(const struct stackring_reader *reader,
                                         const struct stackring_sample *sample);

/*
 * The name of the service that a sample is of. It is the first that there is of: the label
 * "service.name" of its target and of its process, its cgroup's systemd service, the name of its
 * executable, and that of its process. Never NULL.
 */
const char *stackring_reader_service(const struct stackring_reader *reader,
                                     const struct stackring_sample *sample);

/*
 * Lists the distinct warnings read so far, up to 16 of each code; NULL past the last. A warning's
 * module or process may have been retired since.
 */
const struct stackring_warning *stackring_reader_warning(const struct stackring_reader *reader,
                                                         size_t index);

/* The latest watermark's time; before the first, the header's. */
uint64_t stackring_reader_watermark(const struct stackring_reader *reader);

/* A time of the stream, in nanoseconds since the Unix epoch. */
uint64_t stackring_reader_wall_time(const struct stackring_reader *reader, uint64_t time_ns);

/* What a reader has seen so far, over all events. */
struct stackring_totals {
    size_t size;        /* of this struct; set by the caller */
    uint64_t taken;     /* by the latest counts records, but at least delivered + lost */
    uint64_t lost;      /* by the latest counts records */
    uint64_t throttled; /* by the latest counts records */
    uint64_t delivered; /* samples read */
    uint64_t complete;  /* of those, the ones that are whole */
    uint64_t late;      /* of those, the ones that the sampler finished */
    uint64_t open;      /* of those, the ones that still wait for their completion */
    uint64_t dropped;   /* definitions and names that did not fit the reader's memory */
};

/* Fills in the totals. */
void stackring_reader_totals(const struct stackring_reader *reader,
                             struct stackring_totals *totals);

/* A record's first attribute of a type, or NULL. `record` and `size` may be NULL. */
const void *stackring_record_attribute(const struct stackring_record *record, uint16_t type,
                                       size_t *size);

/* The same as a C string. Its bytes come from profiled processes: see stackring_escape(). */
const char *stackring_record_text(const struct stackring_record *record, uint16_t type);

/* The fixed names of an end, a cause of loss, a unit and a kind of frame; NULL if unknown. */
const char *stackring_end_name(unsigned end);
const char *stackring_loss_name(unsigned cause);
const char *stackring_unit_name(unsigned unit);
const char *stackring_frame_kind_name(unsigned kind);

struct stackring_frame {
    uint64_t address; /* relative to the module; absolute if `module` is 0 */
    uint16_t module;
    uint8_t kind;
    bool exact;   /* an interrupted instruction, not a return address */
    bool guessed; /* found through a frame pointer, not a rule */
};

struct stackring_frames {
    const uint64_t *next, *end;
};

/* Iterates from the leaf: `while (stackring_frames_next(&frames, &frame))`. */
static inline struct stackring_frames stackring_sample_frames(const struct stackring_sample *sample)
{
    const uint64_t *words = (const uint64_t *)sample + sample->record.head_size / sizeof *words;
    struct stackring_frames frames = {words, words + sample->frame_words};

    return frames;
}

/* Gives the next frame, or false after the last. */
static inline bool stackring_frames_next(struct stackring_frames *frames,
                                         struct stackring_frame *frame)
{
    if (frames->next == frames->end)
        return false;

    uint64_t word = *frames->next;

    frame->address = word & STACKRING_FRAME_ADDRESS_MASK;
    frame->module = (uint16_t)(word >> STACKRING_BIT_MODULE);
    frame->kind = (uint8_t)(word >> STACKRING_BIT_KIND);
    frame->exact = (word & STACKRING_FRAME_EXACT) != 0;
    frame->guessed = (word & STACKRING_FRAME_GUESSED) != 0;
    if (__builtin_expect((word & STACKRING_FRAME_WIDE) != 0, 0)) {
        if (++frames->next == frames->end)
            return false;
        frame->address = *frames->next;
    }
    frames->next++;
    return true;
}

struct stackring_labels {
    const char *next, *end;
};

/* Iterates over a sample's own labels: `while (stackring_labels_next(&labels, &key, &value))`. */
struct stackring_labels stackring_sample_labels(const struct stackring_sample *sample);
bool stackring_labels_next(struct stackring_labels *labels, const char **key, const char **value);

/* The labels that the sampler's owner has given a target. `target` may be NULL. */
struct stackring_labels stackring_target_labels(const struct stackring_target *target);

/* What a process says of itself: OpenTelemetry's resource attributes. `process` may be NULL. */
struct stackring_labels stackring_process_labels(const struct stackring_process *process);

/* The address to name a frame by. A return address may lie just past its function. */
static inline uint64_t stackring_frame_lookup_address(const struct stackring_frame *frame)
{
    return frame->exact ? frame->address : frame->address - 1;
}

/*
 * What sort of code a frame is in, such as "native" or "perl": its module's language, or else the
 * fixed name of its kind; NULL if it has neither. It is the stream's text: see stackring_escape().
 */
const char *stackring_reader_language(const struct stackring_reader *reader,
                                      const struct stackring_frame *frame);

/*
 * What the stream itself says of a frame, or NULL. The symbolizer also looks in files. A source
 * that a line table stands in for is made on first use, and is NULL if memory runs out then.
 */
const struct stackring_symbol *stackring_reader_symbol(const struct stackring_reader *reader,
                                                       const struct stackring_sample *sample,
                                                       const struct stackring_frame *frame);
const struct stackring_function_range *
stackring_reader_function_range(const struct stackring_reader *reader,
                                const struct stackring_frame *frame);
const struct stackring_source *stackring_reader_source(const struct stackring_reader *reader,
                                                       const struct stackring_frame *frame);
const struct stackring_string *stackring_reader_string(const struct stackring_reader *reader,
                                                       uint16_t module, uint32_t id);

/*
 * Copies `text` so that it is safe on a terminal: control characters and bytes that are not UTF-8
 * become \xNN. Returns `buffer`, cut to `size` bytes with the terminator.
 */
char *stackring_escape(const char *text, char *buffer, size_t size);

#ifdef __cplusplus
}
#endif

#endif
