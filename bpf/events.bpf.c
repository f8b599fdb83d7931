/* The events' entry points, and the native walker. An event loads only those that it uses. */
#include "bpf/events/alloc.h"
#include "bpf/events/clock.h"
#include "bpf/events/counter.h"
#include "bpf/events/lock.h"
#include "bpf/events/newcomer.h"
#include "bpf/events/offcpu.h"
#include "bpf/events/probe.h"
#include "bpf/events/sleeper.h"
#include "bpf/events/wall.h"
#include "bpf/sample/pass.h"

SEC("perf_event")
int sr_on_cpu_clock(void *context)
{
    struct sr_slot *slot = begin_tick(context);

    if (slot)
        pass_to_native(context, slot);
    return 0;
}

/* Stands in for the programs above and below, on a kernel without tail calls. */
SEC("perf_event")
int sr_on_lone_tick(void *context)
{
    struct sr_slot *slot = begin_tick(context);

    if (slot)
        run_pass(context, slot, false);
    return 0;
}

/* A tail call needs a program of the caller's type, so the sampler sets that for each event. */
SEC("perf_event")
int sr_walk_native(void *context)
{
    struct sr_slot *slot = passed_slot();

    if (slot)
        run_pass(context, slot, true);
    return 0;
}

SEC("perf_event")
int sr_on_overflow(void *context)
{
    on_overflow(context);
    return 0;
}

SEC("perf_event")
int sr_on_wall_tick(void *context)
{
    on_wall_tick(context);
    return 0;
}

SEC("raw_tp")
int sr_on_timer(const uint64_t *arguments)
{
    after_timer(arguments[0]);
    return 0;
}

SEC("raw_tp")
int sr_on_switch(uint64_t *arguments)
{
    on_switch(arguments, arguments[0] & 1, (struct task_struct *)arguments[2]);
    return 0;
}

/* At the tracepoint sched_exit_tp, or at a kprobe on finish_task_switch(). */
SEC("raw_tp")
int sr_on_resume(void *context)
{
    on_resume(context, config.probe == SR_PROBE_REGISTERS ? FROM_CALLEE : FROM_TRACEPOINT);
    return 0;
}

SEC("raw_tp")
int sr_on_birth(const uint64_t *arguments)
{
    on_new_thread((struct task_struct *)arguments[0]);
    return 0;
}

SEC("raw_tp")
int sr_on_death(void *context)
{
    on_thread_exit(context);
    return 0;
}

SEC("raw_tp")
int sr_on_wait(const uint64_t *arguments)
{
    if (may_be_futex((uint32_t)arguments[1]))
        before_futex((const struct saved_registers *)arguments[0], (uint32_t)arguments[1]);
    else if (arguments[1] == SYS_SIGRETURN)
        before_sigreturn();
    return 0;
}

SEC("raw_tp")
int sr_on_waited(uint64_t *arguments)
{
    const struct saved_registers *call = (const void *)arguments[0];

    if (may_be_futex((uint32_t)SAVED(call, SYSCALL_NUMBER)))
        after_futex(arguments, call, (int32_t)arguments[1]);
    return 0;
}

SEC("raw_tp")
int sr_on_describe(const uint64_t *arguments)
{
    return on_describe(arguments[0], arguments[1], (uint32_t)arguments[2]);
}

SEC("raw_tp")
int sr_on_exec(void *context)
{
    after_exec();
    return 0;
}

SEC("raw_tp")
int sr_on_join(const uint64_t *arguments)
{
    after_joining((struct cgroup *)arguments[0], (struct task_struct *)arguments[2]);
    return 0;
}

SEC("raw_tp")
int sr_on_probe(void *context)
{
    if (config.probe == SR_PROBE_REGISTERS)
        note_probed(context);
    on_probe(context);
    return 0;
}

#define UPROBE(name, action) UPROBE_IN("uprobe", name, action)

#define A context->ARGUMENT_0
#define B context->ARGUMENT_1
#define C context->ARGUMENT_2
#define D context->ARGUMENT_3

#define ALLOCATOR(name, ...)                                                                       \
    UPROBE(name, on_allocation(context, (struct sr_allocation){__VA_ARGS__}))

UPROBE(sr_on_shim, on_shim_sample(context, B, C, D))
UPROBE(sr_on_shim_free, on_shim_free(A))
UPROBE(sr_on_free, on_free(A))
ALLOCATOR(sr_on_malloc, .size = A)
ALLOCATOR(sr_on_calloc, .size = (A) * (B))
ALLOCATOR(sr_on_realloc, .size = B, .old_block = A)
ALLOCATOR(sr_on_memalign, .size = B)
ALLOCATOR(sr_on_posix, .size = C, .result_at = A)
ALLOCATOR(sr_on_new, .size = A, .may_throw = true)
UPROBE(sr_on_new_exit, on_allocated(context, false))
UPROBE(sr_on_new_jump, on_jump_from_new(context))

UPROBE(sr_on_go_wait, before_semaphore(context))
UPROBE(sr_on_go_waited, after_semaphore(context))

SEC("uretprobe")
int sr_on_allocated(struct saved_registers *context)
{
    on_allocated(context, true);
    keep_own_stack(context);
    return 0;
}
