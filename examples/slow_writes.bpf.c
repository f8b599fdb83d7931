/* Asks for the stack of each write() that takes long. The cookie is its descriptor. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <stackring/bpf.h>

const char slow_license[] SEC("license") = "Dual MIT/GPL";

const volatile __u64 write_call, threshold_ns;

struct call {
    __u64 start_ns, fd;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, struct call);
} calls SEC(".maps");

/* Where struct pt_regs has a system call's first argument. */
#ifdef __TARGET_ARCH_arm64
#define FIRST_ARGUMENT 0
#else
#define FIRST_ARGUMENT 14
#endif

SEC("raw_tp/sys_enter")
int on_entry(const __u64 *arguments)
{
    __u64 thread = bpf_get_current_pid_tgid();
    struct call call = {bpf_ktime_get_ns()};

    if (arguments[1] != write_call)
        return 0;
    bpf_probe_read_kernel(&call.fd, sizeof call.fd, (const __u64 *)arguments[0] + FIRST_ARGUMENT);
    bpf_map_update_elem(&calls, &thread, &call, BPF_ANY);
    return 0;
}

SEC("raw_tp/sys_exit")
int on_return(void *context)
{
    __u64 thread = bpf_get_current_pid_tgid();
    const struct call *found = bpf_map_lookup_elem(&calls, &thread);

    if (!found)
        return 0;

    __u64 fd = found->fd, took_ns = bpf_ktime_get_ns() - found->start_ns;

    bpf_map_delete_elem(&calls, &thread);
    if (took_ns >= threshold_ns)
        stackring_take_stack(context, fd, took_ns);
    return 0;
}
