#include "libring/stream/capture.h"

#include "base/minmax.h"
#include "libring/stream/record.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    MAGIC_SIZE = sizeof STACKRING_CAPTURE_MAGIC - 1,
    READ_SIZE = 128 << 10, /* small enough to be decoded while it is still in the cache */
};

static int read_more(struct capture *capture, int fd, struct stackring_error *error)
{
    capture->end -= capture->at;
    memmove(capture->buffer, capture->buffer + capture->at, capture->end);
    capture->at = 0;

    ssize_t size = read(fd, capture->buffer + capture->end,
                        MIN(READ_SIZE, STACKRING_MAX_RECORD - capture->end));

    if (size < 0)
        return fail(error, errno, "cannot read the capture past offset %" PRIu64 ": %m",
                    capture->offset);
    if (size == 0)
        return fail(error, ENODATA,
                    "the capture is cut short at offset %" PRIu64 ", and all before that was read; "
                    "let 'stackring record' finish, or stop it with SIGINT",
                    capture->offset);
    capture->end += (size_t)size;
    return 0;
}

/* Reads until it has the magic number, and checks that. */
static int take_magic(struct capture *capture, int fd, const char *name,
                      struct stackring_error *error)
{
    int result = 0;

    while (capture->end < MAGIC_SIZE && result == 0)
        result = read_more(capture, fd, NULL);
    if (result < 0 && result != -ENODATA)
        return fail(error, -result, "cannot read %s: %m; give a file from 'stackring record'",
                    name);
    if (result < 0 || memcmp(capture->buffer, STACKRING_CAPTURE_MAGIC, MAGIC_SIZE) != 0)
        return fail(error, EBADMSG, "%s is not a capture; give a file from 'stackring record'",
                    name);
    capture->at = capture->offset = MAGIC_SIZE;
    return 0;
}

int stackring_capture_open(struct capture *capture, int fd, const char *name,
                           struct stackring_error *error)
{
    capture->buffer = malloc(STACKRING_MAX_RECORD);
    if (!capture->buffer)
        return fail_no_memory(error);

    int result = take_magic(capture, fd, name, error);

    /* A pipe that does not block may be empty as yet. */
    return result == -EAGAIN ? 0 : result;
}

int stackring_capture_fill(struct capture *capture, int fd, struct stackring_error *error)
{
    return capture->offset ? read_more(capture, fd, error)
                           : take_magic(capture, fd, "the input", error);
}

int stackring_capture_peek(const struct capture *capture, const struct stackring_record **record)
{
    size_t available = capture->end - capture->at;

    *record = (const void *)(capture->buffer + capture->at);
    if (available < STACKRING_FRAMING_SIZE || !capture->offset)
        return 0;
    if (record_size(*record) > STACKRING_MAX_RECORD)
        return -EBADMSG;
    if (record_size(*record) > available)
        return 0;
    return (*record)->check == stackring_record_checksum(*record) ? 1 : -EBADMSG;
}

void stackring_capture_advance(struct capture *capture, const struct stackring_record *record)
{
    capture->offset += record_size(record);
    capture->at += record_size(record);
}
