/*
 * What events remember between two of their programs, and the sampler reads too.
 *
 * A wait is sampled when it ends, since its length is then known and its stack is as it was. One
 * that goes on for long is adopted: the sampler reads its stack from outside, and sends an open
 * sample. It enters the wait's pair key in sr_adopted, and whoever deletes that sends the
 * completion.
 *
 * A wait of lock may not have been classified by then, so it gets a completion under each of the
 * event's ids. A reader drops the one that has no sample.
 */
#pragma once

#include "bpf/contract/basics.h"

enum {
    SR_LEAST_ADOPTED_NS = 1 << 20, /* a shorter wait is never adopted */
    SR_WAIT_FRAMES = 12,           /* the innermost frames, by which a futex wait is classified */
    SR_BETWEEN_TICKS = STACKRING_SAMPLE_BETWEEN_TICKS | STACKRING_SAMPLE_NO_USER_CONTEXT,
};

enum sr_waiter {
    SR_WAITER_THREAD,
    SR_WAITER_GOROUTINE,
    SR_WAITER_TASK, /* a thread that a runtime schedules itself, and follows with its own probes */
};

enum sr_wait_kind {
    SR_WAIT_NONE, /* the sample needs no classifying */
    SR_WAIT_UNKNOWN,
    SR_WAIT_CONTENDED,
    SR_WAIT_IDLE,
    SR_WAIT_UNCLASSIFIED,
};

/* What a futex call itself says of its purpose. */
enum sr_futex_facts {
    SR_FUTEX_PLAIN = 1,      /* FUTEX_WAIT, and not a later form */
    SR_FUTEX_ON_TWO = 2,     /* the word of a mutex that has waiters, in Drepper's design */
    SR_FUTEX_ON_FLAG = 4,    /* one of the word's top two bits is set, but not all bits are */
    SR_FUTEX_INHERITING = 8, /* the kernel's own lock, with priority inheritance */
};

/* Its key is a thread's id in the kernel, or else sr_task_key(). */
struct sr_wait {
    uint64_t since_ns;   /* 0 while it is not waiting */
    uint64_t pair_key;   /* of its open sample, if the kernel has taken one */
    uint64_t changed_ns; /* offcpu: its last switch. lock: when a signal broke the wait off. */
    uint64_t debt_ns;    /* offcpu: see events/offcpu.h */
    union {
        /* Of lock. A goroutine's `sp` counts from the top of its stack. */
        struct {
            uint64_t address, pc, sp, goroutine;
        };
        /* Of wall: see events/running.h. */
        struct {
            uint64_t counted_ns;   /* how far its time on a CPU is counted; 0 if it is no target */
            uint64_t unsampled_ns; /* that time, less the weights of its samples */
            uint64_t short_waits_ns;
            uint64_t is_settling; /* its exit is drawing the rest, which no tick may draw too */
        };
    };
    uint32_t target, period;
    uint32_t pid, tid; /* as the sampler sees them */
    uint16_t cpu;
    uint8_t waiter, futex;
    uint8_t is_preempted;
    uint8_t task_state; /* the runtime defines it */
    uint8_t is_older;   /* than the sampling */
};

/* For a goroutine or a runtime's task, by a number that is its own within its process. */
UNWIND_INLINE uint64_t sr_task_key(uint32_t pid, uint64_t number)
{
    return sr_mix(sr_mix(0, pid), number) | 1ULL << 63;
}

/* The pair key of a wait's sample, if the sampler takes it. Those of a slot lack the top bit. */
UNWIND_INLINE uint64_t sr_adoption_key(uint64_t key, uint64_t since_ns)
{
    return sr_mix(sr_mix(0, key), since_ns) | 1ULL << 63;
}

/* The wait of the thread that a CPU is switching to, if it is to be sampled once it runs. */
struct sr_resumed {
    uint64_t weight, since_ns;
    uint32_t tid, is_preempted;
};

/* A thread's outermost call of an allocating function. Its key is the thread's id in the kernel. */
struct sr_allocation {
    uint64_t sp, function, size;
    uint64_t result_at;          /* where it leaves the block, if not in a register */
    uint64_t old_block, old_key; /* realloc's, and its pair key if it is being followed */
    uint64_t may_throw;
    uint64_t period;
};

union sr_thread {
    struct sr_wait wait;
    struct sr_allocation allocation;
};

struct sr_block_name {
    uint32_t pid, exec_id;
    uint64_t address;
};

/* A goroutine starts with the bounds of its stack. */
enum {
    SR_G_STACK_LOW = 0,
    SR_G_STACK_HIGH = 8,
};
