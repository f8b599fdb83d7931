/* Parses the command line as people type it. Each of these exits on a mistake. */
#pragma once

#include "cli/cli.h"

#include <getopt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values of options that have no letter. */
enum {
    FIRST_OWN_OPTION = 0x100,
    FIRST_PLAN_OPTION = 0x200,
    FIRST_NAMING_OPTION = 0x300,
    FIRST_FILTER_OPTION = 0x400,
};

/* getopt_long(), which prints `help` for -h. `letters` starts with ":h". */
int next_option(int argc, char **argv, const char *letters, const struct option *options,
                const char *help);

/* The current option's argument, within limits. */
uint64_t number_argument(const char *option, uint64_t least, uint64_t most);
uint64_t size_argument(const char *option, uint64_t least, uint64_t most); /* such as 1.5G */
uint64_t nanoseconds_argument(const char *option, bool may_be_zero);       /* 10, 500ms or 1m30s */
double percent_argument(const char *option);

/* The index of the current option's argument among `choices`, in either case. */
size_t choice_argument(const char *option, const char *const *choices, size_t count);

/*
 * Runs a statement with `optarg` set to each item of the current option's argument. Items are
 * separated by commas or white space, and there must be one.
 */
#define for_each_item(option) for (char *rest_ = first_item(option); next_item(&rest_);)
char *first_item(const char *option);
bool next_item(char **rest);

/* The index for one more value of an option that may be repeated. `what` names the values. */
size_t next_place(size_t *count, size_t room, const char *what);

/* The argument of --label, which is KEY=VALUE. */
const char *label_argument(void);
