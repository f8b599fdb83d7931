/* perf's generic events, by the names that `perf list` shows. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct generic_event {
    uint32_t type; /* as in struct perf_event_attr */
    uint64_t config;
    char name[32]; /* the one that the stream has, of all that mean this event */
};

/* For a message. */
extern const char stackring_generic_event_names[];

/* Whether `length` bytes spell a name, in any case and with '_' for '-'. */
bool stackring_name_is(const char *typed, size_t length, const char *name);

/* Takes any such spelling. False if there is no such event. */
bool stackring_generic_event_find(const char *name, struct generic_event *event);
