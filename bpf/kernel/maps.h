/* The state that all programs share. The sampler sets the sizes that are missing here. */
#pragma once

#include "bpf/contract/answers.h"
#include "bpf/contract/config.h"
#include "bpf/contract/control.h"
#include "bpf/contract/records.h"
#include "bpf/contract/snapshot.h"
#include "bpf/walk/compiler.h"
#include "unwind/table.h"

#ifdef __TARGET_ARCH_arm64
#include "bpf/kernel/arm64.h"
#else
#include "bpf/kernel/x86_64.h"
#endif

#define STACKRING_BPF_TYPES_ONLY
#include <stackring/bpf.h>

const char sr_license[] SEC("license") = "Dual MIT/GPL";
const volatile struct sr_config config SEC(".rodata.config") = {0};
struct sr_control control;

/* Whether these programs' walks run with interrupts off, so that one slot serves a CPU. */
#define NEVER_OVERLAPS (config.slots_per_cpu == 1)

#define ARRAY_MAP(name, size)                                                                      \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                          \
        __uint(map_flags, BPF_F_MMAPABLE);                                                         \
        __uint(key_size, sizeof(uint32_t));                                                        \
        __uint(value_size, size);                                                                  \
    } name SEC(".maps")

#define HASH_MAP(name, value_type)                                                                 \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_HASH);                                                           \
        __uint(key_size, sizeof(uint64_t));                                                        \
        __uint(value_size, sizeof(value_type));                                                    \
    } name SEC(".maps")

#define RING_MAP(name)                                                                             \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                        \
    } name SEC(".maps")

RING_MAP(sr_ring);
RING_MAP(sr_private_ring);

ARRAY_MAP(sr_arena, sizeof(uint64_t));
ARRAY_MAP(sr_answers, sizeof(struct sr_answer_set));
ARRAY_MAP(sr_staging, sizeof(uint64_t));
ARRAY_MAP(sr_spilled, sizeof(uint64_t)); /* a bit for each pid: see descendants.h */

HASH_MAP(sr_pid_targets, union sr_target);
HASH_MAP(sr_cg_targets, union sr_target);
HASH_MAP(sr_snapshots, uint32_t); /* pid to the snapshot's index in the arena */
HASH_MAP(sr_cgroups, uint32_t);   /* the key of a task's cgroups to the stream's id */
HASH_MAP(sr_matches, uint32_t);   /* see patterns.h */

struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(uint32_t));
} sr_sideband SEC(".maps");

/* Each chunk is an array of one element. */
struct sr_chunk {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, SR_CHUNK_WORDS * sizeof(uint64_t));
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(key_size, sizeof(uint32_t));
    __array(values, struct sr_chunk);
} sr_tables SEC(".maps");

/* The host's map of traces, which may be of either kind. */
#define TRACE_MAP(name, kind)                                                                      \
    struct name##_inner {                                                                          \
        __uint(type, kind);                                                                        \
        __uint(max_entries, 1);                                                                    \
        __uint(key_size, sizeof(uint32_t));                                                        \
        __uint(value_size, sizeof(struct stackring_trace));                                        \
    };                                                                                             \
    struct {                                                                                       \
        __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);                                                  \
        __uint(max_entries, 1);                                                                    \
        __uint(key_size, sizeof(uint32_t));                                                        \
        __array(values, struct name##_inner);                                                      \
    } name SEC(".maps")

TRACE_MAP(sr_hash_traces, BPF_MAP_TYPE_HASH);
TRACE_MAP(sr_lru_traces, BPF_MAP_TYPE_LRU_HASH);

UNWIND_INLINE void *array_at(void *map, uint32_t index)
{
    return bpf_map_lookup_elem(map, &index);
}

UNWIND_INLINE void *hash_at(void *map, uint64_t key)
{
    return bpf_map_lookup_elem(map, &key);
}

/* The current thread's count in `ring_writers`. Threads that share one only lose a probe's hit. */
UNWIND_INLINE uint32_t *ring_writer(void)
{
    uint64_t index = bpf_get_smp_processor_id() % SR_WRITING_CPUS * SR_WRITERS_PER_CPU +
                     bpf_get_current_pid_tgid() % SR_WRITERS_PER_CPU;

    /* The compiler makes that sum with an OR, whose bounds the verifier of 6.1 does not keep. */
    return &control.ring_writers[AT_MOST(index, SR_WRITING_CPUS * SR_WRITERS_PER_CPU - 1)];
}

/*
 * Wraps each helper that takes a ring's lock. A probe on the kernel's locking code fires with that
 * lock held, and would hang the CPU if it wrote its own sample then.
 */
#define LOCKING_RING(call)                                                                         \
    ({                                                                                             \
        uint32_t *writer_ = ring_writer();                                                         \
        __sync_fetch_and_add(writer_, 1);                                                          \
        __auto_type result_ = (call);                                                              \
        __sync_fetch_and_add(writer_, -1);                                                         \
        result_;                                                                                   \
    })

#define ring_output(ring, data, size, flags)                                                       \
    LOCKING_RING(bpf_ringbuf_output(ring, data, size, flags))

UNWIND_INLINE uint64_t arena_word(uint32_t index)
{
    uint64_t *word = array_at(&sr_arena, index);

    return word ? *word : 0;
}

/* Copies from the arena, or leaves zeros. */
UNWIND_INLINE void read_arena(void *into, uint32_t size, uint32_t index)
{
    bpf_probe_read_kernel(into, size, array_at(&sr_arena, index));
}

/* The words of the chunk that has a word of the tables, or NULL. */
UNWIND_INLINE const uint64_t *chunk_with(uint32_t index)
{
    void *chunk = array_at(&sr_tables, index / SR_CHUNK_WORDS);

    return chunk ? array_at(chunk, 0) : NULL;
}

GLOBAL uint64_t sr_table_word(uint32_t index)
{
    const uint64_t *words = chunk_with(index);

    return words ? words[index % SR_CHUNK_WORDS] : 0;
}

GLOBAL uint64_t sr_table_bits(uint32_t index, uint64_t bit)
{
    index += (uint32_t)(bit / 64);

    const uint64_t *words = chunk_with(index);
    uint64_t low = words ? words[index % SR_CHUNK_WORDS] : 0;

    if (++index % SR_CHUNK_WORDS == 0)
        words = chunk_with(index);
    return unwind_join_words(low, words ? words[index % SR_CHUNK_WORDS] : 0, bit);
}

UNWIND_INLINE uint64_t unwind_table_word(const struct unwind_env *env, uint32_t index)
{
    return sr_table_word(index);
}

UNWIND_INLINE uint64_t unwind_table_bits(const struct unwind_env *env, uint32_t index, uint64_t bit)
{
    return sr_table_bits(index, bit);
}

/* The index of the last mapping that starts at or before `address`, else of the first. */
GLOBAL int sr_find_mapping(uint64_t span, uint64_t address)
{
    union sr_span mappings = {.word = span};
    uint32_t first = mappings.first, count = mappings.count;

    for (int i = 0; i < 24 && count > 1; i++) {
        uint32_t half = count / 2;

        if (arena_word(first + half * SR_MAPPING_WORDS) <= address)
            first += half * SR_MAPPING_WORDS;
        count -= half;
    }
    return (int)first;
}

/* That mapping. `span` is a union sr_span. */
UNWIND_INLINE union sr_mapping mapping_near(uint64_t span, uint64_t address)
{
    uint32_t index = (uint32_t)sr_find_mapping(span, address);

    return (union sr_mapping){.words = {arena_word(index), arena_word(index + 1),
                                        arena_word(index + 2), arena_word(index + 3)}};
}
