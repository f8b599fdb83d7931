/* Compiles tables on threads of its own, so that a large one holds up neither host nor samples. */
#pragma once

#include "libring/base/error.h"
#include "unwind/compile.h"
#include "unwind/host.h"

#include <pthread.h>
#include <sys/stat.h>

enum {
    COMPILER_THREADS = 2
};

/* An offset of 0 means that the file sets no pprof labels. */
struct go_labels {
    uint32_t offset;
    bool are_listed; /* and not in a map */
};

struct job {
    struct job *next;
    void *owner;
    int fd;
    int result;
    struct stackring_error error;
    struct unwind_table table;
    struct go_labels go_labels;
    struct stat status; /* of the file, once it had been read */
};

struct compiler {
    pthread_t threads[COMPILER_THREADS];
    size_t thread_count;
    int wake_fd;
    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work;
    struct job *waiting, *done;
    bool is_stopping;
};

/* Each finished job is signalled on the eventfd `wake_fd`. Call stop even if this fails. */
int stackring_compiler_start(struct compiler *compiler, int wake_fd, struct stackring_error *error);
void stackring_compiler_stop(struct compiler *compiler);

/* Takes `fd`, unless it fails for lack of memory. */
bool stackring_compiler_submit(struct compiler *compiler, int fd, void *owner);

/* A finished job, or NULL. */
struct job *stackring_compiler_collect(struct compiler *compiler);
void stackring_job_free(struct job *job);

/* elf_table.c: the work of one job. `machine` is the e_machine to insist on, or 0. */
int stackring_compile_file(int fd, const char *name, uint16_t machine, struct unwind_table *table,
                           struct stackring_error *error);

/* go_labels.c */
struct go_labels stackring_find_go_labels(int fd);
