/* worker SECONDS: has an io_uring worker thread read /dev/zero for about that long. */
#include <fcntl.h>
#include <liburing.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv)
{
    static char buffer[1 << 22];
    int zero = open("/dev/zero", O_RDONLY);
    struct io_uring ring;
    struct io_uring_cqe *done;

    if (io_uring_queue_init(2, &ring, 0) != 0)
        return EXIT_FAILURE;
    for (time_t end = time(NULL) + 1 + strtol(argv[1], NULL, 10); time(NULL) < end;) {
        struct io_uring_sqe *request = io_uring_get_sqe(&ring);

        io_uring_prep_read(request, zero, buffer, sizeof buffer, 0);
        request->flags |= IOSQE_ASYNC;
        io_uring_submit(&ring);
        io_uring_wait_cqe(&ring, &done);
        io_uring_cqe_seen(&ring, done);
    }
    return 0;
}
