#include "unwind/code/infer.h"

#include "base/minmax.h"
#include "unwind/arm64.h"
#include "unwind/code/shape.h"

/* An instruction that some supposed function reaches. */
struct visit {
    uint32_t offset, function;
    uint32_t after_call; /* the offset, plus one, that the latest call on the way here returns to */
    uint8_t length;
    bool follows_syscall, is_call;
    bool is_doubtful; /* the way here is by a call that may never return, or a supposed case */
    bool has_had_frame;
    uint8_t has_left;   /* the function's stack: UNWIND_RULE_SWITCH, UNWIND_RULE_ROOT or 0 */
    bool leads_to_exit; /* to a return, a call or other code that bears its shape out */
    bool is_kept;
    uint32_t successors[2]; /* indexes into the visits, plus one */
    struct shape shape;
};

struct function {
    bool is_borne_out;
    bool starts_thread; /* it makes a system call, and then branches to a root: it is clone */
};

/* What the direct calls in the stretch say of their target. */
enum callee_facts {
    IS_CALLED = 1,
    MAY_NOT_RETURN = 2, /* somewhere, padding or a function's start follows the call */
};

struct inference {
    struct builder *builder;
    const row_vector *known;
    const struct code *code;
    uint64_t start, end;
    uint32_t *visit_at;         /* by offset: an index into `visits`, plus one */
    struct map callees;         /* by address: an enum callee_facts */
    VECTOR(uint32_t) dead_ends; /* of this try: as `after_call`, for the calls that do not return */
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
    uint32_t current; /* the visit being followed, plus one; 0 before the first */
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
        struct visit visit = {offset,
                              from->function,
                              from->after_call,
                              .follows_syscall = from->follows_syscall,
                              .is_doubtful = from->is_doubtful,
                              .has_had_frame = from->has_had_frame,
                              .has_left = from->has_left,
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

/*
 * A function calls with its stack aligned, and on arm64 with its return address saved. Code that is
 * wrongly taken for the start of one does neither.
 */
static bool is_ready_to_call(const struct shape *shape, const struct unwind_arch *arch)
{
    return arch->has_link_register ? shape->saved[ARM64_LR]
                                   : shape->depth != DEPTH_UNKNOWN && shape->depth % 16 == 0;
}

/* A switch of contexts saves all that a call preserves, and then loads the stack pointer. */
static bool switches_context(const struct shape *shape, const struct unwind_arch *arch,
                             const struct instruction *instruction)
{
    uint8_t from = instruction->move.to == arch->sp ? instruction->move.from : NO_REGISTER;

    for (uint32_t left = (uint32_t)arch->callee_saved; left; left &= left - 1)
        if (!shape->saved[__builtin_ctz(left)])
            return false;
    return (instruction->written >> arch->sp & 1) && from != arch->sp &&
           shape->base == NO_REGISTER && (from != NO_REGISTER || instruction->transfer.is_load);
}

/* In musl's clone, the new thread pops what its parent has put on its stack, and has not pushed. */
static bool starts_as_child(const struct visit *visit, const struct unwind_arch *arch,
                            const struct instruction *instruction)
{
    return visit->follows_syscall && !visit->has_had_frame && instruction->transfer.is_load &&
           instruction->move.to == arch->sp && instruction->move.from == arch->sp &&
           instruction->move.addend > 0;
}

/* Padding, a landing pad, or the start of a frame. */
static bool may_start_function(const struct code *code, uint64_t address)
{
    struct instruction first = code_decode(code, address);
    struct cursor bytes = code_at(code, address);

    return first.is_padding || (first.move.to == code->arch->sp && first.move.addend < 0) ||
           cursor_unsigned(&bytes, 4) == 0xfa1e0ff3; /* endbr64 */
}

static void note_callees(struct inference *inference)
{
    struct budget *budget = &inference->builder->budget;

    for (uint64_t address = inference->start; address < inference->end && !budget->failure;) {
        struct instruction next = code_decode(inference->code, address);

        address += next.length;
        /* An indirect call has its own address, or its end, for a target. */
        if (next.flow != FLOW_CALL || address - next.target <= next.length)
            continue;

        uint64_t facts = map_get_number(&inference->callees, next.target) | IS_CALLED |
                         (may_start_function(inference->code, address) ? MAY_NOT_RETURN : 0);

        budget_check(budget, stackring_map_put_number(&inference->callees, next.target, facts));
    }
}

static bool is_dead_end(const struct inference *inference, uint32_t after_call)
{
    vector_for_each (dead_end, &inference->dead_ends)
        if (*dead_end == after_call)
            return true;
    return false;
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
    if (!visit.has_left && switches_context(&visit.shape, arch, &instruction)) {
        visit.has_left = UNWIND_RULE_SWITCH;
    } else if (!visit.has_left && starts_as_child(&visit, arch, &instruction)) {
        visit.has_left = inference->visits.items[index].has_left = UNWIND_RULE_ROOT;
        attempt->found.starts_thread = true;
    }
    if (visit.has_left) {
        bear_out(inference, attempt);
        return instruction.flow != FLOW_NEXT || flow_to(inference, attempt, &visit, next);
    }
    /* A function sets up a frame before it calls. This is more likely the middle of one. */
    if (instruction.flow == FLOW_CALL && visit.shape.depth == stackring_shape_at_entry(arch).depth)
        return false;
    if (instruction.flow == FLOW_INVALID ||
        !stackring_shape_apply(&visit.shape, arch, &instruction))
        return false;
    visit.has_had_frame |= visit.shape.depth != stackring_shape_at_entry(arch).depth;
    visit.follows_syscall |= instruction.flow == FLOW_SYSCALL;
    inference->visits.items[index].follows_syscall = visit.follows_syscall;

    switch (instruction.flow) {
    case FLOW_LEAVE:
        bear_out(inference, attempt);
        return visit.shape.depth ==
               stackring_shape_at_entry(arch).depth + instruction.left_on_stack;
    case FLOW_COMPUTED_JUMP:
        /* It is a tail call if a frame has been taken down, or if it is all that a function does.
         */
        if (visit.shape.depth == stackring_shape_at_entry(arch).depth &&
            (visit.has_had_frame || index == attempt->first_visit))
            bear_out(inference, attempt);
        if (visit.shape.depth == stackring_shape_at_entry(arch).depth && visit.has_had_frame)
            return true;
        /* Its cases are only supposed, so none bears itself out by a mere call. */
        visit.length = instruction.length;
        visit.after_call = 0;
        visit.is_doubtful = true;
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
        visit.is_doubtful |= !is_ready_to_call(&visit.shape, arch);
        if (!visit.is_doubtful)
            bear_out(inference, attempt);
        visit.is_doubtful |=
            (map_get_number(&inference->callees, instruction.target) & MAY_NOT_RETURN) ||
            may_start_function(inference->code, next);
        visit.after_call = (uint32_t)(next - inference->start) + 1;
        if (next >= inference->end || is_dead_end(inference, visit.after_call))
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

/*
 * Follows the code from `address`, as part of `origin`'s function. On failure nothing remains, and
 * `suspect` is the `after_call` of the instruction that did not fit.
 */
static bool try_from(struct inference *inference, uint64_t address, const struct visit *origin,
                     uint32_t *suspect)
{
    struct attempt attempt = {.first_visit = inference->visits.count};
    struct function *function = &inference->functions.items[origin->function];
    bool holds = flow_to(inference, &attempt, origin, address);

    while (holds && inference->work.count) {
        holds = inference->steps_left &&
                follow(inference, &attempt, inference->work.items[--inference->work.count]);
        inference->steps_left -= inference->steps_left != 0;
    }
    *suspect = !holds && attempt.current && inference->steps_left
                   ? inference->visits.items[attempt.current - 1].after_call
                   : 0;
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

/* A contradiction after a call suggests that it never returns, and that other code follows it. */
static bool explore(struct inference *inference, uint64_t address, const struct visit *origin)
{
    const size_t most_dead_ends = 8;
    uint32_t suspect;

    inference->dead_ends.count = 0;
    while (!try_from(inference, address, origin, &suspect))
        if (!suspect || inference->dead_ends.count == most_dead_ends ||
            !budget_push(&inference->builder->budget, &inference->dead_ends, suspect))
            return false;
    return true;
}

/* The function may start with the no-ops from `no_ops` on, as `_init` does on arm64. */
static bool suppose_function(struct inference *inference, uint64_t no_ops, uint64_t address)
{
    struct visit entry = {.function = (uint32_t)inference->functions.count,
                          .shape = stackring_shape_at_entry(inference->code->arch)};
    struct function function = {.is_borne_out = address == inference->builder->input->function ||
                                                map_get_number(&inference->callees, address)};

    if (!budget_push(&inference->builder->budget, &inference->functions, function) ||
        !explore(inference, address, &entry))
        return false;
    if (no_ops < address)
        explore(inference, no_ops, &entry);
    return true;
}

static bool sets_up_frame_pointer(const struct code *code, uint64_t address)
{
    struct shape shape = stackring_shape_at_entry(code->arch);

    for (int i = 0; i < 2; i++) {
        struct instruction next = code_decode(code, address);

        if (!stackring_shape_apply(&shape, code->arch, &next))
            return false;
        address += next.length;
    }
    return shape.base == code->arch->fp && shape.saved[code->arch->fp];
}

/*
 * Parts of a function may not be reached, as when a callee pops its arguments. If it has a frame
 * pointer, that serves them better than to be taken for functions of their own.
 */
struct framed_function {
    bool is_open;
    uint64_t reach; /* its furthest conditional branch. It ends at the first padding after that. */
};

static bool is_inside_framed_function(const struct inference *inference,
                                      struct framed_function *function, uint64_t address,
                                      const struct instruction *instruction)
{
    if (map_get_number(&inference->callees, address) ||
        (instruction->is_padding && address > function->reach))
        *function = (struct framed_function){0};
    if (instruction->flow == FLOW_BRANCH)
        function->reach = MAX(function->reach, instruction->target);
    if (instruction->transfer.registers[0] != inference->code->arch->fp ||
        !sets_up_frame_pointer(inference->code, address))
        return function->is_open;
    function->is_open = true;
    return false;
}

/* Tries each instruction not yet reached that follows one which may not fall through. */
static void sweep(struct inference *inference)
{
    struct framed_function framed = {0};
    bool may_start = true;
    uint64_t no_ops = inference->start; /* where those before `address` start */

    for (uint64_t address = inference->start; address < inference->end;) {
        struct instruction instruction = code_decode(inference->code, address);
        bool is_reached = inference->visit_at[address - inference->start];
        bool is_inside = is_inside_framed_function(inference, &framed, address, &instruction);

        /* The cases of a switch lie before the next function. */
        if (address > inference->start + inference->jump.offset &&
            map_get_number(&inference->callees, address))
            inference->jump.length = 0;
        if (may_start && !is_reached && !instruction.is_padding &&
            (is_inside || !suppose_function(inference, no_ops, address)) && inference->jump.length)
            explore(inference, address, &inference->jump);
        /* Padding after a call hints that the call does not return. */
        if (!instruction.is_padding || is_reached)
            may_start = !instruction_falls_through(&instruction) || instruction.flow == FLOW_CALL;
        address += instruction.length;
        if (!instruction.is_padding || is_reached || !instruction_falls_through(&instruction))
            no_ops = address;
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

        if (visit && visit->has_left)
            builder_cover(builder, address, next,
                          stackring_builder_plain_rule(builder, visit->has_left));
        else if (visit && function->is_borne_out &&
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
        note_callees(&inference);
        sweep(&inference);
        cover(&inference);
    }
    free(inference.visit_at);
    stackring_map_free(&inference.callees, NULL);
    budget_free(&builder->budget, &inference.visits);
    budget_free(&builder->budget, &inference.functions);
    budget_free(&builder->budget, &inference.work);
    budget_free(&builder->budget, &inference.dead_ends);
}
