/* Prints a process's slow write() calls, with their stacks. Usage: slow_writes PID MILLISECONDS
 * COUNT */
#include "slow_writes.skel.h"

#include <stackring/sampler.h>

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>

static struct stackring_error error = {.message = "cannot load the BPF program; run as root"};

static int check(int result)
{
    if (result < 0) {
        fprintf(stderr, "slow_writes: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
    return result;
}

static void print(const struct stackring_stack *stack)
{
    const uint64_t *fd =
        stackring_record_attribute(&stack->sample->record, STACKRING_ATTRIBUTE_COOKIE, NULL);
    char name[256];

    printf("%.1f ms on descriptor %" PRIu64 ":", (double)stack->sample->weight / 1e6, *fd);
    for (size_t i = 0; i < stack->depth; i++)
        if (stack->locations[i]->frame.kind != STACKRING_FRAME_KERNEL)
            printf(" %s",
                   stackring_escape(stack->locations[i]->function ?: "?", name, sizeof name));
    putchar('\n');
}

static struct slow_writes *trace(struct stackring_sampler *sampler, double milliseconds)
{
    struct slow_writes *own = slow_writes__open();

    check(own ? 0 : -1);
    own->rodata->write_call = SYS_write;
    own->rodata->threshold_ns = (uint64_t)(milliseconds * 1e6);
    check(slow_writes__load(own));

    struct stackring_connection connection = {
        .size = sizeof connection,
        .name = "slow write",
        .unit = STACKRING_UNIT_NANOSECONDS,
        .program_fd = bpf_program__fd(own->progs.on_return),
        .asked_fd = bpf_map__fd(own->maps.stackring_asked),
        .walker_fd = bpf_map__fd(own->maps.stackring_walker),
    };

    check(stackring_sampler_connect(sampler, &connection, &error));
    check(slow_writes__attach(own));
    return own;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return fputs("Usage: slow_writes PID MILLISECONDS COUNT\n", stderr), EXIT_FAILURE;

    struct stackring_target_options target = {sizeof target, STACKRING_TARGET_PID,
                                              .pid = (int)strtol(argv[1], NULL, 10)};
    struct stackring_ring ring = {sizeof ring};
    struct stackring_sampler *sampler;
    struct stackring_reader *reader;
    struct stackring_symbolizer *symbolizer;

    check(stackring_sampler_open(NULL, &sampler, &error));
    stackring_sampler_ring(sampler, &ring);
    check(stackring_reader_open_ring(&ring, &reader, &error));
    check(stackring_symbolizer_open(reader, NULL, &symbolizer, &error));
    check(stackring_sampler_add_target(sampler, &target, &error));

    struct slow_writes *own = trace(sampler, strtod(argv[2], NULL));
    struct pollfd wait = {stackring_reader_fd(reader), POLLIN};

    for (long left = strtol(argv[3], NULL, 10); left > 0 && poll(&wait, 1, -1) > 0;) {
        const struct stackring_record *batch[64];
        const struct stackring_stack *stacks;
        int count = check(stackring_reader_read_joined(reader, batch, 64, &error));

        count = check(stackring_symbolize(symbolizer, batch, (size_t)count, &stacks, &error));
        for (int i = 0; i < count && left > 0; i++, left--)
            print(&stacks[i]);
    }
    slow_writes__destroy(own);
    stackring_symbolizer_close(symbolizer);
    stackring_reader_close(reader);
    stackring_sampler_close(sampler);
}
