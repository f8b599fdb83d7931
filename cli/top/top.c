/* stackring top */
#include "cli/filters.h"
#include "cli/session.h"
#include "cli/top/terminal.h"
#include "cli/top/view.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const char help[] =
    "Usage: stackring top [OPTION]... (-p PID | --cgroup PATH | -a | -- COMMAND...)\n"
    "Shows the hottest functions as they change, with their callers and callees. Without a\n"
    "terminal, it prints a table for each interval.\n"
    "\n"
    "      --interval TIME     between updates (1)\n"
    "      --batch             print tables, even to a terminal\n"
    "  -n, --limit N           functions in such a table (20)\n"
    "      --callers FUNCTION  make it a table of what calls this\n"
    "      --callees FUNCTION  or of what this calls\n" STACK_FILTER_HELP;

static const char examples[] = "  sudo stackring top -a\n"
                               "  sudo stackring top -p \"$(pgrep nginx)\" -e cpu,offcpu\n"
                               "  sudo stackring top -p 4242 --interval 5 --duration 1m >top.log\n";

enum {
    INTERVAL = FIRST_OWN_OPTION,
    BATCH,
    CALLERS,
    CALLEES,
    FOCUS,
    IGNORE,
};

enum {
    INTERVALS_PER_WINDOW = 5
};

struct window {
    struct stackring_report *report;
    uint64_t start_ns;
};

/*
 * A report cannot forget samples. So the screen has two that overlap, and shows the older one until
 * the other has enough to replace it. Tables need only the first.
 */
struct top {
    struct stackring_report_options options;
    struct filters filters;
    uint64_t interval_ns;
    bool is_batch, has_failed;
    bool is_done, has_quit; /* the second: because the user has said so */

    struct stackring_reader *reader;
    struct window windows[2];
    uint64_t origin_ns;        /* from which the tables count their times */
    uint64_t due_ns, shown_ns; /* the second is the end of what the screen shows */
    unsigned intervals;        /* so far */
    struct view view;
};

static void take_option(void *context, int option)
{
    struct top *top = context;

    if (option == INTERVAL)
        top->interval_ns = nanoseconds_argument("--interval", false);
    else if (option == BATCH)
        top->is_batch = true;
    else if (option == CALLERS)
        top->options.callers_of = optarg;
    else if (option == CALLEES)
        top->options.callees_of = optarg;
    else if (option == FOCUS || option == IGNORE)
        filters_add_pattern(&top->filters, &top->options, option == FOCUS);
    else
        top->options.limit = (uint32_t)number_argument("--limit", 1, INT32_MAX);
}

static bool restart(struct top *top, struct window *window)
{
    struct stackring_error error;

    stackring_report_close(window->report);
    window->start_ns = stackring_reader_watermark(top->reader);
    return succeeded(stackring_report_open(top->reader, top->is_batch ? stdout : NULL,
                                           &top->options, &window->report, &error),
                     &error);
}

static bool restart_all(struct top *top)
{
    top->intervals = 0;
    return restart(top, &top->windows[0]) && (top->is_batch || restart(top, &top->windows[1]));
}

static bool draw(struct top *top)
{
    uint64_t start = top->windows[0].start_ns;

    if (!view_update(&top->view, top->windows[0].report))
        return false;
    view_draw(&top->view, top->reader, top->shown_ns > start ? top->shown_ns - start : 0);
    return true;
}

static bool begin(void *context, const struct session_streams *streams, int *fd)
{
    struct top *top = context;

    top->reader = streams->reader;
    top->origin_ns = stackring_reader_watermark(top->reader);
    top->options.symbolizer = streams->symbolizer;
    if (!restart_all(top))
        return false;
    if (!top->is_batch) {
        *fd = STDIN_FILENO;
        terminal_enter();
    }
    return true;
}

static void take_key(void *context, int key)
{
    struct top *top = context;

    top->has_quit |= key == 'q' || key == 'Q';
    if (top->has_quit || key == KEY_GONE)
        top->is_done = true;
    else if (key != ' ')
        view_take_key(&top->view, key);
    else if (!(top->view.is_paused = !top->view.is_paused))
        top->has_failed |= !restart_all(top);
    top->has_failed = top->has_failed || !draw(top);
}

static bool on_readable(void *context)
{
    struct top *top = context;

    terminal_read_keys(take_key, top);
    return !top->has_failed;
}

static bool add(struct top *top, const struct stackring_record *const *records, size_t count)
{
    struct stackring_error error;

    for (size_t i = 0; i < COUNT(top->windows) && top->windows[i].report && !top->view.is_paused;
         i++)
        if (!succeeded(stackring_report_add(top->windows[i].report, records, count, &error),
                       &error))
            return false;
    return true;
}

static bool print_table(struct top *top)
{
    struct stackring_error error;

    printf("%s== %.1f to %.1f s\n", top->intervals++ ? "\n" : "",
           (double)(top->windows[0].start_ns - top->origin_ns) / 1e9,
           (double)(stackring_reader_watermark(top->reader) - top->origin_ns) / 1e9);

    int result = stackring_report_finish(top->windows[0].report, &error);

    /* The function may run again, and a reader such as head may have seen enough. */
    if (result == -ENOENT)
        puts("no samples of that function");
    top->is_done |= result == -EPIPE;
    return result == -ENOENT || result == -EPIPE || succeeded(result, &error);
}

static bool end_interval(struct top *top)
{
    const struct stackring_record *const *parts;
    struct stackring_error error;
    int count = stackring_reader_split_waits(top->reader, &parts, &error);

    if (!succeeded(count, &error) || !add(top, parts, (size_t)count))
        return false;
    if (top->is_batch)
        return print_table(top) && restart(top, &top->windows[0]);
    if (top->view.is_paused)
        return true;
    top->shown_ns = stackring_reader_watermark(top->reader);
    if (++top->intervals % INTERVALS_PER_WINDOW == 0) {
        struct window older = top->windows[0];

        top->windows[0] = top->windows[1];
        top->windows[1] = older;
        if (!restart(top, &top->windows[1]))
            return false;
    }
    return draw(top);
}

static bool take(void *context, const struct stackring_record *const *records, size_t count)
{
    struct top *top = context;
    uint64_t now = stackring_reader_watermark(top->reader);

    if (top->is_batch && top->is_done)
        return true;
    if (!add(top, records, count))
        return false;
    if (!top->due_ns)
        top->windows[0].start_ns = top->windows[1].start_ns = now;
    if (interval_has_ended(&top->due_ns, top->interval_ns, now) &&
        !stackring_reader_finished(top->reader) && !end_interval(top))
        return false;
    return top->is_batch || !terminal_needs_drawing() || draw(top);
}

static enum consumer_wish wish(void *context)
{
    const struct top *top = context;

    return !top->is_done ? WISH_TO_GO_ON : top->has_quit ? WISH_TO_END_COMMAND : WISH_TO_STOP;
}

/* The last table stays on the terminal, so that a command which has ended leaves its profile. */
static bool end(void *context, char *where, size_t size)
{
    struct top *top = context;
    struct stackring_report *report = top->windows[0].report;
    struct stackring_error error;
    size_t length;

    snprintf(where, size, "in all");
    if (top->is_batch)
        return top->is_done || (top->intervals && !stackring_report_samples(report)) ||
               print_table(top);
    terminal_leave();
    terminal_show_backlog();
    if (!succeeded(stackring_report_finish(report, &error), &error))
        return false;

    const void *table = stackring_report_output(report, &length);

    fwrite(table, 1, length, stdout);
    return true;
}

static void close_top(void *context)
{
    struct top *top = context;

    terminal_leave();
    terminal_show_backlog();
    for (size_t i = 0; i < COUNT(top->windows); i++)
        stackring_report_close(top->windows[i].report);
    view_free(&top->view);
}

/* A command would draw over the screen, and take its keys. */
static bool divert_command(struct consumer *consumer)
{
    int backlog = terminal_open_backlog();

    consumer->command_streams[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    consumer->command_streams[STDOUT_FILENO] = backlog;
    consumer->command_streams[STDERR_FILENO] = isatty(STDERR_FILENO) ? backlog : 0;
    return backlog >= 0;
}

int run_top(int argc, char **argv)
{
    static struct top top = {.options.size = sizeof top.options, .interval_ns = 1000000000};
    struct plan_extension own = {
        help,
        examples,
        "n:",
        {
            {"interval", required_argument, NULL, INTERVAL},
            {"batch", no_argument, NULL, BATCH},
            {"limit", required_argument, NULL, 'n'},
            {"callers", required_argument, NULL, CALLERS},
            {"callees", required_argument, NULL, CALLEES},
            {"focus", required_argument, NULL, FOCUS},
            {"ignore", required_argument, NULL, IGNORE},
        },
        take_option,
        &top,
        .frequency = 999,
    };
    struct consumer consumer = {&top,
                                .begin = begin,
                                .on_readable = on_readable,
                                .take = take,
                                .wish = wish,
                                .end = end,
                                .close = close_top,
                                .wants_weights = true,
                                .shows_status = true};
    struct plan plan;

    plan_parse(&plan, &own, argc, argv);
    plan_keep_watermarks_punctual(&plan);
    top.is_batch |= !terminal_is_usable() || top.options.callers_of || top.options.callees_of;
    top.options.max_memory = plan.output_memory / COUNT(top.windows);
    if (!top.is_batch && !divert_command(&consumer))
        return EXIT_FAILURE;

    int status = session_run(&plan, &consumer);

    terminal_show_backlog();
    return status;
}
