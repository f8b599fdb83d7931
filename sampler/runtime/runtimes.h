/*
 * Finds the language runtimes in processes. A file is known for a runtime by its symbols alone.
 *
 * Only the kernel can copy an interpreter's frames in time, so it should know of the interpreter by
 * the first sample. A target that is running is therefore studied when it is added, and one that
 * calls exec is watched while its loader maps its libraries. The rest are found by their first
 * samples.
 */
#pragma once

#include "sampler/process/process.h"
#include "sampler/runtime/registry.h"

struct runtime_observer {
    void *context;
    void (*on_expect)(void *context); /* more walkers are needed */
    void (*on_attach)(void *context, struct process *process);
    void (*on_detach)(void *context, const struct process *process,
                      const struct attached_runtime *runtime);
};

/* A process that has just called exec. */
struct starting_process {
    struct sr_exec exec;
    size_t mappings;     /* as many as it had at the last look */
    uint64_t changed_ns; /* when that number last changed */
};

struct runtimes {
    struct common *common;
    struct programs *programs;
    struct output *output;
    struct timeline *timeline;
    struct modules *modules;
    struct processes *processes;

    struct runtime_observer observer;
    struct map
        plain_files; /* a set: those that have been searched in vain, by a hash of their identity */
    struct map host_programs; /* a set: those whose processes have had a runtime, by their keys */
    VECTOR(struct starting_process) starting;
    /* Those that a target has had, or is about to. None is taken out, as the next process may come
     * at any time. */
    runtime_set expected;
};

/* runtimes.c: takes note of those that a new module's file holds. */
void stackring_runtimes_detect(struct runtimes *runtimes, struct module *module,
                               struct elf_file *file);

/* Looks for runtimes in the files that a process has mapped since the last time. */
void stackring_runtimes_attach(struct runtimes *runtimes, struct process *process);

/* Takes note of those that a program has in its file or launches, before a target runs it. */
void stackring_runtimes_expect(struct runtimes *runtimes, int fd);

/* Those whose walkers the events should have by now. */
runtime_set stackring_runtimes_needed(const struct runtimes *runtimes);

/* Lets those that are not ready learn from a sample. */
void stackring_runtimes_learn(struct runtimes *runtimes, struct process *process,
                              const struct sr_deferred *record);

void stackring_runtimes_detach(struct runtimes *runtimes, struct process *process);
void stackring_runtimes_free(struct runtimes *runtimes);

/* The process's runtime that has that root, or NULL. */
const struct attached_runtime *stackring_runtime_by_root(const struct process *process,
                                                         uint64_t root);

/* Whether any has one of these enum sr_runtime_flags; whether all are ready. */
bool stackring_runtimes_have(const struct process *process, unsigned flags);
bool stackring_runtimes_are_ready(const struct process *process);

/* starting.c: reads a process's mappings now, for by its first sample it may have gone. */
void stackring_runtimes_study(struct runtimes *runtimes, uint32_t pid);

void stackring_runtimes_on_exec(struct runtimes *runtimes, const struct sr_exec *exec);

/* Both of those, for a process that has become a target and may only just have called exec. */
void stackring_runtimes_watch(struct runtimes *runtimes, uint32_t pid);

/* Looks at the processes that are starting. Returns how soon it has to be called again, or 0. */
uint64_t stackring_runtimes_tend(struct runtimes *runtimes);
