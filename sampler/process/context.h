/* What is known of one process's OpenTelemetry contexts. sampler/identity/ finds it out. */
#pragma once

#include "base/vector.h"
#include "bpf/contract/context.h"

/* How the loader has been asked for a thread-local variable's place. */
enum tls_model {
    TLS_UNKNOWN,
    TLS_LOCAL_EXEC,   /* it has not: the program's linker has settled that */
    TLS_INITIAL_EXEC, /* a word in the GOT has its offset from the thread pointer */
    TLS_DYNAMIC,      /* two words have its library's number, and its offset in that */
    TLS_DESCRIPTOR,   /* two words have a function, and an argument that leads to either */
};

struct tls_reference {
    enum tls_model model;
    uint64_t got;   /* the address of those words */
    int64_t offset; /* for TLS_LOCAL_EXEC; for TLS_DYNAMIC, if the linker has left no symbol */
    bool has_offset, is_musl;
};

#define UNREAD_CONTEXT UINT64_MAX

struct process_context {
    bool is_announced;     /* so /proc has to be searched for it */
    uint64_t address;      /* of its header, or 0 */
    uint64_t published_ns; /* its timestamp, when that was last read; or UNREAD_CONTEXT */
    uint64_t told_hash;    /* of the process's labels, as the stream has them */

    bool has_thread_contexts;
    word_vector keys; /* each in SR_KEY_WORDS */
    struct tls_reference reference;
    size_t searched_mappings; /* how many there were when that was last looked for */
    struct sr_watched got;    /* the word from which `place` follows */
    union sr_tls_place place;
};
