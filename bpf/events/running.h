/*
 * wall measures a thread's time on its CPU from switch to switch, by the clock that also measures
 * its waits. The two therefore add up to the elapsed time, with whatever interrupts and a
 * hypervisor have taken. That time collects in the thread's `unsampled_ns`, from which samples draw
 * their weights: see wall.h.
 */
#pragma once

#include "bpf/sample/sample.h"

/* Notes who a thread is, so that the sampler can find it. */
UNWIND_INLINE void note_thread(struct sr_wait *wait, uint32_t pid, uint32_t tid, uint32_t target)
{
    /* See thin_evenly(). A random start gives each thread's first waits their fair chance. */
    if (config.counts_running && !wait->tid)
        wait->short_waits_ns = bpf_get_prandom_u32() % (wait_period_for(target) ?: 1);
    wait->target = target;
    wait->pid = pid;
    wait->tid = tid;
}

/*
 * Adds the time for which the current thread has run since it was last counted, and returns that.
 * `seen_ns` is the time of this CPU's previous switch or tick.
 */
UNWIND_INLINE uint64_t count_running(struct sr_wait *wait, uint64_t seen_ns, uint64_t now)
{
    uint64_t since_ns = wait->counted_ns > seen_ns ? wait->counted_ns : seen_ns;
    uint64_t ran_ns = now > since_ns ? now - since_ns : 0;

    wait->unsampled_ns += ran_ns;
    wait->counted_ns = now;
    return ran_ns;
}

/* It is a zombie or less, although it may still be on its way off the CPU. */
UNWIND_INLINE bool has_died(struct task_struct *task)
{
    return BPF_CORE_READ(task, exit_state);
}

/*
 * An exiting thread wakes the one that joins it, which often takes its CPU. To the program its life
 * is over by then. But a parent does wait for the last thread of a process.
 */
UNWIND_INLINE bool is_as_good_as_joined(struct task_struct *task)
{
    return (BPF_CORE_READ(task, flags) & PF_EXITING) &&
           (BPF_CORE_READ(task, signal, live.counter) || has_died(task));
}

/* The current thread is no target, but may have been one. */
UNWIND_INLINE void stop_counting(void)
{
    struct sr_wait *wait = hash_at(&sr_threads, kernel_tid());

    if (wait)
        wait->counted_ns = 0;
}

/*
 * Returns the weight of a wait's sample, or 0. Of a thread's waits that are shorter than the
 * period, the one that completes a period is sampled, so their total is never a period off.
 */
UNWIND_INLINE uint64_t thin_evenly(struct sr_wait *wait, uint64_t length)
{
    if (!length || length >= wait->period)
        return length;
    wait->short_waits_ns += length;
    if (wait->short_waits_ns < wait->period)
        return 0;
    wait->short_waits_ns -= wait->period;
    return wait->period;
}
