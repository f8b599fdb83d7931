/*
 * Both ends of the server's socket. The sampler behind the server is a stand-in. Input: flags, and
 * then packets as parts.
 */
#include "base/file.h"
#include "libring/client/message.h"
#include "sampler/changes.h"
#include "sampler/server/server.h"
#include "tests/fuzz/fuzz.h"

#include <stackring/client.h>

#include <fcntl.h>
#include <sys/socket.h>

STAND_IN(sampler_begin_target);
STAND_IN(sampler_remove_target);
STAND_IN(sampler_next_target);
STAND_IN(sampler_begin_event);
STAND_IN(sampler_disable_event);
STAND_IN(sampler_disable_target_event);
STAND_IN(sampler_begin_connection);
STAND_IN(sampler_open_file);
STAND_IN(sampler_set_trace_map);
STAND_IN(sampler_counter);
STAND_IN(sampler_flush);
STAND_IN(sampler_stop);

/* A change that has its result at once: an error if it has a text, and else the id 1. */
static int begin(enum host_change_kind kind, const void *options, const char *text,
                 struct stackring_change **change, struct stackring_error *error)
{
    struct change_queue queue = {0};
    int result = stackring_change_create(kind, options, change, error);

    if (result < 0)
        return result;
    REQUIRE(stackring_changes_push(&queue, *change));
    result = text ? fail(error, EINVAL, "%s", text) : 1;
    stackring_change_finish(stackring_changes_pop(&queue), result, error);
    return 0;
}

#define BEGINS(name, kind, type, text)                                                             \
    int stand_in_sampler_begin_##name(                                                             \
        struct stackring_sampler *sampler, const struct type *options,                             \
        struct stackring_change **change, struct stackring_error *error)                           \
    {                                                                                              \
        return begin(kind, options, options->text, change, error);                                 \
    }

BEGINS(target, CHANGE_TARGET, stackring_target_options, cgroup)
BEGINS(event, CHANGE_EVENT, stackring_event_options, name)
BEGINS(connection, CHANGE_CONNECTION, stackring_connection, name)

#define REFUSES(name, ...)                                                                         \
    int stand_in_sampler_##name(struct stackring_sampler *sampler, __VA_ARGS__,                    \
                                struct stackring_error *error)                                     \
    {                                                                                              \
        return fail(error, ENOENT, "there is none");                                               \
    }

REFUSES(remove_target, int id)
REFUSES(next_target, int after, struct stackring_target_info *info)
REFUSES(disable_event, int id)
REFUSES(disable_target_event, int id, int target)
REFUSES(open_file, const char *id)
REFUSES(set_trace_map, int fd)

const char *stand_in_sampler_counter(struct stackring_sampler *sampler, unsigned index,
                                     uint64_t *value)
{
    *value = index;
    return index < 2 ? "taken" : NULL;
}

void stand_in_sampler_flush(struct stackring_sampler *sampler)
{
}

void stand_in_sampler_stop(struct stackring_sampler *sampler)
{
}

/* With up to four descriptors, which is more than any message may have. */
static void send_packet(int socket, struct part packet, int fd, size_t count)
{
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(4 * sizeof fd)];
    } control = {{CMSG_LEN(count * sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){packet.bytes, packet.size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = count ? control.header.cmsg_len : 0};

    memcpy(CMSG_DATA(&control.header), (int[]){fd, fd, fd, fd}, 4 * sizeof fd);
    sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    free(packet.bytes);
}

static void try_server(struct cursor *input, const char *path, int fd, uint8_t flags)
{
    struct stackring_server_options options = {sizeof options, path};
    struct stackring_server *server;
    struct stackring_symbolizer *symbolizer;
    struct stackring_reader *reader;
    int capture = file_of(STACKRING_CAPTURE_MAGIC, 8), ends[2];
    union message reply;

    REQUIRE(stackring_reader_open_fd(capture, &reader, NULL) == 0);
    REQUIRE(stackring_symbolizer_open(reader, NULL, &symbolizer, NULL) == 0);
    REQUIRE(stackring_server_open(&options, &server, NULL) == 0);
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    stackring_server_start(server, (struct stackring_sampler *)path, symbolizer);

    struct connection connection = {ends[0], geteuid() + (flags >> 1 & 1), .change_fd = -1};

    REQUIRE(server_watch(server, EPOLL_CTL_ADD, ends[0], EPOLLIN));

    for (int turn = 0; turn < 20 && cursor_has_more(input); turn++) {
        send_packet(ends[1], take_part(input), fd, (flags >> 2) % 5);
        if (!stackring_server_answer(server, &connection) ||
            (connection.change && !stackring_server_conclude(server, &connection)))
            break;
        REQUIRE(stackring_message_receive(ends[1], STACKRING_MESSAGE_REPLY, &reply, NULL) == 0);
    }
    close(ends[0]);
    close(ends[1]);
    stackring_server_close(server);
    stackring_symbolizer_close(symbolizer);
    stackring_reader_close(reader);
    close(capture);
}

static void try_client(struct cursor *input, const char *path, int fd, uint8_t flags)
{
    const struct stackring_record *batch[8];
    const struct stackring_counter *counters;
    struct stackring_client *client;
    struct stackring_reader *reader;
    struct stackring_error error;
    struct sockaddr_un address;
    int listener = stackring_message_socket(path, &address);

    REQUIRE(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0);
    REQUIRE(stackring_client_open(path, &client, NULL) == 0);

    int socket = accept(listener, NULL, NULL);

    for (int i = 0; i < 2; i++)
        send_packet(socket, take_part(input), fd, (flags >> 2) % 5);
    shutdown(socket, SHUT_WR);
    if (stackring_client_attach(client, 0, &reader, &error) == 0) {
        stackring_reader_read(reader, batch, ARRAY_SIZE(batch), NULL);
        stackring_reader_close(reader);
    }
    for (int i = stackring_client_counters(client, &counters, &error); i-- > 0;)
        REQUIRE(strnlen(counters[i].name, sizeof counters->name) < sizeof counters->name);
    stackring_client_close(client);
    close(socket);
    close(listener);
    unlink(path);
}

static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < 32; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t flags = cursor_byte(&input);
    int fd = memfd_create("ring", MFD_ALLOW_SEALING), before = count_descriptors();
    char path[32];

    snprintf(path, sizeof path, "socket-%d", getpid());
    REQUIRE(ftruncate(fd, 4L * getpagesize()) == 0);
    fcntl(fd, F_ADD_SEALS, flags & 128 ? 0 : F_SEAL_SHRINK);
    (flags & 1 ? try_client : try_server)(&input, path, fd, flags & 127);
    REQUIRE(count_descriptors() == before);
    close(fd);
    return 0;
}
