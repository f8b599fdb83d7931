#include "base/file.h"
#include "base/minmax.h"
#include "libring/client/message.h"
#include "libring/stream/labels.h"
#include "libring/stream/reader.h"

#include <stackring/client.h>

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>

struct stackring_client {
    int socket; /* -1 once requests and replies may be out of step */
    struct encoder encoder;
    struct descriptors sent; /* with the request; the caller's */
    union message answer;
};

int stackring_client_open(const char *socket_path, struct stackring_client **opened,
                          struct stackring_error *error)
{
    return stackring_client_open_with_timeout(socket_path, 0, opened, error);
}

int stackring_client_open_with_timeout(const char *socket_path, uint32_t timeout_ms,
                                       struct stackring_client **opened,
                                       struct stackring_error *error)
{
    timeout_ms = timeout_ms ?: 30000;

    const struct timeval patience = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    struct stackring_client *client = calloc(1, sizeof *client);
    struct sockaddr_un address;

    *opened = NULL;
    if (!client)
        return fail_no_memory(error);

    int result = client->socket = stackring_message_socket(socket_path, &address);

    if (result >= 0 &&
        (setsockopt(client->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
         setsockopt(client->socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
         TEMP_FAILURE_RETRY(connect(client->socket, (void *)&address, sizeof address)) != 0))
        result = errno == EAGAIN ? -ETIMEDOUT : -errno;
    if (result < 0) {
        stackring_client_close(client);
        return fail(error, -result, "cannot connect to %s: %m; %s", socket_path ?: "",
                    result == -EACCES ? "join the group that the server was given with --group"
                                      : "start 'stackring serve --socket' with that path");
    }
    *opened = client;
    return 0;
}

void stackring_client_close(struct stackring_client *client)
{
    if (!client)
        return;
    close_fd(&client->socket);
    vector_free(&client->encoder.bytes);
    free(client);
}

static void begin(struct stackring_client *client, uint16_t operation,
                  struct stackring_request head)
{
    head.version = STACKRING_FORMAT_VERSION;
    head.operation = operation;
    client->sent.count = 0;
    stackring_encode_head(&client->encoder, STACKRING_MESSAGE_REQUEST, &head, sizeof head);
}

/* Sends what has been begun, and returns the reply's id. */
static int exchange(struct stackring_client *client, struct descriptors *received,
                    struct stackring_error *error)
{
    const struct stackring_reply *reply = &client->answer.reply;
    int result =
        stackring_message_send(client->socket, stackring_encoded(&client->encoder), &client->sent);

    if (result == -EMSGSIZE || result == -ENOMEM || (result == -EBADF && client->socket >= 0))
        return fail(error, -result,
                    "cannot make the request: %m; check its name, path and descriptors");
    /* A server that turns a client away says why, and hangs up. */
    if (result == 0 || result == -EPIPE)
        result = stackring_message_receive(client->socket, STACKRING_MESSAGE_REPLY, &client->answer,
                                           received);
    if (result < 0) {
        close_fd(&client->socket);
        return fail(error, result == -EAGAIN ? ETIMEDOUT : -result,
                    "no answer from the server: %m; see that it runs, and connect again");
    }
    if (reply->error)
        return fail(error, reply->error < 4096 ? (int)reply->error : EIO, "%s",
                    stackring_record_text(&reply->record, STACKRING_ATTRIBUTE_MESSAGE)
                        ?: "the server refused; see its log");
    return (int)(reply->id & INT_MAX);
}

static int ask(struct stackring_client *client, uint16_t operation, struct stackring_request head,
               struct stackring_error *error)
{
    begin(client, operation, head);
    return exchange(client, NULL, error);
}

/* A ring that could shrink would end this process with SIGBUS. */
static bool is_sealed(const struct stackring_ring *ring)
{
    struct stat status;
    int seals = fcntl(ring->fd, F_GET_SEALS);

    return seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(ring->fd, &status) == 0 &&
           (uint64_t)status.st_size >= 2ULL * ring->page_size + ring->data_size;
}

/* Sends the request that has been begun, and opens the ring that it brings. */
static int open_ring(struct stackring_client *client, struct stackring_reader **reader,
                     struct stackring_error *error)
{
    struct descriptors received = {0};

    *reader = NULL;

    int result = exchange(client, &received, error);
    struct stackring_ring ring = {sizeof ring, received.fds[0], client->answer.reply.page_size,
                                  client->answer.reply.data_size};

    if (result >= 0 && (received.count < 2 || !is_sealed(&ring)))
        result =
            fail(error, EBADMSG, "the server sent no sealed ring; raise ulimit -n, or upgrade it");
    if (result >= 0)
        result = stackring_reader_open_served(&ring, received.fds[1], reader, error) ?: result;
    stackring_descriptors_close(&received);
    return result;
}

int stackring_client_attach(struct stackring_client *client, uint64_t ring_size,
                            struct stackring_reader **reader, struct stackring_error *error)
{
    begin(client, STACKRING_OPERATION_ATTACH, (struct stackring_request){.amount = ring_size});

    int result = open_ring(client, reader, error);

    return MIN(result, 0);
}

int stackring_client_resume(struct stackring_client *client, const char *name, uint64_t ring_size,
                            struct stackring_reader **reader, struct stackring_error *error)
{
    begin(client, STACKRING_OPERATION_RESUME, (struct stackring_request){.amount = ring_size});
    stackring_encode_text(&client->encoder, STACKRING_ATTRIBUTE_NAME, name);

    int result = open_ring(client, reader, error);

    if (*reader)
        (*reader)->is_resumable = true;
    return result;
}

int stackring_client_forget_ring(struct stackring_client *client, const char *name,
                                 struct stackring_error *error)
{
    begin(client, STACKRING_OPERATION_FORGET_RING, (struct stackring_request){0});
    stackring_encode_text(&client->encoder, STACKRING_ATTRIBUTE_NAME, name);
    return exchange(client, NULL, error);
}

int stackring_client_add_target(struct stackring_client *client,
                                const struct stackring_target_options *given,
                                struct stackring_error *error)
{
    struct stackring_target_options options;
    byte_vector labels = {0};
    int result =
        stackring_options_read(&options, sizeof options, given, error)
            ?: stackring_labels_encode(options.labels, options.label_count, &labels, error);
    bool has_pidfd = options.flags & STACKRING_TARGET_PIDFD;

    if (result == 0) {
        begin(client, STACKRING_OPERATION_ADD_TARGET,
              (struct stackring_request){.amount = options.tag,
                                         .id = has_pidfd ? 0 : (uint32_t)options.pid,
                                         .kind = options.kind,
                                         .flags = options.flags});
        stackring_encode_text(&client->encoder, STACKRING_ATTRIBUTE_PATH, options.cgroup);
        stackring_encode_text(&client->encoder, STACKRING_ATTRIBUTE_PATTERN, options.pattern);
        stackring_encode_attribute(&client->encoder, STACKRING_ATTRIBUTE_LABELS, labels.items,
                                   labels.count);
        client->sent = (struct descriptors){{options.pid}, has_pidfd};
        result = exchange(client, NULL, error);
    }
    vector_free(&labels);
    return result;
}

int stackring_client_next_target(struct stackring_client *client, int after,
                                 struct stackring_target_info *info, struct stackring_error *error)
{
    const struct stackring_record *reply = &client->answer.record;
    int id = ask(client, STACKRING_OPERATION_NEXT_TARGET,
                 (struct stackring_request){.id = (uint32_t)MAX(after, 0)}, error);
    size_t size;

    if (id <= 0)
        return id;

    const struct stackring_target_summary *summary =
        stackring_record_attribute(reply, STACKRING_ATTRIBUTE_TARGET, &size);
    struct stackring_labels labels = stackring_record_labels(reply);

    if (size < sizeof *summary || id <= after ||
        labels.end - labels.next > STACKRING_MAX_LABEL_BYTES)
        return fail(error, EBADMSG, "the server's list of targets is malformed; upgrade it");

    struct stackring_target_info own = {.tag = summary->tag,
                                        .id = (uint32_t)id,
                                        .kind = summary->kind,
                                        .flags = summary->flags,
                                        .pid = summary->pid,
                                        .labels_size = (uint64_t)(labels.end - labels.next)};

    snprintf(own.cgroup, sizeof own.cgroup, "%s",
             stackring_record_text(reply, STACKRING_ATTRIBUTE_PATH) ?: "");
    snprintf(own.pattern, sizeof own.pattern, "%s",
             stackring_record_text(reply, STACKRING_ATTRIBUTE_PATTERN) ?: "");
    memcpy(own.labels, labels.next, own.labels_size);
    stackring_options_write(info, &own, sizeof own);
    return id;
}

int stackring_client_remove_target(struct stackring_client *client, int id,
                                   struct stackring_error *error)
{
    return ask(client, STACKRING_OPERATION_REMOVE_TARGET,
               (struct stackring_request){.id = (uint32_t)id}, error);
}

int stackring_client_enable_event(struct stackring_client *client,
                                  const struct stackring_event_options *given,
                                  struct stackring_error *error)
{
    struct stackring_event_options options;
    int result = stackring_options_read(&options, sizeof options, given, error);

    if (result < 0)
        return result;

    struct stackring_schedule schedule = {options.target, options.duration_ms};
    /* An operation of its own, or an older server would turn the event on for all, and for good. */
    bool is_scheduled = schedule.target || schedule.duration_ms;

    begin(client,
          is_scheduled ? STACKRING_OPERATION_SCHEDULE_EVENT : STACKRING_OPERATION_ENABLE_EVENT,
          (struct stackring_request){.amount = options.period, .frequency = options.frequency});
    stackring_encode_text(&client->encoder, STACKRING_ATTRIBUTE_NAME, options.name);
    stackring_encode_attribute(&client->encoder, STACKRING_ATTRIBUTE_SCHEDULE, &schedule,
                               is_scheduled ? sizeof schedule : 0);
    return exchange(client, NULL, error);
}

int stackring_client_disable_target_event(struct stackring_client *client, int id, int target,
                                          struct stackring_error *error)
{
    return ask(client, STACKRING_OPERATION_DISABLE_TARGET_EVENT,
               (struct stackring_request){.id = (uint32_t)id, .amount = (uint32_t)target}, error);
}

int stackring_client_open_file(struct stackring_client *client, const char *id,
                               struct stackring_error *error)
{
    struct descriptors received = {0};

    begin(client, STACKRING_OPERATION_OPEN_FILE, (struct stackring_request){0});
    stackring_encode_text(&client->encoder, STACKRING_ATTRIBUTE_NAME, id);

    int result = exchange(client, &received, error);

    if (result >= 0 && received.count == 1)
        return received.fds[0];
    stackring_descriptors_close(&received);
    return result < 0 ? result : fail(error, EMFILE, "the file did not arrive; raise ulimit -n");
}

int stackring_client_disable_event(struct stackring_client *client, int id,
                                   struct stackring_error *error)
{
    return ask(client, STACKRING_OPERATION_DISABLE_EVENT,
               (struct stackring_request){.id = (uint32_t)id}, error);
}

int stackring_client_connect(struct stackring_client *client,
                             const struct stackring_connection *given,
                             struct stackring_error *error)
{
    struct stackring_connection own;
    int result = stackring_options_read(&own, sizeof own, given, error);

    if (result < 0)
        return result;
    begin(client, STACKRING_OPERATION_CONNECT,
          (struct stackring_request){.kind = own.unit, .flags = own.attach_type});
    stackring_encode_text(&client->encoder, STACKRING_ATTRIBUTE_NAME, own.name);
    client->sent = (struct descriptors){{own.program_fd, own.asked_fd, own.walker_fd}, 3};
    return exchange(client, NULL, error);
}

int stackring_client_set_trace_map(struct stackring_client *client, int map_fd,
                                   struct stackring_error *error)
{
    begin(client, STACKRING_OPERATION_SET_TRACE_MAP, (struct stackring_request){0});
    client->sent = (struct descriptors){{map_fd}, map_fd >= 0};
    return exchange(client, NULL, error);
}

int stackring_client_flush(struct stackring_client *client, struct stackring_error *error)
{
    return ask(client, STACKRING_OPERATION_FLUSH, (struct stackring_request){0}, error);
}

int stackring_client_stop(struct stackring_client *client, struct stackring_error *error)
{
    return ask(client, STACKRING_OPERATION_STOP, (struct stackring_request){0}, error);
}

int stackring_client_set_names(struct stackring_client *client, uint32_t names,
                               struct stackring_error *error)
{
    return ask(client, STACKRING_OPERATION_SET_NAMES, (struct stackring_request){.kind = names},
               error);
}

int stackring_client_counters(struct stackring_client *client,
                              const struct stackring_counter **counters,
                              struct stackring_error *error)
{
    int result =
        ask(client, STACKRING_OPERATION_READ_COUNTERS, (struct stackring_request){0}, error);
    size_t size;

    if (result < 0)
        return result;

    struct stackring_counter *all = (void *)stackring_record_attribute(
        &client->answer.record, STACKRING_ATTRIBUTE_COUNTERS, &size);

    for (size_t i = 0; i < size / sizeof *all; i++)
        all[i].name[sizeof all->name - 1] = '\0';
    *counters = all;
    return (int)(size / sizeof *all);
}
