/*
 * The sampler's share of offcpu, wall and lock. It finds the waits that began before sampling did,
 * adopts those that go on for long, and tells contention from idleness. bpf/contract/waits.h says
 * how a wait passes between the kernel and the sampler.
 */
#pragma once

#include "sampler/event/event.h"

enum {
    DEFAULT_WAIT_PERIOD_NS = 250000 /* of offcpu and wall */
};

/* An element of sr_threads. */
struct listed_wait {
    uint64_t key;
    struct sr_wait wait;
};

typedef VECTOR(struct listed_wait) wait_vector;

/* An event's. All zeros is a new one. */
struct waits {
    uint64_t older_since_ns;   /* if not 0, the targets' threads are yet to be looked through */
    uint64_t due_ns, audit_ns; /* for listing sr_threads: if there is news; and in any case */
    uint64_t retargeted_ns;
    uint64_t end_ns;       /* when the event was turned off */
    bool has_unsettled;    /* the last list had a wait that is to be looked at again */
    wait_vector queue;     /* those to be adopted */
    struct map settled;    /* by adoption key: the waits that need no further look */
    struct map idle_sites; /* by thread: a hash of where it was last found to be idle */
};

/* waits.c: the functions of an event's kind. The first is for `attach`. */
void stackring_waits_retarget(struct events *events, struct event *event);
void stackring_waits_tend(struct events *events, struct event *event);
void stackring_waits_adopt_all(struct events *events, struct event *event);
void stackring_waits_complete_left(struct events *events, struct event *event);
void stackring_waits_complete_all(struct events *events, struct event *event);
void stackring_waits_end_process(struct events *events, struct event *event,
                                 const struct process *process);
int stackring_waits_open(struct event *event, struct stackring_error *error);
void stackring_waits_close(struct event *event);

/* All of the event's sr_threads, with the threads that are not waiting. The caller frees it. */
wait_vector stackring_waits_list(struct events *events, const struct event *event);

/* Whether the thread that began a wait has exited. */
bool stackring_waiter_has_gone(const struct sr_wait *wait);

/* Whether the wait that began with that sample has yet to end. */
bool stackring_wait_is_going_on(struct events *events, const struct sr_deferred *record);

/* offcpu.c: the `attach` and `second_plan` of an event that follows context switches. */
int stackring_switches_attach(struct events *events, struct event *event,
                              struct stackring_error *error);
extern const struct walker_plan stackring_resumption_plan;

/* adopt.c */
enum adoption {
    ADOPTION_DONE,
    ADOPTION_IDLE,     /* it is no wait for a lock */
    ADOPTION_DECLINED, /* the kernel will make a better sample of it, if it ends in time */
    ADOPTION_LATER,
    ADOPTION_STALE, /* its thread has gone, or is not in that wait */
};

/* With `is_last`, it makes what it can of the wait now. */
enum adoption stackring_wait_adopt(struct events *events, struct event *event,
                                   const struct listed_wait *listed, bool is_last);

/* Sends a sample without a stack, for a thread's time on a CPU. False if it cannot. */
bool stackring_thread_sample_between_ticks(struct events *events, struct event *event,
                                           const struct listed_wait *listed, uint64_t weight);

/*
 * Runs sr_on_describe, whose answer lasts until the sampler's next record. NULL if the thread has
 * gone or is no target.
 */
const struct sr_sleeper *stackring_thread_describe(struct events *events, const struct event *event,
                                                   int directory, uint64_t since_ns);

/*
 * goroutines.c: enters the waits that a Go program's goroutines have begun before it was probed.
 * `fd` is its file. False if they cannot be found.
 */
bool stackring_goroutines_enter(struct events *events, struct event *event, struct process *process,
                                int fd);

/* kernel_stack.c: gives a sample the kernel's frames of the thread that has that directory in
 * /proc. */
void stackring_kernel_stack_read(struct events *events, int directory, struct sr_deferred *record);

/* classify.c: sets a sample's `wait_kind` by its innermost frames, and tells the kernel. */
void stackring_wait_classify(struct events *events, struct deferred_sample *sample,
                             const word_vector *frames);

/* The module is about to be retired. */
void stackring_wait_code_forget(struct events *events, const struct module *module);
void stackring_wait_code_free(struct wait_code *code);
