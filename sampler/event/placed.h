/*
 * Keeps uprobes in the process that they are for, and out of others.
 *
 * The kernel ties a uprobe for one process to one of its threads, which is here called the
 * anchor. It is the main thread, until that exits and leaves others running; then it is the oldest
 * of those. Where the kernel has SR_HAS_PROCESS_UPROBES, a link runs the program, and an anchor
 * other than the main thread has a perf event that only holds the breakpoint. Elsewhere the
 * anchor's perf event runs the program, and hits are missed while it moves.
 *
 * Uprobes that are inherited go into a process and all that descend from it: see lineage.h. With
 * EVERY_PROCESS, they go so into all targets. Where that cannot be done, they are like any others.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "sampler/kernel/walker.h"

struct event;
struct lineage;
struct attached_runtime;
struct sr_thread_exit;
struct events;

struct uprobe {
    uint64_t offset; /* in the file */
    program_id id;   /* of its program, if that is the event's own */
    int program;
    bool is_return;
    int link,
        event; /* descriptors, or -1. The first of a program's uprobes has the link for all. */
};

/* The uprobes of one event, in one file and one process. It has none once the process has exited.
 */
struct placement {
    int file;
    int pid;                                /* or EVERY_PROCESS */
    const struct attached_runtime *runtime; /* if they are in one, and go with it */
    VECTOR(struct uprobe) uprobes;
    struct lineage *lineage; /* if they are inherited */
    uint32_t anchor;         /* a tid; 0 from when that has exited until another is found */
    bool uses_links, has_shadow_stack;
    uint64_t started_ns;
    bool has_forked;
    bool has_children;   /* that have inherited the breakpoints */
    uint64_t cleared_ns; /* when they were last taken out of its children */
};

/* What a sampler keeps for all its placements. */
struct placements {
    uint64_t anchors_due_ns, children_seen_ns;
    int clearing_pid; /* whose children a worker is clearing of breakpoints, or 0 */
};

/* Adds a placement without uprobes to the event. -ESRCH if the process has exited. */
int stackring_placement_open(struct events *events, struct event *event, int file, int pid,
                             struct placement **placement, struct stackring_error *error);

/*
 * Puts its `uprobes` in place: the return probes, and then the others in the order of their
 * programs.
 */
int stackring_placement_start(struct events *events, struct event *event,
                              struct placement *placement, bool is_inherited);

enum {
    ANY_LINEAGE = -2 /* in place of a pid: any placement that is inherited */
};

/* The event's placement in that file and for that pid, or NULL. */
struct placement *stackring_placement_find(const struct event *event, int file, int pid);

/* Closes those of the event's placements whose file or process no target has any more. */
void stackring_placements_drop_unused(struct events *events, struct event *event);

/*
 * The offsets of the uprobes that have the same program as `first`, if that is the first of them.
 */
bool stackring_placement_group(const struct placement *placement, const struct uprobe *first,
                               word_vector *offsets);

/* Both free it. The kernel can take a tenth of a second for each uprobe: the second does not wait.
 */
void stackring_placement_close(struct placement *placement);
void stackring_placement_close_soon(struct events *events, struct event *event,
                                    struct placement *placement);

/*
 * The kernel looks at a probed instruction only once a target has mapped its file, and if that is
 * later, it tells nobody of a refusal. So this probes a copy of the instruction, which never runs.
 */
bool stackring_kernel_refuses_to_probe(struct events *events, struct event *event,
                                       const uint8_t *code, size_t size);

void stackring_placements_on_thread_exit(struct events *events,
                                         const struct sr_thread_exit *notice);

/* Follows the exits and forks of the probed processes. Call it in every turn. */
void stackring_placements_tend(struct events *events);
