/* What the parts of BEAM's walker share. */
#pragma once

#include "bpf/runtime.h"
#include "runtimes/beam/layout.h"

enum beam_stage {
    BEAM_ENTERS,
    BEAM_NAMES_NIF,
    BEAM_NAMES_CODE,
};

#define NO_STACK_END UINT64_MAX

/* The managed `cursor` is the next word of the Erlang stack. */
struct beam_walk {
    uint64_t stack_end;
    uint64_t next; /* the code, or the struct mfa of a NIF, whose frame comes before that word's */
    union {
        /* While an address is looked up. */
        struct {
            struct module_range module;
            uint64_t names; /* the numbers of two atoms: the module's above the function's */
            uint64_t place; /* tells the function's code from any other that was there */
            uint32_t line;
            uint8_t found_at; /* see sr_beam_bisect() */
        };
        /* While the innermost function's code is read: see look_ahead.h. */
        struct look_ahead {
            uint64_t pc;
            int32_t popped, unsafe;      /* in bytes from the stack pointer */
            int32_t destination, repeat; /* x86-64's rdi, counted the same way, and its rcx */
            uint8_t is_in_c;             /* the code has yet to take the stack back from C */
            uint8_t source;              /* an enum stack_source */
            uint8_t call;                /* an enum pending_call */
            uint8_t has_set_rbp;
        } ahead;
    };
    uint8_t stage;
    uint8_t has_link; /* a return address is in the link register, and not on the stack */
    uint8_t is_bare;  /* the stack has only its bottom word, which need not have been written */
    uint8_t is_unreadable;
};

_Static_assert(sizeof(struct beam_walk) <= 8 * SR_OWN_WORDS, "it must fit a walk");

#define BEAM(walk)                                                                                 \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) const struct beam_layout *layout = (const void *)managed->layout;      \
    __attribute__((unused)) struct beam_walk *own = own_state(walk)

/*
 * BEAM writes its code through a second mapping, so the kernel cannot read a page of the first
 * until something has touched it there. It defers the sample then, and the sampler's read maps the
 * page.
 */
#define FETCH(type, walk, address)                                                                 \
    ({                                                                                             \
        type value_;                                                                               \
                                                                                                   \
        ((struct beam_walk *)own_state(walk))->is_unreadable |=                                    \
            !read_bytes(walk, &value_, address, sizeof value_);                                    \
        value_;                                                                                    \
    })

/* What the walker remembers for an address. */
enum {
    KEPT_FRAME,
    KEPT_FILE,
    KEPT_MODULE_START,
    KEPT_MODULE_END,
    KEPT_SCHEDULER,
};
