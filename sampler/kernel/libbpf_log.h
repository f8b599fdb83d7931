/*
 * Sends what libbpf prints for a sampler to that sampler's log. libbpf has one print callback,
 * which by default writes to standard error. As a rule the sampler has its own copy of libbpf: see
 * cmake/Exports.cmake. Where it shares the host's, the callback is replaced only during these
 * calls, and the messages of the host's threads are passed on.
 */
#pragma once

#include "sampler/common/log.h"

/* For the calling thread. These calls nest: the second takes what the first has returned. */
const struct logger *stackring_libbpf_log_begin(const struct logger *logger);
void stackring_libbpf_log_end(const struct logger *outer);

/* The logger that the calling thread has begun with last; without one, a silent one. */
struct logger stackring_libbpf_logger(void);

/* Makes a call that may use libbpf, and yields its result. */
#define WITH_LIBBPF_LOG(to, call)                                                                  \
    ({                                                                                             \
        const struct logger logger_ = (to), *outer_ = stackring_libbpf_log_begin(&logger_);        \
        __auto_type outcome_ = (call);                                                             \
        stackring_libbpf_log_end(outer_);                                                          \
        outcome_;                                                                                  \
    })
