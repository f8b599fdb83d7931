/* The host's log callback, which any thread may call. */
#pragma once

#include <stackring/sampler.h>

struct logger {
    void (*log)(void *context, uint32_t level, const char *message); /* or NULL */
    void *context;
};

static inline struct logger logger_of(const struct stackring_sampler_options *options)
{
    return (struct logger){options->log, options->log_context};
}

static inline void log_text(struct logger logger, enum stackring_log_level level, const char *text)
{
    if (logger.log)
        logger.log(logger.context, level, text);
}
