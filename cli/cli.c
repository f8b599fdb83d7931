#include "cli/cli.h"

#include "cli/progress.h"

#include <errno.h>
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
    progress_clear();
    fprintf(stderr, "stackring: %s\n", stackring_escape(raw, safe, sizeof safe));
}

bool succeeded(int result, const struct stackring_error *error)
{
    if (result < 0)
        say("%s", error->message);
    return result >= 0;
}

bool say_no_memory(void)
{
    say("out of memory; free some, or lower the limits");
    return false;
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
    if ((fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE)
        return EXIT_SUCCESS;
    say("cannot write the output: %m; make room or write elsewhere");
    return EXIT_FAILURE;
}
