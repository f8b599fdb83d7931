/* An event's own programs and slots. All events share the rings, the arena and the filter. */
#pragma once

#include "sampler/kernel/programs.h"

#include "sr_events.skel.h"

/* Names a program of bpf/events.bpf.c by its place in the skeleton. 0 is none. */
typedef uint16_t program_id;

#define PROGRAM(name) ((program_id)offsetof(struct sr_events, progs.name))
#define WALKER_MAP(walker, name) bpf_map__fd((walker)->skeleton->maps.name)

struct walker_plan {
    uint32_t type;           /* enum bpf_prog_type */
    program_id programs[13]; /* the entry points */
    uint32_t attach_type, probe, system_call;
    bool never_overlaps; /* on one CPU */
    bool follows_clock, may_be_in_nmi, counts_running, probes_kernel;
    bool has_threads, has_waits, classifies_waits, has_blocks, takes_requests, is_uprobe;
    int requests_fd;
    program_id lone_program;  /* the entry point for a kernel without tail calls, if there is one */
    program_id companions[2]; /* programs that take no sample, and so keep their own type */
};

enum {
    MAX_OWN_PERIODS = 1024 /* targets that have their own period of one event */
};

/* The runtimes that an event is to walk, by the numbers of their walkers, from 1. */
struct runtime_plan {
    const struct runtime_objects *objects;
    size_t count;
    const char *event;  /* whose probes are wanted, if the walker serves uprobes */
    runtime_set chosen; /* those that are loaded with the native walker */
};

/* What has been loaded for one runtime. */
struct runtime_programs {
    struct verified walker;
    struct object probes;           /* its `bpf` is NULL if it has none for this event */
    struct stackring_error failure; /* its message is empty if there has been none */
};

struct walker {
    struct sr_events *skeleton;
    struct object native;                     /* the skeleton's */
    VECTOR(struct runtime_programs) runtimes; /* by the numbers of their walkers, from 1 */
    struct runtime_plan runtime_plan;
    runtime_set tried; /* those that are loaded, are being loaded, or have failed to */
    struct sr_config config;
    bool has_tail_calls, is_uprobe;
    uint32_t type, attach_type;
    size_t bytes; /* that it has taken from the share for maps */
    struct shared_memory statuses, globals;
    struct sr_settings *settings; /* in `globals` */
};

/* Any thread may call this. Call stackring_walker_close() even if it fails. */
int stackring_walker_open(const struct programs *programs, struct shares *shares,
                          const struct walker_plan *plan, struct runtime_plan runtimes,
                          struct walker *walker, struct stackring_error *error);
void stackring_walker_close(struct walker *walker);

/*
 * A tail call needs a program of the caller's type. So entry points of a second type get a walker
 * of their own, on the slots, counts and maps of the first. Any thread may call this.
 */
int stackring_walker_open_second(const struct programs *programs, const struct walker *first,
                                 const struct walker_plan *plan, runtime_set chosen,
                                 struct walker *walker, struct stackring_error *error);

/*
 * runtime_walkers.c: loads the chosen ones on the maps of `maps`, and notes each failure in
 * `runtimes`.
 */
void stackring_walker_load_runtimes(struct walker *walker, const struct object *maps);

/*
 * Loads one, whose walker takes part in the next sample. This only reads `walker`, so any thread
 * may call it while that is in use.
 */
void stackring_walker_load_runtime(const struct walker *walker, const struct object *maps,
                                   uint32_t number, struct runtime_programs *loaded);

/*
 * The same for the program that only takes a runtime's witness, which its walker then replaces. A
 * failure is left for the load of that walker to report.
 */
void stackring_walker_load_witness(const struct walker *walker, uint32_t number);

/* Chooses a program for loading, as one that the walker's entry points can call. */
void stackring_walker_choose(const struct walker *walker, struct bpf_program *program);

int stackring_fail_no_tail_calls(struct stackring_error *error);

/* NULL for a runtime that is not to be walked. It is all zeros until its load has ended. */
static inline struct runtime_programs *walker_runtime(const struct walker *walker, uint32_t number)
{
    return number - 1 < walker->runtimes.count ? &walker->runtimes.items[number - 1] : NULL;
}

static inline struct bpf_program *walker_program(const struct walker *walker, program_id id)
{
    return *(struct bpf_program **)((char *)walker->skeleton + id);
}

static inline size_t walker_slots(const struct walker *walker)
{
    return walker->statuses.size / sizeof(struct sr_status);
}

static inline struct sr_status *walker_status(const struct walker *walker, size_t slot)
{
    return (struct sr_status *)walker->statuses.start + slot;
}
