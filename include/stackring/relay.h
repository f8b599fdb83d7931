/*
 * For a binding that has a reader of its own. A relay reads a stream, and gives it on in memory
 * with the names that the symbolizer finds in files. What it gives are the records of SPEC.md,
 * without a capture's magic and checksums. Links against the symbolizer's libraries.
 */
#ifndef STACKRING_RELAY_H
#define STACKRING_RELAY_H

#include <stackring/writer.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_relay;

/*
 * Starts with the definitions that are live. `names` is an enum stackring_names. The symbolizer is
 * on that reader, and both must outlive the relay. Only the relay may read on.
 */
int stackring_relay_open(struct stackring_reader *reader, struct stackring_symbolizer *symbolizer,
                         uint32_t names, struct stackring_relay **relay,
                         struct stackring_error *error);

/* Frees the relay, and the records that it has given. */
void stackring_relay_close(struct stackring_relay *relay);

/* How a relay treats samples. */
enum stackring_relay_flags {
    /* Read with stackring_reader_read(), in place of the joined call. */
    STACKRING_RELAY_UNJOINED = 1,
    /* Give only the first of the samples that are alike. stackring_relay_sums() has their sums. */
    STACKRING_RELAY_SUMS = 2,
    /* Read nothing, and go on with the samples of stackring_reader_split_waits(). */
    STACKRING_RELAY_SPLIT_WAITS = 4,
};

/* What one call is to do, and what it has given. */
struct stackring_relay_turn {
    size_t size;    /* of this struct */
    uint64_t flags; /* enum stackring_relay_flags */
    /*
     * Optional: gets each batch, whose samples are then left out of `records`. It may be
     * stackring_report_add() or stackring_writer_write(), with that handle as the context.
     */
    int (*take)(void *context, const struct stackring_record *const *records, size_t count,
                struct stackring_error *error);
    void *context;
    /* Valid until the next call, which adds to them unless the caller has set the size to 0. */
    const void *records;
    size_t records_size;
};

/*
 * Reads what is at hand, for about 20 ms at most. Returns 1 if there was anything, and 0 if the
 * ring or pipe is empty for now or the stream has ended. The errors are those of the reader's
 * calls, and come after all the records before them.
 */
int stackring_relay_read(struct stackring_relay *relay, struct stackring_relay_turn *turn,
                         struct stackring_error *error);

/* The samples that agree in their frames, process, thread's name, cgroup, target, event and end. */
struct stackring_sum {
    uint64_t samples;
    uint64_t weight;
    uint64_t weight_carries; /* how often that has wrapped around */
};

/*
 * Points `sums` at one for each sample that has been given with STACKRING_RELAY_SUMS since the last
 * call, in order, and returns how many there are. They are valid until the relay's next use.
 */
size_t stackring_relay_sums(struct stackring_relay *relay, const struct stackring_sum **sums);

#ifdef __cplusplus
}
#endif

#endif
