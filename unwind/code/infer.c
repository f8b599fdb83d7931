#include "unwind/code/infer.h"

#include "unwind/code/shape.h"

#include <sys/param.h>

/* An instruction that some supposed function reaches. */
struct visit {
    uint32_t offset, function;
    uint8_t length;
    bool follows_syscall, is_call;
    bool leads_to_exit; /* to a return, or other code, that bears its shape out */
    bool is_kept;
    uint32_t successors[2]; /* indexes into the visits, plus one */
    struct shape shape;
};

struct function {
    bool is_borne_out;
    bool starts_thread; /* it makes a system call, and then branches to a root: it is clone */
};

struct inference {
    struct builder *builder;
    const row_vector *known;
    const struct code *code;
    uint64_t start, end;
    uint32_t *visit_at; /* by offset: an index into `visits`, plus one */
    VECTOR(struct visit) visits;
    VECTOR(struct function) functions;
    VECTOR(uint32_t) work;
    size_t steps_left;
    /* The latest computed jump. Code that nothing else reaches may be a case of its switch. */
    struct visit jump;
};

/* One try at following the code from an address. */
struct attempt {
    size_t first_visit;
    uint32_t current;  /* the visit being followed, plus one; 0 before the first */
    bool doubts_calls; /* a call that padding follows does not return */
    struct function found;
    struct visit jump;
};

static void bear_out(struct inference *inference, struct attempt *attempt)
{
    attempt->found.is_borne_out = true;
    if (attempt->current)
        inference->visits.items[attempt->current - 1].leads_to_exit = true;
}

static void link_to(struct inference *inference, const struct attempt *attempt, uint32_t index)
{
    uint32_t *successors =
        attempt->current ? inference->visits.items[attempt->current - 1].successors : NULL;

    if (successors)
        successors[successors[0] && successors[0] != index] = index;
}

static bool leave_for_known_code(struct inference *inference, struct attempt *attempt,
                                 const struct visit *from, uint64_t target)
{
    const struct builder *builder = inference->builder;
    uint32_t rule = rows_find(inference->known, target);
    uint8_t kind = builder_summary(builder, rule).kind;
    const union unwind_op *cfa = builder_ops(builder, rule);

    attempt->found.starts_thread |= kind == UNWIND_RULE_ROOT && from->follows_syscall;
    if (kind != UNWIND_RULE_GENERAL || cfa->kind != UNWIND_OP_VALUE ||
        cfa->base != builder->arch.sp)
        return true;
    bear_out(inference, attempt);
    return cfa->offset == from->shape.depth;
}

/* Takes `from`'s shape to an address. False if that contradicts what is known there. */
static bool flow_to(struct inference *inference, struct attempt *attempt, const struct visit *from,
                    uint64_t target)
{
    if (target < inference->start || target >= inference->end)
        return leave_for_known_code(inference, attempt, from, target);

    uint32_t offset = (uint32_t)(target - inference->start), index = inference->visit_at[offset];

    if (index == 0) {
        struct visit visit = {offset, from->function, .follows_syscall = from->follows_syscall,
                              .shape = from->shape};

        if (!budget_push(&inference->builder->budget, &inference->visits, visit))
            return false;
        index = inference->visit_at[offset] = (uint32_t)inference->visits.count;
        link_to(inference, attempt, index);
    } else {
        struct visit *visit = &inference->visits.items[index - 1];
        struct shape met = visit->shape;

        if (!stackring_shape_meet(&met, &from->shape))
            return false;
        /* An earlier attempt's visits are settled. */
        if (index <= attempt->first_visit) {
            if (inference->functions.items[visit->function].is_borne_out)
                bear_out(inference, attempt);
            return met.lost == visit->shape.lost;
        }
        link_to(inference, attempt, index);
        if (met.depth == visit->shape.depth && met.base == visit->shape.base &&
            met.lost == visit->shape.lost)
            return true;
        visit->shape = met;
    }
    return budget_push(&inference->builder->budget, &inference->work, index - 1);
}

static bool follow(struct inference *inference, struct attempt *attempt, uint32_t index)
{
    const struct unwind_arch *arch = inference->code->arch;
    struct visit visit = inference->visits.items[index];
    uint64_t address = inference->start + visit.offset;
    struct instruction instruction = code_decode(inference->code, address);
    uint64_t next = address + instruction.length;

    attempt->current = index + 1;
    inference->visits.items[index].length = instruction.length;
    inference->visits.items[index].is_call = instruction.flow == FLOW_CALL;
    /* A function sets up a frame before it calls. This is more likely the middle of one. */
    if (instruction.flow == FLOW_CALL && visit.shape.depth == stackring_shape_at_entry(arch).depth)
        return false;
    if (instruction.flow == FLOW_INVALID ||
        !stackring_shape_apply(&visit.shape, arch, &instruction))
        return false;
    visit.follows_syscall |= instruction.flow == FLOW_SYSCALL;
    inference->visits.items[index].follows_syscall = visit.follows_syscall;

    switch (instruction.flow) {
    case FLOW_LEAVE:
        bear_out(inference, attempt);
        return visit.shape.depth ==
               stackring_shape_at_entry(arch).depth + instruction.left_on_stack;
    case FLOW_COMPUTED_JUMP:
        visit.length = instruction.length;
        attempt->jump = visit;
        return true;
    case FLOW_TRAP:
        return true;
    case FLOW_JUMP:
        return flow_to(inference, attempt, &visit, instruction.target);
    case FLOW_BRANCH:
        return flow_to(inference, attempt, &visit, instruction.target) &&
               flow_to(inference, attempt, &visit, next);
    case FLOW_CALL:
        if (next >= inference->end ||
            (attempt->doubts_calls && code_decode(inference->code, next).is_padding))
            return true;
        /* fall through */
    default:
        return flow_to(inference, attempt, &visit, next);
    }
}

static bool spread_exits(struct visit *visits, size_t index)
{
    bool had = visits[index].leads_to_exit;

    for (size_t i = 0; i < ARRAY_SIZE(visits->successors); i++)
        if (visits[index].successors[i])
            visits[index].leads_to_exit |= visits[visits[index].successors[i] - 1].leads_to_exit;
    return visits[index].leads_to_exit != had;
}

/* What follows a call may be the next function, unless it leads to an exit of this one. */
static void drop_what_no_call_returns_to(struct inference *inference, size_t first)
{
    struct visit *visits = inference->visits.items;
    size_t count = inference->visits.count;

    for (int pass = 0, changed = true; changed && pass < 16; pass++) {
        changed = false;
        for (size_t index = count; index-- > first;)
            changed |= spread_exits(visits, index);
    }
    /* A visit comes after the one that first reached it, so one pass finds all that are sure. */
    for (size_t index = first; index < count; index++) {
        struct visit *visit = &visits[index];

        if (index > first && !visit->is_kept && !visit->leads_to_exit) {
            inference->visit_at[visit->offset] = 0;
            continue;
        }
        for (size_t i = 0; i < ARRAY_SIZE(visit->successors) && !visit->is_call; i++)
            if (visit->successors[i])
                visits[visit->successors[i] - 1].is_kept = true;
    }
}

/* Follows the code from `address`, as part of `origin`'s function. On failure nothing remains. */
static bool explore(struct inference *inference, uint64_t address, const struct visit *origin,
                    bool doubts_calls)
{
    struct attempt attempt = {.first_visit = inference->visits.count, .doubts_calls = doubts_calls};
    struct function *function = &inference->functions.items[origin->function];
    bool holds = flow_to(inference, &attempt, origin, address);

    while (holds && inference->work.count) {
        holds = inference->steps_left &&
                follow(inference, &attempt, inference->work.items[--inference->work.count]);
        inference->steps_left -= inference->steps_left != 0;
    }
    /* A case of a switch must earn its place, or any code at all could join a sound function. */
    if (origin == &inference->jump)
        holds = holds && attempt.found.is_borne_out;
    if (!holds) {
        inference->work.count = 0;
        while (inference->visits.count > attempt.first_visit)
            inference->visit_at[inference->visits.items[--inference->visits.count].offset] = 0;
        return false;
    }
    drop_what_no_call_returns_to(inference, attempt.first_visit);
    function->is_borne_out |= attempt.found.is_borne_out;
    function->starts_thread |= attempt.found.starts_thread;
    if (attempt.jump.length && inference->visit_at[attempt.jump.offset])
        inference->jump = attempt.jump;
    return true;
}

static void suppose(struct inference *inference, uint64_t address)
{
    struct visit entry = {.function = (uint32_t)inference->functions.count,
                          .shape = stackring_shape_at_entry(inference->code->arch)};

    if (!budget_push(&inference->builder->budget, &inference->functions, (struct function){0}))
        return;
    if (!explore(inference, address, &entry, false) &&
        !(inference->jump.length && explore(inference, address, &inference->jump, false)))
        explore(inference, address, &entry, true);
}

/* Tries each instruction not yet reached that follows one which may not fall through. */
static void sweep(struct inference *inference)
{
    bool may_start = true;

    for (uint64_t address = inference->start; address < inference->end;) {
        struct instruction instruction = code_decode(inference->code, address);
        bool is_reached = inference->visit_at[address - inference->start];

        if (may_start && !is_reached && !instruction.is_padding)
            suppose(inference, address);
        /* Padding after a call hints that the call does not return. */
        if (!instruction.is_padding || is_reached)
            may_start = !instruction_falls_through(&instruction) || instruction.flow == FLOW_CALL;
        address += instruction.length;
    }
}

static void cover(struct inference *inference)
{
    struct builder *builder = inference->builder;

    for (uint64_t address = inference->start; address < inference->end;) {
        uint32_t index = inference->visit_at[address - inference->start];
        const struct visit *visit = index ? &inference->visits.items[index - 1] : NULL;
        const struct function *function =
            visit ? &inference->functions.items[visit->function] : NULL;
        uint64_t next = MIN(address + (visit ? visit->length : 1), inference->end);
        size_t rows = builder->rows.count;
        struct draft rule;

        if (visit && function->is_borne_out &&
            stackring_shape_rule(&visit->shape, &builder->arch,
                                 function->starts_thread && visit->follows_syscall, &rule))
            builder_cover(builder, address, next, stackring_builder_rule(builder, &rule));
        builder->stats.inferred_rows += builder->rows.count > rows;
        address = next;
    }
}

void stackring_infer(struct builder *builder, const row_vector *known, const struct code *code,
                     uint64_t start, uint64_t end)
{
    struct inference inference = {builder, known, code,
                                  start,   end,   .steps_left = 4 * (end - start) + 64};

    if (start >= end)
        return;
    inference.visit_at = calloc(end - start, sizeof *inference.visit_at);
    if (budget_check(&builder->budget, inference.visit_at)) {
        sweep(&inference);
        cover(&inference);
    }
    free(inference.visit_at);
    budget_free(&builder->budget, &inference.visits);
    budget_free(&builder->budget, &inference.functions);
    budget_free(&builder->budget, &inference.work);
}
