#include "cli/cli.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void say(const char *format, ...)
{
    char raw[2048], safe[sizeof raw];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    fprintf(stderr, "stackring: %s\n", stackring_escape(raw, safe, sizeof safe));
}

bool succeeded(int result, const struct stackring_error *error)
{
    if (result < 0)
        say("%s", error->message);
    return result >= 0;
}

int next_option(int argc, char **argv, const char *letters, const struct option *options,
                const char *help)
{
    int option = getopt_long(argc, argv, letters, options, NULL);

    if (option == 'h') {
        fputs(help, stdout);
        exit(finish_standard_output());
    }
    if (option == ':')
        usage_error("%s needs a value; see 'stackring %s --help'", argv[optind - 1], argv[0]);
    if (option == '?' && optopt > ' ' && optopt < 0x7f)
        usage_error("there is no option -%c; see 'stackring %s --help'", optopt, argv[0]);
    if (option == '?')
        usage_error("there is no option %s; see 'stackring %s --help'", argv[optind - 1], argv[0]);
    return option;
}

static uint64_t parse(const char *option, uint64_t least, uint64_t most, bool is_size)
{
    static const char units[] = "KMG";
    char *end = optarg;

    errno = 0;

    uint64_t value = isdigit((unsigned char)*optarg) ? strtoull(optarg, &end, 10) : 0;
    const char *unit = is_size && end != optarg && *end ? strchr(units, toupper(*end)) : NULL;
    bool overflows = errno == ERANGE;

    if (unit) {
        overflows |= __builtin_mul_overflow(value, 1ULL << 10 * (unit - units + 1), &value);
        end += 1 + (end[1] == 'i');
        end += toupper(*end) == 'B';
    }
    if (end == optarg || *end || overflows || value < least || value > most)
        usage_error("%s cannot be '%s'; give a whole number from %" PRIu64 " to %" PRIu64 "%s",
                    option, optarg, least, most, is_size ? ", in bytes or with K, M or G" : "");
    return value;
}

uint64_t number_argument(const char *option, uint64_t least, uint64_t most)
{
    return parse(option, least, most, false);
}

uint64_t size_argument(const char *option, uint64_t least, uint64_t most)
{
    return parse(option, least, most, true);
}

uint64_t nanoseconds_argument(const char *option, bool may_be_zero)
{
    const double most = 1e9;
    char *end;
    double value = strtod(optarg, &end);

    if (*end || end == optarg || !(value >= (may_be_zero ? 0 : 1e-9) && value <= most))
        usage_error("%s cannot be '%s'; give a number of seconds above 0, such as 10 or 0.5",
                    option, optarg);
    return (uint64_t)(value * 1e9);
}

size_t next_place(size_t *count, size_t room, const char *what)
{
    if (*count == room)
        usage_error("there are more than %zu %s; give fewer", room, what);
    return (*count)++;
}

const char *label_argument(void)
{
    if (!strchr(optarg, '=') || *optarg == '=')
        usage_error("--label cannot be '%s'; give KEY=VALUE", optarg);
    return optarg;
}

bool open_capture(const char *path, struct stackring_reader **reader)
{
    struct stackring_error error;

    return succeeded(strcmp(path, "-") == 0 ? stackring_reader_open_fd(STDIN_FILENO, reader, &error)
                                            : stackring_reader_open_path(path, reader, &error),
                     &error);
}

int finish_standard_output(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    say("cannot write the output: %m; make room or write elsewhere");
    return EXIT_FAILURE;
}
