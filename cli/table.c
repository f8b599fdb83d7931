/* stackring table */
#include "cli/arguments.h"

#include <stackring/table.h>

#include <inttypes.h>
#include <stdlib.h>

static const char help[] =
    "Usage: stackring table ELF [--rows | --json]\n"
    "Shows the unwind table that the sampler builds for an x86-64 or arm64 file.\n"
    "\n"
    "  --rows   every row, as the walker finds it, in the notation of 'readelf -wF'\n"
    "  --json   the summary as one JSON object\n"
    "\n"
    "Examples:\n"
    "  stackring table /usr/bin/xz\n"
    "  stackring table --rows /lib/x86_64-linux-gnu/libc.so.6 | less\n";

static void print_summary(const struct stackring_table *table, bool as_json)
{
    struct stackring_table_stats stats = {.size = sizeof stats};

    stackring_table_stats(table, &stats);

    const struct {
        const char *name;
        uint64_t value;
    } fields[] = {
        {"rows", stats.rows},
        {"merged_rows", stats.merged_rows},
        {"rules", stats.rules},
        {"bytes", stats.bytes},
        {"unsupported_rows", stats.unsupported_rows},
        {"sampler_rows", stats.sampler_rows},
        {"inferred_rows", stats.inferred_rows},
        {"damaged_entries", stats.damaged_entries},
    };

    for (size_t i = 0; i < COUNT(fields); i++) {
        if (as_json)
            printf("%c\"%s\":%" PRIu64, i ? ',' : '{', fields[i].name, fields[i].value);
        else
            printf("%-18s%10" PRIu64 "\n", fields[i].name, fields[i].value);
    }
    if (as_json)
        puts("}");
}

int run_table(int argc, char **argv)
{
    enum {
        SUMMARY,
        ROWS = 256,
        JSON
    };
    static const struct option options[] = {
        {"rows", no_argument, NULL, ROWS},
        {"json", no_argument, NULL, JSON},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct stackring_table *table;
    struct stackring_error error;
    int view = SUMMARY;

    for (int option; (option = next_option(argc, argv, ":h", options, help)) != -1; view = option)
        if (view != SUMMARY && view != option)
            usage_error("--rows and --json exclude each other; give one");
    if (optind != argc - 1)
        usage_error("table takes one ELF file; see 'stackring table --help'");
    if (!succeeded(stackring_table_open(argv[optind], &table, &error), &error))
        return EXIT_FAILURE;
    if (view == ROWS)
        stackring_table_print(table, stdout);
    else
        print_summary(table, view == JSON);
    stackring_table_close(table);
    return finish_standard_output();
}
