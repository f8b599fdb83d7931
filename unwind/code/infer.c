#include "unwind/code/infer.h"

#include "unwind/code/shape.h"

#include <sys/param.h>

/* An instruction that some supposed function reaches. */
struct visit {
    uint32_t offset, function;
    uint8_t length;
    bool follows_syscall;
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
    bool doubts_calls; /* a call that padding follows does not return */
    struct function found;
    struct visit jump;
};

static bool leave_for_known_code(const struct inference *inference, struct attempt *attempt,
                                 const struct visit *from, uint64_t target)
{
    const struct builder *builder = inference->builder;
    size_t rank = vector_rank(inference->known, address, target);
    uint32_t rule = rank ? inference->known->items[rank - 1].rule : RULE_NONE;
    uint8_t kind = builder_summary(builder, rule).kind;
    const union unwind_op *cfa = builder_ops(builder, rule);

    attempt->found.starts_thread |= kind == UNWIND_RULE_ROOT && from->follows_syscall;
    if (kind != UNWIND_RULE_GENERAL || cfa->kind != UNWIND_OP_VALUE || cfa->base != builder->arch.sp)
        return true;
    attempt->found.is_borne_out = true;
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
        struct visit visit = *from;

        visit.offset = offset;
        if (!vector_push(&inference->visits, visit)) {
            inference->builder->out_of_memory = true;
            return false;
        }
        index = inference->visit_at[offset] = (uint32_t)inference->visits.count;
    } else {
        struct visit *visit = &inference->visits.items[index - 1];
        struct shape met = visit->shape;

        if (!stackring_shape_meet(&met, &from->shape))
            return false;
        /* An earlier attempt's visits are settled. */
        if (index <= attempt->first_visit) {
            attempt->found.is_borne_out |= inference->functions.items[visit->function].is_borne_out;
            return true;
        }
        if (met.depth == visit->shape.depth && met.base == visit->shape.base &&
            met.lost == visit->shape.lost)
            return true;
        visit->shape = met;
    }
    inference->builder->out_of_memory |= !vector_push(&inference->work, index - 1);
    return !inference->builder->out_of_memory;
}

static bool follow(struct inference *inference, struct attempt *attempt, uint32_t index)
{
    const struct unwind_arch *arch = inference->code->arch;
    struct visit visit = inference->visits.items[index];
    uint64_t address = inference->start + visit.offset;
    struct instruction instruction = code_decode(inference->code, address);
    uint64_t next = address + instruction.length;

    inference->visits.items[index].length = instruction.length;
    if (instruction.flow == FLOW_INVALID || !stackring_shape_apply(&visit.shape, arch, &instruction))
        return false;
    visit.follows_syscall |= instruction.flow == FLOW_SYSCALL;
    inference->visits.items[index].follows_syscall = visit.follows_syscall;

    switch (instruction.flow) {
    case FLOW_LEAVE:
        attempt->found.is_borne_out = true;
        return visit.shape.depth == stackring_shape_at_entry(arch).depth + instruction.left_on_stack;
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
    function->is_borne_out |= attempt.found.is_borne_out;
    function->starts_thread |= attempt.found.starts_thread;
    if (attempt.jump.length)
        inference->jump = attempt.jump;
    return true;
}

static void suppose(struct inference *inference, uint64_t address)
{
    struct visit entry = {.function = (uint32_t)inference->functions.count,
                          .shape = stackring_shape_at_entry(inference->code->arch)};

    if (!vector_push(&inference->functions, (struct function){0})) {
        inference->builder->out_of_memory = true;
        return;
    }
    if (!explore(inference, address, &entry, false) &&
        !(inference->jump.length && explore(inference, address, &inference->jump, false)))
        explore(inference, address, &entry, true);
}

/* Tries each instruction that follows one which does not fall through, and that none has reached. */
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
        const struct function *function = visit ? &inference->functions.items[visit->function] : NULL;
        uint64_t next = MIN(address + (visit ? visit->length : 1), inference->end);
        size_t rows = builder->rows.count;
        struct draft rule;

        if (visit && function->is_borne_out &&
            stackring_shape_rule(&visit->shape, &builder->arch,
                                 function->starts_thread && visit->follows_syscall, &rule))
            stackring_builder_cover(builder, address, next, stackring_builder_rule(builder, &rule));
        builder->stats.inferred_rows += builder->rows.count > rows;
        address = next;
    }
}

void stackring_infer(struct builder *builder, const row_vector *known, const struct code *code,
                     uint64_t start, uint64_t end)
{
    struct inference inference = {builder, known, code, start, end, .steps_left = 4 * (end - start) + 64};

    if (start >= end)
        return;
    inference.visit_at = calloc(end - start, sizeof *inference.visit_at);
    builder->out_of_memory |= !inference.visit_at;
    if (inference.visit_at) {
        sweep(&inference);
        cover(&inference);
    }
    free(inference.visit_at);
    vector_free(&inference.visits);
    vector_free(&inference.functions);
    vector_free(&inference.work);
}
