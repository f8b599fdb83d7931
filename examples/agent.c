/* Writes a pprof file a second for each service. Usage: agent SOCKET SERVICE=PID... */
#include <stackring/client.h>
#include <stackring/report.h>

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct stackring_error error;

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

static void add_service(struct stackring_client *client, const char *name, const char *pid)
{
    char label[256];
    struct stackring_target_options target = {.size = sizeof target,
                                              .kind = STACKRING_TARGET_PID,
                                              .pid = (int)strtol(pid, NULL, 10),
                                              .labels = (const char *[]){label},
                                              .label_count = 1};

    snprintf(label, sizeof label, "service=%s", name);
    check(stackring_client_add_target(client, &target, &error));
}

/* A file appears whole or not at all, and takes the place of an earlier try. */
static void store(const struct stackring_report_part *part)
{
    char path[512];
    FILE *file = fopen("draft", "we");

    snprintf(path, sizeof path, "%s.%" PRIu64 ".pb.gz", part->value, part->start_ns);
    if (!file || !fwrite(part->bytes, part->size, 1, file) || fclose(file) || rename("draft", path))
        err(EXIT_FAILURE, "cannot write %s", path);
}

static void profile_a_second(struct stackring_reader *reader,
                             struct stackring_symbolizer *symbolizer)
{
    struct stackring_report_options options = {
        .size = sizeof options, .format = "pprof", .symbolizer = symbolizer, .split_by = "service"};
    struct stackring_report *report;

    check(stackring_report_open(reader, NULL, &options, &report, &error));
    check(stackring_report_read(report, reader, 1000, &error));
    check(stackring_report_finish(report, &error));
    for (size_t i = 0; stackring_report_part(report, i); i++)
        store(stackring_report_part(report, i));
    stackring_report_close(report);
    check(stackring_reader_commit(reader, &error));
}

int main(int argc, char **argv)
{
    struct stackring_totals totals = {.size = sizeof totals};
    struct stackring_client *client;
    struct stackring_reader *reader;
    struct stackring_symbolizer *symbolizer;

    if (argc < 3)
        errx(EXIT_FAILURE, "give a socket, and SERVICE=PID for each service");
    check(stackring_client_open(argv[1], &client, &error));
    check(stackring_client_resume(client, "agent", 0, &reader, &error));
    check(stackring_symbolizer_open(reader, NULL, &symbolizer, &error));
    for (int i = 2; i < argc; i++) {
        const char *name = strsep(&argv[i], "=");

        add_service(client, name, argv[i] ?: "-1");
    }
    while (!stackring_reader_finished(reader))
        profile_a_second(reader, symbolizer);
    stackring_reader_totals(reader, &totals);
    printf("%" PRIu64 " lost\n", totals.lost);

    stackring_symbolizer_close(symbolizer);
    stackring_reader_close(reader);
    stackring_client_close(client);
}
