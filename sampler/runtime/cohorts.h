/*
 * Decides how long the intern tables of managed functions live. A cohort is a set of tables, one
 * for each language, that are retired together.
 *
 * One cohort has the functions whose keys processes share. The others have those whose keys are one
 * process's own, such as compiled code. Processes join the newest of these until it has grown to a
 * fraction of the memory for functions, and it is retired when they have all gone. Nothing has to
 * be learnt anew for that. Only when all tables together have grown too large are all retired at
 * once.
 */
#pragma once

#include "sampler/module/module.h"
#include "sampler/runtime/plugin.h"

struct intern_table {
    const char *language;
    struct module *module;
    struct interner strings, functions;
    word_vector ranges; /* of `functions` */
    uint64_t next_address;
};

struct cohort {
    VECTOR(struct intern_table) tables;
    size_t members; /* attached runtimes */
};

struct cohorts {
    struct common *common;
    struct programs *programs;
    struct timeline *timeline;
    struct modules *modules;

    VECTOR(struct cohort *) all;
    struct cohort *shared, *newest; /* either may be NULL */
    struct map by_member;           /* by the address of an attached runtime */
};

void stackring_cohorts_free(struct cohorts *cohorts);

/* The cohort for a function of that runtime. NULL when out of memory. */
struct cohort *stackring_cohort_for(struct cohorts *cohorts, const struct attached_runtime *runtime,
                                    enum sr_sharing sharing);

/*
 * A runtime is about to be forgotten. The kernel's answers for its process stay, so unless that has
 * surely gone, its cohort lasts until all are retired.
 */
void stackring_cohorts_leave(struct cohorts *cohorts, const struct attached_runtime *runtime,
                             bool has_gone);

/* About what all tables take, in the sampler and again in each reader. */
size_t stackring_cohorts_bytes(const struct cohorts *cohorts);

/* Starts anew if need be. No range from before may be used for a sample that is taken later. */
void stackring_cohorts_trim(struct cohorts *cohorts);
