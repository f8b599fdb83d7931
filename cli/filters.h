/* The options that choose samples, which every subcommand that makes a report shares. */
#pragma once

#include "cli/arguments.h"

#include <stackring/report.h>

#define STACK_FILTER_HELP                                                                          \
    "      --focus PATTERN     only stacks with a function that matches; may be repeated\n"        \
    "      --ignore PATTERN    and with none that matches this; may be repeated\n"

#define FILTER_HELP                                                                                \
    "Filters:\n" STACK_FILTER_HELP "  -e, --event EVENTS      these events\n"                      \
    "  -p, --pid PIDS          these processes\n"                                                  \
    "      --service NAME      services of this name, which may have * and ?\n"                    \
    "      --container ID      the container whose id starts so\n"                                 \
    "      --cgroup PATH       this cgroup and all below it, such as /system.slice\n"              \
    "      --label KEY=VALUE   samples, targets or processes with this label; may be repeated\n"   \
    "      --tag NUMBERS       the targets that an agent has given these tags\n"                   \
    "      --thread NAME       threads of this name, which may have * and ?\n"                     \
    "      --in-use            the allocations that were not freed\n"                              \
    "      --from TIME         from this long after the first capture's start\n"                   \
    "      --until TIME        and before this\n"

#define FILTER_LETTERS "p:e:"

/* It ends with zeros. */
extern const struct option filter_options[];

/* The arrays that a report's options point to. */
struct filters {
    uint32_t pids[256];
    uint64_t tags[256];
    const char *labels[STACKRING_MAX_LABELS];
    const char *focus[64], *ignore[64];
    char events[4096];
};

/* False if the option is not one of these. Exits on a mistake. */
bool filters_take_option(struct filters *filters, struct stackring_report_options *report,
                         int option);

/* The same for --focus and --ignore, which a subcommand that samples can have too. */
void filters_add_pattern(struct filters *filters, struct stackring_report_options *report,
                         bool is_focus);
