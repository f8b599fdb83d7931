/* The memory that one event's programs share with the sampler: its settings and its counts. */
#pragma once

#include "bpf/contract/waits.h"

enum {
    SR_EVENT_CPU = 1, /* its id in the stream */
    SR_EVENT_IDS = 2, /* of one event: lock has a second, for the waits that it cannot classify */
    SR_MAX_SLOTS = 8, /* of one event on one CPU. A slot is the scratch memory of one sample. */
    SR_THINNED_THREADS = 16, /* on one CPU, whose hits are thinned out apart from one another's */
};

/* How often an event samples: in general, or for one target. */
struct sr_rate {
    uint64_t period;      /* never 0 */
    uint32_t wait_period; /* a shorter wait may be thinned out */
    uint32_t is_adaptive; /* of a counter: its period is only the least, and grows with the hits */
};

struct sr_settings {
    struct sr_rate rate; /* the general one */
    /* Between the ticks or overflows of its perf events; 0 if the kernel keeps adjusting that. */
    uint64_t counter_period;
    uint32_t event;            /* its id in the stream */
    uint32_t system_call;      /* of SR_PROBE_SYSTEM_CALL */
    uint32_t is_general;       /* it is on for the targets that have no period in sr_periods */
    uint32_t has_periods;      /* some targets have one */
    uint64_t is_on;            /* only once the event's definition is in the ring */
    uint32_t zero;             /* which the verifier cannot know */
    uint32_t samples_idle;     /* of a clock: the idle task may be a target */
    uint32_t can_resume;       /* a program runs when a thread is back on its CPU */
    uint32_t wants_every_exec; /* and not only those that have lost their inherited uprobes */
    /* The kernel writes the rest. */
    uint64_t has_unsampled_waits; /* the sampler clears it, and then looks for them */
    _Alignas(64) uint64_t blocks; /* in sr_blocks */
    uint64_t unfollowed_blocks, dropped_halves, has_missed_new;
    /* The functions at which alloc's uprobes have lately fired. */
    uint64_t probed_allocators[SR_PROBED];
};

struct sr_counts {
    uint64_t taken, written, deferred, lost[SR_LOSS_CAUSES];
};

/* A thread's recent hits of a software counter: see events/counter.h. */
struct sr_hits {
    uint64_t halved_ns;
    uint32_t recent;
    uint32_t length, left, chosen; /* of the current run */
};

/* What the filter last said, and all that it went by. */
struct sr_filter_cache {
    uint64_t epoch, start_time, exec_id, cgroup;
    uint32_t kernel_pid, pid, target;
};

/* The part of a slot that the sampler reads. Only the slot's own CPU writes it. */
struct sr_status {
    _Alignas(64) uint64_t walking_since; /* 0 between walks; 1 while the time is being read */
    uint64_t claims;
    struct sr_counts counts[SR_EVENT_IDS];
    /* The rest is the CPU's, and is in its first slot. */
    struct sr_resumed resumed;
    uint64_t running_tid; /* as far as the event has seen */
    uint64_t seen_ns;     /* of wall: the latest switch or tick */
    int64_t bytes_left;
    uint64_t clock_timer, has_ticked; /* the sampler writes the first: see events/clock.h */
    uint64_t ticks;
    struct sr_filter_cache filtered;
    uint64_t counter;                        /* its value at the latest overflow */
    struct sr_hits hits[SR_THINNED_THREADS]; /* by the low bits of a thread's id */
};

UNWIND_INLINE uint64_t counts_lost(const struct sr_counts *counts)
{
    uint64_t lost = 0;

    for (int cause = 0; cause < SR_LOSS_CAUSES; cause++)
        lost += counts->lost[cause];
    return lost;
}
