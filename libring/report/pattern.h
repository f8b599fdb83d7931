/* A pattern for the names of functions, in any of the forms that people type. */
#pragma once

#include <regex.h>
#include <stdbool.h>

struct pattern {
    const char *text;
    bool is_wildcard;   /* a shell pattern for the whole name */
    bool is_expression; /* `expression` is compiled */
    regex_t expression;
};

/* Text that is no valid expression, such as "operator()(", still matches as a part of a name. */
void stackring_pattern_open(struct pattern *pattern, const char *text);
bool stackring_pattern_matches(const struct pattern *pattern, const char *name);
void stackring_pattern_close(struct pattern *pattern);
