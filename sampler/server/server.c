/* Opens and closes a server, and keeps its connections. */
#include "sampler/server/server.h"

#include "base/file.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

int stackring_server_open(const struct stackring_server_options *given,
                          struct stackring_server **opened, struct stackring_error *error)
{
    struct stackring_server_options options;
    int result = stackring_options_read(&options, sizeof options, given, error);

    *opened = NULL;
    if (result == 0 && options.names > STACKRING_NAMES_NONE)
        result = fail(error, EINVAL, "`names` is newer than this library; upgrade stackring");
    if (result < 0)
        return result;

    struct stackring_server *server = calloc(1, sizeof *server);

    if (!server)
        return fail_no_memory(error);
    server->names = options.names;
    server->process = getpid();
    server->spare_fd = eventfd(0, EFD_CLOEXEC);
    server->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    result = stackring_listener_open(&server->listener, &options, error);
    if (result == 0 && !server_watch(server, EPOLL_CTL_ADD, server->listener.fd, EPOLLIN))
        result = fail(error, errno, "cannot set up polling: %m; raise ulimit -n");
    if (result < 0)
        stackring_server_close(server);
    else
        *opened = server;
    return result;
}

void stackring_server_start(struct stackring_server *server, struct stackring_sampler *sampler,
                            struct stackring_symbolizer *symbolizer)
{
    server->sampler = sampler;
    server->symbolizer = symbolizer;
}

int stackring_server_fd(const struct stackring_server *server)
{
    return server->epoll_fd;
}

/* A connection that was left waiting would keep the listener readable, and the host spinning. */
static void turn_away(struct stackring_server *server)
{
    struct stackring_error error;

    close_fd(&server->spare_fd);

    int fd = accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    stackring_error_set(&error, EMFILE, "the server has no descriptor left; raise its ulimit -n");
    stackring_server_refuse(server, fd, &error);
    close_fd(&fd);
    server->spare_fd = eventfd(0, EFD_CLOEXEC);
}

static bool admit(struct stackring_server *server, struct connection *connection)
{
    struct stackring_error error;
    struct share share = {0};

    vector_for_each (other, &server->connections)
        share_count(server, &share, (*other)->uid, connection->uid);
    if (stackring_share_check(server, share, connection->uid, "connections", &error) < 0) {
        stackring_server_refuse(server, connection->fd, &error);
        return false;
    }
    return vector_reserve(&server->connections, 1) &&
           server_watch(server, EPOLL_CTL_ADD, connection->fd, EPOLLIN) &&
           vector_push(&server->connections, connection);
}

static void accept_one(struct stackring_server *server)
{
    struct connection *connection = malloc(sizeof *connection);
    struct ucred peer;
    socklen_t size = sizeof peer;
    int fd = accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        turn_away(server);
    if (connection && fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0) {
        *connection = (struct connection){fd, peer.uid, .change_fd = -1};
        if (admit(server, connection))
            return;
    }
    close_fd(&fd);
    free(connection);
}

static void remove_tied_targets(struct stackring_server *server,
                                const struct connection *connection)
{
    struct map_entry *entry;

    /* A removal may move a later entry into the same place. */
    for (size_t at = 0; (entry = map_next(&server->ties, at));) {
        at = (size_t)(entry - server->ties.entries);
        if (entry->value != connection) {
            at++;
            continue;
        }
        stackring_sampler_remove_target(server->sampler, (int)entry->key, NULL);
        stackring_map_remove(&server->ties, entry->key);
    }
}

/* It stays in the list until its change has a result, which may be a target to remove. */
static void hang_up(struct stackring_server *server, size_t index)
{
    struct connection *connection = server->connections.items[index];

    server_watch(server, EPOLL_CTL_DEL, connection->fd, 0);
    close_fd(&connection->fd);
    if (connection->change)
        return;
    remove_tied_targets(server, connection);
    vector_remove(&server->connections, index, 1);
    free(connection);
}

static void serve(struct stackring_server *server, int fd)
{
    if (fd == server->listener.fd) {
        accept_one(server);
        return;
    }
    for (size_t i = 0; i < server->connections.count; i++) {
        struct connection *connection = server->connections.items[i];

        if (fd != connection->fd && fd != connection->change_fd)
            continue;
        /* While a change is under way, its socket is watched only for a hang-up. */
        if (fd == connection->fd
                ? connection->change || !stackring_server_answer(server, connection)
                : !stackring_server_conclude(server, connection))
            hang_up(server, i);
        return;
    }
    vector_for_each (feed, &server->feeds) {
        if (fd == (*feed)->wake_fd) {
            stackring_server_leave(server, *feed);
            return;
        }
    }
}

/* One at a time, as serving one may close a descriptor that is ready, and open another by its
 * number. */
void stackring_server_poll(struct stackring_server *server)
{
    const int most_served = 16;
    struct epoll_event event;

    if (!server->sampler || server->process != getpid())
        return;
    for (int i = 0; i < most_served && epoll_wait(server->epoll_fd, &event, 1, 0) == 1; i++)
        serve(server, event.data.fd);
}

void stackring_server_write(struct stackring_server *server,
                            const struct stackring_record *const *records, size_t count)
{
    if (server->process != getpid())
        return;
    stackring_finder_begin(stackring_symbolizer_finder(server->symbolizer));
    vector_for_each (feed, &server->feeds)
        stackring_feed_write(*feed, records, count);
}

void stackring_server_close(struct stackring_server *server)
{
    if (!server)
        return;

    bool is_own = server->process == getpid();

    if (is_own)
        stackring_listener_remove(&server->listener);
    stackring_listener_close(&server->listener);
    vector_for_each (feed, &server->feeds) {
        if (is_own)
            stackring_feed_end(*feed, NULL);
        stackring_feed_close(*feed);
        free(*feed);
    }
    vector_for_each (connection, &server->connections) {
        if (is_own)
            remove_tied_targets(server, *connection);
        stackring_change_close((*connection)->change);
        close_fd(&(*connection)->fd);
        free(*connection);
    }
    vector_free(&server->feeds);
    vector_free(&server->connections);
    stackring_map_free(&server->ties, NULL);
    close_fd(&server->spare_fd);
    close_fd(&server->epoll_fd);
    vector_free(&server->encoder.bytes);
    free(server);
}
