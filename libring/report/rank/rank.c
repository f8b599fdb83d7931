/*
 * Every ranking is a tree, which may be flat. A stack adds its weight along some paths from the
 * root, and to no node twice, so that recursion counts once.
 */
#include "libring/report/rank/rank.h"
#include "base/minmax.h"

enum {
    MAX_DEPTH = 64
};

/* What tells a node from its siblings. It has no padding. */
struct node_key {
    uint32_t parent; /* + 1 */
    uint32_t name, file, line;
    uint64_t address;
    uint32_t module, build_id;
};

struct node {
    uint32_t parent; /* + 1 */
    uint32_t frame;  /* the first that has come to it */
    uint32_t depth;
    uint32_t last_row;                  /* + 1 */
    uint32_t first_child, next_sibling; /* + 1 */
    uint32_t call;                      /* the string that has most of its own weight, */
    uint64_t call_weight;               /* and how much */
    struct tally sides[2];              /* the baseline first */
};

struct tree {
    const struct stackring_report *report;
    const struct profile *profile;
    struct stackring_ranking_options options;
    bool *is_match; /* by frame: it is of the function that was asked for */
    struct interner keys;
    VECTOR(struct node) nodes;
    struct map calls; /* from a node and a string to a weight, plus one */
    struct tally whole[2];
    struct tally function; /* the one that was asked for */
    uint64_t samples[2];
    struct noise_model noise;
    bool blames_callers, out_of_memory;

    /* The row that is being added. */
    uint32_t row;
    struct blamed_stack stack;
    uint64_t weight;
    double variance;
    bool side;
};

static struct node_key key_of(const struct tree *tree, uint32_t parent,
                              const struct source_frame *frame)
{
    bool has_lines = tree->options.by == STACKRING_RANK_LINES ||
                     tree->options.by == STACKRING_RANK_SOURCE ||
                     (tree->options.by == STACKRING_RANK_CALLERS && frame->line);

    if (tree->options.by == STACKRING_RANK_INSTRUCTIONS)
        return (struct node_key){
            .address = frame->address, .module = frame->module, .build_id = frame->build_id};
    /* Scripts reuse names such as "run" in each file, and native code seldom does. */
    return (struct node_key){parent, frame->name,
                             has_lines || (frame->traits & TRAIT_MANAGED) ? frame->file : 0,
                             has_lines ? frame->line : 0};
}

static void note_call(struct tree *tree, uint32_t id)
{
    struct node *node = &tree->nodes.items[id];
    uint32_t call = source_frame(tree->profile, tree->stack.frames[tree->stack.call])->name;
    uint64_t key = (uint64_t)id << 32 | call;
    uint64_t weight = (map_get_number(&tree->calls, key) ?: 1) - 1 + tree->weight;

    tree->out_of_memory |= !stackring_map_put_number(&tree->calls, key, MAX(weight + 1, 1));
    if (weight > node->call_weight) {
        node->call = call;
        node->call_weight = weight;
    }
}

/*
 * Adds the row to the child of `parent` for a level of its stack, and returns that. Both ids are
 * plus one. A stack must come first to the node that it has its own weight in.
 */
static uint32_t visit(struct tree *tree, uint32_t parent, size_t level, bool is_own)
{
    uint32_t frame = tree->stack.frames[level];
    struct node_key key = key_of(tree, parent, source_frame(tree->profile, frame));
    int id = vector_reserve(&tree->nodes, 1) ? stackring_intern(&tree->keys, &key, sizeof key) : -1;

    if (id < 0) {
        tree->out_of_memory = true;
        return 0;
    }
    if ((size_t)id == tree->nodes.count)
        tree->nodes.items[tree->nodes.count++] =
            (struct node){parent, frame, parent ? tree->nodes.items[parent - 1].depth + 1 : 0};

    struct node *node = &tree->nodes.items[id];
    struct tally *tally = &node->sides[tree->side];

    if (node->last_row == tree->row + 1)
        return (uint32_t)id + 1;
    node->last_row = tree->row + 1;
    tally->total += tree->weight;
    tally->total_variance += tree->variance;
    if (is_own) {
        tally->self += tree->weight;
        tally->self_variance += tree->variance;
    }
    if (is_own && tree->side && tree->stack.call != tree->stack.level)
        note_call(tree, (uint32_t)id);
    return (uint32_t)id + 1;
}

static uint64_t traits_at(const struct tree *tree, size_t level)
{
    return source_frame(tree->profile, tree->stack.frames[level])->traits;
}

/* The innermost level that shares its instruction with this one. */
static size_t innermost_inlined(const struct tree *tree, size_t level)
{
    for (size_t most = MAX_DEPTH; most && level && (traits_at(tree, level - 1) & TRAIT_INLINED);
         most--)
        level--;
    return level;
}

/* Adds the paths that start at a level which has the function that was asked for. */
static void add_around(struct tree *tree, size_t level)
{
    size_t blamed = tree->stack.level, inner = innermost_inlined(tree, level);
    size_t most = MIN(tree->options.depth ?: 1, MAX_DEPTH);
    bool is_own = inner <= blamed && blamed <= level;
    uint32_t node = 0;

    switch (tree->options.by) {
    case STACKRING_RANK_CALLERS:
        /* A function that calls itself is listed once among its callers, with nothing above. */
        for (size_t at = level + 1; at < tree->stack.depth && most--; at++) {
            node = visit(tree, node, at, level == blamed);
            most = tree->is_match[tree->stack.frames[at]] ? 0 : most;
        }
        break;
    case STACKRING_RANK_CALLEES:
        for (size_t at = level; at-- > tree->stack.call && most--;) {
            node = visit(tree, node, at, at == blamed);
            most = tree->is_match[tree->stack.frames[at]] ? 0 : most;
        }
        break;
    case STACKRING_RANK_SOURCE:
        for (size_t at = level + 1; at-- > inner;)
            node = visit(tree, node, at, is_own);
        break;
    default:
        visit(tree, 0, level, is_own);
    }
}

static void add_row(struct tree *tree, uint32_t row)
{
    const struct profile_context *context = profile_context(tree->profile, row);
    bool is_counted = false;

    tree->row = row;
    tree->stack = stackring_blame(tree->profile, row);
    tree->weight = tree->profile->weights.items[row];
    tree->variance = stackring_row_variance(tree->profile, row);
    tree->side = !context->is_baseline;
    tree->samples[tree->side] += tree->profile->counts.items[row];
    tree->whole[tree->side].total += tree->weight;
    tree->whole[tree->side].total_variance += tree->variance;
    tree->blames_callers |= context->cause != CAUSE_LEAF;
    if (!tree->is_match)
        visit(tree, 0, tree->stack.level, true);
    for (size_t level = 0; level < tree->stack.depth; level++) {
        if (!tree->is_match && (level == tree->stack.call || level >= tree->stack.level)) {
            visit(tree, 0, level, false);
        } else if (tree->is_match && tree->is_match[tree->stack.frames[level]]) {
            add_around(tree, level);
            is_counted = true;
        }
    }
    if (is_counted && tree->side) {
        tree->function.total += tree->weight;
        tree->function.self +=
            tree->is_match[tree->stack.frames[tree->stack.level]] ? tree->weight : 0;
    }
}

static int compare_nodes(const void *left, const void *right, void *context)
{
    const struct tree *tree = context;
    uint32_t ids[] = {*(const uint32_t *)left, *(const uint32_t *)right};
    const struct node *a = &tree->nodes.items[ids[0]], *b = &tree->nodes.items[ids[1]];
    const struct source_frame *first = source_frame(tree->profile, a->frame);
    const struct source_frame *second = source_frame(tree->profile, b->frame);

    switch (tree->options.by) {
    case STACKRING_RANK_SOURCE:
        return COMPARE(first->name, second->name) ?: COMPARE(first->file, second->file) ?: COMPARE(first->line, second->line);
    case STACKRING_RANK_INSTRUCTIONS:
        return COMPARE(first->module, second->module) ?: COMPARE(first->build_id, second->build_id) ?: COMPARE(first->address, second->address);
    case STACKRING_RANK_FUNCTIONS:
    case STACKRING_RANK_LINES:
        if (a->sides[1].self != b->sides[1].self)
            return COMPARE(b->sides[1].self, a->sides[1].self);
        /* fall through */
    default:
        return COMPARE(b->sides[1].total, a->sides[1].total) ?: COMPARE(ids[0], ids[1]);
    }
}

static struct stackring_change change_of(const struct tree *tree, const struct tally sides[2],
                                         bool is_own)
{
    struct pair_of_weights part, whole;

    if (!tree->report->has_baseline)
        return (struct stackring_change){0};
    for (int side = 0; side < 2; side++) {
        part.weight[side] = (double)(is_own ? sides[side].self : sides[side].total);
        part.variance[side] = is_own ? sides[side].self_variance : sides[side].total_variance;
        whole.weight[side] = (double)tree->whole[side].total;
        whole.variance[side] = tree->whole[side].total_variance;
    }
    return stackring_judge_change(&tree->noise, part, whole);
}

static const char *text_of(const struct tree *tree, uint32_t string)
{
    return string ? profile_text(tree->profile, string) : NULL;
}

static struct stackring_rank describe(const struct tree *tree, const struct node *node)
{
    const struct source_frame *frame = source_frame(tree->profile, node->frame);
    struct node_key key = key_of(tree, 0, frame);

    return (struct stackring_rank){
        .function = profile_text(tree->profile, frame->name),
        .module = text_of(tree, frame->module),
        .build_id = text_of(tree, frame->build_id),
        .file = text_of(tree, key.file),
        .line = key.line,
        .start_line = frame->start_line,
        .address = key.address,
        .depth = node->depth,
        .is_named = !(frame->traits & TRAIT_UNNAMED),
        .self = node->sides[1].self,
        .total = node->sides[1].total,
        .call = text_of(tree, node->call),
        .call_weight = node->call_weight,
        .baseline_self = node->sides[0].self,
        .baseline_total = node->sides[0].total,
        .self_change = change_of(tree, node->sides, true),
        .total_change = change_of(tree, node->sides, false),
    };
}

/* It recurses no deeper than the tree, which is at most MAX_DEPTH. */
static void list_siblings(const struct tree *tree, uint32_t first, struct ranking *ranking)
{
    for (uint32_t id = first; id; id = tree->nodes.items[id - 1].next_sibling) {
        ranking->ranks.items[ranking->ranks.count++] = describe(tree, &tree->nodes.items[id - 1]);
        list_siblings(tree, tree->nodes.items[id - 1].first_child, ranking);
    }
}

/* Lists each node before its children, and siblings in their order. */
static bool list_nodes(struct tree *tree, struct ranking *ranking)
{
    uint32_t *order = calloc(tree->nodes.count + 1, sizeof *order), first = 0;

    if (!order || !vector_reserve(&ranking->ranks, tree->nodes.count)) {
        free(order);
        return false;
    }
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        order[id] = id;
    qsort_r(order, tree->nodes.count, sizeof *order, compare_nodes, tree);
    for (size_t i = tree->nodes.count; i--;) {
        struct node *node = &tree->nodes.items[order[i]];
        uint32_t *list = node->parent ? &tree->nodes.items[node->parent - 1].first_child : &first;

        node->next_sibling = *list;
        *list = order[i] + 1;
    }
    free(order);
    list_siblings(tree, first, ranking);
    return true;
}

static int check_options(const struct stackring_report *report,
                         const struct stackring_ranking_options *options,
                         struct stackring_error *error)
{
    bool is_flat = options->by == STACKRING_RANK_FUNCTIONS || options->by == STACKRING_RANK_LINES;
    bool needs_lines = options->by == STACKRING_RANK_LINES || options->by == STACKRING_RANK_SOURCE;

    if (options->by > STACKRING_RANK_INSTRUCTIONS)
        return fail(error, EINVAL, "the ranking is newer than this library; upgrade stackring");
    if (report->profile.detail != PROFILE_SOURCES)
        return fail(error, EINVAL, "only a report in the format top can be ranked");
    if ((needs_lines && !report->profile.has_lines) ||
        (options->by == STACKRING_RANK_INSTRUCTIONS && !report->profile.has_addresses))
        return fail(error, EINVAL, "the report has no %s; open it with that flag",
                    needs_lines ? "lines" : "instructions");
    if (is_flat == (options->function != NULL))
        return fail(error, EINVAL, "this ranking %s function", is_flat ? "takes no" : "needs a");
    return 0;
}

static int fill(struct tree *tree, struct ranking *ranking, struct stackring_error *error)
{
    const struct profile *profile = tree->profile;
    const struct profile_event *event = &profile->events.items[tree->options.event];
    struct stackring_ranking *public = &ranking->public;

    *public = (struct stackring_ranking){profile_text(profile, event->name), event->unit};
    ranking->ranks.count = 0;
    if (tree->options.function) {
        tree->is_match = calloc(profile->frames.entries.count + 1, sizeof *tree->is_match);

        int result = tree->is_match ? stackring_rank_find(profile, tree->options.function,
                                                          tree->is_match, &public->function, error)
                                    : fail_no_memory(error);

        if (result < 0)
            return result;
    }
    tree->noise = stackring_noise_model(tree->report, tree->options.event);
    for (uint32_t row = 0; row < profile->counts.count && !tree->out_of_memory; row++)
        if (profile_context(profile, row)->event == tree->options.event &&
            profile->counts.items[row])
            add_row(tree, row);
    if (tree->out_of_memory || !list_nodes(tree, ranking))
        return fail_no_memory(error);
    public->weight = tree->whole[1].total;
    public->samples = tree->samples[1];
    public->function_self = tree->function.self;
    public->function_total = tree->function.total;
    public->has_overflowed = profile->overflowed;
    public->blames_callers = tree->blames_callers;
    public->is_absolute = tree->noise.is_absolute;
    public->baseline_weight = tree->whole[0].total;
    public->baseline_samples = tree->samples[0];
    public->change = change_of(tree, tree->whole, false);
    return 1;
}

int stackring_report_rank(struct stackring_report *report,
                          const struct stackring_ranking_options *options,
                          const struct stackring_ranking **ranking, struct stackring_error *error)
{
    struct tree tree = {report, &report->profile};
    int result = stackring_options_read(&tree.options, sizeof tree.options, options, error)
                     ?: check_options(report, &tree.options, error);

    if (result == 0 && tree.options.event < report->profile.events.count)
        result = fill(&tree, &report->ranking, error);
    *ranking = result > 0 ? &report->ranking.public : NULL;
    free(tree.is_match);
    stackring_interner_free(&tree.keys);
    stackring_map_free(&tree.calls, NULL);
    vector_free(&tree.nodes);
    return result;
}

const struct stackring_rank *stackring_ranking_row(const struct stackring_ranking *public,
                                                   size_t index)
{
    const struct ranking *ranking = (const void *)public;

    return index < ranking->ranks.count ? &ranking->ranks.items[index] : NULL;
}
