/*
 * Follows processes. One of these is one program image: exec ends it and starts another.
 *
 * Any process may turn out to be in a target cgroup, so mappings are logged for all of them. Files
 * are opened, and tables built, only when a sample needs them.
 */
#pragma once

#include "base/map.h"
#include "sampler/perf/cpus.h"
#include "sampler/process/changes.h"
#include "sampler/process/context.h"
#include "sampler/process/mappings.h"
#include "sampler/stream/cgroups.h"

#include <stdio.h>

struct attached_runtime;

enum {
    LARGEST_PART = 8 /* no process may have more than one in this many of the share for mappings */
};

struct process {
    uint32_t pid, forked_by;
    uint64_t born_ns;         /* 0 if it is older than our knowledge */
    uint64_t died_ns;         /* after its last sample; UINT64_MAX while it lives */
    struct process *previous; /* with this pid, and not yet freed */
    struct space space;
    size_t lingers_at; /* its index in `lingering`, plus one; or 0 */
    bool leader_exited, is_suspect, is_stale;
    bool may_live_on;      /* it has been ended only because a sample has contradicted it */
    bool has_remote_files; /* see base/remote.h */
    bool has_task_waits;   /* of goroutines or virtual threads, which may be left when it ends */
    uint64_t
        go_probed_ns; /* when the uprobes on its mutexes were put in place, once that is known */
    bool has_heap_probes; /* it is in the lineage of some: see event/alloc_fallback.c */

    /* The latest attempt to read its mappings from /proc. */
    bool was_scanned;
    uint64_t scanned_ns;
    int64_t scanned_generation; /* -1 if unknown */

    /* From its latest deferred sample. */
    struct sr_task task;
    uint32_t tid, target;
    bool is_identified; /* by a sample that was not in the middle of exec */
    struct cgroup *cgroup;
    VECTOR(struct cgroup *)
    former_cgroups; /* held, as the sample of a wait that goes on may name one */

    uint64_t key; /* 0 until the stream defines it */
    uint64_t name[SR_NAME_SIZE / 8];
    struct module *main_module;
    struct process_context context;
    struct attached_runtime *runtimes[SR_RUNTIMES]; /* the first `runtime_count` */
    size_t runtime_count;
    uint64_t refused_walkers; /* a bit for each runtime that cannot be walked in this process */
    union sr_span snapshot;   /* as published */
    uint32_t generation;      /* for the snapshot being published */
    uint64_t next_publishing_ns, next_runtime_search_ns; /* see stackring_space_is_pass_due() */
};

typedef VECTOR(struct process *) process_vector;

struct root {
    int fd;
    uint32_t mount_namespace;
    uint64_t device, inode, used_ns;
    word_vector users; /* the keys of the latest processes that had it */
};

/* What the parts above have to do when processes change. */
struct process_observer {
    void *context;
    void (*on_program)(void *context, struct process *process); /* its main module is known */
    void (*on_end)(void *context, const struct process *process);
    void (*on_free)(void *context, struct process *process);
    void (*on_loss)(void *context); /* exits may have gone unrecorded */
};

struct processes {
    struct common *common;
    struct programs *programs;
    struct output *output;
    struct timeline *timeline;
    struct cgroups *cgroups;
    struct cpus *cpus;
    struct modules *modules;

    struct process_observer observer;
    struct sideband sideband;
    /* These two are under `host_lock`. */
    VECTOR(struct root) roots; /* the one that was used last comes last */
    struct map living;         /* from the key of a process to where /proc has it */
    bool keeps_former_cgroups; /* an event with open samples is on */
    struct map latest;         /* by pid */
    process_vector suspects;   /* these may have gone */
    /* Their main thread has exited, but other threads go on, or they are zombies. */
    process_vector lingering;
    size_t next_lingering;
    struct memory_cache *spare_cache; /* for the next reader of a process's memory; or NULL */
    process_vector stale;             /* these need a new mapping snapshot */
    uint64_t known_since_ns;          /* no record has been lost since */
    uint64_t audit_ns;                /* when to suspect them all again */
    uint64_t withdrawn_ns;
    size_t bytes, trimmed_bytes; /* of processes and their mappings: now, and after the last trim */
    bool has_trimmed;
    uint64_t keys;
    bool has_foreign_proc; /* /proc belongs to an outer pid namespace */
};

/* process.c: what the sideband says. */
void stackring_process_on_map(struct processes *processes, uint32_t pid, uint64_t time_ns,
                              struct mapping mapping);
void stackring_process_on_remap(struct processes *processes, uint32_t pid, uint64_t time_ns,
                                const struct sr_remap *remap);
void stackring_process_on_context(struct processes *processes, uint32_t pid, uint64_t time_ns);
void stackring_process_on_exec(struct processes *processes, uint32_t pid, uint64_t time_ns);
void stackring_process_on_fork(struct processes *processes, uint32_t pid, uint64_t time_ns,
                               uint32_t parent_pid);
void stackring_process_on_exit(struct processes *processes, uint32_t pid);
void stackring_processes_on_loss(struct processes *processes, uint64_t from_ns, uint64_t until_ns);

/* Who had the pid at a time. Creates one if need be; NULL when out of memory. */
struct process *stackring_process_at(struct processes *processes, uint32_t pid, uint64_t time_ns);

/* The same for a sample, whose task it takes note of. */
struct process *stackring_process_of(struct processes *processes, const struct sr_deferred *record);

/* Takes note of the cgroup that its latest sample is in. */
void stackring_process_set_cgroup(struct processes *processes, struct process *process,
                                  struct cgroup *cgroup);

/* When mappings near the end of their share, drops those of the processes that have too many. */
void stackring_processes_trim(struct processes *processes);

/* Ends the processes that have gone, and closes the roots that have long been unused. */
void stackring_processes_reap(struct processes *processes);
void stackring_processes_free(struct processes *processes);

/*
 * maps.c: appends the code that the text lists. False if that is more than one process may have.
 * If the text has a process context, `*context` becomes its address.
 */
bool stackring_maps_read(struct processes *processes, FILE *maps, mapping_vector *mappings,
                         uint64_t *context);

/* scan.c: /proc, for what was mapped before the sideband began. */
void stackring_scan_init(struct processes *processes);
void stackring_process_scan(struct processes *processes, struct process *process);
/* Nothing says when code is unmapped. So whenever the mappings have doubled, /proc is asked. */
void stackring_process_prune(struct processes *processes, struct process *process);

/* Whether /proc has another file, or another part, where a mapping is known to be. */
bool stackring_process_has_moved_code(struct processes *processes, struct process *process);

/* The mapping that a sample saw at an address, until the next call; or NULL and a reason. */
struct mapping *stackring_process_mapping(struct processes *processes, struct process *process,
                                          const struct sr_deferred *record, uint64_t address,
                                          uint8_t *reason);

/* The pid of a pidfd's process in this namespace, or a negative errno value. */
int stackring_pid_of_pidfd(int fd);

/* The number that the mounted /proc has for a process; negative if it has none. */
int stackring_proc_pid(const struct processes *processes, uint32_t pid);

/* The numbers in /proc of the sampled thread and of its process, either of which may have gone. */
void stackring_process_proc_ids(const struct processes *processes, const struct process *process,
                                int ids[2]);

/* threads.c */
struct live_thread {
    uint32_t tid;
    bool has_shadow_stack;
};

/*
 * Finds the oldest thread that has not exited. -ESRCH means that there is none, and any other
 * negative errno value that /proc does not tell. In both cases it gives the main thread.
 */
int stackring_live_thread(const struct processes *processes, uint32_t pid,
                          struct live_thread *found);

typedef VECTOR(int) pid_vector;

/* `directory` is the thread's in /proc, and is closed afterwards. */
typedef void thread_visitor(void *context, uint32_t tid, int directory);

/* False if /proc does not tell. */
bool stackring_threads_visit(const struct processes *processes, uint32_t pid, thread_visitor *visit,
                             void *context);

/* A descriptor for a thread's directory in /proc, or -1. */
int stackring_thread_open(const struct processes *processes, uint32_t pid, uint32_t tid);

/* The pid that we have for a process of /proc; 0 if it is outside our namespace. */
uint32_t stackring_own_pid(const struct processes *processes, int proc_pid);

/* family.c: these append what /proc lists, and return false when out of memory. */
bool stackring_list_processes(const struct processes *processes, pid_vector *pids);

/* Parents come first. `goes_on` is asked of each whether it and its own descendants count. */
bool stackring_list_descendants(const struct processes *processes, uint32_t pid,
                                bool (*goes_on)(void *context, uint32_t pid), void *context,
                                pid_vector *pids);

/* The processes in a cgroup and in all below it. */
bool stackring_list_cgroup(const char *path, pid_vector *pids);

/*
 * publish.c: finds the program, and says whether that is news. A sample from the middle of exec
 * comes before the process has one.
 */
bool stackring_process_find_program(struct processes *processes, struct process *process,
                                    const struct sr_deferred *record);

/* Defines a process in the stream, for the first time or again. */
void stackring_process_define(struct processes *processes, struct process *process,
                              const struct sr_deferred *record, const byte_vector *labels,
                              const byte_vector *label_types);

/* Asks for a new mapping snapshot. */
void stackring_process_mark_stale(struct processes *processes, struct process *process);

/* Takes note of the snapshot that the kernel now has, and frees the last. It may be empty. */
void stackring_process_set_snapshot(struct processes *processes, struct process *process,
                                    union sr_span snapshot);

/* Makes the next sample of one process, or of each, a deferred one. */
void stackring_process_unpublish(struct processes *processes, struct process *process);
void stackring_processes_withdraw(struct processes *processes);

/*
 * sideband.c: brings the processes up to now. Pointers to mappings do not survive it; processes do.
 */
void stackring_sideband_sync(struct processes *processes);
void stackring_sideband_free(struct processes *processes);

/*
 * open.c: a descriptor for the very file that was mapped, or a negative errno value. If descriptors
 * run out, it closes those of other modules.
 */
int stackring_mapping_open(struct processes *processes, const struct process *process,
                           const struct mapping *mapping, struct stat *status);

/* A new descriptor for a module that the process has mapped, or a negative errno value. */
int stackring_module_open_in(struct processes *processes, const struct process *process,
                             const struct module *module);

/* The same as an ELF file. Close it even if this fails. */
bool stackring_module_open_elf(struct processes *processes, const struct process *process,
                               const struct module *module, struct elf_file *file);
void stackring_module_close_elf(struct elf_file *file);

/* Whether a file has been written to since it was mapped. */
bool stackring_file_is_newer(const struct processes *processes,
                             const struct file_identity *identity, const struct stat *status);

/*
 * copied.c: holds a supposed copy against its file. It becomes a mapping of that file, or else of
 * none. False if that cannot be told for now.
 */
bool stackring_verify_copied_code(struct processes *processes, struct process *process,
                                  struct mapping *mapping);

/* roots.c */
void stackring_roots_remember(struct processes *processes, const struct process *process);
void stackring_roots_forget(struct processes *processes, const struct process *process);
int stackring_root_reopen(struct processes *processes, uint64_t key, struct stackring_error *error);
void stackring_roots_close(struct processes *processes, uint64_t unused_since_ns);

/* resolve.c: finds, or opens and defines, the module behind a mapping. NULL if it has none. */
struct module *stackring_mapping_resolve(struct processes *processes, struct process *process,
                                         struct mapping *mapping);

/* For a mapping that has a module. */
void stackring_mapping_request_table(struct processes *processes, const struct process *process,
                                     const struct mapping *mapping);

/* Opens the file of a mapping, and finds the mapping's bias. Close the file even if this fails. */
bool stackring_mapping_open_elf(struct processes *processes, const struct process *process,
                                const struct mapping *mapping, struct elf_file *file,
                                uint64_t *bias);

/* What to subtract from an address in the mapping to get the one in the ELF file. */
bool stackring_mapping_bias(const struct mapping *mapping, const struct module *module,
                            uint64_t *bias);
