#include "libring/client/message.h"

#include "libring/base/file.h"

#include <errno.h>
#include <sys/socket.h>

union descriptors {
    struct cmsghdr header;
    uint8_t bytes[CMSG_SPACE(RING_DESCRIPTORS * sizeof(int))];
};

int stackring_message_socket(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){AF_UNIX};
    if (!path || !*path)
        return -ENOENT;
    if (strlen(path) >= sizeof address->sun_path)
        return -ENAMETOOLONG;
    memcpy(address->sun_path, path, strlen(path));

    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    return fd < 0 ? -errno : fd;
}

int stackring_message_send(int socket, const struct stackring_record *message, const int *fds)
{
    union descriptors control = {.header = {.cmsg_len = CMSG_LEN(RING_DESCRIPTORS * sizeof(int)),
                                            .cmsg_level = SOL_SOCKET,
                                            .cmsg_type = SCM_RIGHTS}};
    struct iovec part = {(void *)message, message ? record_size(message) : 0};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};

    if (!message)
        return -ENOMEM;
    if (part.iov_len > STACKRING_MAX_MESSAGE)
        return -EMSGSIZE;
    if (fds) {
        memcpy(CMSG_DATA(&control.header), fds, RING_DESCRIPTORS * sizeof *fds);
        header.msg_control = &control;
        header.msg_controllen = sizeof control;
    }
    return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int stackring_message_receive(int socket, uint16_t type, union message *message, int *fds)
{
    union descriptors control = {0};
    struct iovec part = {message, sizeof *message};
    struct msghdr header = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = fds ? &control : NULL,
                            .msg_controllen = fds ? sizeof control : 0};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    int result = size < 0 ? -errno : 0;

    for (size_t i = 0; fds && i < RING_DESCRIPTORS; i++) {
        fds[i] = -1;
        if (control.header.cmsg_type == SCM_RIGHTS &&
            control.header.cmsg_len >= CMSG_LEN((i + 1) * sizeof *fds))
            memcpy(&fds[i], CMSG_DATA(&control.header) + i * sizeof *fds, sizeof *fds);
    }
    if (size <= 0)
        return result ?: -ECONNRESET;
    if ((size_t)size < sizeof message->record || (header.msg_flags & MSG_TRUNC) ||
        record_size(&message->record) != (size_t)size || message->record.type != type ||
        stackring_record_fault(&message->record))
        return -EBADMSG;
    return 0;
}
