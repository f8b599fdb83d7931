/* lock: the waits of threads in futex calls, and of goroutines for a mutex. */
#pragma once

#include "bpf/events/futex.h"
#include "bpf/events/wait.h"

UNWIND_INLINE void before_futex(const struct saved_registers *call, uint32_t number)
{
    struct futex_wait futex;

    if (!READ_ONCE(settings.is_on) || !read_futex_wait(current_task(), call, number, &futex))
        return;

    uint32_t target = sampled_target();
    struct sr_wait *wait = target ? &thread_at(kernel_tid())->wait : NULL;

    /* The sampler may have found the thread stopped in this very call. */
    if (!wait || (wait->since_ns && wait->is_older && wait->address == futex.address))
        return;

    /* A wait that a signal has broken off goes on, with the time for which it was stopped. */
    uint64_t since_ns =
        wait->changed_ns && wait->address == futex.address ? wait->changed_ns : bpf_ktime_get_ns();

    wait->changed_ns = 0;
    wait->address = futex.address;
    wait->futex = futex.facts;
    wait->sp = SAVED(call, sp);
    begin_wait(wait, since_ns, target);
    note_unsampled_wait();
    /* So that its runtime, if it has one, is known by the time that the wait ends. */
    if (!sr_are_runtimes_known())
        sr_introduce_process();
}

/* A handler has run, so the call may never be made again. */
UNWIND_INLINE void before_sigreturn(void)
{
    const struct sr_wait *wait = hash_at(&sr_threads, kernel_tid());

    if (wait && !wait->since_ns)
        forget_thread(kernel_tid());
}

UNWIND_INLINE void after_futex(void *context, const struct saved_registers *call, int64_t result)
{
    uint64_t tid = kernel_tid();
    struct sr_wait *wait = hash_at(&sr_threads, tid);

    if (!wait || !wait->since_ns || !READ_ONCE(settings.is_on))
        return;

    uint64_t since_ns = wait->since_ns, address = wait->address, now = bpf_ktime_get_ns();
    uint32_t period = wait->period;
    uint8_t facts = wait->futex;
    /* The kernel can skip this program. The entry is then that of an earlier call. */
    bool is_this_call = SAVED(call, sp) == wait->sp;

    if (is_this_call && result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK) {
        wait->changed_ns = now;
        WRITE_ONCE(wait->since_ns, 0);
    } else {
        forget_thread(tid);
    }

    uint64_t weight = sr_end_wait(tid, since_ns, now, period);

    if (!weight || !is_this_call)
        return;

    struct sr_slot *slot = begin_ended_wait(weight, since_ns, FROM_SYSTEM_CALL);

    if (slot)
        slot->record.futex = facts;
    sample_wait(context, slot, address,
                facts & SR_FUTEX_INHERITING ? SR_WAIT_CONTENDED : SR_WAIT_UNKNOWN);
}

/* At the call by which a goroutine waits for the semaphore of a sync.Mutex or sync.RWMutex. */
UNWIND_INLINE void before_semaphore(const struct saved_registers *context)
{
    uint64_t goroutine = context->GO_GOROUTINE;
    uint32_t target = READ_ONCE(settings.is_on) ? sampled_target() : 0;
    struct sr_wait *wait = target ? &thread_at(sr_task_key(current_pid(), goroutine))->wait : NULL;

    if (!wait)
        return;
    wait->waiter = SR_WAITER_GOROUTINE;
    wait->goroutine = goroutine;
    wait->address = context->GO_ARGUMENT_0;
    wait->pc = context->pc;
    /* Its stack may be moved while it waits. */
    wait->sp = user_word(goroutine + SR_G_STACK_HIGH) - context->sp;
    begin_wait(wait, bpf_ktime_get_ns(), target);
    note_unsampled_wait();
}

/* At the instruction after that call. A return probe would keep Go from moving the stack. */
UNWIND_INLINE void after_semaphore(struct saved_registers *context)
{
    uint64_t key = sr_task_key(current_pid(), context->GO_GOROUTINE);
    const struct sr_wait *wait = hash_at(&sr_threads, key);

    if (!wait || !READ_ONCE(settings.is_on))
        return;

    uint64_t since_ns = wait->since_ns, address = wait->address, period = wait->period;

    forget_thread(key);

    uint64_t weight = sr_end_wait(key, since_ns, bpf_ktime_get_ns(), period);

    sample_wait(context, begin_ended_wait(weight, since_ns, FROM_USER), address, SR_WAIT_CONTENDED);
}
