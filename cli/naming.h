/* The options about names, which several subcommands share, and what is said of missing ones. */
#pragma once

#include "cli/arguments.h"

#include <stackring/symbolizer.h>

#define NAMING_HELP                                                                                \
    "Names:\n"                                                                                     \
    "      --symbols DIR       look here too for binaries and debug files; may be repeated\n"      \
    "      --symbol-memory BYTES  memory for symbols and debug data (2G)\n"

enum {
    NAMING_FOLDER = FIRST_NAMING_OPTION,
    NAMING_MEMORY
};

#define NAMING_OPTIONS                                                                             \
    {"symbols", required_argument, NULL, NAMING_FOLDER},                                           \
    {                                                                                              \
        "symbol-memory", required_argument, NULL, NAMING_MEMORY                                    \
    }

/* All zeros gives the defaults. */
struct naming {
    struct stackring_symbolizer_options options;
    const char *folders[64];
    struct stackring_shortfall *failures; /* copies, from the symbolizers so far */
    size_t failure_count;
    uint64_t samples; /* that those have named */
};

/* False if the option is not one of these. Exits on a mistake. */
bool naming_take_option(struct naming *naming, int option);

/* Says what went wrong. */
bool naming_open(struct naming *naming, const struct stackring_reader *reader,
                 struct stackring_symbolizer **symbolizer);

/* Keeps the modules whose names have fallen short in a symbolizer, each of them once. */
void naming_keep_failures(struct naming *naming, const struct stackring_symbolizer *symbolizer);

/* Lists those, the one with the most samples first, and how to supply their names. */
void naming_list_failures(struct naming *naming);

void naming_free(struct naming *naming);
