#include "cli/filters.h"

#include <stdlib.h>
#include <string.h>

enum {
    FOCUS = FIRST_FILTER_OPTION,
    IGNORE,
    SERVICE,
    CONTAINER,
    CGROUP,
    LABEL,
    TAG,
    THREAD,
    IN_USE,
    FROM,
    UNTIL,
};

const struct option filter_options[] = {
    {"focus", required_argument, NULL, FOCUS},
    {"ignore", required_argument, NULL, IGNORE},
    {"event", required_argument, NULL, 'e'},
    {"pid", required_argument, NULL, 'p'},
    {"service", required_argument, NULL, SERVICE},
    {"container", required_argument, NULL, CONTAINER},
    {"cgroup", required_argument, NULL, CGROUP},
    {"label", required_argument, NULL, LABEL},
    {"tag", required_argument, NULL, TAG},
    {"thread", required_argument, NULL, THREAD},
    {"in-use", no_argument, NULL, IN_USE},
    {"from", required_argument, NULL, FROM},
    {"until", required_argument, NULL, UNTIL},
    {0},
};

void filters_add_pattern(struct filters *filters, struct stackring_report_options *report,
                         bool is_focus)
{
    size_t *count = is_focus ? &report->focus_count : &report->ignore_count;

    (is_focus ? filters->focus
              : filters->ignore)[next_place(count, COUNT(filters->focus), "patterns")] = optarg;
    report->focus = filters->focus;
    report->ignore = filters->ignore;
}

static void add_event(struct filters *filters)
{
    size_t used = strlen(filters->events), room = sizeof filters->events - used;

    if ((size_t)snprintf(filters->events + used, room, "%s%s", used ? "," : "", optarg) >= room)
        usage_error("the events are longer than %zu bytes; give fewer", sizeof filters->events);
}

bool filters_take_option(struct filters *filters, struct stackring_report_options *report,
                         int option)
{
    switch (option) {
    case FOCUS:
    case IGNORE:
        filters_add_pattern(filters, report, option == FOCUS);
        break;
    case 'e':
        for_each_item ("--event")
            add_event(filters);
        report->event = filters->events;
        break;
    case 'p':
        for_each_item ("--pid")
            filters->pids[next_place(&report->pid_count, COUNT(filters->pids), "pids")] =
                (uint32_t)number_argument("--pid", 0, INT32_MAX);
        report->pids = filters->pids;
        break;
    case TAG:
        for_each_item ("--tag")
            filters->tags[next_place(&report->tag_count, COUNT(filters->tags), "tags")] =
                number_argument("--tag", 0, UINT64_MAX);
        report->tags = filters->tags;
        break;
    case LABEL:
        filters->labels[next_place(&report->label_count, COUNT(filters->labels), "labels")] =
            label_argument();
        report->labels = filters->labels;
        break;
    case SERVICE:
        report->service = optarg;
        break;
    case CONTAINER:
        report->container = optarg;
        break;
    case CGROUP:
        report->cgroup = optarg;
        break;
    case THREAD:
        report->thread = optarg;
        break;
    case IN_USE:
        report->flags |= STACKRING_REPORT_IN_USE;
        break;
    case FROM:
        report->from_ns = nanoseconds_argument("--from", true);
        break;
    case UNTIL:
        report->until_ns = nanoseconds_argument("--until", false);
        break;
    default:
        return false;
    }
    return true;
}
