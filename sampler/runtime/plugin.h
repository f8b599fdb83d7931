/*
 * All that a runtime's host half includes of the sampler. The folder runtimes/NAME/ defines
 * `const struct runtime stackring_runtime_NAME`; the build finds it. bpf/contract/runtime.h says
 * how the walk goes, and docs/adding-a-runtime.md shows an example.
 *
 * The sampler calls these functions on one thread at a time, and none of them may wait. Files and
 * processes are untrusted: any number that is read from them needs a bound. Reads of a process are
 * limited to 32 MiB for each sample, and fail beyond that.
 */
#pragma once

#include "bpf/contract/runtime.h"
#include "libring/elf/elf.h"
#include "sampler/common/memory.h"
#include "sampler/runtime/description.h"

#include <stackring/sampler.h>

struct module;

enum {
    RUNTIME_SYMBOLS = 24,
    RUNTIME_PROBES = 24,
};

/* What an event cannot see in a runtime, as its file has been stripped of a symbol. */
struct runtime_gap {
    const char *event, *what, *symbol;
};

/* A function at which an event learns of what happens within the runtime. */
struct runtime_probe {
    const char *event, *program; /* as in its probes.bpf.c; NULL past the last */
    uint64_t address;
};

/* A runtime as its file has it. Addresses are those of the file. */
struct runtime_file {
    const struct runtime *runtime;
    struct sr_runtime shared; /* `detect` sets `root`, and the ranges that the file has */
    uint64_t layout[SR_LAYOUT_WORDS];
    uint64_t symbols[RUNTIME_SYMBOLS]; /* for its own use */
    struct runtime_probe probes[RUNTIME_PROBES];
    struct runtime_gap gaps[2];
    void *own;        /* for its own use, in all processes that have the file: see `release` */
    char unknown[64]; /* the version, if it is one that cannot be walked */

    /* The rest is the sampler's. */
    bool has_refused;  /* a process, which has been warned of */
    uint64_t attached; /* how many processes have had it */
    struct runtime_file *next;
};

/* A runtime in one process. It starts as a copy of its file's, with `bias` added to the addresses.
 */
struct attached_runtime {
    struct runtime_file *file;
    uint64_t bias;
    uint64_t serial; /* tells it from all others of its file */
    struct sr_runtime shared;
    uint64_t layout[SR_LAYOUT_WORDS];
    void *own;        /* for its own use, from malloc() */
    unsigned version; /* for the warning, if it is refused */
    struct module *module;
};

/* What `attach` is told besides the process's memory. */
struct attaching {
    const struct stackring_sampler_options *options;
    uint64_t thread_pointer; /* of the sampled thread, or 0 if that is the one that called exec */
};

enum attach_result {
    ATTACH_UNCHANGED,
    ATTACH_CHANGED, /* the kernel is to get `shared` and `layout` again */
    ATTACH_REFUSED, /* its version cannot be walked */
    ATTACH_NO_MEMORY,
};

/* How the walk treats executable memory that no ELF file holds. */
enum code_treatment {
    CODE_NOT_MINE,
    CODE_NOT_YET_KNOWN, /* a walk through it ends in runtime_not_ready */
    CODE_IN_LOOP,       /* it runs in the frame of the first of `loops`, and counts as that loop */
    CODE_MINE,          /* the walk hands over to the code step */
    CODE_MAYBE_MINE,    /* the same, unless another runtime claims it */
};

struct runtime {
    const char *name;       /* for people */
    const char *language;   /* the kind of its frames in reports: lower case, one word */
    const char *frame_type; /* OpenTelemetry's profile.frame.type */
    /* Patterns for its own functions, as in SPEC.md. A wait is ranked by the code that calls them.
     */
    const char *standard_library;
    uint8_t kind;         /* only for a language that has a constant in format.h; else 0 */
    uint16_t flags;       /* enum sr_runtime_flags. One without `attach` is ready from the start. */
    bool vouches_for_all; /* so it needs its witness as much as one whose witness is a hash */
    const char *signature; /* a symbol that its file exports. Other files are not looked at. */
    const char *tasks; /* what it calls the threads whose waits its probes follow, if it has any */
    const char *launcher; /* if any: a symbol that a program imports to start the runtime */

    /* Fills in `found`. False if the file is not this runtime after all. */
    bool (*detect)(struct elf_file *file, struct runtime_file *found);

    /* Names a function that its walker has asked for. False if that cannot be done any more. */
    bool (*describe)(const struct attached_runtime *runtime, const struct sr_function *function,
                     struct memory *memory, struct description *description);

    /*
     * Optional. Learns what only the live process shows, such as its range of code. It is called at
     * each deferred sample, until it sets SR_RUNTIME_IS_READY.
     */
    enum attach_result (*attach)(struct attached_runtime *runtime,
                                 const struct attaching *attaching, struct memory *memory);

    /* Optional. `is_shared` says that the memory is shared, or is a file of some other sort. */
    enum code_treatment (*treat_code)(const struct attached_runtime *runtime, bool is_shared);

    /* Optional. Frees what the file's `own` has for a process that is being forgotten. */
    void (*detach)(const struct attached_runtime *runtime);

    /* Optional. Frees a file's `own`, unless that is NULL. */
    void (*release)(void *own);
};

/* A text of the process's, as UTF-8. False if it cannot be read. */
bool stackring_read_text(const struct sr_text *source, struct memory *memory,
                         char text[SR_MAX_NAME]);

/* The same for one of a function's texts. It is empty if it has not been added. */
static inline bool stackring_function_text(const struct sr_function *function, size_t which,
                                           struct memory *memory, char text[SR_MAX_NAME])
{
    return stackring_read_text(&function->texts[which], memory, text);
}

/* One of its tables, from malloc(). NULL if it cannot be read, or has more than 4 MiB. */
uint8_t *stackring_function_table(const struct sr_function *function, size_t which,
                                  struct memory *memory);

/* Lists a function's code, with the parts that the compiler has moved elsewhere. */
void stackring_find_loops(struct elf_file *file, const GElf_Sym *function,
                          struct sr_range loops[SR_LOOPS]);

/* The largest function that another ends by jumping to, for one that has no symbol of its own. */
bool stackring_find_tail_callee(struct elf_file *file, const GElf_Sym *function, GElf_Sym *callee);

/* The code around an address, from one function that the unwind data has to the next. */
struct sr_range stackring_function_around(struct elf_file *file, uint64_t address);

/* The largest stretch of code that no unwind data covers; empty if that cannot be told. */
struct sr_range stackring_find_uncovered(struct elf_file *file);
