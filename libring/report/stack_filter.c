/* The filters that go by the functions on a stack. Each location is matched once. */
#include "libring/report/format.h"
#include "libring/report/unnamed.h"

enum {
    IS_KNOWN = 1,
    IS_IN_FOCUS = 2,
    IS_IGNORED = 4,
};

bool stackring_stack_filter_open(struct stack_filter *filter,
                                 const struct stackring_report_options *options)
{
    if (!vector_reserve(&filter->patterns, options->focus_count + options->ignore_count))
        return false;
    filter->focus_count = options->focus_count;
    for (size_t i = 0; i < options->focus_count + options->ignore_count; i++)
        stackring_pattern_open(&filter->patterns.items[filter->patterns.count++],
                               i < options->focus_count
                                   ? options->focus[i]
                                   : options->ignore[i - options->focus_count]);
    return true;
}

static bool is_file(const char *path, const char *name)
{
    return path && (strcmp(path, name) == 0 || strcasecmp(basename(path), name) == 0);
}

static uintptr_t match(const struct stack_filter *filter, const struct stackring_location *location)
{
    char buffer[UNNAMED_SIZE];
    const char *name = location_name(location, buffer);
    uintptr_t result = IS_KNOWN;

    for (size_t i = 0; i < filter->patterns.count; i++) {
        const struct pattern *pattern = &filter->patterns.items[i];

        if (stackring_pattern_matches(pattern, name) || is_file(location->file, pattern->text) ||
            is_file(location->module, pattern->text))
            result |= i < filter->focus_count ? IS_IN_FOCUS : IS_IGNORED;
    }
    return result;
}

bool stackring_stack_filter_passes(struct stack_filter *filter, const struct stackring_stack *stack)
{
    const size_t most_ids = 1 << 20; /* a long stream retires its locations */
    uintptr_t all = filter->focus_count ? 0 : IS_IN_FOCUS;

    if (!filter->patterns.count)
        return true;
    if (filter->matches.count > most_ids)
        stackring_map_free(&filter->matches, NULL);
    for (size_t i = 0; i < stack->depth; i++) {
        uintptr_t known = map_get_number(&filter->matches, stack->locations[i]->id);

        /* Without memory to keep the result, it is worked out again. */
        if (!known) {
            known = match(filter, stack->locations[i]);
            stackring_map_put_number(&filter->matches, stack->locations[i]->id, known);
        }
        all |= known;
    }
    filter->has_found_focus |= all & IS_IN_FOCUS;
    return (all & IS_IN_FOCUS) && !(all & IS_IGNORED);
}

void stackring_stack_filter_close(struct stack_filter *filter)
{
    vector_for_each (pattern, &filter->patterns)
        stackring_pattern_close(pattern);
    vector_free(&filter->patterns);
    stackring_map_free(&filter->matches, NULL);
}
