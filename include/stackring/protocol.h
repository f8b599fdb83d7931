/* The messages between a server and its clients. SPEC.md is the reference. */
#ifndef STACKRING_PROTOCOL_H
#define STACKRING_PROTOCOL_H

#include <stackring/format.h>

#define STACKRING_MAX_MESSAGE 8192

/* A message is laid out as a record is. */
enum stackring_message_type {
    STACKRING_MESSAGE_REQUEST = 256,
    STACKRING_MESSAGE_REPLY = 257,
};

enum stackring_operation {
    STACKRING_OPERATION_ATTACH = 1,
    STACKRING_OPERATION_ADD_TARGET = 2,
    STACKRING_OPERATION_REMOVE_TARGET = 3,
    STACKRING_OPERATION_ENABLE_EVENT = 4,
    STACKRING_OPERATION_DISABLE_EVENT = 5,
    STACKRING_OPERATION_READ_COUNTERS = 6,
    STACKRING_OPERATION_SET_NAMES = 7,
    STACKRING_OPERATION_FLUSH = 8,
    STACKRING_OPERATION_STOP = 9,
    STACKRING_OPERATION_CONNECT = 10,
    STACKRING_OPERATION_SET_TRACE_MAP = 11,
    STACKRING_OPERATION_NEXT_TARGET = 12,
    STACKRING_OPERATION_OPEN_FILE = 13,
    STACKRING_OPERATION_RESUME = 14,
    STACKRING_OPERATION_FORGET_RING = 15,
    STACKRING_OPERATION_SCHEDULE_EVENT = 16,
    STACKRING_OPERATION_DISABLE_TARGET_EVENT = 17,
};

struct stackring_request {
    struct stackring_record record;
    uint16_t version;
    uint16_t operation;
    uint64_t amount; /* a ring's size, a target's tag or an event's period */
    uint32_t id;     /* of a target or an event; a pid */
    uint32_t kind;   /* of target; which names; a unit */
    uint32_t flags;
    uint32_t frequency;
};

struct stackring_reply {
    struct stackring_record record;
    uint32_t error; /* a Linux errno value, or 0 */
    uint32_t id;
    uint32_t page_size;
    uint64_t data_size;
};

/* The value of STACKRING_ATTRIBUTE_TARGET, in the reply to STACKRING_OPERATION_NEXT_TARGET. */
struct stackring_target_summary {
    uint64_t tag;
    uint32_t kind;
    uint32_t flags;
    uint32_t pid;
    uint32_t reserved;
};

/* The value of STACKRING_ATTRIBUTE_SCHEDULE, in STACKRING_OPERATION_SCHEDULE_EVENT. */
struct stackring_schedule {
    uint32_t target;
    uint32_t duration_ms;
};

/* An element of STACKRING_ATTRIBUTE_COUNTERS. */
struct stackring_counter {
    char name[32]; /* ends with a zero byte */
    uint64_t value;
};

#endif
