/* Samples a process from its own epoll loop, and prints the first stacks. Usage: embed PID COUNT */
#include <stackring/sampler.h>
#include <stackring/symbolizer.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

static struct stackring_error error;

static int check(int result)
{
    if (result < 0) {
        fprintf(stderr, "embed: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
    return result;
}

static void print(const struct stackring_stack *stack)
{
    char name[256];

    printf("%s:", stackring_end_name(stack->sample->end));
    for (size_t i = 0; i < stack->depth; i++)
        printf(" %s", stackring_escape(stack->locations[i]->function ?: "?", name, sizeof name));
    putchar('\n');
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return fputs("Usage: embed PID COUNT\n", stderr), EXIT_FAILURE;

    struct stackring_target_options target = {
        .size = sizeof target, .kind = STACKRING_TARGET_PID, .pid = (int)strtol(argv[1], NULL, 10)};
    struct stackring_ring ring = {.size = sizeof ring};
    struct stackring_sampler *sampler;
    struct stackring_reader *reader;
    struct stackring_symbolizer *symbolizer;

    check(stackring_sampler_open(NULL, &sampler, &error));
    stackring_sampler_ring(sampler, &ring);
    check(stackring_reader_open_ring(&ring, &reader, &error));
    check(stackring_symbolizer_open(reader, NULL, &symbolizer, &error));
    check(stackring_sampler_add_target(sampler, &target, &error));
    check(stackring_sampler_enable_event(sampler, NULL, &error));

    struct epoll_event event = {.events = EPOLLIN};
    int loop = epoll_create1(EPOLL_CLOEXEC);

    epoll_ctl(loop, EPOLL_CTL_ADD, stackring_reader_fd(reader), &event);
    for (long left = strtol(argv[2], NULL, 10); left > 0 && epoll_wait(loop, &event, 1, -1) > 0;) {
        const struct stackring_record *batch[64];
        const struct stackring_stack *stacks;

        int count = check(stackring_reader_read_joined(reader, batch, 64, &error));

        count = check(stackring_symbolize(symbolizer, batch, (size_t)count, &stacks, &error));
        for (int i = 0; i < count && left > 0; i++, left--)
            print(&stacks[i]);
    }
    stackring_symbolizer_close(symbolizer);
    stackring_reader_close(reader);
    stackring_sampler_close(sampler);
}
