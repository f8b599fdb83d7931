/* stackring symbolize */
#include "cli/draft.h"
#include "cli/naming.h"
#include "cli/output.h"

#include <stackring/writer.h>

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

struct input {
    struct stackring_reader *reader;
    struct stackring_symbolizer *symbolizer;
};

static int copy(void *context, int fd)
{
    const struct input *input = context;
    struct stackring_error error;
    int result = stackring_symbolize_capture(input->reader, input->symbolizer, fd, &error);

    struct naming failed = {0};

    naming_keep_failures(&failed, input->symbolizer);
    naming_list_failures(&failed);
    naming_free(&failed);
    succeeded(result, &error);
    return result;
}

/* The original stays unless all of it could be read, and the whole copy is on the disk. */
static bool replace(struct input *input, const char *path)
{
    struct stat status;
    struct draft draft;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
        say("%s is not a file that can be replaced; give another with -o", path);
        return false;
    }

    bool is_copied = draft_open(&draft, path) && copy(input, draft.fd) >= 0;
    bool is_replaced = is_copied && draft_accept(&draft, 0777, true);

    if (draft.fd >= 0 && !is_copied)
        say("%s is as it was; give -o to keep what can be read of it", path);
    draft_close(&draft);
    return is_replaced;
}

static bool write_to(struct input *input, const char *path)
{
    struct output output;
    bool done = output_open(&output, path, 0600);

    if (done && isatty(output.fd)) {
        say("a capture is binary, and %s is a terminal; give a file with -o", path);
        done = false;
    } else if (done && output_is(&output, stackring_reader_fd(input->reader))) {
        done = replace(input, path);
    } else {
        done = done && output_convert(&output, copy, input);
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
    struct input input = {0};
    struct naming naming = {0};
    const char *output = NULL;

    for (int option; (option = next_option(argc, argv, ":ho:", options, help)) != -1;)
        if (!naming_take_option(&naming, option))
            output = optarg;
    if (argc - optind > 1)
        usage_error("symbolize takes one capture; see 'stackring symbolize --help'");

    const char *path = optind < argc ? argv[optind] : DEFAULT_CAPTURE;
    bool done = open_capture(path, &input.reader) &&
                naming_open(&naming, input.reader, &input.symbolizer) &&
                (output || strcmp(path, "-") == 0 ? write_to(&input, output ?: "-")
                                                  : replace(&input, path));

    stackring_symbolizer_close(input.symbolizer);
    stackring_reader_close(input.reader);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
