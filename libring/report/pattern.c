#include "libring/report/pattern.h"

#include <fnmatch.h>
#include <string.h>

void stackring_pattern_open(struct pattern *pattern, const char *text)
{
    /*
     * Only these signs make an expression. As one, "sort*" would find "processor", "[preempted]"
     * nearly anything, and "cc1plus+0x12" nothing.
     */
    bool is_expression =
        strpbrk(text, "|^$\\") || strstr(text, ".*") || strstr(text, ".+") || strstr(text, "]+");

    *pattern = (struct pattern){text, .is_wildcard = strpbrk(text, "*?")};
    pattern->is_expression = is_expression && regcomp(&pattern->expression, text,
                                                      REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0;
}

bool stackring_pattern_matches(const struct pattern *pattern, const char *name)
{
    return strcasestr(name, pattern->text) ||
           (pattern->is_wildcard && fnmatch(pattern->text, name, FNM_CASEFOLD) == 0) ||
           (pattern->is_expression && regexec(&pattern->expression, name, 0, NULL, 0) == 0);
}

void stackring_pattern_close(struct pattern *pattern)
{
    if (pattern->is_expression)
        regfree(&pattern->expression);
}
