/*
 * Finds out who a process is, and which request a thread is serving. A process's labels come from
 * its process context (see bpf/contract/context.h), and then from a few variables of its
 * environment. No other part of that is kept, as environments hold secrets.
 */
#pragma once

#include "sampler/identity/resource.h"
#include "sampler/process/memory.h"

enum {
    MAX_VARIABLES = 32, /* that the host may ask for */
    MAX_VARIABLE_NAME = 127,
};

/* Each is warned of once. */
enum identity_trouble {
    TROUBLE_FORBIDDEN,
    TROUBLE_DAMAGED,
    TROUBLE_TOO_MANY,
    TROUBLE_BAD_LIST,
    TROUBLE_SCHEMA,
    TROUBLE_NO_VARIABLE,
};

struct identities {
    struct common *common;
    struct programs *programs;
    struct output *output;
    struct processes *processes;

    char variables[MAX_VARIABLES][MAX_VARIABLE_NAME + 1];
    size_t variable_count;
    unsigned troubles; /* a bit for each that has been warned of */
};

/* False if the sample may be from the middle of exec, where a process has no program yet. */
static inline bool is_past_exec(const struct process *process, const struct sr_deferred *record)
{
    return process->main_module || !(record->sample.flags & STACKRING_SAMPLE_NO_USER_CONTEXT);
}

/* identity.c: copies the names of the variables from the sampler's options. */
int stackring_identities_open(struct identities *identities, struct stackring_error *error);

/* Defines a sample's process if it is new, or if there is news of it. */
void stackring_identity_update(struct identities *identities, struct process *process,
                               const struct sr_deferred *record);

/* Whether that has to be called before the kernel can be left to read the process's contexts. */
bool stackring_identity_is_outdated(const struct process *process);

void stackring_identity_warn(struct identities *identities, const struct process *process,
                             enum identity_trouble trouble);

/* environment.c */
void stackring_environment_read(struct identities *identities, struct process *process,
                                const struct sr_deferred *record, struct resource *resource);

/* process_context.c: whether the process has one where it had it before. */
bool stackring_context_is_there(const struct process *process, struct memory *memory);

/* Whether its timestamp is another than when it was last read. */
bool stackring_context_has_changed(const struct process *process, struct memory *memory);

/* Adds its attributes, and takes its keys. False if it is being changed, has gone or is damaged. */
bool stackring_context_read(struct identities *identities, struct process *process,
                            struct memory *memory, struct resource *resource);

/* tls.c: brings the place of the thread context up to date. */
void stackring_thread_context_locate(struct identities *identities, struct process *process,
                                     struct memory *memory);

/*
 * thread_context.c: these append a sample's attributes to `words`, which are to come before those
 * that the kernel has given it. The second is for a thread that stands still. False when out of
 * memory.
 */
bool stackring_thread_context_take(const struct process *process, const struct sr_deferred *record,
                                   const struct sr_attachment *attachment, word_vector *words);
bool stackring_thread_context_fetch(const struct process *process, const struct sr_deferred *record,
                                    struct memory *memory, word_vector *words);

/* The first attribute of labels among some words of attributes, or NULL. */
const struct stackring_attribute *stackring_labels_among(const uint64_t *words, size_t count);
