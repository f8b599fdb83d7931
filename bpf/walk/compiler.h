/*
 * The files of this folder are the walk. They are compiled twice: into the BPF programs, and into
 * the sampler. This one has the forms that the verifier asks for, which are plain C on the host.
 */
#pragma once

#include "bpf/contract/basics.h"

#ifdef __bpf__
/*
 * The verifier checks a global function once, however often it is called: that is what lets a walk
 * go deep without bpf_loop(). On 5.10 one takes only scalars, so each looks its walk up again, by a
 * handle. Calls nest at most 8 deep.
 */
#define GLOBAL __attribute__((noinline))

/* A bound on a 64-bit value that the compiler can neither drop nor move past the value's use. */
#define AT_MOST(value, most)                                                                       \
    ({                                                                                             \
        uint64_t bounded_ = (value);                                                               \
        __asm__ volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(bounded_) : "i"(most));             \
        bounded_;                                                                                  \
    })

#define NO_UNROLL _Pragma("nounroll")
#else
#define GLOBAL static inline
#define AT_MOST(value, most)                                                                       \
    ({                                                                                             \
        uint64_t bounded_ = (value);                                                               \
        bounded_ <= (uint64_t)(most) ? bounded_ : (uint64_t)(most);                                \
    })
#define NO_UNROLL
#endif

/* Makes the compiler forget what it knows of a value, so that a check for the verifier stays. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

#define READ_ONCE(lvalue) (*(volatile __typeof__(lvalue) *)&(lvalue))
#define WRITE_ONCE(lvalue, value) (*(volatile __typeof__(lvalue) *)&(lvalue) = (value))
