/*
 * For a BPF program of your own that wants the current stack. Include it after <bpf/bpf_helpers.h>,
 * load the program, and pass it and these two maps to stackring_sampler_connect(). SPEC.md
 * describes the same for other languages and loaders.
 */
#ifndef STACKRING_BPF_H
#define STACKRING_BPF_H

struct stackring_asker {
    unsigned long long pid_tgid, cpu;
};

struct stackring_asked {
    unsigned long long cookie, weight;
};

/* The value in a map for stackring_sampler_set_trace_map(). */
struct stackring_trace {
    unsigned char trace_id[16], span_id[8];
};

#if defined(__bpf__) && !defined(STACKRING_BPF_TYPES_ONLY)

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, struct stackring_asker);
    __type(value, struct stackring_asked);
} stackring_asked SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, 4);
    __uint(value_size, 4);
} stackring_walker SEC(".maps");

/*
 * Has a sample of the current thread written to the ring, with this cookie and weight, if the
 * thread is a target. It is a tail call, so do it last: it returns only if no sampler is connected.
 */
static inline __attribute__((always_inline)) void
stackring_take_stack(void *context, unsigned long long cookie, unsigned long long weight)
{
    struct stackring_asker asker = {bpf_get_current_pid_tgid(), bpf_get_smp_processor_id()};
    struct stackring_asked asked = {cookie, weight};

    bpf_map_update_elem(&stackring_asked, &asker, &asked, BPF_ANY);
    bpf_tail_call(context, &stackring_walker, 0);
}

#endif
#endif
