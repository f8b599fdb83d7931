/* A server's state. */
#pragma once

#include "libring/client/message.h"
#include "sampler/server/feed.h"

#include <stackring/server.h>

struct listener {
    int fd;
    uint32_t owner;
    char *path;
    uint64_t device, inode; /* of what is at the path, if we put it there */
};

struct connection {
    int fd;
    uint32_t uid;
};

struct stackring_server {
    struct listener listener;
    pid_t process; /* that opened it; a forked child leaves its socket and its rings alone */
    int epoll_fd;
    int spare_fd; /* given up for a moment, to tell a client that there are no others */
    enum stackring_names names;
    struct stackring_sampler *sampler;
    struct stackring_symbolizer *symbolizer;
    struct map connections, feeds; /* by descriptor */
    uint64_t lost;                 /* to the clients that have gone */
    struct encoder encoder;
};

static inline bool server_is_owner(const struct stackring_server *server, uint32_t uid)
{
    return uid == 0 || uid == server->listener.owner;
}

/* listener.c. Call the second even if the first fails. */
int stackring_listener_open(struct listener *listener,
                            const struct stackring_server_options *options,
                            struct stackring_error *error);
void stackring_listener_close(struct listener *listener);

/* Takes the socket off its path, if it is still there. */
void stackring_listener_remove(const struct listener *listener);

/* server.c: gives a user a ring. The caller closes the second descriptor. */
int stackring_server_attach(struct stackring_server *server, uint32_t uid, uint64_t *size,
                            int fds[2], struct stackring_error *error);

/* requests.c. Both return false if the connection is of no more use. */
bool stackring_server_answer(struct stackring_server *server, const struct connection *connection);
bool stackring_server_refuse(struct stackring_server *server, int fd,
                             const struct stackring_error *error);
