/* One message over a socket of packets, with any descriptors. Both ends use this. */
#pragma once

#include "libring/stream/record.h"

#include <stackring/protocol.h>

#include <sys/un.h>

union message {
    struct stackring_record record;
    struct stackring_request request;
    struct stackring_reply reply;
    uint8_t bytes[STACKRING_MAX_MESSAGE];
};

struct descriptors {
    int fds[3];
    size_t count;
};

void stackring_descriptors_close(struct descriptors *descriptors);

/* A new socket of the right type, and the address for a path. These return -errno on failure. */
int stackring_message_socket(const char *path, struct sockaddr_un *address);

/* Never waits. `descriptors` may be NULL. */
int stackring_message_send(int socket, const struct stackring_record *message,
                           const struct descriptors *descriptors);

/*
 * A closed socket gives -ECONNRESET, and anything but a sound message of `type` gives -EBADMSG.
 * Close `descriptors` whatever the result. If it is NULL, any that come are dropped unopened.
 */
int stackring_message_receive(int socket, uint16_t type, union message *message,
                              struct descriptors *descriptors);
