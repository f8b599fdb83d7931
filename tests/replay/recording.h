/*
 * A recording is one thread at one instant: its registers, its process's files, and as much of the
 * memory as its walk reads. It is made at test time from a stopped program, and can then be walked
 * any number of times in an ordinary process: under the sanitizers, a debugger or a fuzzer.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "bpf/contract/records.h"
#include "sampler/common/memory.h"

#include <stdio.h>

enum {
    RECORDED_CHUNK = 64
};

struct recorded_chunk {
    uint64_t address;
    uint64_t words[RECORDED_CHUNK / 8];
};

/* An executable mapping. Anonymous memory has an empty path. */
struct recorded_mapping {
    uint64_t start, end, offset;
    char path[512];
};

struct recording {
    struct memory memory;
    int live; /* the process's memory, from which a missing chunk is added; or -1 */
    struct sr_deferred thread;
    VECTOR(struct recorded_mapping) mappings;
    VECTOR(struct recorded_chunk) chunks; /* in the order in which they were first read */
    struct map indexes;                   /* of the chunks, plus one, by address */
};

/* recording.c. These exit on failure. */
struct recording *recording_new(int live);
struct recording *recording_load(const char *path);
void recording_save(const struct recording *recording, const char *path);
void recording_free(struct recording *recording);

/*
 * walk.c walks it with the frame loop and the runtimes' walkers that the kernel runs too, and
 * prints one line: how the stack ends, and then each frame after a tab. A frame is its language,
 * function, file and line, with a bar between them; a native one has only its file.
 */
void recording_walk(struct recording *recording, bool hides_native, FILE *out);
