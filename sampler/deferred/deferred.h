/*
 * Finishes the samples that the kernel could not, from their registers and stack copies. A sample
 * that needs a table which is still being built is parked until then.
 */
#pragma once

#include "libring/stream/ring.h"
#include "sampler/deferred/copy.h"
#include "sampler/identity/identity.h"
#include "sampler/runtime/functions.h"
#include "sampler/snapshot/snapshots.h"

/* What has come ahead of a sender's next sample. */
struct arrivals {
    uint64_t time_ns;
    byte_vector blocks, attachments;
};

static inline size_t attachment_span(const struct sr_attachment *attachment)
{
    return offsetof(struct sr_attachment, bytes) + ((attachment->size + 7) & ~7U);
}

struct deferred_sample {
    struct sr_deferred record;
    stack_copy blocks;
    word_vector words; /* the finished frames; or else the lists' frames, and then their anchors */
    word_vector early; /* stretches of a runtime's code: see early.c */
    word_vector context;   /* the attributes of a thread context that the kernel has left unread */
    word_vector vouchers;  /* as struct walk_source has them */
    struct sr_label label; /* from a list that the sampler has copied */
    struct process *process;
    struct cgroup *cgroup;       /* held */
    const struct module *awaits; /* whose table is being compiled */
    struct memory *live;         /* of a wait, while its thread is known to stand still */
};

/* What only the events know. */
struct deferred_observer {
    void *context;
    struct sr_counts *(*counts)(void *context, unsigned event);
    /* Sets the sample's `wait_kind` by its innermost frames. */
    void (*classify)(void *context, struct deferred_sample *sample, const word_vector *frames);
    /* Whether the wait that began with the sample is going on. */
    bool (*is_waiting)(void *context, const struct sr_deferred *record);
    void (*on_notice)(void *context, const void *notice);
};

struct deferred {
    struct common *common;
    struct programs *programs;
    struct output *output;
    struct timeline *timeline;
    struct cgroups *cgroups;
    struct modules *modules;
    struct processes *processes;
    struct identities *identities;
    struct functions *functions;
    struct runtimes *runtimes;
    struct targets *targets;

    struct deferred_observer observer;
    struct ring ring;
    struct map arriving; /* by sender */
    VECTOR(struct deferred_sample *) parked;
    struct block_store store;
    stack_copy view; /* of the blocks that have just arrived */
    struct host_walk *host;
    word_vector frames; /* a view of those that the last walk has left in `host` */
    size_t parked_words;
    uint64_t found_ns; /* when the ring last had a sample */
    uint64_t pause_ns; /* if not 0, the kernel counts on the next look being this soon */
};

static inline size_t deferred_parked_bytes(const struct deferred *deferred)
{
    return deferred->parked.count * sizeof(struct deferred_sample) + deferred->store.bytes +
           8 * deferred->parked_words;
}

int stackring_deferred_open(struct deferred *deferred, struct stackring_error *error);
void stackring_deferred_free(struct deferred *deferred);

/* Handles a bounded number of samples. Returns whether more are ready. */
bool stackring_deferred_work(struct deferred *deferred);

/* Gives a sample its process and cgroup. False if it cannot have the definitions that it needs. */
bool stackring_deferred_identify(struct deferred *deferred, struct deferred_sample *sample);

/* Parks a sample that has been walked, or delivers the frames of that walk. */
void stackring_deferred_finish(struct deferred *deferred, const struct deferred_sample *sample,
                               uint8_t end);

/* early.c: for a sample that has just been parked. */
void stackring_deferred_walk_early(struct deferred *deferred, struct deferred_sample *sample);

/* Releases what identifying and naming it have taken. */
void stackring_deferred_forget(struct deferred *deferred, struct deferred_sample *sample);

/* The time of the oldest parked sample, or UINT64_MAX. */
uint64_t stackring_deferred_oldest(const struct deferred *deferred);

/* attachments.c: these fill in `vouchers` and `context`. */
void stackring_deferred_take_vouchers(struct deferred *deferred, struct deferred_sample *sample,
                                      const byte_vector *attachments);
void stackring_deferred_take_context(struct deferred *deferred, struct deferred_sample *sample,
                                     const byte_vector *attachments);

/* Fills in `words`, with the functions that they name. False if some are missing. */
bool stackring_deferred_name(struct deferred *deferred, struct deferred_sample *sample,
                             const byte_vector *attachments);

/*
 * walk.c: leaves the sample's frames in `frames`, and returns how the walk ended. It sets `awaits`
 * if it is worth walking again later.
 */
uint8_t stackring_deferred_walk(struct deferred *deferred, struct deferred_sample *sample);

/*
 * Copies the lists that the kernel has not, where that is still possible: all of an adopted wait's,
 * and that of the runtime which has given the sample its subject.
 */
void stackring_deferred_copy_lists(struct deferred *deferred, struct deferred_sample *sample);

/* The same for a wait that began before its runtime was known, if its thread has not run since. */
void stackring_deferred_copy_lists_of_waiter(struct deferred *deferred,
                                             struct deferred_sample *sample);

/* The runtime's lock that the thread of an adopted wait waits for, or 0. */
uint64_t stackring_deferred_awaited_lock(struct deferred *deferred, struct deferred_sample *sample);
