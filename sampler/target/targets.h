/* The set of targets, and the maps by which the kernel filters. */
#pragma once

#include "base/map.h"
#include "sampler/runtime/runtimes.h"

#include <stackring/sampler.h>

struct target {
    uint32_t id, kind, flags;
    uint64_t key; /* a pid, or the kernel's id for a cgroup */
    uint64_t tag;
    byte_vector labels; /* as the stream has them */
    char *cgroup;       /* its directory */
    char *program;      /* the path of the file that a pid is about to run, or NULL */
    char *pattern;      /* as the host has given it, or NULL */
    char *alternative;  /* another that it is taken to mean, or NULL */
    bool is_removed;
    /* These are under `host_lock`. A target is withdrawn by the host, and then removed. */
    bool has_exited, is_withdrawn;
    struct target *next_withdrawn;
};

/* Some of the targets. All zeros is none. */
struct target_choice {
    bool has_all;
    const struct map *ids; /* or else those that are keys of this */
};

/* Whether a target is one of these, and has its threads sampled. It may be NULL. */
static inline bool target_is_chosen(const struct target *target, struct target_choice choice)
{
    return target && !target->is_removed && !(target->flags & STACKRING_TARGET_EXCLUDE) &&
           (choice.has_all || (choice.ids && map_get(choice.ids, target->id)));
}

struct listed_target {
    uint32_t id;
    struct target *target;
};

/* See bpf/kernel/patterns.h. */
struct patterns {
    VECTOR(struct target *) all; /* oldest first */
    struct map answers;          /* what sr_matches has: by key, the id plus one */
    uint64_t renewed_ns;
    bool has_new_matches; /* which the events have yet to follow */
};

struct targets {
    struct common *common;
    struct programs *programs;
    struct output *output;
    struct timeline *timeline;
    struct processes *processes;
    struct runtimes *runtimes;

    struct map by_id; /* those that the stream defines */
    /* These two are under `host_lock`. */
    VECTOR(struct listed_target) listed; /* those that have not been removed, in order of id */
    struct target *withdrawn;
    uint32_t ids;
    uint32_t audited_id; /* the last that has been checked for an exit that went unnoticed */
    uint64_t audit_ns;
    struct target *idle_selectors[3]; /* by kind, less one: the target that has the idle task */
    struct patterns patterns;
    bool has_had_tree;
    bool warned_of_limit;
};

/* With STACKRING_TARGET_PIDFD, the descriptor has to be open. */
int stackring_target_add(struct targets *targets, const struct stackring_target_options *options,
                         struct stackring_error *error);

/*
 * Finds the runtimes of a target that is yet to be added. A pattern has no processes until it is in
 * force.
 */
void stackring_target_preview(struct targets *targets,
                              const struct stackring_target_options *options);

/* Removes the targets that have been withdrawn. Says whether there were any. */
bool stackring_targets_remove_withdrawn(struct targets *targets);

static inline bool is_pattern_kind(uint32_t kind)
{
    return kind >= STACKRING_TARGET_CGROUP_PATTERN && kind <= STACKRING_TARGET_EXECUTABLE;
}

/* patterns.c: checks a target's pattern, and keeps it. */
int stackring_pattern_describe(struct target *target, const char *pattern,
                               struct stackring_error *error);

/* The target that has the same kind and pattern, or NULL. */
const struct target *stackring_patterns_find(const struct targets *targets,
                                             const struct target *wanted);

/* Both hold all processes against the patterns anew. The first gives a negative errno value. */
int stackring_patterns_add(struct targets *targets, struct target *target);
void stackring_patterns_remove(struct targets *targets, const struct target *target);

/* Gives the kernel the answers that it lacks for a thread. */
void stackring_patterns_consider(struct targets *targets, const struct sr_candidate *candidate);

/* Appends the processes that the chosen patterns match. False when out of memory. */
bool stackring_patterns_list(struct targets *targets, struct target_choice choice,
                             pid_vector *pids);

/* listing.c: these two are for the host's threads. The first stops the target's samples at once. */
int stackring_target_withdraw(struct targets *targets, int id, struct stackring_error *error);
int stackring_target_describe_next(struct targets *targets, int after,
                                   struct stackring_target_info *info);

/* exits.c: the process of a pid target has exited. The second finds those that went unnoticed. */
void stackring_target_note_exit(struct targets *targets, uint32_t id);
void stackring_targets_audit(struct targets *targets);

/* A descriptor for the file that a pid target runs or is about to, or a negative errno value. */
int stackring_target_open_program(const struct targets *targets, const struct target *target);

void stackring_targets_free(struct targets *targets);

/* Whether one of the chosen targets selects every process; and whether one may select the idle
 * task. */
bool stackring_targets_have_all(const struct targets *targets, struct target_choice choice);
bool stackring_targets_have_idle(const struct targets *targets, struct target_choice choice);

/*
 * Lists the processes that the chosen targets may select, each once. Some may be excluded. False
 * when out of memory.
 */
bool stackring_targets_list(struct targets *targets, struct target_choice choice, pid_vector *pids);

/* Drops the pids that no process has from the filter, after exits have gone unrecorded. */
void stackring_targets_forget_dead(struct targets *targets);

/* Warns, once, that there are more processes than the maps hold; the second, if there were. */
void stackring_targets_warn_of_limit(struct targets *targets);
void stackring_targets_check(struct targets *targets);
