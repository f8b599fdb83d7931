/* lock: a sample when a futex wait returns, since the user's stack is then as it was at the start.
 */
#pragma once

#include "bpf/hooks.h"
#include "bpf/sample.h"

enum {
    FUTEX_WAIT = 0,
    FUTEX_LOCK_PI = 6,
    FUTEX_WAIT_BITSET = 9,
    FUTEX_LOCK_PI2 = 13,
    FUTEX_COMMAND = 0x7f,
};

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
    return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
           (expected == 2 || expected == 3 || (expected >> 30 && expected != UINT32_MAX));
}

UNWIND_INLINE void before_futex(const struct saved_registers *call)
{
    if (!is_contention(SAVED(call, SYSCALL_ARGUMENT_1),
                       (uint32_t)SAVED(call, SYSCALL_ARGUMENT_2)) ||
        !is_target())
        return;

    struct sr_thread *thread = own_thread();

    if (thread) {
        thread->since_ns = bpf_ktime_get_ns();
        thread->address = SAVED(call, SYSCALL_ARGUMENT_0);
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

    bpf_map_delete_elem(&sr_threads, &tid);
    if (bpf_get_prandom_u32() % period >= wait)
        return;

    struct sr_slot *slot = begin_sample(wait > period ? wait : period, FROM_SYSTEM_CALL);

    if (slot) {
        add_word(slot, STACKRING_ATTRIBUTE_ADDRESS, address);
        finish_sample(context, slot);
    }
}
