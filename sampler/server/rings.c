/* Makes, resumes and frees the clients' rings. */
#include "sampler/server/server.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

enum {
    MAX_EACH = 16,    /* connections, and rings, of a user other than the owner */
    MAX_OTHERS = 128, /* of all such users */
    MAX_ALL = 256,
    MIN_RING = 256 << 10,
    DEFAULT_RING = 4 << 20,
    MAX_RING = 16 << 20,
    MAX_OWNERS_RING = 1 << 30,
};

int stackring_share_check(const struct stackring_server *server, struct share share, uint32_t uid,
                          const char *what, struct stackring_error *error)
{
    if (share.all >= MAX_ALL ||
        (!server_is_owner(server, uid) && (share.own >= MAX_EACH || share.others >= MAX_OTHERS)))
        return fail(error, EUSERS, "the server has too many %s, %zu of them yours; close some",
                    what, share.own);
    return 0;
}

static struct feed *find(const struct stackring_server *server, uint32_t uid, const char *name)
{
    vector_for_each (feed, &server->feeds)
        if (name && (*feed)->journal && (*feed)->uid == uid && strcmp((*feed)->name, name) == 0)
            return *feed;
    return NULL;
}

static void cut_off(const struct stackring_server *server, struct feed *feed)
{
    server_watch(server, EPOLL_CTL_DEL, feed->wake_fd, 0);
    stackring_feed_leave(feed);
}

static void destroy(struct stackring_server *server, struct feed *feed)
{
    for (size_t i = server->feeds.count; i--;)
        if (server->feeds.items[i] == feed)
            vector_remove(&server->feeds, i, 1);
    server->lost += feed->lost;
    stackring_feed_close(feed);
    free(feed);
}

void stackring_server_leave(struct stackring_server *server, struct feed *feed)
{
    cut_off(server, feed);
    if (!feed->journal || feed->is_over)
        destroy(server, feed);
}

/* Whatever the client writes to it is never read, and only its closing is of interest. */
static int watch_client(const struct stackring_server *server, const struct feed *feed,
                        struct stackring_error *error)
{
    return shutdown(feed->wake_fd, SHUT_RD) == 0 &&
                   server_watch(server, EPOLL_CTL_ADD, feed->wake_fd, 0)
               ? 0
               : fail_no_memory(error);
}

static int resume(struct stackring_server *server, struct feed *feed, uint64_t size, int fds[2],
                  struct stackring_error *error)
{
    cut_off(server, feed);

    int result = feed->is_over
                     ? fail(error, ENODATA, "the server has ended that ring's stream; attach again")
                     : stackring_feed_resume(feed, size, fds, error) ?: watch_client(server, feed, error);

    if (result < 0)
        stackring_server_leave(server, feed);
    return result ?: 1;
}

static int create(struct stackring_server *server, uint32_t uid, const char *name, uint64_t size,
                  int fds[2], struct stackring_error *error)
{
    struct share share = {0};

    vector_for_each (feed, &server->feeds)
        share_count(server, &share, (*feed)->uid, uid);

    int result = stackring_share_check(server, share, uid, "rings", error);
    struct feed *feed =
        result == 0 && vector_reserve(&server->feeds, 1) ? calloc(1, sizeof *feed) : NULL;

    if (!feed)
        return result ?: fail_no_memory(error);
    server->feeds.items[server->feeds.count++] = feed;
    feed->uid = uid;
    snprintf(feed->name, sizeof feed->name, "%s", name ?: "");
    result = stackring_feed_open(feed, size, server->symbolizer, server->names, fds, error)
                 ?: watch_client(server, feed, error);
    if (result < 0) {
        cut_off(server, feed);
        destroy(server, feed);
    }
    return result;
}

int stackring_server_attach(struct stackring_server *server, uint32_t uid, const char *name,
                            uint64_t *size, int fds[2], struct stackring_error *error)
{
    uint64_t wanted = *size ?: DEFAULT_RING;
    int most = server_is_owner(server, uid) ? MAX_OWNERS_RING : MAX_RING;
    struct feed *known = find(server, uid, name);

    if (wanted > (uint64_t)most)
        return fail(error, ERANGE, "a ring of %" PRIu64 " bytes is too large; ask for at most %d",
                    wanted, most);
    if (name && (!*name || strlen(name) > MAX_RING_NAME))
        return fail(error, EINVAL, "a ring's name has 1 to %d bytes; give such a one",
                    MAX_RING_NAME);
    for (*size = MIN_RING; *size < wanted;)
        *size *= 2;
    return known ? resume(server, known, *size, fds, error)
                 : create(server, uid, name, *size, fds, error);
}

int stackring_server_forget_ring(struct stackring_server *server, uint32_t uid, const char *name,
                                 struct stackring_error *error)
{
    struct feed *feed = find(server, uid, name);

    if (!feed)
        return fail(error, ENOENT, "you have no ring named '%.255s'; give one that was resumed",
                    name);
    stackring_feed_end(feed, NULL);
    server_watch(server, EPOLL_CTL_DEL, feed->wake_fd, 0);
    destroy(server, feed);
    return 0;
}
