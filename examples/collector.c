/* Profiles a process, and then prints a few of its stacks. Usage: collector PID OUT */
#include <stackring/report.h>
#include <stackring/sampler.h>

#include <err.h>
#include <stdlib.h>

static struct stackring_error error;

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

static void print_stacks(struct stackring_reader *reader, struct stackring_symbolizer *symbolizer)
{
    for (int left = 10; left > 0;) {
        const struct stackring_record *batch[64];
        const struct stackring_stack *stacks;
        char name[256];

        stackring_reader_wait(reader, -1);

        int count = check(stackring_reader_read_joined(reader, batch, 64, &error));

        count = check(stackring_symbolize(symbolizer, batch, (size_t)count, &stacks, &error));
        for (const struct stackring_stack *stack = stacks; count-- > 0; stack++, left--) {
            printf("%s:", stackring_end_name(stack->sample->end));
            for (size_t i = 0; i < stack->depth; i++)
                printf(" %s",
                       stackring_escape(stack->locations[i]->function ?: "?", name, sizeof name));
            putchar('\n');
        }
    }
}

int main(int argc, char **argv)
{
    FILE *out = argc == 3 ? fopen(argv[2], "we") : NULL;

    if (!out)
        errx(EXIT_FAILURE, "give a pid, and a file that can be written");

    struct stackring_target_options target = {
        .size = sizeof target, .kind = STACKRING_TARGET_PID, .pid = (int)strtol(argv[1], NULL, 10)};
    struct stackring_report_options options = {.size = sizeof options, .format = "pprof"};
    struct stackring_ring ring = {.size = sizeof ring};
    struct stackring_sampler *sampler;
    struct stackring_reader *reader;
    struct stackring_report *report;

    check(stackring_sampler_open(NULL, &sampler, &error));
    stackring_sampler_ring(sampler, &ring);
    check(stackring_reader_open_ring(&ring, &reader, &error));
    check(stackring_symbolizer_open(reader, NULL, &options.symbolizer, &error));
    check(stackring_sampler_enable_event(sampler, NULL, &error));

    int id = check(stackring_sampler_add_target(sampler, &target, &error));

    check(stackring_report_open(reader, out, &options, &report, &error));
    check(stackring_report_read(report, reader, 1000, &error));
    check(stackring_report_finish(report, &error));
    print_stacks(reader, options.symbolizer);
    check(stackring_sampler_remove_target(sampler, id, &error));

    stackring_report_close(report);
    stackring_symbolizer_close(options.symbolizer);
    stackring_reader_close(reader);
    stackring_sampler_close(sampler);
}
