/* Works out which function a user means, who seldom types all of a C++ or Java name. */
#include "libring/report/rank/rank.h"

enum closeness {
    UNLIKE,
    MATCHES_PATTERN,
    HAS_SHORT_NAME,
    IS_SHOWN_SO,
    DIFFERS_IN_CASE,
    EQUAL,
};

/* Copies a name without its parameters and template arguments. */
static void shorten(const char *name, size_t length, char *buffer, size_t size)
{
    size_t used = 0;
    int depth = 0;

    for (size_t i = 0; i < length && used + 1 < size; i++) {
        depth += name[i] == '<' || name[i] == '(';
        if (!depth)
            buffer[used++] = name[i];
        depth -= depth && (name[i] == '>' || name[i] == ')');
    }
    buffer[used] = '\0';
    if (ends_with(buffer, " const"))
        buffer[used - strlen(" const")] = '\0';
}

/* The query is the end of the name, after a namespace, a class or a return type. */
static bool has_short_name(const char *name, size_t length, const char *query)
{
    char brief[1024];

    shorten(name, length, brief, sizeof brief);

    size_t before = strlen(brief) - strlen(query);

    return strlen(brief) >= strlen(query) && strcasecmp(brief + before, query) == 0 &&
           (!before || strchr(":.#/\\ *&", brief[before - 1]));
}

/* A table shortens a long name, and cuts one that is still too long. */
static bool is_shown_as(const char *name, const char *query)
{
    char shown[256];

    if (!strstr(query, "..."))
        return false;
    stackring_function_text(name, shown, sizeof shown);
    return strcmp(shown, query) == 0 ||
           (ends_with(query, "...") && strncmp(shown, query, strlen(query) - 3) == 0);
}

/* A compiler's clones of a function, such as NAME.cold, count as the function. */
static enum closeness judge(const char *name, bool may_be_clone, const struct pattern *query)
{
    size_t length = may_be_clone ? stackring_name_without_suffix(name) : strlen(name);
    bool is_as_long = strlen(query->text) == length;

    if (strcmp(name, query->text) == 0 || (is_as_long && strncmp(name, query->text, length) == 0))
        return EQUAL;
    if (is_as_long && strncasecmp(name, query->text, length) == 0)
        return DIFFERS_IN_CASE;
    if (is_shown_as(name, query->text))
        return IS_SHOWN_SO;
    if (has_short_name(name, length, query->text))
        return HAS_SHORT_NAME;
    return stackring_pattern_matches(query, name) ? MATCHES_PATTERN : UNLIKE;
}

static bool is_same_function(const char *a, const char *b)
{
    size_t length = stackring_name_without_suffix(a);

    return length == stackring_name_without_suffix(b) && strncmp(a, b, length) == 0;
}

/* The names that are closest so far. */
struct candidates {
    enum closeness closeness;
    const char *names[4];
    size_t count;
    bool has_more;
};

static void consider(struct candidates *best, const char *name, enum closeness closeness)
{
    if (closeness > best->closeness)
        *best = (struct candidates){closeness};
    if (closeness == UNLIKE || closeness < best->closeness)
        return;
    for (size_t i = 0; i < best->count; i++) {
        if (is_same_function(best->names[i], name)) {
            best->names[i] = strlen(name) < strlen(best->names[i]) ? name : best->names[i];
            return;
        }
    }
    if (best->count < ARRAY_SIZE(best->names))
        best->names[best->count++] = name;
    else
        best->has_more = true;
}

static int refuse(const struct candidates *best, const char *query, struct stackring_error *error)
{
    char list[400] = "";

    if (!best->count)
        return fail(error, ENOENT,
                    "no sample has a function like '%.100s'; 'stackring report' lists those that "
                    "have samples",
                    query);
    for (size_t i = 0; i < best->count; i++)
        snprintf(list + strlen(list), sizeof list - strlen(list), "%s'%.85s'", i ? ", " : "",
                 best->names[i]);
    return fail(error, EINVAL, "'%.50s' could be %s%s; give more of the name", query, list,
                best->has_more ? " or others" : "");
}

int stackring_rank_find(const struct profile *profile, const char *query, bool *is_match,
                        const char **name, struct stackring_error *error)
{
    /* By string, plus one: in a profile of lines, many frames have the same name. */
    uint8_t *judged = calloc(profile->strings.entries.count + 1, 1);
    struct candidates best = {UNLIKE};
    struct pattern pattern;

    if (!judged)
        return fail_no_memory(error);
    stackring_pattern_open(&pattern, query);
    for (uint32_t id = 0; id < profile->frames.entries.count; id++) {
        uint32_t string = source_frame(profile, id)->name;

        if (judged[string])
            continue;
        judged[string] =
            (uint8_t)(1 + judge(profile_text(profile, string),
                                source_frame(profile, id)->traits & TRAIT_MAY_BE_CLONE, &pattern));
        consider(&best, profile_text(profile, string), judged[string] - 1);
    }
    for (uint32_t id = 0; is_match && id < profile->frames.entries.count; id++)
        is_match[id] = judged[source_frame(profile, id)->name] == 1 + best.closeness;
    stackring_pattern_close(&pattern);
    free(judged);
    *name = best.names[0];
    return best.count == 1 ? 0 : refuse(&best, query, error);
}
