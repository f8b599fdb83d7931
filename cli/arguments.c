#include "cli/arguments.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SPACES " \t\r\n"

int next_option(int argc, char **argv, const char *letters, const struct option *options,
                const char *help)
{
    int option = getopt_long(argc, argv, letters, options, NULL);

    if (option == 'h') {
        fputs(help, stdout);
        exit(finish_standard_output());
    }
    if (option == ':')
        usage_error("%s needs a value; see 'stackring %s --help'", argv[optind - 1], argv[0]);
    if (option == '?' && optopt > ' ' && optopt < 0x7f)
        usage_error("there is no option -%c; see 'stackring %s --help'", optopt, argv[0]);
    if (option == '?')
        usage_error("there is no option %s; see 'stackring %s --help'", argv[optind - 1], argv[0]);
    return option;
}

static char *skip_spaces(const char *text)
{
    return (char *)text + strspn(text, SPACES);
}

uint64_t number_argument(const char *option, uint64_t least, uint64_t most)
{
    char *start = skip_spaces(optarg), *end = start;

    errno = 0;

    uint64_t value = isdigit((unsigned char)*start) ? strtoull(start, &end, 10) : 0;

    if (end == start || *skip_spaces(end) || errno == ERANGE || value < least || value > most)
        usage_error("%s cannot be '%s'; give a whole number from %" PRIu64 " to %" PRIu64, option,
                    optarg, least, most);
    return value;
}

struct unit {
    const char *spellings; /* each between spaces */
    uint64_t factor;
};

/*
 * Reads a number and its unit, and moves past them. The first unit is that of a bare number. The
 * result is negative if they are not there.
 */
static long double read_amount(char **text, const struct unit *units, size_t count)
{
    char *start = skip_spaces(*text), *end = start, word[16];
    long double value = isdigit((unsigned char)*start) || *start == '.' ? strtold(start, &end) : 0;
    char *unit = skip_spaces(end);
    size_t length = strcspn(unit, "0123456789." SPACES);

    *text = skip_spaces(unit + length);
    if (end == start || length + 3 > sizeof word)
        return -1;
    snprintf(word, sizeof word, " %.*s ", (int)length, unit);
    for (size_t i = 0; i < count; i++)
        if (!length || strcasestr(units[i].spellings, word))
            return value * (long double)units[i].factor;
    return -1;
}

uint64_t size_argument(const char *option, uint64_t least, uint64_t most)
{
    static const struct unit units[] = {
        {" b ", 1},
        {" k kb ki kib ", 1ULL << 10},
        {" m mb mi mib ", 1ULL << 20},
        {" g gb gi gib ", 1ULL << 30},
        {" t tb ti tib ", 1ULL << 40},
    };
    char *rest = optarg;
    long double value = read_amount(&rest, units, COUNT(units));

    if (*rest || !(value >= (long double)least && value <= (long double)most))
        usage_error("%s cannot be '%s'; give a size from %" PRIu64 " to %" PRIu64
                    " bytes, such as 4096, 64M or 1.5G",
                    option, optarg, least, most);
    return (uint64_t)value;
}

uint64_t nanoseconds_argument(const char *option, bool may_be_zero)
{
    const uint64_t second = 1000000000;
    const struct unit units[] = {
        {" s sec secs second seconds ", second},
        {" ns nsec ", 1},
        {" us usec µs μs ", 1000},
        {" ms msec ", 1000000},
        {" m min mins minute minutes ", 60 * second},
        {" h hr hrs hour hours ", 3600 * second},
        {" d day days ", 86400 * second},
    };
    char *rest = optarg;
    long double sum = 0, part;
    size_t parts = 0;

    do {
        sum += part = read_amount(&rest, units, COUNT(units));
        parts++;
    } while (part >= 0 && *rest);

    /* "1m30" may mean seconds, but "1h30" does not, and "1 5" means nothing. */
    size_t units_given = 0;

    for (const char *at = optarg; *at; at++)
        units_given += strchr("0123456789." SPACES, at == optarg ? '0' : at[-1]) &&
                       !strchr("0123456789." SPACES, *at);
    if (part < 0 || (parts > 1 && units_given != parts) ||
        !(sum >= (may_be_zero ? 0 : 0.5L) && sum <= 1e18L))
        usage_error("%s cannot be '%s'; give a time above 0, such as 10 or 0.5 for seconds, 500ms "
                    "or 1m30s",
                    option, optarg);
    return (uint64_t)(sum + 0.5L);
}

double percent_argument(const char *option)
{
    char *rest = optarg;
    long double value = read_amount(&rest, &(struct unit){" % ", 1}, 1);

    if (*rest || !(value >= 0 && value <= 1e9L))
        usage_error("%s cannot be '%s'; give a percentage, such as 5 or 2.5%%", option, optarg);
    return (double)value;
}

size_t choice_argument(const char *option, const char *const *choices, size_t count)
{
    char known[256] = "";

    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(optarg, choices[i]) == 0)
            return i;
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s",
                 i == 0          ? ""
                 : i + 1 < count ? ", "
                                 : " or ",
                 choices[i]);
    }
    usage_error("%s is '%s'; use %s", option, optarg, known);
}

char *first_item(const char *option)
{
    if (!optarg[strspn(optarg, "," SPACES)])
        usage_error("%s is empty; if a command such as pgrep was to give it, that found nothing",
                    option);
    return optarg;
}

/* A uprobe's path may have any character, and its symbol commas between brackets. */
static size_t item_length(const char *item)
{
    const char *path = strncasecmp(item, "uprobe:", 7) == 0 ? item + 7 : NULL;
    const char *at = path ? strchr(path, ':') ?: path : item;

    for (int depth = 0; *at && (depth > 0 || !strchr("," SPACES, *at)); at++)
        depth += (strchr("[({", *at) != NULL) - (strchr("])}", *at) != NULL);
    return (size_t)(at - item);
}

bool next_item(char **rest)
{
    optarg = *rest + strspn(*rest, "," SPACES);

    char *end = optarg + item_length(optarg);

    *rest = end + (*end != '\0');
    *end = '\0';
    return *optarg;
}

size_t next_place(size_t *count, size_t room, const char *what)
{
    if (*count == room)
        usage_error("there are more than %zu %s; give fewer", room, what);
    return (*count)++;
}

const char *label_argument(void)
{
    if (!strchr(optarg, '=') || *optarg == '=')
        usage_error("--label cannot be '%s'; give KEY=VALUE", optarg);
    return optarg;
}
