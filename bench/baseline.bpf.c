/* The least that a BPF profiler can do: the kernel's frame-pointer walk, straight into a ring. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

const char baseline_license[] SEC("license") = "Dual MIT/GPL";

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 8 << 20);
} ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64[127]);
} scratch SEC(".maps");

SEC("perf_event")
int baseline(void *context)
{
    __u32 zero = 0;
    __u64(*frames)[127] = bpf_map_lookup_elem(&scratch, &zero);
    long size = frames ? bpf_get_stack(context, frames, sizeof *frames, BPF_F_USER_STACK) : 0;

    if (size > 0 && size <= (long)sizeof *frames)
        bpf_ringbuf_output(&ring, frames, size, BPF_RB_NO_WAKEUP);
    return 0;
}

/* Only writes to the ring, records of the size that it is given. Returns how many it took. */
SEC("raw_tp")
int flood(const __u64 *size)
{
    __u32 zero = 0;
    __u64(*frames)[127] = bpf_map_lookup_elem(&scratch, &zero);
    __u64 bytes = *size % 512;
    long refused = 0;

    for (int i = 0; frames && i < 256; i++)
        refused |= bpf_ringbuf_output(&ring, frames, bytes, BPF_RB_NO_WAKEUP);
    return refused ? 0 : 256;
}
