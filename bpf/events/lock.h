/* lock: a sample when a futex wait returns, since the user's stack is then as it was at the start.
 */
#pragma once

#include "bpf/runtime/hotspot_threads.h"
#include "bpf/sample.h"

enum {
    FUTEX_WAIT = 0,
    FUTEX_LOCK_PI = 6,
    FUTEX_WAIT_BITSET = 9,
    FUTEX_LOCK_PI2 = 13,
    FUTEX_COMMAND = 0x7f,
};

UNWIND_INLINE bool is_wait(uint64_t operation)
{
    return (operation & FUTEX_COMMAND) == FUTEX_WAIT ||
           (operation & FUTEX_COMMAND) == FUTEX_WAIT_BITSET;
}

/*
 * The word of a contended lock is 2 (mutexes of glibc, C++ and Rust), 2 or 3 (glibc's rwlock), or
 * has a flag for waiters in its top bits (robust mutexes, musl's, Rust's RwLock). Condition
 * variables, semaphores, joins and parked threads wait on 0, -1, a tid or a counter.
 */
UNWIND_INLINE bool is_contention(uint64_t operation, uint32_t expected)
{
    uint64_t command = operation & FUTEX_COMMAND;

    if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
        return true;
    return is_wait(operation) &&
           (expected == 2 || expected == 3 || (expected >> 30 && expected != UINT32_MAX));
}

/* What precedes the two futexes of a pthread_cond_t: glibc's bits/thread-shared-types.h. */
struct glibc_condition {
    uint64_t twice_the_waits, group_start;
    uint32_t group_sizes[3], eight_times_the_waiters;
};

/*
 * From glibc 2.41, and in updates of older ones, a condition variable's word counts its signals. So
 * it passes through the values of a contended lock, but never gets ahead of the counts before it.
 */
GLOBAL int sr_is_condition(uint64_t address, uint32_t expected)
{
    const uint64_t largest_group = 1 << 29, most_threads = 1 << 22;
    struct glibc_condition words;

    return bpf_probe_read_user(&words, sizeof words, (void *)(address & ~7ULL) - sizeof words) ==
               0 &&
           words.eight_times_the_waiters / 8 - 1ULL < most_threads &&
           words.twice_the_waits / 2 - words.group_start - 1 < 2 * largest_group &&
           (uint32_t)words.group_start - expected <= largest_group;
}

enum {
    RUNTIME_NOT_KNOWN = -1
};

/* Where the process's runtime is in the arena, if it has locks of its own; else 0. */
GLOBAL int sr_runtime_with_locks(void)
{
    struct sr_task task;
    union sr_image image;

    identify_task(&task, current_pid());

    bool is_current = load_image(&task, &image);

    if (!image.runtime)
        return is_current ? 0 : RUNTIME_NOT_KNOWN;

    const struct sr_runtime *start = array_at(&sr_arena, image.runtime);

    if (!start || start->is_interpreter)
        return 0;
    return start->is_ready ? (int)image.runtime : RUNTIME_NOT_KNOWN;
}

/* The lock that the current thread waits for, as far as its runtime knows; or 0. */
GLOBAL uint64_t sr_contended_in_runtime(uint32_t runtime)
{
    struct hotspot_objects objects;

    read_arena(&objects, sizeof objects,
               runtime + __builtin_offsetof(struct sr_runtime, layout) / 8);
    return hotspot_contended(&objects);
}

/* A JVM's threads wait for its locks as for anything else. It is asked once the wait is over. */
UNWIND_INLINE void before_futex(const struct saved_registers *call)
{
    uint64_t operation = SAVED(call, SYSCALL_ARGUMENT_1);
    uint32_t expected = (uint32_t)SAVED(call, SYSCALL_ARGUMENT_2);
    bool is_doubtful = !is_contention(operation, expected);

    if ((is_doubtful && !is_wait(operation)) || !is_target())
        return;
    if (!is_doubtful && (operation & FUTEX_COMMAND) == FUTEX_WAIT_BITSET)
        is_doubtful = sr_is_condition(SAVED(call, SYSCALL_ARGUMENT_0), expected);

    int runtime = is_doubtful ? sr_runtime_with_locks() : 0;
    struct sr_thread *thread = !is_doubtful || runtime ? own_thread() : NULL;

    if (runtime == RUNTIME_NOT_KNOWN)
        sr_introduce_process();
    if (thread) {
        thread->since_ns = bpf_ktime_get_ns();
        thread->address = SAVED(call, SYSCALL_ARGUMENT_0);
        thread->is_doubtful = is_doubtful;
    }
}

/* A wait shorter than the period is sampled in proportion, and weighs a whole one. */
UNWIND_INLINE void after_futex(void *context)
{
    uint64_t tid = (uint32_t)bpf_get_current_pid_tgid(), period = READ_ONCE(settings.period);
    const struct sr_thread *thread = hash_at(&sr_threads, tid);

    if (!thread)
        return;

    uint64_t wait = bpf_ktime_get_ns() - thread->since_ns, address = thread->address;
    bool is_doubtful = thread->is_doubtful;

    bpf_map_delete_elem(&sr_threads, &tid);
    if (bpf_get_prandom_u32() % period >= wait)
        return;
    if (is_doubtful) {
        int runtime = sr_runtime_with_locks();

        address = runtime > 0 ? sr_contended_in_runtime((uint32_t)runtime) : 0;
        if (!address)
            return;
    }

    struct sr_slot *slot = begin_sample(wait > period ? wait : period, FROM_SYSTEM_CALL);

    if (slot) {
        add_word(slot, STACKRING_ATTRIBUTE_ADDRESS, address);
        finish_sample(context, slot);
    }
}
