#include "cli/cli.h"
#include "cli/streams.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"record", "sample a command, a process, a cgroup or the machine into a capture", run_record},
    {"report", "turn a capture into a profile", run_report},
    {"diff", "compare two captures, and say what grew beyond the noise", run_diff},
    {"annotate", "show the weight of each line or instruction of a function", run_annotate},
    {"top", "sample, and show the hottest functions as they change", run_top},
    {"symbolize", "put every name, line and inlined call inside a capture", run_symbolize},
    {"push", "sample, and export profiles to an OpenTelemetry collector", run_push},
    {"serve", "sample, and share the stream among unprivileged readers", run_serve},
    {"table", "show the unwind table of an ELF file", run_table},
    {"doctor", "say what works on this machine, and how to fix what does not", run_doctor},
};

static int print_help(void)
{
    puts("Usage: stackring COMMAND [OPTION]...\n"
         "Takes whole call stacks of unmodified programs, without frame pointers.\n\nCommands:");
    for (size_t i = 0; i < COUNT(commands); i++)
        printf("  %-10s %s\n", commands[i].name, commands[i].summary);
    puts("\nExamples:\n"
         "  sudo stackring record -- xz -k big.tar\n"
         "  stackring report\n\n"
         "'stackring COMMAND --help' lists a command's options.");
    return finish_standard_output();
}

int main(int argc, char **argv)
{
    streams_prepare();
    if (argc < 2)
        usage_error("no command given; see 'stackring --help'");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0)
        return print_help();
    if (strcmp(argv[1], "--version") == 0) {
        puts("stackring " STACKRING_VERSION);
        return finish_standard_output();
    }
    for (size_t i = 0; i < COUNT(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    usage_error("there is no command '%s'; see 'stackring --help'", argv[1]);
}
