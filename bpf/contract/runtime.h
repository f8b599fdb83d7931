/*
 * What the two halves of a runtime agree on, and the walk with both.
 *
 * A runtime whose frames are on the native stack has a range of code, and may claim mappings. The
 * walk hands over to its walker when it gets to either, and takes over again when that leaves them.
 *
 * An interpreter keeps its frames in a list of its own. Its walker copies the list before the
 * native walk begins, in groups: a group is the frames that one native frame runs. The walk marks
 * such native frames, and the lists are then merged in at the marks. A native frame is marked
 * because its address is in one of the interpreter's loops, or because it holds the group's anchor,
 * which is an address on the stack. Where only the interpreter's own native frames lead to its
 * list, that is copied as the walk reaches them: see walk/reached_list.h.
 *
 * A managed frame is a function and a position in it, such as a bytecode offset. The sampler gives
 * each function a range of addresses in a module of the stream, and defines the lines of all of
 * them at once. The kernel finds the range in the table of answers, and adds the position. For a
 * function that it does not find, it sends the sampler a request, and writes a placeholder.
 *
 * When the sampler walks a copy of a stack, a collector may have put other functions where its
 * frames point. So a runtime can have a witness: a hash of the functions on a stack, which the
 * kernel takes as it defers the sample. The sampler takes it again, and compares the two.
 */
#pragma once

#include "bpf/contract/basics.h"

enum {
    SR_RUNTIMES = 4, /* in one process */
    SR_LOOPS = 3,
    SR_LAYOUT_WORDS = 48,
    SR_FUNCTION_NUMBERS = 3,
    SR_FUNCTION_TEXTS = 4,
    SR_MAX_NAME = 4096,       /* bytes of a name or a path, with the terminator */
    SR_OBJECT_SIZE = 256 + 8, /* so that any uint8_t is an offset within it */
    SR_LARGE_OBJECT_SIZE = 512,
    SR_LINE_BLOCK = 4096, /* see line_block() */
    SR_LABEL_VALUE = 255, /* bytes, in a label that a walker gives */
};

enum sr_runtime_flags {
    SR_RUNTIME_HAS_LIST = 1,
    SR_RUNTIME_INTERPRETS = 2, /* its list has all of its frames */
    SR_RUNTIME_HAS_LOCKS = 4, /* its threads wait for those in the same code as for anything else */
    SR_RUNTIME_IS_READY = 8,  /* the sampler has nothing more to learn of it */
    SR_RUNTIME_HAS_WITNESS = 16,
    SR_RUNTIME_VOUCHES = 32,         /* its witness is no hash: see vouch_for_code() */
    SR_RUNTIME_NEEDS_REGISTERS = 64, /* its code step reads those that a call keeps */
    SR_RUNTIME_SENDS_ALL = 128, /* its requests have all that it describes, as interpreters' do */
    SR_RUNTIME_REACHES_LIST = 256, /* its code step copies its list */
};

/* A runtime, as one process has it. */
struct sr_runtime {
    uint8_t walker; /* the number of its program, from 1 */
    uint8_t kind;   /* of its frames */
    uint16_t flags;
    uint32_t layout; /* where its SR_LAYOUT_WORDS are in the arena. Only the runtime reads them. */
    uint64_t root;   /* an address in its file, from which its walker starts */
    struct sr_range code;
    struct sr_range loops[SR_LOOPS];
    struct sr_range
        callers; /* its own code, if that calls what it has compiled: see walk/called.h */
};

struct sr_runtimes {
    uint64_t count;
    struct sr_runtime each[SR_RUNTIMES];
};

/* A string or a table in the memory of the process. */
struct sr_text {
    uint64_t address;
    uint32_t size;  /* in bytes */
    uint32_t width; /* 1, 2 or 4 for code points of that many bytes; 0 for bytes as they are */
};

/* A code point in UTF-8. Its first byte is the lowest. */
struct sr_utf8 {
    uint32_t bytes, size;
};

/* A lone surrogate from U+DC80 on stands for a byte that was no text: see PEP 383. */
UNWIND_INLINE struct sr_utf8 sr_utf8(uint32_t character)
{
    if (character < 0x80 || character - 0xdc80 < 0x80)
        return (struct sr_utf8){character & 0xff, 1};

    uint32_t more = 1 + (character >= 0x800) + (character >= 0x10000);
    uint32_t tail = (character >> 12 & 63) | (character >> 6 & 63) << 8 | (character & 63) << 16;
    uint32_t lead = (0xff80 >> more | character >> 6 * more) & 0xff;

    return (struct sr_utf8){lead | (tail | 0x808080) >> 8 * (3 - more) << 8, more + 1};
}

/* The label that a walker has given a sample: see walk/label.h. */
struct sr_label {
    uint32_t size;  /* of the key and the value, each with a zero byte; 0 if there is no label */
    uint32_t limit; /* of `size` */
    char text[8 * SR_WALKERS_LABEL_WORDS];
};

/* Which functions are the same: those of one process, or of any that has the same owner. */
enum sr_sharing {
    SR_IN_PROCESS,
    SR_SHARED
};

/* The request for a function. The kernel sends copies of its texts along. */
struct sr_function {
    uint64_t key;     /* 0 if the answer can hold for this sample alone */
    uint64_t root;    /* of its runtime */
    uint32_t kind;    /* of its frames */
    uint32_t sharing; /* enum sr_sharing */
    /* The runtime defines what these stand for. */
    uint64_t numbers[SR_FUNCTION_NUMBERS];
    struct sr_text texts[SR_FUNCTION_TEXTS];
};

/* What the walker of an interpreter has copied. */
struct sr_list {
    uint64_t root;  /* of its runtime; 0 if the list has not been copied */
    uint32_t first; /* among the frames of all lists, and among their anchors */
    uint32_t count, groups;
    uint32_t near_groups; /* those whose native frames are on the stack that was sampled */
    uint32_t anchors_passed;
    uint16_t end;
    uint16_t is_leaf; /* its first group comes before all native frames */
    /* These two are for walk/reached_list.h. */
    uint64_t reach;    /* the stack pointer of the last frame at which a listing has begun */
    uint64_t notes[2]; /* what the code step is to know when it walks the stack again */
};

/*
 * The witness of a sample that has come before its runtime's walker. It matches no stack's hash, so
 * the sampler names no function from a heap that nothing vouches for.
 */
#define SR_WITNESS_MISSING UINT64_MAX

#define SR_NO_ANCHOR UINT64_MAX
#define SR_NO_POSITION UINT64_MAX

/*
 * Each of a process's runtimes has a bit at the top of a frame's address. On a native frame it says
 * that the frame runs a group, and on a listed frame that it ends one. Neither reaches the stream.
 */
enum {
    SR_BIT_MARKS = STACKRING_BIT_MODULE - SR_RUNTIMES
};

#define SR_MARK(runtime) (1ULL << SR_BIT_MARKS << (runtime) % SR_RUNTIMES)
#define SR_MAX_ADDRESS ((1ULL << SR_BIT_MARKS) - 1)
#define SR_MARKS (STACKRING_FRAME_ADDRESS_MASK - SR_MAX_ADDRESS)

/*
 * A function's range of addresses, in one word. `size` is a power of two, and `address` a multiple
 * of twice that, so the lowest bit that is set gives the size.
 */
UNWIND_INLINE uint64_t sr_function_range(uint64_t kind, uint64_t module, uint64_t address,
                                         uint64_t size)
{
    return STACKRING_FRAME_OF(kind, module) | STACKRING_FRAME_EXACT | address | size;
}

/* A range's first address is for a position that is unknown, or that the function does not have. */
UNWIND_INLINE uint64_t sr_frame_at(uint64_t range, uint64_t position)
{
    uint64_t size = range & -range;

    return range - size + (position + 1 < size ? position + 1 : 0);
}

/* A placeholder is marked as guessed, which no managed frame is. Its module is a request's number.
 */
UNWIND_INLINE uint64_t sr_placeholder_range(uint64_t kind, uint16_t number)
{
    return sr_function_range(kind, number, 0, SR_MAX_ADDRESS / 2 + 1) | STACKRING_FRAME_GUESSED;
}

UNWIND_INLINE bool sr_is_placeholder(uint64_t word)
{
    return word >> STACKRING_BIT_KIND >= STACKRING_FRAME_JIT &&
           (word & (STACKRING_FRAME_GUESSED | STACKRING_FRAME_WIDE)) == STACKRING_FRAME_GUESSED;
}

/* Whether a managed frame is in a function that the stream has defined. */
UNWIND_INLINE bool sr_is_named(uint64_t frame)
{
    return (frame & SR_MAX_ADDRESS) && !sr_is_placeholder(frame);
}

/* The kernel allows a load that is not aligned. Told of one, clang would load each byte by itself.
 */
#ifdef __bpf__
#define SR_UNALIGNED may_alias
#else
#define SR_UNALIGNED packed, may_alias
#endif

/* A field of an object of SR_OBJECT_SIZE bytes. */
#define SR_FIELD(type, object, offset)                                                             \
    ({                                                                                             \
        struct __attribute__((SR_UNALIGNED)) {                                                     \
            type value;                                                                            \
        } const *field_ = (const void *)((object) + (uint8_t)(offset));                            \
        field_->value;                                                                             \
    })

#define SR_SET_FIELD(type, object, offset, to)                                                     \
    (((struct __attribute__((SR_UNALIGNED)) { type value; } *)((object) + (uint8_t)(offset)))      \
         ->value = (to))
