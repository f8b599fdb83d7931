/*
 * Makes the frames of two builds of a program comparable. A rebuild renumbers the compiler's clones
 * of a function, moves the code that has no name, and may be in another folder.
 */
#include "libring/report/profile.h"

#include <ctype.h>
#include <limits.h>

enum {
    SEVERAL_BUILDS = 1 /* in `group_builds`, where the id of a string is plus two */
};

/* gcc and clang append these to a symbol, and the demangler shows them as " [clone .SUFFIX]". */
static const char *const suffixes[] = {".isra.",   ".constprop.", ".part.",
                                       ".cold",    ".llvm.",      ".lto_priv.",
                                       ".__uniq.", ".localalias", ".specialized."};

size_t stackring_name_without_suffix(const char *name)
{
    for (const char *dot = name; *dot && (dot = strchr(dot + 1, '.'));) {
        for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
            const char *rest = starts_with(dot, suffixes[i]) ? dot + strlen(suffixes[i]) : NULL;

            /* A method may be called Cache.cold_start, or a package pkg.part.Reader. */
            if (!rest || (rest[-1] == '.' ? !isdigit((unsigned char)*rest) : !strchr(".]", *rest)))
                continue;

            size_t length = (size_t)(dot - name), clone = strlen(" [clone ");

            return length > clone && starts_with(dot - clone, " [clone ") ? length - clone : length;
        }
    }
    return strlen(name);
}

void stackring_builds_note(struct profile *profile, uint32_t name,
                           const struct stackring_location *location)
{
    const char *id = location->build_id ?: location->file_hash ?: "";
    char label[NAME_MAX + 16];

    snprintf(label, sizeof label, "[unnamed in %.255s]", basename(location->module));

    uint32_t group = stackring_profile_string(profile, label);
    uintptr_t build = 2 + stackring_profile_string(profile, id);
    uintptr_t known = map_get_number(&profile->group_builds, group);

    if (!profile->has_missed)
        profile->out_of_memory |=
            !stackring_map_put_number(&profile->unnamed_groups, name, group) ||
            !stackring_map_put_number(&profile->group_builds, group,
                                      known && known != build ? SEVERAL_BUILDS : build);
}

/* A JVM names the class of a lambda by its address, as in "Main$$Lambda/0x00007f1c2c003000.run". */
static void drop_addresses(char *name)
{
    for (char *at = name; (at = strstr(at, "/0x"));) {
        char *rest = at + 3 + strspn(at + 3, "0123456789abcdef");

        memmove(at, rest, strlen(rest) + 1);
    }
}

static uint32_t common_name(struct profile *profile, uint32_t name)
{
    uint32_t group = (uint32_t)map_get_number(&profile->unnamed_groups, name);

    if (group)
        return map_get_number(&profile->group_builds, group) == SEVERAL_BUILDS ? group : name;

    const char *text = profile_text(profile, name);
    char *copy = strndup(text, stackring_name_without_suffix(text));

    if (!copy) {
        profile->out_of_memory = true;
        return name;
    }
    drop_addresses(copy);
    name = stackring_profile_intern(profile, &profile->strings, copy, strlen(copy));
    free(copy);
    return name;
}

static uint32_t file_name(struct profile *profile, uint32_t path)
{
    char name[NAME_MAX + 1];

    snprintf(name, sizeof name, "%s", basename(profile_text(profile, path)));
    return stackring_profile_intern(profile, &profile->strings, name, strlen(name));
}

/* Each of these three interns a table anew, and lists the new id of each old one. */
static void match_frames(struct profile *profile, const struct interner *old, uint32_t *frames)
{
    for (size_t id = 0; id < old->entries.count; id++) {
        union {
            struct named_frame named;
            struct source_frame source;
        } frame;

        memcpy(&frame, interned_bytes(old, id), interned_size(old, id));
        frame.named.name = common_name(profile, frame.named.name);
        if (profile->detail == PROFILE_SOURCES)
            frame.source.file = file_name(profile, frame.source.file);
        frames[id] =
            stackring_profile_intern(profile, &profile->frames, &frame, interned_size(old, id));
    }
}

static void match_stacks(struct profile *profile, const struct interner *old,
                         const uint32_t *frames, uint32_t *stacks)
{
    for (size_t id = 0; id < old->entries.count && !profile->out_of_memory; id++) {
        size_t depth = interned_size(old, id) / sizeof(uint32_t);

        profile->scratch.count = 0;
        profile->out_of_memory = !vector_append(&profile->scratch, interned_bytes(old, id), depth);
        vector_for_each (frame, &profile->scratch)
            *frame = frames[*frame];
        stacks[id] = stackring_profile_intern(profile, &profile->stacks, profile->scratch.items,
                                              profile->scratch.count * sizeof(uint32_t));
    }
}

/* A row's new id is never above its old one, so the counts can move in place. */
static void match_rows(struct profile *profile, const struct interner *old, const uint32_t *stacks,
                       uint32_t *rows)
{
    for (size_t id = 0; id < old->entries.count && !profile->out_of_memory; id++) {
        struct profile_row row = *(const struct profile_row *)interned_bytes(old, id);
        uint64_t count = profile->counts.items[id], weight = profile->weights.items[id];

        row.stack = stacks[row.stack];
        rows[id] = stackring_profile_intern(profile, &profile->rows, &row, sizeof row);
        profile->counts.items[id] = profile->weights.items[id] = 0;
        profile->counts.items[rows[id]] += count;
        profile->weights.items[rows[id]] += weight;
    }
    profile->counts.count = profile->weights.count = profile->rows.entries.count;
    vector_for_each (observation, &profile->observations)
        observation->row = rows[observation->row];
}

bool stackring_builds_match(struct profile *profile)
{
    struct interner old[] = {profile->frames, profile->stacks, profile->rows};
    uint32_t *frames = calloc(
        old[0].entries.count + old[1].entries.count + old[2].entries.count + 1, sizeof *frames);

    if (!frames)
        return false;

    uint32_t *stacks = frames + old[0].entries.count, *rows = stacks + old[1].entries.count;

    profile->frames = profile->stacks = profile->rows = (struct interner){0};
    match_frames(profile, &old[0], frames);
    match_stacks(profile, &old[1], frames, stacks);
    match_rows(profile, &old[2], stacks, rows);
    for (size_t i = 0; i < ARRAY_SIZE(old); i++)
        stackring_interner_free(&old[i]);
    free(frames);
    return !profile->out_of_memory;
}
