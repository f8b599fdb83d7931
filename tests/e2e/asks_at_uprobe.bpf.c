/* At each call of known's `probed`: the argument is the cookie, and that plus one is the trace. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <stackring/bpf.h>

const char own_license[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, __u32);
    __type(value, struct stackring_trace);
} traces SEC(".maps");

#ifdef __TARGET_ARCH_arm64
#define FIRST_ARGUMENT 0
#else
#define FIRST_ARGUMENT 14
#endif

SEC("uprobe")
int ask(__u64 *registers)
{
    __u64 number = registers[FIRST_ARGUMENT], trace[3] = {number + 1, 0, 7};
    __u32 tid = (__u32)bpf_get_current_pid_tgid();

    bpf_map_update_elem(&traces, &tid, trace, BPF_ANY);
    stackring_take_stack(registers, number, 3);
    return 0;
}
