/*
 * asker SOCKET PID uprobe|syscall|filter: loads a BPF program of its own, connects it through the
 * server, prints "connected", and stays until its input ends.
 */
#include "asks_at_syscall.skel.h"
#include "asks_at_uprobe.skel.h"

#include <stackring/client.h>

#include <stdio.h>

static struct stackring_error error = {.message = "cannot load or attach the BPF program"};

static void check(bool succeeded)
{
    if (!succeeded) {
        fprintf(stderr, "asker: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static void connect_to(struct stackring_client *client, const struct bpf_object *object,
                       const struct bpf_program *program)
{
    struct stackring_connection connection = {
        .size = sizeof connection,
        .name = "asked",
        .program_fd = bpf_program__fd(program),
        .asked_fd = bpf_object__find_map_fd_by_name(object, "stackring_asked"),
        .walker_fd = bpf_object__find_map_fd_by_name(object, "stackring_walker"),
    };

    check(stackring_client_connect(client, &connection, &error) > 0);
}

int main(int argc, char **argv)
{
    struct stackring_client *client;

    check(argc == 4 && stackring_client_open(argv[1], &client, &error) == 0);
    if (strcmp(argv[3], "uprobe") == 0) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .func_name = "probed");
        struct asks_at_uprobe *own = asks_at_uprobe__open_and_load();
        char path[64];

        check(own);
        snprintf(path, sizeof path, "/proc/%s/exe", argv[2]);
        connect_to(client, own->obj, own->progs.ask);
        check(stackring_client_set_trace_map(client, bpf_map__fd(own->maps.traces), &error) == 0);
        check(bpf_program__attach_uprobe_opts(own->progs.ask, (int)strtol(argv[2], NULL, 10), path,
                                              0, &options));
    } else {
        struct asks_at_syscall *own = asks_at_syscall__open_and_load();

        check(own);
        connect_to(client, own->obj,
                   strcmp(argv[3], "filter") == 0 ? own->progs.filter : own->progs.ask);
        check(bpf_program__attach(own->progs.ask));
    }
    puts("connected");
    fflush(stdout);
    return getchar() != EOF;
}
