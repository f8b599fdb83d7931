/* stackring symbolize */
#include "cli/naming.h"
#include "cli/output.h"

#include <stackring/writer.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: stackring symbolize [FILE] [OPTION]...\n"
    "Rewrites a capture with every name, line and inlined call inside it, so that it needs no\n"
    "other file. FILE is " DEFAULT_CAPTURE " by default; - is standard input.\n"
    "\n"
    "  -o, --output OUT        write to OUT and leave FILE as it is; - is standard output\n"
    "\n" NAMING_HELP
    "Files are also fetched from the debuginfod servers in DEBUGINFOD_URLS, if that is set.\n"
    "\n"
    "Examples:\n"
    "  stackring symbolize\n"
    "  stackring symbolize server.capture --symbols build/debug -o to-share.capture\n";

static bool copy(struct stackring_reader *reader, struct stackring_symbolizer *symbolizer, int fd)
{
    struct stackring_error error;
    int result = stackring_symbolize_capture(reader, symbolizer, fd, &error);

    naming_list_shortfalls(symbolizer);
    return succeeded(result, &error);
}

/* The original stays until the whole copy is on the disk. */
static bool replace(struct stackring_reader *reader, struct stackring_symbolizer *symbolizer,
                    const char *name)
{
    char path[PATH_MAX], temporary[PATH_MAX + 8];
    struct stat status;
    int fd = -1;

    if (stat(name, &status) != 0 || !S_ISREG(status.st_mode)) {
        say("%s is not a file that can be replaced; give another with -o", name);
        return false;
    }
    if (realpath(name, path) && snprintf(temporary, sizeof temporary, "%s.XXXXXX", path))
        fd = mkstemp(temporary);

    bool is_copied = fd >= 0 && copy(reader, symbolizer, fd);

    if (is_copied && fchown(fd, status.st_uid, status.st_gid) == 0)
        fchmod(fd, status.st_mode & 0777);

    bool is_replaced = is_copied && fsync(fd) == 0 && rename(temporary, path) == 0;

    if (fd < 0 || is_copied != is_replaced)
        say("cannot replace %s: %m; give another file with -o", name);
    else if (!is_copied)
        say("%s is as it was; give -o to keep what can be read of it", name);
    if (fd >= 0 && !is_replaced)
        unlink(temporary);
    if (fd >= 0)
        close(fd);
    return is_replaced;
}

static bool write_to(struct stackring_reader *reader, struct stackring_symbolizer *symbolizer,
                     const char *path)
{
    struct output output;
    bool done = output_open(&output, path, 0600);

    if (done && isatty(output.fd)) {
        say("a capture is binary, and %s is a terminal; give a file with -o", path);
        done = false;
    } else if (done && output_is(&output, stackring_reader_fd(reader))) {
        done = replace(reader, symbolizer, path);
    } else {
        done = done && output_commit(&output) && copy(reader, symbolizer, output.fd);
    }
    output_close(&output);
    return done;
}

int run_symbolize(int argc, char **argv)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        NAMING_OPTIONS,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct stackring_symbolizer *symbolizer = NULL;
    struct stackring_reader *reader = NULL;
    struct naming naming = {0};
    const char *output = NULL;

    for (int option; (option = next_option(argc, argv, ":ho:", options, help)) != -1;)
        if (!naming_take_option(&naming, option))
            output = optarg;
    if (argc - optind > 1)
        usage_error("symbolize takes one capture; see 'stackring symbolize --help'");

    const char *input = optind < argc ? argv[optind] : DEFAULT_CAPTURE;
    bool done = open_capture(input, &reader) && naming_open(&naming, reader, &symbolizer) &&
                (output || strcmp(input, "-") == 0 ? write_to(reader, symbolizer, output ?: "-")
                                                   : replace(reader, symbolizer, input));

    stackring_symbolizer_close(symbolizer);
    stackring_reader_close(reader);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
