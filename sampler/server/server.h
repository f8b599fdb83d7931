/* A server's state. */
#pragma once

#include "libring/client/message.h"
#include "sampler/server/feed.h"

#include <stackring/server.h>

#include <sys/epoll.h>

struct listener {
    int fd;
    uint32_t owner;
    char *path;
    uint64_t device, inode; /* of what is at the path, if we put it there */
};

struct connection {
    int fd; /* -1 once the client has gone, while its change is still under way */
    uint32_t uid;
    /* The request that it is waiting for. It has no other read meanwhile. */
    struct stackring_change *change;
    int change_fd;
    uint16_t operation;
    bool wants_tie; /* the change is a target that is to end with the connection */
};

struct stackring_server {
    struct listener listener;
    pid_t process; /* that opened it; a forked child leaves its socket and its rings alone */
    int epoll_fd;
    int spare_fd; /* given up for a moment, to tell a client that there are no others */
    enum stackring_names names;
    struct stackring_sampler *sampler;
    struct stackring_symbolizer *symbolizer;
    VECTOR(struct connection *) connections;
    VECTOR(struct feed *) feeds;
    struct map ties; /* from the id of a target to the connection that it ends with */
    uint64_t lost;   /* to the clients that have gone */
    struct encoder encoder;
};

static inline bool server_is_owner(const struct stackring_server *server, uint32_t uid)
{
    return uid == 0 || uid == server->listener.owner;
}

/* `operation` is one of epoll_ctl(). A child of the host may hold a descriptor, so closing is not
 * enough. */
static inline bool server_watch(const struct stackring_server *server, int operation, int fd,
                                uint32_t events)
{
    struct epoll_event event = {events, {.fd = fd}};

    return epoll_ctl(server->epoll_fd, operation, fd, &event) == 0;
}

/* How many connections or rings there are, within limits that no one user can use up. */
struct share {
    size_t all, own, others;
};

static inline void share_count(const struct stackring_server *server, struct share *share,
                               uint32_t holder, uint32_t uid)
{
    share->all++;
    share->own += holder == uid;
    share->others += !server_is_owner(server, holder);
}

/* rings.c: whether the user may have one more of `what`. */
int stackring_share_check(const struct stackring_server *server, struct share share, uint32_t uid,
                          const char *what, struct stackring_error *error);

/*
 * Gives a user a ring, which with a name may be resumed: it then returns 1. The caller closes the
 * second descriptor.
 */
int stackring_server_attach(struct stackring_server *server, uint32_t uid, const char *name,
                            uint64_t *size, int fds[2], struct stackring_error *error);

int stackring_server_forget_ring(struct stackring_server *server, uint32_t uid, const char *name,
                                 struct stackring_error *error);

/* The feed's client has gone. It is freed unless it can be resumed. */
void stackring_server_leave(struct stackring_server *server, struct feed *feed);

/* listener.c. Call the second even if the first fails. */
int stackring_listener_open(struct listener *listener,
                            const struct stackring_server_options *options,
                            struct stackring_error *error);
void stackring_listener_close(struct listener *listener);

/* Takes the socket off its path, if it is still there. */
void stackring_listener_remove(const struct listener *listener);

/*
 * requests.c: reads a request; replies to one whose change has its result; or replies unasked. Each
 * returns false if the connection is of no more use.
 */
bool stackring_server_answer(struct stackring_server *server, struct connection *connection);
bool stackring_server_conclude(struct stackring_server *server, struct connection *connection);
bool stackring_server_refuse(struct stackring_server *server, int fd,
                             const struct stackring_error *error);
