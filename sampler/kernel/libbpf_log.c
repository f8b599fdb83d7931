#include "sampler/kernel/libbpf_log.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Stands in for `stderr` in the sampler's copy of libbpf, whose default callback never runs. */
__attribute__((visibility("hidden"))) FILE *stackring_libbpf_stderr;

static _Thread_local const struct logger *current;

static struct {
    pthread_mutex_t lock;
    unsigned users;
    _Atomic libbpf_print_fn_t replaced;
} callback = {PTHREAD_MUTEX_INITIALIZER};

__attribute__((format(printf, 2, 0))) static int print(enum libbpf_print_level level,
                                                       const char *format, va_list arguments)
{
    libbpf_print_fn_t hosts = callback.replaced;
    char *text;

    if (!current)
        return hosts ? hosts(level, format, arguments) : 0;
    if (!current->log || level == LIBBPF_DEBUG || vasprintf(&text, format, arguments) < 0)
        return 0;
    if (*text && text[strlen(text) - 1] == '\n')
        text[strlen(text) - 1] = '\0';
    /* libbpf warns of much that the sampler tries, and then does without. */
    log_text(*current, STACKRING_LOG_DETAIL, text);
    free(text);
    return 0;
}

const struct logger *stackring_libbpf_log_begin(const struct logger *logger)
{
    const struct logger *outer = current;

    current = logger;
    pthread_mutex_lock(&callback.lock);
    if (callback.users++ == 0) {
        libbpf_print_fn_t replaced = libbpf_set_print(print);

        if (replaced != print)
            callback.replaced = replaced;
    }
    pthread_mutex_unlock(&callback.lock);
    return outer;
}

void stackring_libbpf_log_end(const struct logger *outer)
{
    current = outer;
    pthread_mutex_lock(&callback.lock);
    if (--callback.users == 0) {
        libbpf_print_fn_t latest = libbpf_set_print(callback.replaced);

        /* The host has chosen another meanwhile. */
        if (latest != print)
            libbpf_set_print(latest);
    }
    pthread_mutex_unlock(&callback.lock);
}

struct logger stackring_libbpf_logger(void)
{
    return current ? *current : (struct logger){0};
}
