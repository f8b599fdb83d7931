/* The text that `perf script -F +pid,+cpu` prints, written as it is read. */
#include "libring/report/format.h"
#include "libring/report/labels.h"
#include "libring/report/unnamed.h"

#include <inttypes.h>

/* The common readers of this text join a stack's names with semicolons. */
static char *describe(const struct stackring_location *location)
{
    char label[UNNAMED_SIZE];
    const char *name =
        is_unnamed_function(location) ? unnamed_label(location, label) : location->function;
    char *function = stackring_text_copy(name ?: "[unknown]", TEXT_FOLDED);
    char *module = stackring_text_copy(location->module ?: "[unknown]", TEXT_FOLDED), *line = NULL;
    char offset[24] = "";

    /* They take the module to start after the last space. */
    for (char *space = module; space && (space = strchr(space, ' '));)
        *space = '_';
    if (name && !location->inlined)
        snprintf(offset, sizeof offset, "+0x%" PRIx64,
                 location->function_address ? location->frame.address - location->function_address
                                            : 0);
    if (function && module &&
        asprintf(&line, "\t%16" PRIx64 " %s%s (%s)\n", location->frame.address, function, offset,
                 location->inlined ? "inlined" : module) < 0)
        line = NULL;
    free(function);
    free(module);
    return line;
}

static void print_heading(const struct stackring_report *report,
                          const struct stackring_sample *sample)
{
    const struct stackring_process *process =
        stackring_reader_process(report->reader, sample->process);
    const void *event = stackring_reader_event(report->reader, sample->event);
    const char *thread = stackring_reader_thread_name(report->reader, sample);
    const char *name = stackring_record_text(event, STACKRING_ATTRIBUTE_NAME) ?: "unknown";
    char safe_thread[128], safe_name[256];

    /* A line that starts with a space is a frame, and one that starts with '#' a comment. */
    if (*thread == ' ' || *thread == '#')
        fprintf(report->out, "\\x%02x", *thread++);
    else if (!*thread)
        thread = "[unknown]";
    fprintf(report->out, "%s %u/%u [%03u] %" PRIu64 ".%06" PRIu64 ": %10" PRIu64 " %s:\n",
            stackring_text_escape(thread, TEXT_FOLDED, safe_thread, sizeof safe_thread),
            process ? process->pid : 0, sample->tid, sample->cpu, sample->time_ns / 1000000000,
            sample->time_ns / 1000 % 1000000, sample->weight,
            strcmp(name, "cpu") == 0 ? "cpu-clock"
                                     : stackring_escape(name, safe_name, sizeof safe_name));
}

static bool add(struct stackring_report *report, const struct stackring_stack *stack)
{
    char buffer[MARKER_SIZE], labels[LABEL_FRAME_SIZE], safe[4 * LABEL_FRAME_SIZE];
    const char *marker = stackring_stack_marker(stack, buffer);

    print_heading(report, stack->sample);
    for (size_t i = 0; i < stack->depth; i++) {
        const char *line = stackring_report_cached(report, stack->locations[i], describe);

        if (!line)
            return false;
        fputs(line, report->out);
    }
    if (marker)
        fprintf(report->out, "\t%16x %s ([unknown])\n", 0, marker);
    if (stackring_labels_frame(stackring_reader_target(report->reader, stack->sample->target),
                               labels))
        fprintf(report->out, "\t%16x %s ([unknown])\n", 0,
                stackring_text_escape(labels, TEXT_FOLDED, safe, sizeof safe));
    fputc('\n', report->out);
    return true;
}

const struct report_format stackring_format_perf_script = {"perf-script", add};
