/* The entry points. */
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

/* Runs in the timer's interrupt, where nothing preempts or repeats it: it owns its CPU's slot. */
SEC("perf_event")
int sr_on_cpu_clock(void *context)
{
    take_sample(context, SR_EVENT_CPU, control.cpu_weight, arch_interrupted_kernel(context));
    return 0;
}

SEC("perf_event")
int sr_next_pass(void *context)
{
    uint32_t cpu = bpf_get_smp_processor_id();
    struct sr_slot *slot = array_at(&sr_slots, cpu);

    if (slot)
        run_pass(context, cpu, slot);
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
    struct sr_cpu *status = array_at(&sr_cpus, (uint32_t)arguments[0]);

    if (status)
        __sync_fetch_and_add(&status->hotplug_steps, 1);
    return 0;
}

SEC("raw_tp")
int sr_on_request(const uint64_t *arguments)
{
    return serve_request(arguments[0], arguments[1], arguments[2]);
}
