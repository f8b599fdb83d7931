/*
 * With this header alone, a C or C++ program tells any profiler which service it is, and which
 * request each thread is serving. It follows OpenTelemetry's process context (OTEP 4719) and thread
 * context (OTEP 4947). A program whose SDK publishes those has no need of it, and must not use it.
 *
 * Profilers look for the variable otel_thread_ctx_v1 among the exported symbols, so link a program
 * with -Wl,--export-dynamic-symbol=otel_thread_ctx_v1. Under -std=c11, include this header first.
 */
#ifndef STACKRING_CONTEXT_H
#define STACKRING_CONTEXT_H

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE 1
#endif

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A span, as a profiler reads it. It has the 640 bytes that all of them take. */
struct stackring_span {
    uint8_t trace_id[16], span_id[8]; /* in the order of the W3C trace context */
    uint8_t valid, trace_flags;
    uint16_t size;
    uint8_t entries[612];
};

struct stackring_context_header_ {
    char signature[8];
    uint32_t version, payload_size;
    uint64_t published_ns;
    uint8_t *payload;
};

/* All the files that include this header share these two. */
__attribute__((weak, visibility("default"))) __thread struct stackring_span *otel_thread_ctx_v1;
__attribute__((weak, visibility("default"))) struct stackring_published_context_ {
    struct stackring_context_header_ *header;
    pid_t owner; /* a forked child does not have the mapping */
} stackring_published_context_;

/* Fills in a span that no thread has attached. `trace_flags` is 1 if the trace is sampled. */
static inline void stackring_span_init(struct stackring_span *span, const uint8_t trace_id[16],
                                       const uint8_t span_id[8], uint8_t trace_flags)
{
    memcpy(span->trace_id, trace_id, sizeof span->trace_id);
    memcpy(span->span_id, span_id, sizeof span->span_id);
    span->valid = 1;
    span->trace_flags = trace_flags;
    span->size = 0;
}

/*
 * Gives a span an attribute, whose key is an index into the keys that have been published. The
 * calling thread may have it attached. False if the value has over 255 bytes, or there is no room.
 */
static inline bool stackring_span_set(struct stackring_span *span, uint8_t key, const char *value)
{
    size_t length = strlen(value);
    uint8_t *entry = span->entries + span->size;

    if (length > UINT8_MAX || 2 + length > sizeof span->entries - span->size)
        return false;
    entry[0] = key;
    entry[1] = (uint8_t)length;
    for (size_t i = 0; i < length; i++)
        entry[2 + i] = (uint8_t)value[i];
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_store_n(&span->size, (uint16_t)(span->size + 2 + length), __ATOMIC_RELAXED);
    return true;
}

/*
 * From now on the calling thread's samples are that span's; with NULL, no span's. It has to stay
 * where it is until then. Returns the one that was attached, to be attached again afterwards.
 */
static inline struct stackring_span *stackring_span_attach(struct stackring_span *span)
{
    struct stackring_span *earlier = otel_thread_ctx_v1;

    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_store_n(&otel_thread_ctx_v1, span, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return earlier;
}

/* Makes all from `at` to `end` a protobuf field. The message is written backwards, from its end. */
static inline uint8_t *stackring_context_wrap_(uint8_t *at, const uint8_t *end, uint8_t field)
{
    size_t size = (size_t)(end - at), digits = 1;

    while (size >> 7 * digits)
        digits++;
    for (size_t i = digits; i--;)
        *--at = (uint8_t)((size >> 7 * i & 0x7f) | (i + 1 < digits ? 0x80 : 0));
    *--at = (uint8_t)(field << 3 | 2);
    return at;
}

/* A text as field 1: a KeyValue's key, or an AnyValue's string. */
static inline uint8_t *stackring_context_text_(uint8_t *end, const char *text, size_t length)
{
    return stackring_context_wrap_((uint8_t *)memcpy(end - length, text, length), end, 1);
}

/* Makes the AnyValue from `at` to `end` that of a KeyValue, and that a field. */
static inline uint8_t *stackring_context_pair_(uint8_t *at, const uint8_t *end, const char *key,
                                               size_t length, uint8_t field)
{
    at = stackring_context_wrap_(at, end, 2);
    return stackring_context_wrap_(stackring_context_text_(at, key, length), end, field);
}

/* Writes the message ProcessContext before `end`, and returns its start. */
static inline uint8_t *stackring_context_encode_(uint8_t *end, const char *const *attributes,
                                                 size_t attribute_count, const char *const *keys,
                                                 size_t key_count)
{
    const char *map = "threadlocal.attribute_key_map", *schema = "threadlocal.schema_version";
    const char *version = "tlsdesc_v1_dev";
    uint8_t *at = end;

    for (size_t i = key_count; i--;)
        at = stackring_context_wrap_(stackring_context_text_(at, keys[i], strlen(keys[i])), at, 1);
    at = stackring_context_pair_(stackring_context_wrap_(at, end, 5), end, map, strlen(map), 2);
    end = at = stackring_context_pair_(stackring_context_text_(at, version, strlen(version)), at,
                                       schema, strlen(schema), 2);
    for (size_t i = attribute_count; i--;) {
        const char *value = strchr(attributes[i], '=') + 1;

        at = stackring_context_pair_(stackring_context_text_(at, value, strlen(value)), at,
                                     attributes[i], (size_t)(value - 1 - attributes[i]), 1);
    }
    return stackring_context_wrap_(at, end, 1);
}

/* Without a memfd, only a kernel that can name mappings lets profilers find it. */
static inline void *stackring_context_map_(size_t size)
{
    const unsigned cloexec_and_sealing = 3, noexec_seal = 8;
    int fd = (int)syscall(SYS_memfd_create, "OTEL_CTX", cloexec_and_sealing | noexec_seal);

    if (fd < 0)
        fd = (int)syscall(SYS_memfd_create, "OTEL_CTX", cloexec_and_sealing);

    void *mapping = fd >= 0 && ftruncate(fd, (off_t)size) != 0
                        ? MAP_FAILED
                        : mmap(NULL, size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

    if (fd >= 0)
        close(fd);
    if (mapping != MAP_FAILED && madvise(mapping, size, MADV_DONTFORK) == 0)
        return mapping;
    if (mapping != MAP_FAILED)
        munmap(mapping, size);
    return NULL;
}

/*
 * Publishes the process's resource attributes, each "KEY=VALUE", such as "service.name=billing",
 * and up to 256 keys for its spans' attributes. A later call replaces the attributes, and may add
 * keys at the end. A forked child has to call it for itself. Only one thread may be in it at a
 * time. Returns 0, or a negative errno value.
 */
static inline int stackring_context_publish(const char *const *attributes, size_t attribute_count,
                                            const char *const *keys, size_t key_count)
{
    const size_t framing = 32; /* the most that an attribute or a key adds to its text */
    const int set_vma = 0x53564d41;
    struct stackring_published_context_ *own = &stackring_published_context_;
    size_t room = 256;
    struct timespec now;

    for (size_t i = 0; i < attribute_count + key_count; i++) {
        if (key_count > 256 || (i < attribute_count && !strchr(attributes[i], '=')))
            return -EINVAL;
        room += framing + strlen(i < attribute_count ? attributes[i] : keys[i - attribute_count]);
    }
    if (own->owner != getpid() || !own->header)
        own->header =
            (struct stackring_context_header_ *)stackring_context_map_(sizeof *own->header);
    own->owner = getpid();

    struct stackring_context_header_ *header = own->header;
    uint8_t *payload = header ? (uint8_t *)malloc(room) : NULL;

    if (!payload)
        return -errno;

    uint8_t *start =
        stackring_context_encode_(payload + room, attributes, attribute_count, keys, key_count);
    uint8_t *old_payload = header->payload;
    uint64_t old_ns = __atomic_exchange_n(&header->published_ns, 0, __ATOMIC_SEQ_CST), now_ns;

    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    memcpy(header->signature, "OTEL_CTX", sizeof header->signature);
    header->version = 2;
    header->payload_size = (uint32_t)(payload + room - start);
    header->payload = (uint8_t *)memmove(payload, start, header->payload_size);
    clock_gettime(CLOCK_BOOTTIME, &now);
    now_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    __atomic_store_n(&header->published_ns, now_ns > old_ns ? now_ns : old_ns + 1,
                     __ATOMIC_SEQ_CST);
    /* Profilers watch for this call, even where it fails. */
    prctl(set_vma, 0L, header, sizeof *header, "OTEL_CTX");
    free(old_payload);
    return 0;
}

#ifdef __cplusplus
}
#endif

#endif
