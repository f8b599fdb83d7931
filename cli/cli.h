/* What the subcommands share: their entry points, their messages and the parsing of arguments. */
#pragma once

#include <stackring/reader.h>

#include <getopt.h>
#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_CAPTURE "stackring.capture"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The values of options that have no letter. */
enum {
    FIRST_OWN_OPTION = 0x100,
    FIRST_PLAN_OPTION = 0x200,
    FIRST_NAMING_OPTION = 0x300,
};

enum {
    EXIT_USAGE = 2,
    BATCH_SIZE = 256
};

/* Each gets the arguments from its own name on, and returns the exit status. */
int run_record(int argc, char **argv);
int run_report(int argc, char **argv);
int run_symbolize(int argc, char **argv);
int run_push(int argc, char **argv);
int run_serve(int argc, char **argv);
int run_doctor(int argc, char **argv);
int run_table(int argc, char **argv);

/* Prints one line to standard error, with any control characters escaped. The format may use %m. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* These say it and exit. */
#define usage_error(...) (say(__VA_ARGS__), exit(EXIT_USAGE))

/* Says the library's message if `result` is an error. Returns whether it is not. */
bool succeeded(int result, const struct stackring_error *error);

/* getopt_long(), which prints `help` for -h and exits on a mistake. `letters` starts with ":h". */
int next_option(int argc, char **argv, const char *letters, const struct option *options,
                const char *help);

/* The current option's argument, within limits. A size may end in K, M or G. */
uint64_t number_argument(const char *option, uint64_t least, uint64_t most);
uint64_t size_argument(const char *option, uint64_t least, uint64_t most);
uint64_t nanoseconds_argument(const char *option, bool may_be_zero); /* given in seconds */

/* The index for one more value of an option that may be repeated. `what` names the values. */
size_t next_place(size_t *count, size_t room, const char *what);

/* The argument of --label, which is KEY=VALUE. */
const char *label_argument(void);

/* Opens a capture, or standard input for "-". Says what went wrong. */
bool open_capture(const char *path, struct stackring_reader **reader);

/* The exit status after writing to standard output. */
int finish_standard_output(void);
