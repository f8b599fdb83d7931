/*
 * Takes samples and writes them to a ring. Links against libelf, libmd and zlib, and against libbpf
 * where the system has no static one to copy.
 *
 * A sampler does its work on threads of its own, with all signals blocked, so the host only has to
 * read the ring. Unlike the other handles, it may be used by several threads at once, until it is
 * closed.
 *
 * These calls wait for the verifier, for files or for the kernel: open, close, add_target,
 * enable_event, connect and set_trace_map. No other call does. An event loop uses the three
 * `begin` calls in place of add_target, enable_event and connect.
 */
#ifndef STACKRING_SAMPLER_H
#define STACKRING_SAMPLER_H

#include <stackring/symbolizer.h>

#ifdef __cplusplus
extern "C" {
#endif

struct stackring_sampler;

#define STACKRING_MAX_TAIL_CALLS 32
#define STACKRING_NO_TAIL_CALLS UINT32_MAX /* asks for none, as 0 selects the default */

/* How much a message to the log matters. */
enum stackring_log_level {
    STACKRING_LOG_DETAIL = 1, /* what libbpf prints, and the verifier's whole log after a refusal */
    STACKRING_LOG_WARNING = 2, /* the message of a warning record */
};

/* The default sizes are for 1 GiB. Under another `max_memory`, they change to suit it. */
struct stackring_sampler_options {
    size_t size; /* of this struct */
    /*
     * Bytes for all that the sampler holds, in the kernel too; from 64 MiB. At the cap, stacks end
     * with a reason. By default 1 GiB and 4 MiB a CPU, plus the ring_size, table_budget and
     * burst_size that are given.
     */
    uint64_t max_memory;
    uint64_t ring_size;      /* bytes, rounded up to a power of two; 256 KiB a CPU, 4 to 64 MiB */
    uint64_t table_budget;   /* bytes for unwind tables, taken as they are needed; 128 MiB */
    uint32_t max_depth;      /* user frames in a sample, up to STACKRING_MAX_DEPTH; 2,048 */
    uint32_t max_tail_calls; /* each buys the kernel 512 more frames; STACKRING_MAX_TAIL_CALLS */
    uint32_t snapshot_size;  /* bytes of stack copied for a deferred sample; 2 MiB, also the most */
    /*
     * Between watermarks, which also wake the reader. If it is left 0, it is 100, but a sampler
     * that is idle sends a watermark only once a second. Any other value is always honoured.
     */
    uint32_t latency_ms;
    uint32_t max_processes; /* followed at one time; 16,384 */
    uint32_t max_files;     /* descriptors held on modules; 256, or a quarter of the limit */
    uint64_t flags;         /* enum stackring_sampler_flags */
    uint64_t frames;        /* enum stackring_frames_mode */
    /*
     * The least bytes in the ring where deferred samples wait for the sampler, each with its stack
     * copy and about 1 KiB more. Without it, twice snapshot_size a CPU. Raise it for a frequent
     * probe.
     */
    uint64_t burst_size;
    /*
     * Gets the library's messages, which may have many lines. Any of the sampler's threads calls
     * it, so it must be quick and safe for that, and must not call the sampler.
     */
    void (*log)(void *context, uint32_t level, const char *message);
    void *log_context;
    /*
     * How long add_target, enable_event and connect wait before they give -ETIMEDOUT. The change
     * may then still take effect. Two minutes.
     */
    uint64_t timeout_ms;
    /*
     * The names of environment variables to put among each process's labels, up to 32. Otherwise
     * only OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES are taken. The names are copied.
     */
    const char *const *variables;
    size_t variable_count;
};

/* What a stack shows of a language runtime. One without managed frames is the same in all modes. */
enum stackring_frames_mode {
    STACKRING_FRAMES_MIXED = 0,   /* managed frames in their place among the others */
    STACKRING_FRAMES_MANAGED = 1, /* only those */
    STACKRING_FRAMES_NATIVE = 2,  /* none: no runtime's memory is read */
};

enum stackring_sampler_flags {
    /* Run, and place probes, even where the kernel is known to hang, crash or kill the target. */
    STACKRING_SAMPLER_UNSAFE_KERNEL = 2,
    /* The host will not call stackring_sampler_poll(). No sampler depends on that call. */
    STACKRING_SAMPLER_OWN_THREAD = 4,
    /* Leave out the method that a JVM's compiler thread is compiling. */
    STACKRING_SAMPLER_NO_COMPILED_METHOD = 8,
};

/* Loads the hooks. Nothing is sampled until there is an event and a target. */
int stackring_sampler_open(const struct stackring_sampler_options *options,
                           struct stackring_sampler **sampler, struct stackring_error *error);

/* Detaches everything. A reader can still read what its ring holds, but nothing ends its stream. */
void stackring_sampler_close(struct stackring_sampler *sampler);

/* Describes the ring for its one reader. Set `ring->size` first. The sampler owns `ring->fd`. */
void stackring_sampler_ring(const struct stackring_sampler *sampler, struct stackring_ring *ring);

/*
 * An event, and how often it is sampled. `period` is for these:
 *
 *   offcpu       a thread that switches more often than once in this many nanoseconds has its
 *                shorter waits sampled in proportion; 250,000
 *   wall         the same for its waits. `frequency` is that of its samples of running threads.
 *   lock         waits that are shorter than this many nanoseconds are sampled in proportion;
 *                50,000. Those that it cannot classify go to "unclassified", which has the next id.
 *   alloc        bytes between samples; 512 KiB. It probes the allocators of single pids.
 *   alloc:SHIM   the same for the processes that preload that file, at the period written into it.
 *                It probes the allocator of a target that calls exec and does not use the shim.
 *   perf:NAME    events between samples. By default a software event is thinned out only in a
 * thread that has many, and a hardware event or a clock follows `frequency`.
 *
 * The others are cpu, uprobe:PATH:SYMBOL, tracepoint:GROUP:NAME and kprobe:SYMBOL. A name may be in
 * any case, but for a path or a symbol, and "perf:" may be left out. The stream has one spelling.
 */
struct stackring_event_options {
    size_t size;        /* of this struct */
    const char *name;   /* "cpu" */
    uint32_t frequency; /* samples a second on each CPU; 99 */
    uint64_t period;
    /*
     * A target's id: the event is for the threads that this target selects, and for them this rate
     * takes the place of the general one. By default, it is for all targets.
     */
    uint32_t target;
    uint32_t duration_ms; /* after which this setting ends by itself; by default it does not */
};

/* Turns an event on, or changes its rate. Returns its id in the stream. */
int stackring_sampler_enable_event(struct stackring_sampler *sampler,
                                   const struct stackring_event_options *options,
                                   struct stackring_error *error);

/*
 * Turns an event off for all targets. Its probes are removed, and its memory freed, in the
 * background. offcpu, wall and lock go on for a moment, until their open waits have samples.
 */
int stackring_sampler_disable_event(struct stackring_sampler *sampler, int id,
                                    struct stackring_error *error);

/* Ends a target's own setting of an event. The target goes back to the general one, if any. */
int stackring_sampler_disable_target_event(struct stackring_sampler *sampler, int id, int target,
                                           struct stackring_error *error);

/*
 * Writes the library to name in LD_PRELOAD, and in the event alloc:SHIM, to an empty file. While
 * any process has that path in its environment, no other user must be able to create a file there.
 */
int stackring_shim_write(int fd, uint64_t period, struct stackring_error *error);

/* A BPF program of the host's that asks for stacks, as stackring/bpf.h shows. */
struct stackring_connection {
    size_t size;      /* of this struct */
    const char *name; /* of its event in the stream */
    uint32_t unit;    /* of its weights: an enum stackring_unit; a count */
    int program_fd;   /* a uprobe, kprobe, tracepoint, raw_tracepoint or perf_event program */
    int asked_fd, walker_fd; /* its maps stackring_asked and stackring_walker */
    uint32_t attach_type;    /* the expected attach type that it was loaded with, if any */
};

/* Loads a walker that the program can call, and returns its event's id. Keep the maps open. */
int stackring_sampler_connect(struct stackring_sampler *sampler,
                              const struct stackring_connection *connection,
                              struct stackring_error *error);

/*
 * Samples carry the trace that this BPF map has for their thread at the time; -1 ends that. It is a
 * HASH or LRU_HASH without flags, from the kernel's own 4-byte thread id to a struct
 * stackring_trace.
 */
int stackring_sampler_set_trace_map(struct stackring_sampler *sampler, int map_fd,
                                    struct stackring_error *error);

enum stackring_target_flags {
    STACKRING_TARGET_EXCLUDE = 1,     /* do not sample these */
    STACKRING_TARGET_DESCENDANTS = 2, /* a pid, and all processes below it, now and later */
    STACKRING_TARGET_AFTER_EXEC = 4,  /* a newly forked pid, from when it calls exec */
    STACKRING_TARGET_PIDFD = 8,       /* `pid` is a pidfd, which stays the caller's */
    /* Only through a client: the server removes the target when that connection ends. */
    STACKRING_TARGET_UNTIL_DISCONNECT = 16,
    STACKRING_TARGET_EXITED = 32, /* only in a list of targets: the pid's process has exited */
};

/*
 * The narrowest target decides for a thread: its pid, its innermost cgroup, a pattern for its
 * executable, one for its cgroup or unit, and then everything. Of two patterns, the older decides.
 */
struct stackring_target_options {
    size_t size;        /* of this struct */
    uint32_t kind;      /* enum stackring_target_kind */
    uint32_t flags;     /* enum stackring_target_flags */
    int32_t pid;        /* all threads of this process; 0 is the kernel's idle task */
    const char *cgroup; /* a directory of the cgroup v2 hierarchy, with all below it */
    uint64_t tag;       /* the caller's own; samples lead to it through their target */
    /*
     * Optional, with STACKRING_TARGET_AFTER_EXEC: the path of the file that it will run. Any
     * uprobes that lock and alloc need in that are then there from its first instruction, and so
     * is the walker of a runtime that it holds.
     */
    const char *program;
    const char *const *labels; /* each "KEY=VALUE"; every export gives them to its samples */
    size_t label_count;
    /*
     * As for fnmatch() with FNM_PATHNAME. Whatever matches is followed, now and later. It cannot
     * be excluded. By the target's kind, it is for:
     *
     *   a cgroup's path   of either hierarchy, from the root: "/machine.slice/libpod-*"
     *   a unit's name     "php*-fpm.service", or the same without ".service"
     *   an executable     its name, or with a slash its path as its process sees it: "python3*"
     */
    const char *pattern;
};

/*
 * Returns the target's id in the stream, once it is in effect. Adding the same target again returns
 * the same id; with other flags, another tag or other labels, it gives -EEXIST. A pid target stays
 * until it is removed, and the stream has an exit record when its process has gone.
 */
int stackring_sampler_add_target(struct stackring_sampler *sampler,
                                 const struct stackring_target_options *options,
                                 struct stackring_error *error);

/* No sample is taken for the target after this call. Its probes are removed in the background. */
int stackring_sampler_remove_target(struct stackring_sampler *sampler, int id,
                                    struct stackring_error *error);

/* A target that a sampler has. */
struct stackring_target_info {
    size_t size; /* of this struct; set by the caller */
    uint64_t tag;
    uint32_t id;
    uint32_t kind;  /* enum stackring_target_kind */
    uint32_t flags; /* enum stackring_target_flags */
    uint32_t pid;
    char cgroup[4096]; /* its absolute directory, or empty */
    /* For stackring_labels_next(): a key, its value and so on. Each ends with a zero byte. */
    char labels[STACKRING_MAX_LABEL_BYTES];
    uint64_t labels_size;
    char pattern[4096]; /* or empty */
};

/* Lists the targets: describes the first whose id is above `after`, and returns that id, or 0. */
int stackring_sampler_next_target(struct stackring_sampler *sampler, int after,
                                  struct stackring_target_info *info,
                                  struct stackring_error *error);

/* A change to a sampler that may still be under way. It may outlive the sampler. */
struct stackring_change;

/*
 * These begin what add_target, enable_event and connect do, and return at once. They copy their
 * options and descriptors. Changes are made in the order in which they were begun; a removal does
 * not wait for them.
 */
int stackring_sampler_begin_target(struct stackring_sampler *sampler,
                                   const struct stackring_target_options *options,
                                   struct stackring_change **change, struct stackring_error *error);
int stackring_sampler_begin_event(struct stackring_sampler *sampler,
                                  const struct stackring_event_options *options,
                                  struct stackring_change **change, struct stackring_error *error);
int stackring_sampler_begin_connection(struct stackring_sampler *sampler,
                                       const struct stackring_connection *connection,
                                       struct stackring_change **change,
                                       struct stackring_error *error);

/* A descriptor that polls readable once the change has its result. The change owns it. */
int stackring_change_fd(struct stackring_change *change, struct stackring_error *error);

/*
 * Waits up to `timeout_ms` (-1: no limit), and returns what the call that waits would have: an id
 * or an error. -EINPROGRESS means that there is no result yet.
 */
int stackring_change_wait(struct stackring_change *change, int timeout_ms,
                          struct stackring_error *error);

/* Frees the handle. A change that is under way goes on. */
void stackring_change_close(struct stackring_change *change);

/* Polls readable when the sampler has done work since the last poll. The sampler owns it. */
int stackring_sampler_fd(const struct stackring_sampler *sampler);

/*
 * Waits up to `timeout_ms` (-1: no limit) for that. It gives -ENOMEM if the sampler has run out of
 * memory since the last call, of which the stream has a warning too.
 */
int stackring_sampler_poll(struct stackring_sampler *sampler, int timeout_ms,
                           struct stackring_error *error);

/* Asks for a watermark later than now. It is written as soon as it holds. */
void stackring_sampler_flush(struct stackring_sampler *sampler);

/*
 * Stops sampling for good. Keep reading until stackring_reader_finished(): by then
 * taken = delivered + lost.
 */
void stackring_sampler_stop(struct stackring_sampler *sampler);

/* Lists the counters: the name and value at `index`, or NULL past the last. */
const char *stackring_sampler_counter(struct stackring_sampler *sampler, unsigned index,
                                      uint64_t *value);

/* A new read-only descriptor for a module's file, even if its path has gone. */
int stackring_sampler_open_module(struct stackring_sampler *sampler, uint16_t id,
                                  struct stackring_error *error);

/*
 * The same by one of the module's ids: its GNU build id or its file hash, in hexadecimal. This is
 * for uploading a file to a backend that names frames itself.
 */
int stackring_sampler_open_file(struct stackring_sampler *sampler, const char *id,
                                struct stackring_error *error);

/* A new O_PATH descriptor for the root directory of a process that lives, or has lately begun. */
int stackring_sampler_open_root(struct stackring_sampler *sampler, uint64_t process,
                                struct stackring_error *error);

/* Lets a symbolizer open modules and roots. The sampler must then outlive the symbolizer. */
void stackring_sampler_supply_files(struct stackring_sampler *sampler,
                                    struct stackring_symbolizer_options *options);

#ifdef __cplusplus
}
#endif

#endif
