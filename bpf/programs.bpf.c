/* The entry points. */
#include "bpf/events/alloc.h"
#include "bpf/events/lock.h"
#include "bpf/events/offcpu.h"
#include "bpf/events/probe.h"
#include "bpf/hooks.h"
#include "bpf/requests.h"
#include "bpf/sample.h"

const char sr_license[] SEC("license") = "Dual MIT/GPL";

/* The two fexit programs come first, so that a kernel refuses them before it checks the walker. */

/* The kernel calls this for every new mapping and change of protection, with the mmap lock held. */
SEC("fexit/perf_event_mmap")
int sr_on_mmap(const uint64_t *arguments)
{
    struct vm_area_struct *area = (struct vm_area_struct *)arguments[0];

    if (BPF_CORE_READ(area, vm_flags) & VM_EXEC)
        raise_generation();
    return 0;
}

#ifdef __TARGET_ARCH_arm64
SEC("fexit/__arm64_sys_mremap")
#else
SEC("fexit/__x64_sys_mremap")
#endif
int sr_on_mremap(uint64_t *arguments)
{
    after_mremap(arguments, (const struct saved_registers *)arguments[0], arguments[1]);
    return 0;
}

/* Stands in for the two above where there is no fexit, at a cost to every system call. */
SEC("raw_tp/sys_exit")
int sr_on_syscall(uint64_t *arguments)
{
    after_syscall(arguments, (const struct saved_registers *)arguments[0], arguments[1]);
    return 0;
}

UNWIND_INLINE struct sr_slot *begin_tick(void *context)
{
    return begin_sample(settings.period,
                        arch_interrupted_kernel(context) ? FROM_KERNEL : FROM_USER);
}

SEC("perf_event")
int sr_on_cpu_clock(void *context)
{
    struct sr_slot *slot = begin_tick(context);

    if (slot)
        finish_sample(context, slot);
    return 0;
}

/* Stands in for the programs above and below, on a kernel without tail calls. */
SEC("perf_event")
int sr_on_lone_tick(void *context)
{
    struct sr_slot *slot = begin_tick(context);

    if (slot)
        run_pass(context, slot);
    return 0;
}

/* The walker. A tail call needs a program of the caller's type, so the sampler sets that for each
 * event. */
SEC("perf_event")
int sr_next_pass(void *context)
{
    struct sr_slot *slot = array_at(&sr_slots, (uint32_t)sr_find_slot());

    if (slot)
        run_pass(context, slot);
    return 0;
}

SEC("raw_tp/sched_process_fork")
int sr_on_fork(const uint64_t *arguments)
{
    after_fork((struct task_struct *)arguments[1]);
    return 0;
}

/* Perf events die with their CPU, and nothing else tells their owner. */
SEC("raw_tp/cpuhp_exit")
int sr_on_hotplug(const uint64_t *arguments)
{
    struct sr_status *status = array_at(&sr_statuses, (uint32_t)arguments[0]);

    if (status)
        __sync_fetch_and_add(&status->hotplug_steps, 1);
    return 0;
}

SEC("raw_tp")
int sr_on_request(const uint64_t *arguments)
{
    return serve_request(arguments[0], arguments[1], arguments[2]);
}

/* The rest are loaded, and given their type, only for an event that uses them. */

SEC("?raw_tp")
int sr_on_switch(uint64_t *arguments)
{
    on_switch(arguments, arguments[0] & 1, (struct task_struct *)arguments[2]);
    return 0;
}

SEC("?raw_tp")
int sr_on_wait(const uint64_t *arguments)
{
    if (arguments[1] == SYS_FUTEX)
        before_futex((const struct saved_registers *)arguments[0]);
    return 0;
}

SEC("?raw_tp")
int sr_on_waited(uint64_t *arguments)
{
    if (SAVED((const struct saved_registers *)arguments[0], SYSCALL_NUMBER) == SYS_FUTEX)
        after_futex(arguments);
    return 0;
}

SEC("?raw_tp")
int sr_on_probe(void *context)
{
    if (config.probe == SR_PROBE_REGISTERS)
        note_probed(context);
    on_probe(context);
    return 0;
}

#define UPROBE(name, action)                                                                       \
    SEC("?uprobe") int name(struct saved_registers *context)                                       \
    {                                                                                              \
        note_probed(context);                                                                      \
        action;                                                                                    \
        keep_own_stack(context);                                                                   \
        return 0;                                                                                  \
    }

#define A context->ARGUMENT_0
#define B context->ARGUMENT_1
#define C context->ARGUMENT_2
#define D context->ARGUMENT_3

UPROBE(sr_on_shim, on_shim_sample(context, B, C, D))
UPROBE(sr_on_object, on_object(context, A, C))
UPROBE(sr_on_free, on_free(A))
UPROBE(sr_on_malloc, on_allocation(context, A, 0))
UPROBE(sr_on_calloc, on_allocation(context, (A) * (B), 0))
UPROBE(sr_on_realloc, (on_free(A), on_allocation(context, B, 0)))
UPROBE(sr_on_memalign, on_allocation(context, B, 0))
UPROBE(sr_on_posix, on_allocation(context, C, A))

SEC("?uretprobe")
int sr_on_allocated(struct saved_registers *context)
{
    on_allocated(context);
    keep_own_stack(context);
    return 0;
}
