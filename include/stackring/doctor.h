/* Finds out what works on this machine for this process. Part of the sampler library. */
#ifndef STACKRING_DOCTOR_H
#define STACKRING_DOCTOR_H

#include <stackring/sampler.h>

#ifdef __cplusplus
extern "C" {
#endif

enum stackring_health {
    STACKRING_HEALTH_OK = 0,
    STACKRING_HEALTH_LIMITED = 1, /* sampling works, with less than it could do */
    STACKRING_HEALTH_BROKEN = 2,  /* sampling does not work */
};

/* Valid during the callback. The library may add fields at its end. */
struct stackring_finding {
    const char *name; /* stable, such as "btf" */
    uint32_t health;  /* enum stackring_health */
    const char *detail;
    const char *remedy; /* NULL if there is nothing to do */
};

/*
 * Reports each finding, and returns the worst health. Unless something rules it out, it opens a
 * sampler with `options` for a moment. It samples nothing.
 */
int stackring_doctor(const struct stackring_sampler_options *options,
                     void (*report)(void *context, const struct stackring_finding *finding),
                     void *context, struct stackring_error *error);

#ifdef __cplusplus
}
#endif

#endif
