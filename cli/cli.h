/* What the subcommands share: their entry points and their messages. */
#pragma once

#include <stackring/reader.h>

#include <stdbool.h>
#include <stdint.h>

#define DEFAULT_CAPTURE "stackring.capture"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum {
    EXIT_USAGE = 2,
    BATCH_SIZE = 256
};

/* Each gets the arguments from its own name on, and returns the exit status. */
int run_record(int argc, char **argv);
int run_report(int argc, char **argv);
int run_diff(int argc, char **argv);
int run_annotate(int argc, char **argv);
int run_top(int argc, char **argv);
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

/* Says so, and returns false. */
bool say_no_memory(void);

/* Opens a capture, or standard input for "-". Says what went wrong. */
bool open_capture(const char *path, struct stackring_reader **reader);

/* The exit status after writing to standard output. */
int finish_standard_output(void);
