/* Runs a plan: starts its sampler and its command, and hands the stream to a consumer. */
#pragma once

#include "cli/plan.h"

struct session_streams {
    struct stackring_sampler *sampler;
    struct stackring_reader *reader;
    struct stackring_symbolizer *symbolizer; /* offline; it reaches the sampler's files */
};

enum consumer_wish {
    WISH_TO_GO_ON,
    WISH_TO_STOP,        /* any command runs on, as after a hang-up */
    WISH_TO_END_COMMAND, /* as --duration does */
};

/* Each call but `close` says what went wrong. Those that a consumer has no use for may be NULL. */
struct consumer {
    void *context;
    int command_streams[3]; /* descriptors for its standard ones; 0 leaves one as it is */
    /* Before anything is started. */
    bool (*open)(void *context);
    /* When nothing else can fail any more. It may set a descriptor to be polled for it. */
    bool (*begin)(void *context, const struct session_streams *streams, int *fd);
    bool (*on_readable)(void *context);
    bool (*take)(void *context, const struct stackring_record *const *records, size_t count);
    enum consumer_wish (*wish)(void *context);
    /* After the stream's last record. Puts where the samples went, as in "in FILE", in `where`. */
    bool (*end)(void *context, char *where, size_t size);
    /* Always, before the streams are closed. */
    void (*close)(void *context);
    bool wants_weights; /* open samples are to be joined with their completions */
    bool shows_status;  /* itself, so that the session draws no line of its own */
};

/*
 * Whether an interval has ended by `now_ns`. `*due_ns` is the end of the current one, and starts as
 * 0. It keeps to the first call's grid, however late a call comes.
 */
bool interval_has_ended(uint64_t *due_ns, uint64_t interval_ns, uint64_t now_ns);

/* Returns the exit status. */
int session_run(struct plan *plan, const struct consumer *consumer);
