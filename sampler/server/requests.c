/* Carries out a client's request, and replies. */
#include "base/file.h"
#include "base/minmax.h"
#include "sampler/server/server.h"

#include <limits.h>
#include <stdio.h>

enum {
    MAX_COUNTERS = 128
};

struct answer {
    struct stackring_reply head;
    struct stackring_counter counters[MAX_COUNTERS];
    size_t counter_count;
    struct stackring_target_info target;
    struct descriptors received, sent;
    int owned_fd; /* the one of `sent` that is closed afterwards */
};

static void add_counter(struct answer *answer, const char *name, uint64_t value)
{
    struct stackring_counter *counter = &answer->counters[answer->counter_count];

    if (answer->counter_count == MAX_COUNTERS)
        return;
    snprintf(counter->name, sizeof counter->name, "%s", name);
    counter->value = value;
    answer->counter_count++;
}

static int read_counters(struct stackring_server *server, struct answer *answer)
{
    uint64_t value, lost = server->lost, readers = 0;
    const char *name;

    for (unsigned i = 0; (name = stackring_sampler_counter(server->sampler, i, &value)); i++)
        add_counter(answer, name, value);
    vector_for_each (feed, &server->feeds) {
        lost += (*feed)->lost;
        readers += (*feed)->wake_fd >= 0;
    }
    add_counter(answer, "readers", readers);
    add_counter(answer, "lost_to_readers", lost);
    return 0;
}

static int set_names(struct stackring_server *server, uint32_t names, struct stackring_error *error)
{
    if (names > STACKRING_NAMES_NONE)
        return fail(error, EINVAL, "there is no choice of names %u; upgrade the server", names);
    server->names = names;
    vector_for_each (feed, &server->feeds)
        stackring_namer_choose(&(*feed)->relay.namer, names);
    return 0;
}

static const char *name_in(const struct stackring_request *request)
{
    return stackring_record_text(&request->record, STACKRING_ATTRIBUTE_NAME);
}

static int begin_target(const struct stackring_server *server, struct connection *connection,
                        const struct stackring_request *request, int pidfd,
                        struct stackring_error *error)
{
    struct stackring_labels labels = stackring_record_labels(&request->record);
    /* With one too many, the sampler refuses them. */
    const char *pairs[STACKRING_MAX_LABELS + 1];
    char text[STACKRING_MAX_MESSAGE], *end = text;
    struct stackring_target_options target = {
        .size = sizeof target,
        .kind = request->kind,
        .flags = request->flags & ~(uint32_t)STACKRING_TARGET_UNTIL_DISCONNECT,
        .pid = request->flags & STACKRING_TARGET_PIDFD ? pidfd : (int32_t)request->id,
        .cgroup = stackring_record_text(&request->record, STACKRING_ATTRIBUTE_PATH),
        .tag = request->amount,
        .labels = pairs,
        .pattern = stackring_record_text(&request->record, STACKRING_ATTRIBUTE_PATTERN)};

    for (const char *key, *value;
         target.label_count < ARRAY_SIZE(pairs) && stackring_labels_next(&labels, &key, &value);) {
        if (strchr(key, '='))
            return fail(error, EINVAL, "the label's key '%.64s' holds '='; choose another", key);
        pairs[target.label_count++] = end;
        end = stpcpy(stpcpy(stpcpy(end, key), "="), value) + 1;
    }
    connection->wants_tie = request->flags & STACKRING_TARGET_UNTIL_DISCONNECT;
    return stackring_sampler_begin_target(server->sampler, &target, &connection->change, error);
}

static int begin_event(const struct stackring_server *server, struct connection *connection,
                       const struct stackring_request *request, struct stackring_error *error)
{
    struct stackring_event_options event = {sizeof event, name_in(request), request->frequency,
                                            request->amount};
    size_t size;
    const struct stackring_schedule *schedule =
        stackring_record_attribute(&request->record, STACKRING_ATTRIBUTE_SCHEDULE, &size);

    if (request->operation == STACKRING_OPERATION_SCHEDULE_EVENT) {
        if (size < sizeof *schedule)
            return fail(error, EINVAL, "the request has no schedule; lay it out as SPEC.md says");
        event.target = schedule->target;
        event.duration_ms = schedule->duration_ms;
    }
    return stackring_sampler_begin_event(server->sampler, &event, &connection->change, error);
}

static int next_target(const struct stackring_server *server, uint32_t after, struct answer *answer,
                       struct stackring_error *error)
{
    answer->target.size = sizeof answer->target;

    int id = stackring_sampler_next_target(server->sampler, (int)MIN(after, INT_MAX),
                                           &answer->target, error);

    if (id > 0 && map_get(&server->ties, (uint64_t)id))
        answer->target.flags |= STACKRING_TARGET_UNTIL_DISCONNECT;
    return id;
}

static int open_file(const struct stackring_server *server, const char *id, struct answer *answer,
                     struct stackring_error *error)
{
    answer->owned_fd = stackring_sampler_open_file(server->sampler, id, error);
    answer->sent = (struct descriptors){{answer->owned_fd}, 1};
    return MIN(answer->owned_fd, 0);
}

static int control(struct stackring_server *server, struct connection *connection,
                   const struct stackring_request *request, struct answer *answer,
                   struct stackring_error *error)
{
    struct stackring_sampler *sampler = server->sampler;
    const int *fds = answer->received.fds;
    struct stackring_connection program = {sizeof program, name_in(request), request->kind, fds[0],
                                           fds[1],         fds[2],           request->flags};

    switch (request->operation) {
    case STACKRING_OPERATION_CONNECT:
        return stackring_sampler_begin_connection(sampler, &program, &connection->change, error);
    case STACKRING_OPERATION_SET_TRACE_MAP:
        return stackring_sampler_set_trace_map(sampler, fds[0], error);
    case STACKRING_OPERATION_ADD_TARGET:
        return begin_target(server, connection, request, fds[0], error);
    case STACKRING_OPERATION_REMOVE_TARGET:
        stackring_map_remove(&server->ties, request->id);
        return stackring_sampler_remove_target(sampler, (int)request->id, error);
    case STACKRING_OPERATION_NEXT_TARGET:
        return next_target(server, request->id, answer, error);
    case STACKRING_OPERATION_ENABLE_EVENT:
    case STACKRING_OPERATION_SCHEDULE_EVENT:
        return begin_event(server, connection, request, error);
    case STACKRING_OPERATION_DISABLE_EVENT:
        return stackring_sampler_disable_event(sampler, (int)request->id, error);
    case STACKRING_OPERATION_DISABLE_TARGET_EVENT:
        return stackring_sampler_disable_target_event(sampler, (int)request->id,
                                                      (int)MIN(request->amount, INT_MAX), error);
    case STACKRING_OPERATION_OPEN_FILE:
        return open_file(server, name_in(request), answer, error);
    case STACKRING_OPERATION_READ_COUNTERS:
        return read_counters(server, answer);
    case STACKRING_OPERATION_SET_NAMES:
        return set_names(server, request->kind, error);
    case STACKRING_OPERATION_FLUSH:
        stackring_sampler_flush(sampler);
        return 0;
    case STACKRING_OPERATION_STOP:
        stackring_sampler_stop(sampler);
        return 0;
    default:
        return fail(error, EOPNOTSUPP, "there is no operation %u; upgrade the server",
                    request->operation);
    }
}

/* The server keeps the ring's memory. */
static int attach(struct stackring_server *server, uint32_t uid, const char *name, uint64_t size,
                  struct answer *answer, struct stackring_error *error)
{
    answer->head.page_size = (uint32_t)getpagesize();
    answer->head.data_size = size;
    answer->sent = (struct descriptors){{-1, -1}, 2};

    int result = stackring_server_attach(server, uid, name, &answer->head.data_size,
                                         answer->sent.fds, error);

    answer->owned_fd = answer->sent.fds[1];
    return result;
}

static int carry_out(struct stackring_server *server, struct connection *connection,
                     const struct stackring_request *request, struct answer *answer,
                     struct stackring_error *error)
{
    uint32_t uid = connection->uid;

    if (request->version != STACKRING_FORMAT_VERSION)
        return fail(error, EPROTONOSUPPORT,
                    "the client has format version %u, and the server %d; upgrade the older one",
                    request->version, STACKRING_FORMAT_VERSION);
    if (request->operation == STACKRING_OPERATION_ATTACH)
        return attach(server, uid, NULL, request->amount, answer, error);
    if (request->operation == STACKRING_OPERATION_RESUME)
        return attach(server, uid, name_in(request) ?: "", request->amount, answer, error);
    if (request->operation == STACKRING_OPERATION_FORGET_RING)
        return stackring_server_forget_ring(server, uid, name_in(request) ?: "", error);
    if (!server_is_owner(server, uid))
        return fail(error, EPERM,
                    "only the server's owner may do that; connect as that user, or start the "
                    "server with --owner");
    connection->operation = request->operation;
    return control(server, connection, request, answer, error);
}

bool stackring_server_refuse(struct stackring_server *server, int fd,
                             const struct stackring_error *error)
{
    struct stackring_reply head = {.error = (uint32_t)-error->code};

    stackring_encode_head(&server->encoder, STACKRING_MESSAGE_REPLY, &head, sizeof head);
    stackring_encode_text(&server->encoder, STACKRING_ATTRIBUTE_MESSAGE, error->message);
    return stackring_message_send(fd, stackring_encoded(&server->encoder), NULL) == 0;
}

static void encode_target(struct encoder *encoder, const struct stackring_target_info *target)
{
    struct stackring_target_summary summary = {target->tag, target->kind, target->flags,
                                               target->pid};

    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_TARGET, &summary, sizeof summary);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_PATH, target->cgroup);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_PATTERN, target->pattern);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_LABELS, target->labels,
                               target->labels_size);
}

/* A client that does not take its replies is dropped. */
static bool reply(struct stackring_server *server, int fd, int result, struct answer *answer,
                  const struct stackring_error *error)
{
    struct encoder *encoder = &server->encoder;

    if (result < 0)
        return stackring_server_refuse(server, fd, error);
    answer->head.id = (uint32_t)result;
    stackring_encode_head(encoder, STACKRING_MESSAGE_REPLY, &answer->head, sizeof answer->head);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_COUNTERS, answer->counters,
                               answer->counter_count * sizeof *answer->counters);
    if (answer->target.id)
        encode_target(encoder, &answer->target);
    return stackring_message_send(fd, stackring_encoded(encoder), &answer->sent) == 0;
}

/* The connection that has added a target last decides whether it is tied. */
static int tie(struct stackring_server *server, struct connection *connection, int id,
               struct stackring_error *error)
{
    stackring_map_remove(&server->ties, (uint64_t)id);
    if (!connection->wants_tie || map_put(&server->ties, (uint64_t)id, connection))
        return id;
    stackring_sampler_remove_target(server->sampler, id, NULL);
    return fail_no_memory(error);
}

bool stackring_server_conclude(struct stackring_server *server, struct connection *connection)
{
    struct stackring_error error;
    int result = stackring_change_wait(connection->change, -1, &error);

    server_watch(server, EPOLL_CTL_DEL, connection->change_fd, 0);
    stackring_change_close(connection->change);
    connection->change = NULL;
    connection->change_fd = -1;
    if (result > 0 && connection->operation == STACKRING_OPERATION_ADD_TARGET)
        result = tie(server, connection, result, &error);
    return reply(server, connection->fd, result, &(struct answer){0}, &error) &&
           server_watch(server, EPOLL_CTL_MOD, connection->fd, EPOLLIN);
}

/* Only if it has no descriptor left does the server have to wait for the change itself. */
static bool await_change(struct stackring_server *server, struct connection *connection)
{
    connection->change_fd = stackring_change_fd(connection->change, NULL);
    if (connection->change_fd < 0 ||
        !server_watch(server, EPOLL_CTL_ADD, connection->change_fd, EPOLLIN))
        return stackring_server_conclude(server, connection);
    return server_watch(server, EPOLL_CTL_MOD, connection->fd, 0);
}

bool stackring_server_answer(struct stackring_server *server, struct connection *connection)
{
    struct answer answer = {.received.fds = {-1, -1, -1}, .owned_fd = -1};
    struct stackring_error error;
    union message message;
    int result = stackring_message_receive(
        connection->fd, STACKRING_MESSAGE_REQUEST, &message,
        server_is_owner(server, connection->uid) ? &answer.received : NULL);

    if (result < 0 && result != -EBADMSG) {
        stackring_descriptors_close(&answer.received);
        return result == -EAGAIN;
    }
    result = result < 0 ? fail(&error, EBADMSG, "that is no request; lay it out as SPEC.md says")
                        : carry_out(server, connection, &message.request, &answer, &error);

    bool is_of_use = connection->change ? await_change(server, connection)
                                        : reply(server, connection->fd, result, &answer, &error);

    close_fd(&answer.owned_fd);
    stackring_descriptors_close(&answer.received);
    return is_of_use;
}
