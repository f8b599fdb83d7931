#include "unwind/go/go.h"

#include "base/minmax.h"
#include "unwind/arm64.h"
#include "unwind/code/instruction.h"

enum {
    /* The runtime's FuncID of what a signal handler makes a goroutine seem to have called. */
    ID_ASYNC_PREEMPT = 3,
    LARGEST_ASSEMBLY = 64 << 10,
};

void stackring_go_list(struct builder *builder, uint32_t source, region_vector *regions)
{
    const struct pclntab *table = &builder->input->go;
    struct go_function function;

    for (uint32_t index = 0; index < table->function_count && builder_goes_on(builder); index++) {
        const struct stackring_segment *segment = NULL;

        if (stackring_pclntab_function(table, index, &function))
            segment = stackring_builder_segment(builder, function.start);
        if (!segment || function.end > segment->address + segment->size)
            builder->stats.damaged_entries++;
        else if (!function.depths.failed)
            budget_push(&builder->budget, regions,
                        (struct region){function.start, function.end, index, source});
    }
}

/* Go keeps none of C's callee-saved registers, apart from the frame pointer. */
static void forget_registers(const struct unwind_arch *arch, struct draft *rule)
{
    draft_forget(rule, arch->callee_saved & ~UNWIND_BIT(arch->fp));
}

enum caller {
    CALLER_USUAL,
    CALLER_NONE_IN_CHILD, /* the system call that starts a thread returns 0 to it */
    CALLER_IN_LINK_REGISTER,
};

/* The frame layouts are in the Go compiler's abi-internal.md. */
static uint32_t rule_at_depth(struct builder *builder, int32_t depth, uint8_t flags,
                              enum caller caller)
{
    const struct unwind_arch *arch = &builder->arch;
    int32_t return_slot = arch->has_link_register ? -depth : -8;
    struct draft rule;

    draft_begin(&rule, UNWIND_RULE_GENERAL, flags);
    draft_add(&rule, unwind_op(UNWIND_OP_VALUE, UNWIND_CFA, arch->sp,
                               arch->has_link_register ? depth : depth + 8));
    if (caller == CALLER_NONE_IN_CHILD)
        draft_add(&rule, unwind_op(UNWIND_OP_ROOT_IF_ZERO, UNWIND_CFA, 0, 0));
    /* To fake a call on arm64, the signal handler has pushed the link register: see pushCall(). */
    if (arch->has_link_register && (flags & UNWIND_SIGNAL_FRAME)) {
        if (depth < 0)
            return stackring_builder_plain_rule(builder, UNWIND_RULE_SWITCH);
        draft_add(&rule, unwind_op(UNWIND_OP_VALUE, arch->sp, UNWIND_CFA, 16));
        draft_add(&rule, unwind_op(UNWIND_OP_LOAD, ARM64_LR, UNWIND_CFA, 0));
    }
    if (depth)
        draft_add(&rule, unwind_op(UNWIND_OP_LOAD, arch->fp, UNWIND_CFA, return_slot - 8));
    forget_registers(arch, &rule);
    draft_add(&rule, return_slot && caller != CALLER_IN_LINK_REGISTER
                         ? unwind_op(UNWIND_OP_LOAD, UNWIND_PC, UNWIND_CFA, return_slot)
                         : unwind_op(UNWIND_OP_VALUE, UNWIND_PC, ARM64_LR, 0));
    return stackring_builder_rule(builder, &rule);
}

/* The frame pointer still points into the stack that the function came from. */
static uint32_t rule_across_stacks(struct builder *builder, int32_t depth)
{
    const struct unwind_arch *arch = &builder->arch;
    int32_t to_cfa = arch->has_link_register ? depth + 8 : 16;
    struct draft rule;

    draft_begin(&rule, UNWIND_RULE_GENERAL, UNWIND_SWITCHES_STACK);
    draft_add(&rule, unwind_op(UNWIND_OP_VALUE, UNWIND_CFA, arch->fp, to_cfa));
    draft_add(&rule, unwind_op(UNWIND_OP_LOAD, arch->fp, UNWIND_CFA, -to_cfa));
    forget_registers(arch, &rule);
    draft_add(&rule, unwind_op(UNWIND_OP_LOAD, UNWIND_PC, UNWIND_CFA, 8 - to_cfa));
    return stackring_builder_rule(builder, &rule);
}

/* The goroutine has left its registers in g.sched: see the runtime's gobuf and traceback.go. */
static uint32_t rule_into_goroutine(struct builder *builder, int32_t saved_fp)
{
    const struct unwind_arch *arch = &builder->arch;
    struct draft rule;

    draft_begin(&rule, UNWIND_RULE_GENERAL, UNWIND_ENTERS_GOROUTINE | UNWIND_SWITCHES_STACK);
    draft_add(&rule, unwind_op(UNWIND_OP_LOAD, arch->sp, UNWIND_CFA, GO_SAVED_SP));
    draft_add(&rule, unwind_op(UNWIND_OP_LOAD, UNWIND_PC, UNWIND_CFA, GO_SAVED_SP + 8));
    forget_registers(arch, &rule);
    draft_add(&rule, unwind_op(saved_fp ? UNWIND_OP_LOAD : UNWIND_OP_UNDEFINED, arch->fp,
                               saved_fp ? UNWIND_CFA : 0, saved_fp));
    if (arch->has_link_register && saved_fp)
        draft_add(&rule, unwind_op(UNWIND_OP_LOAD, ARM64_LR, UNWIND_CFA, saved_fp - 8));
    return stackring_builder_rule(builder, &rule);
}

/* What a function that sets the stack pointer is for. */
enum purpose {
    LEAVES_FOR_GOOD,  /* such as mcall and gogo */
    SERVES_GOROUTINE, /* it runs the runtime's code, or C's, on the scheduler's stack */
    STARTS_THREAD,
};

static enum purpose purpose_of(const struct go_function *function)
{
    if (go_function_is(function, "runtime.morestack") ||
        go_function_is(function, "runtime.systemstack") ||
        go_function_is(function, "runtime.asmcgocall"))
        return SERVES_GOROUTINE;
    return go_function_is(function, "runtime.clone") ? STARTS_THREAD : LEAVES_FOR_GOOD;
}

/* How far such a function has got, reading it from the top. */
struct progress {
    enum purpose purpose;
    bool has_switched, has_frame_pointer, has_dropped_it, has_returned;
    bool has_lost_link; /* by a call without a frame, on arm64 */
    bool has_forked;    /* or is just about to */
    int32_t saved_fp;   /* where in the goroutine it has stored the frame pointer, or 0 */
};

static uint32_t rule_while_switching(struct builder *builder, const struct progress *progress,
                                     const struct instruction *next, int32_t depth)
{
    /* In clone, the parent's part comes first. */
    if (progress->purpose == STARTS_THREAD)
        return progress->has_returned
                   ? stackring_builder_plain_rule(builder, UNWIND_RULE_ROOT)
                   : rule_at_depth(builder, depth, 0,
                                   progress->has_forked ? CALLER_NONE_IN_CHILD : CALLER_USUAL);
    if (progress->has_frame_pointer && depth && !progress->has_dropped_it)
        return rule_across_stacks(builder, depth);
    if (progress->has_lost_link && !progress->has_switched)
        return stackring_builder_plain_rule(builder, UNWIND_RULE_SWITCH);
    /* With a frame, a depth of 0 means that it has been taken down again. */
    if (!progress->has_switched || (progress->has_frame_pointer && !depth))
        return rule_at_depth(builder, depth, 0, CALLER_USUAL);
    if (next->flow != FLOW_CALL)
        return stackring_builder_plain_rule(builder, UNWIND_RULE_SWITCH);
    /* Its callee is the first on the scheduler's stack. */
    return progress->purpose == SERVES_GOROUTINE
               ? rule_into_goroutine(builder, progress->saved_fp)
               : stackring_builder_plain_rule(builder, UNWIND_RULE_ROOT);
}

static void note_instruction(struct progress *progress, const struct unwind_arch *arch,
                             const struct instruction *done)
{
    bool is_from_sp = done->move.to != NO_REGISTER && done->move.from == arch->sp;

    progress->has_switched |= (done->written >> arch->sp & 1) && !is_from_sp;
    progress->has_returned |= done->flow == FLOW_LEAVE;
    if (is_from_sp && done->move.to == arch->fp && !progress->has_switched)
        progress->has_frame_pointer = true;
    else if (done->written >> arch->fp & 1)
        progress->has_dropped_it = true;
    if (!instruction_falls_through(done))
        progress->has_dropped_it = false;
    for (int i = 0; i < 2 && !done->transfer.is_load && done->transfer.base != arch->sp; i++)
        if (done->transfer.registers[i] == arch->fp && !progress->saved_fp)
            progress->saved_fp = done->transfer.offset + 8 * i;
}

/* Once such a function has set the stack pointer, the table's depths say nothing. */
static void cover_switching(struct builder *builder, const struct code *code, struct go_range range,
                            struct progress *progress)
{
    for (uint64_t address = range.start; address < range.end && builder_goes_on(builder);) {
        struct instruction next = code_decode(code, address);
        uint64_t end = MIN(address + next.length, range.end);

        progress->has_forked |= next.flow == FLOW_SYSCALL;
        progress->has_lost_link |=
            builder->arch.has_link_register && next.flow == FLOW_CALL && !range.depth;
        builder_cover(builder, address, end,
                      rule_while_switching(builder, progress, &next, range.depth));
        note_instruction(progress, &builder->arch, &next);
        address = end;
    }
}

/* A program starts in these, which jump on to a top frame and are not marked as one themselves. */
static bool is_program_entry(const struct go_function *function)
{
    return (function->flags & GO_ASSEMBLY) &&
           (go_function_is(function, "_rt0_amd64_linux") ||
            go_function_is(function, "_rt0_amd64") ||
            go_function_is(function, "_rt0_arm64_linux") || go_function_is(function, "_rt0_arm64"));
}

/*
 * On arm64, assembly that calls nothing returns through the link register, even if it has a frame.
 * So it may overwrite the copy that its prologue has saved, as chacha8rand.block does.
 */
static bool keeps_link_register(const struct code *code, const struct region *region)
{
    if (!code->arch->has_link_register || region->end - region->start > LARGEST_ASSEMBLY)
        return false;
    for (uint64_t address = region->start; address < region->end; address += 4) {
        struct instruction next = code_decode(code, address);

        if (next.flow == FLOW_CALL || (next.written >> ARM64_LR & 1))
            return false;
    }
    return true;
}

/* The signal handler's entry is marked as a top frame too, but it has a frame and a caller. */
static bool is_root(struct builder *builder, struct go_function function)
{
    struct go_range range = GO_RANGE_BEFORE(&function);

    if (!(function.flags & GO_TOP_FRAME))
        return is_program_entry(&function);
    while (!(function.flags & GO_WRITES_SP) && builder_goes_on(builder) &&
           stackring_pclntab_next_depth(&builder->input->go, &function, &range))
        if (range.depth > (builder->arch.has_link_register ? 64 : 8))
            return false;
    return true;
}

void stackring_go_cover(struct builder *builder, const struct region *region)
{
    const struct pclntab *table = &builder->input->go;
    struct go_function function;
    struct progress progress = {0};
    struct code code = {&builder->arch};
    struct draft unused;

    stackring_pclntab_function(table, region->entry, &function);
    if (function.flags & GO_ASSEMBLY)
        code = stackring_code_read(builder, region->start,
                                   MIN(region->end - region->start, LARGEST_ASSEMBLY));
    /* As a gap, it gets the rule of a signal frame. */
    if (code_match_sigreturn(&code, region->start, &unused))
        return;

    bool is_top = is_root(builder, function);
    bool is_injected =
        function.id == ID_ASYNC_PREEMPT || go_function_is(&function, "runtime.sigpanic");
    uint8_t flags = is_injected                                     ? UNWIND_SIGNAL_FRAME
                    : go_function_is(&function, "runtime.schedule") ? UNWIND_LEAVES_GOROUTINE
                                                                    : 0;

    /* On arm64, only the kernel sets the stack pointer in clone, so it is not marked. */
    bool switches = (function.flags & GO_WRITES_SP) || go_function_is(&function, "runtime.clone");
    enum caller caller = (function.flags & GO_ASSEMBLY) && keeps_link_register(&code, region)
                             ? CALLER_IN_LINK_REGISTER
                             : CALLER_USUAL;

    if (switches)
        progress.purpose = purpose_of(&function);
    for (struct go_range range = GO_RANGE_BEFORE(&function);
         builder_goes_on(builder) && stackring_pclntab_next_depth(table, &function, &range);
         builder->stats.rows++) {
        struct go_range part = {range.start, MIN(range.end, region->end), range.depth};

        if (is_top)
            builder_cover(builder, part.start, part.end,
                          stackring_builder_plain_rule(builder, UNWIND_RULE_ROOT));
        else if (!switches)
            builder_cover(builder, part.start, part.end,
                          rule_at_depth(builder, part.depth, flags, caller));
        else if (part.end - region->start <= LARGEST_ASSEMBLY)
            cover_switching(builder, &code, part, &progress);
    }
}
