/* stackring doctor */
#include "cli/arguments.h"

#include <stackring/doctor.h>

#include <stdio.h>
#include <stdlib.h>

static const char help[] =
    "Usage: stackring doctor\n"
    "Says what works on this machine for this user, what does not, and how to fix it.\n"
    "Exits with 1 if sampling cannot work. It samples nothing.\n"
    "\n"
    "Examples:\n"
    "  sudo stackring doctor\n";

static void print_finding(void *context, const struct stackring_finding *finding)
{
    static const char *const labels[] = {"ok", "limited", "BROKEN"};
    char detail[1024];

    printf("%-8s %-14s %s\n", labels[finding->health], finding->name,
           stackring_escape(finding->detail, detail, sizeof detail));
    if (finding->remedy)
        printf("%-23s fix: %s\n", "", finding->remedy);
}

int run_doctor(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    struct stackring_error error;

    next_option(argc, argv, ":h", options, help);
    if (optind < argc)
        usage_error("doctor takes no arguments; see 'stackring doctor --help'");

    int health = stackring_doctor(NULL, print_finding, NULL, &error);

    if (!succeeded(health, &error) || health == STACKRING_HEALTH_BROKEN)
        return EXIT_FAILURE;
    return finish_standard_output();
}
