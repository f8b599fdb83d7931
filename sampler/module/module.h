/* Modules: the files that code runs from. All processes that map one share it, and its table. */
#pragma once

#include "base/map.h"
#include "sampler/common/workers.h"
#include "sampler/kernel/chunks.h"
#include "sampler/module/elf_table.h"
#include "sampler/module/kernel_ranges.h"
#include "sampler/stream/output.h"
#include "sampler/stream/timeline.h"

#include <sys/stat.h>

#define VDSO_PATH "[vdso]"

/* Where the tables' memory holds the rule for code without a file. Word 0 stands for no rule. */
enum {
    FRAME_POINTER_RULE = 1,
    FIRST_FREE_WORD = FRAME_POINTER_RULE + UNWIND_FRAME_POINTER_WORDS
};

enum module_state {
    MODULE_NO_TABLE, /* not needed so far */
    MODULE_COMPILING,
    MODULE_READY,
    MODULE_OVER_BUDGET,
    MODULE_UNAVAILABLE,
};

/* Files with the same unwind data share one, as the same library does in many containers. */
struct table {
    union sr_span span;
    uint64_t hash;
    unsigned references;
};

struct tables {
    struct chunks memory;
    struct arena arena;
    struct map by_hash;
    uint64_t built;
    uint64_t sweep_ns; /* when all mapping snapshots were last withdrawn, to see which tables are
                          needed */
    bool is_sweeping;
    unsigned copying; /* tables that a worker is writing to their spans */
    uint64_t
        compaction_ns; /* when the mapping snapshots were withdrawn so that tables can move, or 0 */
};

struct file_identity {
    uint64_t device, inode;
    uint32_t generation; /* of the inode; 0 if unknown */
    uint64_t mapped_ns;  /* 0 if unknown */
};

/* What a file has to do with allocating. */
struct allocator_use {
    bool defines;
    /* Extensions are functions such as mallocx(), which the shim does not stand in for. */
    bool defines_extensions, calls_extensions;
};

struct module {
    uint16_t id;
    enum module_state state;
    unsigned references; /* at 0 no walk can reach it, and it is only a cache */
    uint64_t used_ns;    /* when it was last resolved or released */
    uint64_t key;        /* in `by_identity` */
    int fd;              /* -1 if it could not be opened, or was closed to save descriptors */
    char build_id[2 * MAX_BUILD_ID + 1], file_hash[2 * FILE_HASH_SIZE + 1]; /* in hexadecimal */
    struct file_identity identity;
    struct stat status;
    segment_vector segments;
    struct table *table; /* while it is ready */
    uint64_t weight;     /* of compiling that */
    uint64_t needed_ns;  /* when a mapping snapshot or a deferred sample last had it */
    bool is_hidden;      /* the shim */
    bool has_lacked_room, has_failed_to_open; /* each is warned of once */
    struct go_labels go_labels;
    struct runtime_file *runtimes;      /* a list of those that its file holds */
    struct wait_code *wait_code;        /* NULL until a wait has been classified by it */
    struct allocator_use allocator_use; /* if alloc has been on since it was opened */
    bool is_remote;                     /* see base/remote.h */
    bool is_static;                     /* no loader runs before it */
    bool lacks_go_mutexes;              /* as has been found */
    size_t table_words;                 /* 0 until it has been compiled once */
    char path[];
};

/* What the parts above have to do when modules change. */
struct module_observer {
    void *context;
    void (*on_open)(void *context, struct module *module, struct elf_file *file);
    void (*on_retire)(void *context, const struct module *module);
    void (*on_free)(struct module *module); /* of what they have hung on it */
    void (*withdraw)(void *context); /* keeps all later walks in the kernel from the tables */
    bool (*have_walks_ended)(void *context, uint64_t begun_by_ns);
};

struct modules {
    struct common *common;
    struct programs *programs;
    struct workers *workers;
    struct output *output;
    struct timeline *timeline;

    struct module_observer observer;
    struct tables tables;
    uint64_t shim_device, shim_inode; /* of the file whose frames are hidden */
    VECTOR(struct module *) by_id;    /* NULL where the id is free */
    struct map by_identity;
    struct kernel_code kernel;
    size_t count, bytes, open_files;
    size_t compiling; /* each of these needs its descriptor */
    uint64_t stall_warned_ns;
};

/* module.c */
int stackring_modules_open(struct modules *modules, struct stackring_error *error);
void stackring_modules_free(struct modules *modules);

/* The module that a file has had, or NULL. One that is not available could not be opened. */
struct module *stackring_module_find(const struct modules *modules,
                                     const struct file_identity *wanted, const char *path,
                                     bool is_available);

/* Makes and defines one. Takes `fd`, which is a negative errno value if the file could not be
 * opened. */
struct module *stackring_module_add(struct modules *modules, const struct file_identity *identity,
                                    const char *path, int fd, const struct stat *status,
                                    struct elf_file *elf);

/* Both accept NULL. */
struct module *stackring_module_hold(struct module *module);
void stackring_module_release(struct modules *modules, struct module *module);

/* Once the walks and deferred samples that exist now are done. */
void stackring_module_release_later(struct modules *modules, struct module *module);

/* A module with an id and one reference, not yet defined. NULL when out of memory or ids. */
struct module *stackring_module_create(struct modules *modules, const char *path);

/* No walk or deferred sample may still be able to reach it. */
void stackring_module_retire(struct modules *modules, struct module *module);

/* Whether a file's size and time are those that the module has. */
bool stackring_module_is_unchanged(const struct module *module, const struct stat *now);

/* Makes later processes open the file afresh. */
void stackring_module_uncache(struct modules *modules, const struct module *module);

/* Retires the unused module that has been so for longest, among those with a table if asked. */
bool stackring_modules_evict(struct modules *modules, bool with_table);

/* Retires the modules that have long been unused. */
void stackring_modules_expire(struct modules *modules);

/*
 * files.c: takes `fd`, or an error to warn of. The module gets it if it has none, at the cost of
 * another's.
 */
void stackring_module_keep_file(struct modules *modules, struct module *module, int fd);
void stackring_module_close_file(struct modules *modules, struct module *module);

/* For the host's threads: a new descriptor by a module's id; or by its build id or file hash. */
int stackring_module_reopen(struct modules *modules, uint16_t id, struct stackring_error *error);
int stackring_file_reopen(struct modules *modules, const char *id, struct stackring_error *error);

void stackring_warn_of_stall(struct modules *modules, const char *path);

/* False while all descriptors are needed for tables. */
bool stackring_files_have_room(const struct modules *modules);

/* Closes the least useful. False if none can be spared. */
bool stackring_files_close_one(struct modules *modules);

/* define.c. `file` is NULL for a module that could not be opened. */
bool stackring_module_define(struct modules *modules, struct module *module, struct elf_file *file);

/* tables.c */
int stackring_tables_open(struct modules *modules, struct stackring_error *error);
void stackring_tables_free(struct tables *tables);

/* While a table lacks room, takes those of the processes that are not being sampled. */
void stackring_tables_sweep(struct modules *modules);

/* Has a worker compile it, if the module has its descriptor. */
void stackring_table_request(struct modules *modules, struct module *module);

/* Whether it is being compiled, or waits for a descriptor that another one has. */
bool stackring_table_is_coming(const struct modules *modules, const struct module *module);
void stackring_table_release(struct modules *modules, struct module *module);

/*
 * compaction.c: moves the tables together, when the free words would hold another table but no gap
 * does. Until that is finished, no mapping snapshot is published and every sample is deferred.
 */
void stackring_compaction_begin(struct modules *modules);

/* False while a walk or a worker may still be using a table. True if none had begun. */
bool stackring_compaction_finish(struct modules *modules);

/* kernel_code.c: defines the core kernel. False when out of memory. */
bool stackring_kernel_code_open(struct modules *modules);
void stackring_kernel_code_free(struct kernel_code *code);

/* The encoded frame for an address that was sampled at a time. */
uint64_t stackring_kernel_frame(struct modules *modules, uint64_t address, uint64_t time_ns);

/* What the sideband says: takes over `loaded`, or forgets what `range` held. */
void stackring_kernel_code_on_load(struct modules *modules, struct generated_code *loaded);
void stackring_kernel_code_on_unload(struct modules *modules, struct range range);
void stackring_kernel_code_on_loss(struct modules *modules);

void stackring_kernel_code_publish(struct modules *modules);
