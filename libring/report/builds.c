/*
 * Makes the frames of two builds of a program comparable. A rebuild renumbers the compiler's clones
 * of a function, moves the code that has no name, and may be in another folder. It also replaces
 * the file that had the baseline's debug data. What only one side knows, such as an inlined call,
 * would pass for a change, so both sides are reduced to what they have in common.
 */
#include "libring/report/format.h"

#include <limits.h>

/* What the two sides know of a function. */
enum {
    HAS_LINES = 1, /* shifted left by the side */
    LACKS_LINES = 4,
};

/* And of a module. The baseline is side 0. */
struct module_facts {
    uint32_t frames[2], unnamed[2]; /* distinct ones */
    uint32_t build;
    bool has_several_builds;
};

struct frame_facts {
    struct frame_origin origin;
    uint32_t name;  /* as both sides would call it */
    uint32_t sides; /* a bit for each that has it */
    uint32_t new_id;
    bool is_group; /* it stands for many functions */
};

struct matching {
    struct stackring_report *report;
    struct profile *profile;
    struct interner frames, stacks, rows; /* as they were */
    struct frame_facts *facts;            /* by old frame */
    uint8_t *functions;                   /* by string */
    struct map module_indexes;            /* from a string to an index in `modules`, plus one */
    VECTOR(struct module_facts) modules;
    uint32_t *new_stacks, *new_rows;
    uint32_t folded; /* the name of a function that has lost inlined calls; or 0 */
};

/* A JVM names the class of a lambda by its address, as in "Main$$Lambda/0x00007f1c2c003000.run". */
static void drop_addresses(char *name)
{
    for (char *at = name; (at = strstr(at, "/0x"));) {
        char *rest = at + 3 + strspn(at + 3, "0123456789abcdef");

        memmove(at, rest, strlen(rest) + 1);
    }
}

static uint32_t intern_text(struct profile *profile, const char *text)
{
    return stackring_profile_intern(profile, &profile->strings, text, strlen(text));
}

static uint32_t common_name(struct profile *profile, uint32_t name, bool may_be_clone)
{
    const char *text = profile_text(profile, name);
    char *copy = strndup(text, may_be_clone ? stackring_name_without_suffix(text) : strlen(text));

    if (!copy) {
        profile->out_of_memory = true;
        return name;
    }
    drop_addresses(copy);
    name = intern_text(profile, copy);
    free(copy);
    return name;
}

static void list_frames(struct matching *matching)
{
    for (size_t id = 0; id < matching->frames.entries.count; id++) {
        const uint8_t *bytes = interned_bytes(&matching->frames, id);
        struct frame_facts *facts = &matching->facts[id];

        memcpy(&facts->origin, bytes + interned_size(&matching->frames, id) - sizeof facts->origin,
               sizeof facts->origin);
        facts->name = common_name(matching->profile, ((const struct named_frame *)bytes)->name,
                                  facts->origin.may_be_clone);
    }
    for (size_t id = 0; id < matching->rows.entries.count; id++) {
        const struct profile_row *row = interned_bytes(&matching->rows, id);
        const struct profile_context *context =
            interned_bytes(&matching->profile->contexts, row->context);
        const uint32_t *frames = interned_bytes(&matching->stacks, row->stack);

        for (size_t level = interned_size(&matching->stacks, row->stack) / sizeof *frames; level--;)
            matching->facts[frames[level]].sides |= context->is_baseline ? 1 : 2;
    }
}

static struct module_facts *module_of(const struct matching *matching,
                                      const struct frame_facts *frame)
{
    uintptr_t index = map_get_number(&matching->module_indexes, frame->origin.module);

    return index ? &matching->modules.items[index - 1] : NULL;
}

/* False when out of memory. */
static bool note_frame(struct matching *matching, const struct frame_facts *frame)
{
    if (!frame->origin.module || frame->origin.is_inlined)
        return true;
    if (!module_of(matching, frame) &&
        !(vector_push(&matching->modules, (struct module_facts){.build = frame->origin.build}) &&
          stackring_map_put_number(&matching->module_indexes, frame->origin.module,
                                   matching->modules.count)))
        return false;

    struct module_facts *module = module_of(matching, frame);

    module->has_several_builds |= module->build != frame->origin.build;
    for (unsigned side = 0; side < 2; side++) {
        module->frames[side] += frame->sides >> side & 1;
        module->unnamed[side] += frame->sides >> side & frame->origin.is_unnamed;
    }
    matching->functions[frame->name] |=
        (uint8_t)(frame->sides * (frame->origin.has_line ? HAS_LINES : LACKS_LINES));
    return true;
}

/* One side has a module stripped, and the other has its names. */
static bool is_named_on_one_side(const struct module_facts *module)
{
    for (unsigned side = 0; side < 2; side++)
        if (4 * module->unnamed[side] > module->frames[side] && module->frames[!side] &&
            !module->unnamed[!side])
            return true;
    return false;
}

static bool has_lines_on_one_side(const struct matching *matching, uint32_t name)
{
    unsigned with = matching->functions[name] / HAS_LINES & 3,
             without = matching->functions[name] / LACKS_LINES;

    return with && (without & ~with);
}

/* Gives the frame its new id. */
static void match_frame(struct matching *matching, size_t id)
{
    struct profile *profile = matching->profile;
    struct frame_facts *facts = &matching->facts[id];
    const struct module_facts *module = module_of(matching, facts);
    size_t size = interned_size(&matching->frames, id) - sizeof facts->origin;
    char text[NAME_MAX + 16];
    union {
        struct named_frame named;
        struct source_frame source;
    } frame;

    memcpy(&frame, interned_bytes(&matching->frames, id), size);
    frame.named.name = facts->name;
    if (module && (is_named_on_one_side(module) ||
                   (module->has_several_builds && facts->origin.is_unnamed))) {
        snprintf(text, sizeof text,
                 is_named_on_one_side(module) ? "[all of %.255s]" : "[unnamed in %.255s]",
                 profile_text(profile, facts->origin.module));
        frame.named.name = intern_text(profile, text);
        facts->is_group = true;
    }
    if (profile->detail == PROFILE_SOURCES) {
        snprintf(text, sizeof text, "%s", basename(profile_text(profile, frame.source.file)));
        frame.source.file = intern_text(profile, text);
    }
    facts->new_id = stackring_profile_intern(profile, &profile->frames, &frame, size);
}

static void match_stack(struct matching *matching, size_t id)
{
    struct profile *profile = matching->profile;
    const uint32_t *frames = interned_bytes(&matching->stacks, id);
    size_t depth = interned_size(&matching->stacks, id) / sizeof *frames, first = depth;
    const struct frame_facts *outer = NULL; /* the latest that is not inlined */

    profile->scratch.count = 0;
    if (!vector_reserve(&profile->scratch, depth)) {
        profile->out_of_memory = true;
        return;
    }
    for (size_t level = depth; level--;) {
        const struct frame_facts *frame = &matching->facts[frames[level]];
        bool is_repeated = outer && outer->is_group && frame->is_group &&
                           outer->origin.module == frame->origin.module;

        if (!frame->origin.is_inlined)
            outer = frame;
        else if (outer && !outer->is_group && has_lines_on_one_side(matching, outer->name)) {
            matching->folded = outer->name;
            continue;
        }
        if (!is_repeated)
            profile->scratch.items[--first] = frame->new_id;
    }
    matching->new_stacks[id] =
        stackring_profile_intern(profile, &profile->stacks, profile->scratch.items + first,
                                 (depth - first) * sizeof *frames);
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

static bool warn(const struct matching *matching)
{
    const struct profile *profile = matching->profile;
    bool fits =
        !matching->folded ||
        stackring_report_warn(
            matching->report,
            "only one side has the lines of functions such as %.100s, so on both sides "
            "their inlined calls count as part of them; record with --keep-lines before a rebuild",
            profile_text(profile, matching->folded));

    map_for_each (entry, &matching->module_indexes)
        if (is_named_on_one_side(&matching->modules.items[entry->number - 1]))
            fits &= stackring_report_warn(
                matching->report,
                "only one side has the names of %.100s, so it is compared as a whole; give "
                "the other side's debug file with --symbols",
                profile_text(profile, (uint32_t)entry->key));
    return fits;
}

static bool match(struct matching *matching)
{
    struct profile *profile = matching->profile;

    list_frames(matching);
    matching->functions = calloc(profile->strings.entries.count + 1, 1);
    if (!matching->functions)
        return false;
    for (size_t id = 0; id < matching->frames.entries.count; id++)
        if (!note_frame(matching, &matching->facts[id]))
            return false;
    for (size_t id = 0; id < matching->frames.entries.count; id++)
        match_frame(matching, id);
    for (size_t id = 0; id < matching->stacks.entries.count; id++)
        match_stack(matching, id);
    match_rows(profile, &matching->rows, matching->new_stacks, matching->new_rows);
    return !profile->out_of_memory && warn(matching);
}

bool stackring_builds_match(struct stackring_report *report)
{
    struct profile *profile = &report->profile;
    struct matching matching = {
        report,
        profile,
        profile->frames,
        profile->stacks,
        profile->rows,
        calloc(profile->frames.entries.count + 1, sizeof(struct frame_facts)),
        .new_stacks = calloc(profile->stacks.entries.count + 1, sizeof(uint32_t)),
        .new_rows = calloc(profile->rows.entries.count + 1, sizeof(uint32_t)),
    };

    profile->frames = profile->stacks = profile->rows = (struct interner){0};

    bool fits = matching.facts && matching.new_stacks && matching.new_rows && match(&matching);

    /* After a failure its rows are gone, and must not be ranked. */
    if (!fits)
        profile->counts.count = profile->weights.count = 0;
    profile->has_origins = false;
    stackring_interner_free(&matching.frames);
    stackring_interner_free(&matching.stacks);
    stackring_interner_free(&matching.rows);
    stackring_map_free(&matching.module_indexes, NULL);
    vector_free(&matching.modules);
    free(matching.facts);
    free(matching.functions);
    free(matching.new_stacks);
    free(matching.new_rows);
    return fits;
}
