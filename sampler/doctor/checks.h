/* Tries what the sampler needs of the kernel, one thing at a time, and says how to get it. */
#pragma once

#include "libring/base/error.h"

#include <stackring/doctor.h>

struct verdict {
    enum stackring_health health;
    char detail[512];
    const char *remedy;
};

struct check {
    const char *name; /* NULL ends a list */
    struct verdict (*run)(void);
};

/* Without the first there is no sampling. The second only make it better. */
extern const struct check stackring_required_checks[], stackring_optional_checks[];

__attribute__((format(printf, 3, 4))) struct verdict
stackring_verdict(enum stackring_health health, const char *remedy, const char *format, ...);

bool stackring_has_capability(unsigned capability);

/*
 * Fails with the first required check that does, or else with what the kernel said. `action`
 * follows "cannot"; `log` is the verifier's, or empty.
 */
int stackring_diagnose(const char *action, int code, const char *log,
                       struct stackring_error *error);

/* lockup.c. `version` is as KERNEL_VERSION() makes it. */
bool stackring_version_locks_up(uint32_t version);
struct verdict stackring_check_lockup(void);
