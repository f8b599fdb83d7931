/*
 * OpenTelemetry's SDKs tell profilers about themselves in two ways. The process context (OTEP 4719)
 * is a mapping that leads to the process's resource attributes. The thread context (OTEP 4947) is a
 * thread-local pointer to a record with the current trace, span and attributes. The record names
 * each attribute's key by an index into a list in the process context.
 */
#pragma once

#include "bpf/contract/basics.h"

/* "OTEL_CTX": the start of a process context, and the name of its mapping. */
#define SR_CONTEXT_SIGNATURE 0x5854435f4c45544fULL

enum {
    SR_CONTEXT_KEYS = 256,
    SR_KEY_WORDS = (SR_LABEL_TEXT + 1) / 8,
    SR_CONTEXT_LABELS = 32,
    SR_CONTEXT_LABEL_BYTES = 8 * (SR_EARLY_ATTRIBUTE_WORDS - SR_SMALL_ATTRIBUTE_WORDS - 2),
};

/* What the mapping of a process context starts with. */
struct sr_context_header {
    uint64_t signature;
    uint32_t version, payload_size;
    uint64_t published_ns; /* 0 while it is being written, and never the same twice */
    uint64_t payload;      /* its address */
};

/* It is followed by `size` bytes of entries: a key's index, a length, and a value that long. */
struct sr_thread_record {
    uint8_t trace_id[16], span_id[8];
    uint8_t valid, trace_flags;
    uint16_t size;
};

/*
 * Where a thread-local variable is. One in static TLS is at `offset` from the thread pointer. Any
 * other is at `offset` in a block that the thread's DTV, the dynamic thread vector, leads to.
 */
union sr_tls_place {
    struct {
        int32_t offset;
        uint16_t entry;   /* the offset of the block's pointer in the DTV; 0 for static TLS */
        uint16_t is_musl; /* or else the DTV is glibc's */
    };
    uint64_t word; /* 0 for no place */
};

enum {
    SR_GLIBC_DTV_ENTRY = 16, /* bytes. The entry before the first says how many there are. */
    SR_MUSL_DTV_ENTRY = 8,   /* all threads' vectors are long enough for every library */
};

/* Where a thread has the pointer to its DTV, from its thread pointer. */
UNWIND_INLINE int64_t sr_dtv_offset(bool is_musl)
{
    return !ARCH.has_link_register ? 8 : is_musl ? -8 : 0;
}

/* The address of a variable, or 0. The kernel and the sampler each have their own `word_at`. */
UNWIND_INLINE uint64_t sr_tls_address(union sr_tls_place place, uint64_t thread_pointer,
                                      uint64_t (*word_at)(void *memory, uint64_t address),
                                      void *memory)
{
    if (!place.entry)
        return thread_pointer + (uint64_t)(int64_t)place.offset;

    uint64_t vector = word_at(memory, thread_pointer + (uint64_t)sr_dtv_offset(place.is_musl));

    if (!place.is_musl &&
        place.entry / SR_GLIBC_DTV_ENTRY > word_at(memory, vector - SR_GLIBC_DTV_ENTRY))
        return 0;

    uint64_t block = word_at(memory, vector + place.entry);

    /* glibc marks a block that the thread has not needed yet with -1. */
    return block + 1 > 1 ? block + (uint64_t)place.offset : 0;
}

/*
 * What the kernel needs of a process context. It follows a mapping snapshot in the arena, and is
 * followed by the keys, each in SR_KEY_WORDS.
 */
struct sr_context {
    /*
     * All this holds while these words of the process have these values: the context's timestamp,
     * and the word in which the loader has put the variable's place. An address may be 0.
     */
    struct sr_watched {
        uint64_t address, value;
    } watched[2];
    union sr_tls_place place; /* of the thread context */
    uint64_t key_count;
};
