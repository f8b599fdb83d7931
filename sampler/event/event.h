/*
 * Events: what causes samples. Each kind says which programs it loads, and where they attach.
 *
 * An event is loaded by a worker, and is then on for as long as it has a setting: the general one,
 * or a target's own. Once it is off, a worker closes its links and uprobes, and its last samples
 * drain. It then stays loaded for a while, in case it or one like it is wanted, and is retired.
 */
#pragma once

#include "libring/elf/elf.h"
#include "sampler/deferred/deferred.h"
#include "sampler/event/placed.h"
#include "sampler/kernel/uprobes.h"
#include "sampler/kernel/walker.h"

struct event;
struct events;
struct setting;
struct waits;

struct event_kind {
    const char *name;
    const char *usage; /* if the name is followed by a colon and an argument */
    uint16_t unit;
    uint64_t period, least_period; /* the first by default */
    int (*plan)(struct event *event, struct walker_plan *plan, struct stackring_error *error);
    int (*attach)(struct events *events, struct event *event, struct stackring_error *error);
    bool is_interchangeable; /* its programs keep no state, so another event can take them over */
    bool follows_targets;    /* `attach` is called again whenever they change */
    const char *second_name; /* of the event that has its next id in the stream, if it has one */
    /*
     * See stackring_walker_open_second(). If it is not for uprobes, it serves those that are
     * inherited.
     */
    const struct walker_plan *second_plan;
    /* Of an event that has a clock besides its other entry points: the walker for the ticks. */
    const struct walker_plan *tick_plan;
    /* By default, stackring_event_choose_period(). */
    int (*choose_rate)(const struct event_kind *kind, const struct stackring_event_options *options,
                       struct setting *setting, struct stackring_error *error);

    /* The rest are optional, and but for `free` and `after_detaching` are called only while it is
     * on. */
    void (*free)(struct event *event);                        /* what `plan` has allocated */
    void (*tend)(struct events *events, struct event *event); /* in every turn */
    /* Some targets are about to lose it, and then: have lost it. It stays on for the others. */
    void (*before_narrowing)(struct events *events, struct event *event);
    void (*after_narrowing)(struct events *events, struct event *event);
    void (*before_detaching)(struct events *events, struct event *event);
    void (*after_detaching)(struct events *events, struct event *event);
    /*
     * A target's program, or its language runtime, has become known. It may have been seen before.
     */
    void (*follow_process)(struct events *events, struct event *event, struct process *process);
    void (*on_newcomer)(struct events *events, struct event *event,
                        const struct sr_newcomer *notice);
    void (*on_process_end)(struct events *events, struct event *event,
                           const struct process *process);
};

/* Something of which an event warns only once. */
enum event_warning {
    WARNED_OF_MISSES = 1,
    WARNED_OF_HALVES = 2,
    WARNED_OF_BLOCKS = 4,
    WARNED_OF_NEWCOMER = 8,
    WARNED_OF_NO_ALLOCATOR = 16,
    WARNED_OF_CHILDREN = 32,
    WARNED_OF_ATTACHING = 64,
    WARNED_OF_BYSTANDERS = 128,
    WARNED_OF_NEW = 256,
    WARNED_OF_GOROUTINES = 512,
    WARNED_OF_TASKS = 1024,
    WARNED_OF_COUNTER = 2048,
};

enum second_state {
    SECOND_UNWANTED,
    SECOND_LOADING,
    SECOND_READY,
    SECOND_FAILED,
};

typedef VECTOR(struct bpf_link *) link_vector;
typedef VECTOR(struct placement *) placement_vector;

/* What the host has asked of an event, for all targets or for one. */
struct setting {
    uint64_t period;      /* 0 if there is no such setting */
    uint64_t wait_period; /* of wall, whose `period` is its clock's */
    uint32_t frequency;   /* of a counter whose period adapts; `period` is then 1 */
    uint64_t until_ns;    /* 0 if it does not end by itself */
    bool is_withdrawn;    /* by the host, and yet to be ended */
};

struct event {
    uint16_t id;
    const struct event_kind *kind;
    struct walker_plan plan;
    uint64_t period; /* the general setting's or, without one, the latest that a target has got */
    /* These four are under `host_lock`. */
    bool is_on, is_withdrawn;
    struct setting general;
    struct map own;          /* the targets' own settings, by their ids */
    uint64_t defined_period; /* as the stream has it */
    bool has_started;        /* to take samples, since it was turned on */
    unsigned closings;       /* jobs for the worker that closes links and uprobes */
    uint64_t quiet_ns;       /* while it is off: no program of its has run since about then */
    struct walker walker, second, ticks;
    enum second_state second_state;
    unsigned runtime_loads;      /* jobs that add a runtime's walker to one of those three */
    runtime_set failed_runtimes; /* of which it has warned */
    link_vector links;           /* to tracepoints and kprobes */
    placement_vector placements; /* of uprobes */
    uint64_t program_misses, link_misses; /* the kernel's counters, as last read */
    uint64_t inherited_misses;            /* in the counts that it has got with its id */
    uint32_t warned;                      /* enum event_warning */
    /* By id: the counts of the samples that the sampler finishes, and of those misses. */
    struct sr_counts finished[SR_EVENT_IDS];
    uint64_t reported[SR_EVENT_IDS]; /* the sum of the counts, as last sent */
    struct waits *waits;             /* of offcpu, wall and lock */
    word_vector starting;            /* of alloc: pids whose allocator is not yet known */
    uint64_t purge_ns;               /* when to look for what dead processes have left */
    uint64_t check_ns;    /* of a hardware counter: when to see that it is still counting */
    const char *argument; /* within `name`, or NULL */
    char name[];
};

static inline unsigned event_id_count(const struct event *event)
{
    return event->kind->second_name ? SR_EVENT_IDS : 1;
}

/* The targets that it is on for. */
static inline struct target_choice event_targets(const struct event *event)
{
    return (struct target_choice){event->general.period != 0, &event->own};
}

/* The one whose programs uprobes run, unless they are inherited. */
static inline const struct walker *event_uprobe_walker(const struct event *event)
{
    return event->kind->second_plan->is_uprobe ? &event->second : &event->walker;
}

/* True the first time. */
static inline bool event_may_warn(struct event *event, enum event_warning what)
{
    bool is_first = !(event->warned & what);

    event->warned |= what;
    return is_first;
}

/* The kernel's symbols, for the stacks of threads that are found asleep. */
struct kernel_function {
    uint32_t name_hash, size;
    uint64_t address;
};

struct kernel_functions {
    VECTOR(struct kernel_function) by_name;
    bool is_read;
};

/* An event that has been retired. Whichever event gets its id goes on with its counts. */
struct past_event {
    uint16_t id;
    const struct event_kind *kind;
    char *name;
    struct sr_counts counts[SR_EVENT_IDS];
};

/* The event that is being added. Only one is at a time. */
struct opening {
    struct event *event; /* or NULL */
    bool is_loading, is_loaded;
    int result;         /* of loading it */
    uint64_t loaded_ns; /* of a sampler's first event: it waits for the watermark to pass this */
    struct stackring_error error;
};

struct events {
    struct common *common;
    struct programs *programs;
    struct workers *workers;
    struct output *output;
    struct timeline *timeline;
    struct cpus *cpus;
    struct modules *modules;
    struct processes *processes;
    struct runtimes *runtimes;
    struct targets *targets;
    struct deferred *deferred;

    /* These three are under `host_lock`. */
    VECTOR(struct event *) all;     /* those that are loaded */
    VECTOR(struct past_event) past; /* the oldest first */
    bool has_withdrawals;
    struct opening opening;
    uint16_t ids;       /* the last that has been given out, past that of cpu */
    uint64_t expiry_ns; /* no setting ends earlier; 0 if none ends by itself */
    uint64_t next_ns;   /* how soon an event wants to be tended again; 0 if that can wait */
    struct kernel_functions kernel_functions;
    struct placements placements;
    bool has_checked_return_probes;
    bool wants_allocators;
};

extern const struct event_kind stackring_event_cpu, stackring_event_offcpu, stackring_event_lock,
    stackring_event_alloc, stackring_event_uprobe, stackring_event_kprobe,
    stackring_event_tracepoint, stackring_event_wall, stackring_event_perf,
    stackring_event_perf_clock;

enum {
    DEFAULT_FREQUENCY = 99,
    MAX_EVENT_NAME = 1024,
};

struct event_name {
    const struct event_kind *kind;
    char text[MAX_EVENT_NAME + 1]; /* as the stream has it */
};

/* names.c: finds the event that a name stands for, however that is spelt. */
int stackring_event_name_parse(const char *typed, struct event_name *name,
                               struct stackring_error *error);
int stackring_event_name_check(const char *name, struct stackring_error *error);

/*
 * opening.c: these two return the event's id. -EINPROGRESS means that the same call is to be made
 * again in a later turn, before any other. The second is for a kind that has no name to be asked
 * for by, and always makes a new event.
 */
int stackring_event_enable(struct events *events, const struct stackring_event_options *options,
                           struct stackring_error *error);
int stackring_event_add(struct events *events, const struct event_kind *kind, const char *name,
                        const struct walker_plan *plan, struct stackring_error *error);

/* Sets `period` to that of the options, or to the kind's default. */
int stackring_event_choose_period(const struct event_kind *kind,
                                  const struct stackring_event_options *options,
                                  struct setting *setting, struct stackring_error *error);

/* settings.c: gives an event a setting, for a target or with 0 for all, and turns it on. */
int stackring_event_set(struct events *events, struct event *event, uint32_t target,
                        struct setting setting, struct stackring_error *error);

/* For the host's threads. With the target 0, it withdraws all of the event's settings. */
int stackring_event_withdraw(struct events *events, int id, int target,
                             struct stackring_error *error);

/* For the host's threads: stops the samples of each event that has no wait to finish. */
void stackring_events_mute(struct events *events);

/* Ends the settings that have been withdrawn, or whose time is up. */
void stackring_events_end_settings(struct events *events, bool have_targets_gone);

/* Drops all of an event's settings. */
void stackring_event_clear_settings(struct events *events, struct event *event);

/* Its period for a target, or 0; and the least of its periods. */
uint64_t stackring_event_period_for(const struct event *event, uint32_t target);
uint64_t stackring_event_least_period(const struct event *event);

/* retiring.c: has a worker close the event's links and uprobes. */
void stackring_event_detach_soon(struct events *events, struct event *event);

/* A worker has closed some of its descriptors. */
void stackring_event_note_closed(struct events *events, struct event *event);

/* Whether it is off, and nothing refers to it any more. */
bool stackring_event_is_drained(const struct events *events, const struct event *event);

/* Takes a drained event out of `all`, and keeps its id and counts. False when out of memory. */
bool stackring_event_retire(struct events *events, struct event *event);

/* Retires and frees the drained events: all of them, or those that are not worth keeping loaded. */
void stackring_events_retire(struct events *events, bool takes_all);

/* Frees an event that is off, or that is a parent process's. */
void stackring_event_destroy(struct events *events, struct event *event);

/* events.c: attaches an event that has a setting, or follows a change of its settings. */
int stackring_event_turn_on(struct events *events, struct event *event,
                            struct stackring_error *error);
void stackring_event_turn_off(struct events *events, struct event *event);

/* Whether a worker is still closing uprobes of an event that is on. New ones would count twice. */
bool stackring_events_are_closing(const struct events *events);

/* NULL for an id that is not one. */
struct event *stackring_event_find(const struct events *events, unsigned id);

void stackring_events_retarget(struct events *events);

/* Starts the events whose definitions have had to wait for room in the ring. */
void stackring_events_publish(struct events *events);

/* These call the kinds' functions of the same name. */
void stackring_events_tend(struct events *events);
void stackring_events_follow_process(struct events *events, struct process *process);
void stackring_events_on_process_end(struct events *events, const struct process *process);

/* Takes a record of the private ring that is no part of a sample. */
void stackring_events_on_notice(struct events *events, const void *notice);

/* When the oldest walk that the kernel is in the middle of began, or UINT64_MAX. */
uint64_t stackring_events_oldest_walk_ns(const struct events *events);

/* For `tend`: asks for the next turn to come no later. */
void stackring_events_tend_within(struct events *events, uint64_t delay_ns);

void stackring_events_stop(struct events *events);
/* Leaves alone what a parent may still be using. */
void stackring_events_free(struct events *events);

/* counts.c: adds the kernel's counts and the sampler's, for its first id or its second, to `total`.
 */
void stackring_event_count(const struct event *event, unsigned which, struct sr_counts *total);

/* The same for all events that there have been. Any thread may call this. */
void stackring_events_count(struct events *events, struct sr_counts *total);

/* The counts of the samples that the sampler finishes, for the id of an event that is not drained.
 */
struct sr_counts *stackring_events_counts(struct events *events, unsigned id);

/* Sends its counts records, if they have changed. */
void stackring_event_send_counts(struct events *events, struct event *event);

/* `code` is an errno value, and `what` completes "cannot attach to". */
int stackring_event_fail_to_attach(int code, const char *what, struct stackring_error *error);

/* Keeps what an attaching call of libbpf has returned. */
int stackring_event_keep(struct event *event, struct bpf_link *link, const char *what,
                         struct stackring_error *error);
int stackring_event_attach_tracepoint(struct event *event, program_id program, const char *name,
                                      struct stackring_error *error);

/* misses.c: adds the hits for which the kernel has not run the event's program to its losses. */
void stackring_event_count_misses(struct event *event);

/* Once for each event: of those, of dropped second halves, or that it has been throttled. */
void stackring_event_warn_of_misses(struct events *events, struct event *event,
                                    const struct sr_counts *counts);

/*
 * loading.c: whether the event's second walker is ready. If not, a worker loads it, and the event
 * is then shown the processes again; or with `may_wait`, this call does.
 */
bool stackring_event_want_second(struct events *events, struct event *event, bool may_wait);

/*
 * runtime_loading.c: has workers load the runtimes' walkers that an event needs by now, and lacks.
 * The second does so for all that are on.
 */
void stackring_event_load_runtimes(struct events *events, struct event *event);
void stackring_events_load_runtimes(struct events *events);

/* Whether an event that is on has such a load under way; and whether one could come to need any. */
bool stackring_events_are_loading(const struct events *events);
bool stackring_events_lack_runtimes(const struct events *events);

/* Once for each runtime, if its walker or its probes have failed to load. */
void stackring_event_warn_of_runtime(struct events *events, struct event *event,
                                     const struct walker *walker, uint32_t number);

/* runtimes.c: shows an event the targets' processes that are known. */
void stackring_event_follow_processes(struct events *events, struct event *event);

/* Puts the event's uprobes into a process's runtimes. True if this call has probed any. */
bool stackring_event_probe_runtimes(struct events *events, struct event *event,
                                    struct process *process);

/* A runtime is about to be forgotten. */
void stackring_events_leave_runtime(struct events *events, const struct attached_runtime *runtime);

/* kernel_probes.c */
bool stackring_has_kprobes(void);

/* clock.c: the period in nanoseconds for a frequency, which is 0 for the default. */
int stackring_clock_period(uint32_t frequency, uint64_t *period, struct stackring_error *error);

/* The plan for one of an event's clocks, which runs the program of that walker. */
struct counter_plan stackring_clock_plan(const struct walker *walker, program_id program,
                                         uint64_t period_ns);
int stackring_clock_start(struct events *events, uint32_t key, struct counter_plan plan,
                          struct stackring_error *error);

/* uprobe.c: uprobes are added to a file one by one, and then all are put in place. */
struct probed_file {
    struct elf_file elf;
    const char *path;            /* for messages */
    int pid;                     /* of the process to probe, or EVERY_PROCESS */
    bool is_inherited;           /* see placed.h */
    struct placement *placement; /* NULL until it has a uprobe */
};

/* The program is one of the event's own. */
int stackring_uprobe_add(struct events *events, struct event *event, struct probed_file *file,
                         uint64_t address, program_id program, bool at_exit,
                         struct stackring_error *error);

/* The program is one of a runtime's probes. Such a uprobe is never inherited. */
int stackring_uprobe_add_foreign(struct events *events, struct event *event,
                                 struct probed_file *file, uint64_t address, int program,
                                 struct stackring_error *error);

/* At each function of that name. Returns how many there are. */
int stackring_uprobe_add_named(struct events *events, struct event *event, struct probed_file *file,
                               const char *symbol, program_id program,
                               struct stackring_error *error);

/* `result` is that of adding them. If either is a failure, the file is left without uprobes. */
int stackring_uprobes_place(struct events *events, struct event *event, struct probed_file *file,
                            int result, struct stackring_error *error);

/*
 * Drops the placements that the targets no longer need, and lists the pids that lack one. A uprobe
 * slows every process that it is in, so it is for EVERY_PROCESS only if the targets are not a fixed
 * set. Without `may_be_all`, that gives -EOPNOTSUPP and the single pids.
 */
int stackring_uprobe_pids(struct events *events, struct event *event, bool may_be_all,
                          pid_vector *lacking, struct stackring_error *error);

/*
 * allocators.c: puts uprobes on the allocating functions that a file has. Returns how many there
 * are.
 */
int stackring_allocators_probe(struct events *events, struct event *event, struct probed_file *file,
                               struct stackring_error *error);

/* Tells the kernel where a module's allocating functions are, or that they have gone. */
void stackring_allocators_note(struct events *events, struct module *module, struct elf_file *file);
void stackring_allocators_note_known(struct events *events);
void stackring_allocators_forget(struct events *events, const struct module *module);

/* alloc_fallback.c: probes the allocators that the shim does not stand in front of. */
int stackring_fallback_attach(struct events *events, struct event *event,
                              struct stackring_error *error);
void stackring_fallback_on_newcomer(struct events *events, struct event *event,
                                    const struct sr_newcomer *notice);
void stackring_fallback_tend(struct events *events, struct event *event);

/* connect.c: the first is as stackring_event_enable(). Any thread may call the second. */
int stackring_event_connect(struct events *events, const struct stackring_connection *connection,
                            struct stackring_error *error);
int stackring_trace_map_set(struct events *events, int fd, struct stackring_error *error);

/* tracing_code.c: tells the kernel, once, which of its functions only serve tracepoints. */
void stackring_tracing_code_publish(struct events *events);
