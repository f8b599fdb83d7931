/*
 * Perl. The frames are those of `caller`, and one for the program itself. Each call has a context,
 * which holds the sub that is called and the statement that has called it: see cop.h.
 *
 * Native code runs Perl code in a new loop, Perl_runops_standard(), and the context of such a call
 * has no op to return to. That is where one group of frames ends.
 */
#include "runtimes/perl/lines.h"
#include "runtimes/perl/names.h"

/* Where the C library's struct for a thread lies, from the thread pointer. */
#define THREAD_DIRECTION (ARCH.has_link_register ? -1 : 1)

UNWIND_INLINE uint64_t context_at(struct sr_walk *walk, int32_t index)
{
    PERL(walk);

    return own->contexts + (uint64_t)index * layout->context_size;
}

/* Makes a stack current, and returns the index of its last context of any sort. */
GLOBAL int sr_perl_enter_stack(sr_handle handle, uint64_t stack)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return -1;
    PERL(walk);

    const uint8_t *fields = managed->head;
    bool is_read = read_bytes(walk, managed->head, stack, layout->stack_size);
    int32_t top = is_read ? SR_FIELD(int32_t, fields, layout->stack_top) : -1;

    managed->cursor = stack;
    own->contexts = SR_FIELD(uint64_t, fields, layout->stack_contexts);
    own->call = is_read ? SR_FIELD(int32_t, fields, layout->stack_top_call) : -1;
    own->is_sorting = SR_FIELD(int32_t, fields, layout->stack_type) == layout->sort_stack;
    /* Unless a call turns out to be the first context, that is the main program's block. */
    own->is_in_main = top >= 0;
    return top;
}

UNWIND_INLINE int start_at(sr_handle handle, struct sr_walk *walk, uint64_t variables)
{
    PERL(walk);
    int32_t top = sr_perl_enter_stack(handle, peek(walk, variables + (uint64_t)layout->stack));

    own->statement = peek(walk, variables + (uint64_t)layout->statement);
    own->target = peek(walk, variables + (uint64_t)layout->op);
    own->is_leaf = true;
    own->stage = PERL_FINDS_CALL;
    if (top <= own->call)
        return WALK_ON;

    /* A sub that returns stops being a call a little before its caller's statement is current
     * again. */
    uint64_t context = context_at(walk, top);
    uint16_t op = type_of_op(walk, own->target);

    if ((op == layout->leaving_ops[0] || op == layout->leaving_ops[1] ||
         op == layout->leaving_ops[2]) &&
        (peek(walk, context + layout->context_type) & layout->type_mask) == layout->sub_context)
        own->statement = peek(walk, context + layout->context_statement);
    return WALK_ON;
}

/*
 * With threads, the interpreter is the value of the key PL_thr_key. A word of the thread's struct
 * points to the values of all keys: in glibc to pairs of a serial number and a value, in blocks of
 * 32; in musl to the values alone. `way` is twice the index of such a word, plus one for musl.
 */
GLOBAL uint64_t sr_perl_interpreter_by(sr_handle handle, uint64_t way)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t values = 0;

    if (!walk)
        return 0;
    PERL(walk);

    if (!stack_word(walk, walk->start.thread_pointer + way / 2 * 8 * THREAD_DIRECTION, &values) ||
        values < SR_BLOCK)
        return 0;

    uint64_t key = peek_32(walk, managed->runtime.root);
    uint64_t found = peek(walk, values + (way % 2 ? 8 * key : 16 * (key % 32) + 8));

    return found && peek_32(walk, found + (uint64_t)layout->undef + layout->value_flags) ==
                        layout->undef_flags
               ? found
               : 0;
}

GLOBAL int sr_perl_find_interpreter(sr_handle handle)
{
    const uint64_t most_ways = 2 * 256;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PERL(walk);

    uint64_t variables = managed->runtime.root;

    if (layout->is_threaded) {
        uint64_t *hint = thread_hint(walk), way = own->searched++ ?: *hint % most_ways;

        variables = sr_perl_interpreter_by(handle, way);
        if (!variables)
            return own->searched < most_ways ? WALK_ON : STACKRING_END_COMPLETE;
        *hint = way;
    } else {
        /* The thread that runs it has the jump buffer for `die` on its stack. A library may start
         * more. */
        uint64_t jump = peek(walk, variables + (uint64_t)layout->jump);

        if (!is_on_this_stack(walk,
                              jump == variables + (uint64_t)layout->first_jump ? UINT64_MAX : jump))
            return STACKRING_END_COMPLETE;
    }
    return start_at(handle, walk, variables);
}

/* Goes on with the context before the one that was read last. */
UNWIND_INLINE int pass_context(struct sr_walk *walk)
{
    PERL(walk);
    int32_t previous = SR_FIELD(int32_t, frame_fields(walk), layout->context_previous_call);

    if (previous >= own->call)
        return STACKRING_END_NO_PROGRESS;
    own->is_in_main = own->call > 0;
    own->call = previous;
    own->stage = PERL_FINDS_CALL;
    own->has_passed_loop |= !SR_FIELD(uint64_t, frame_fields(walk), layout->context_return);
    return WALK_ON;
}

/* Goes on with its caller. */
UNWIND_INLINE int leave_context(struct sr_walk *walk)
{
    PERL(walk);

    own->statement = SR_FIELD(uint64_t, frame_fields(walk), layout->context_statement);
    own->target = SR_FIELD(uint64_t, frame_fields(walk), layout->context_return);
    own->is_leaf = false;
    return pass_context(walk);
}

/* Until a sub has begun its first statement, its caller's is current. In a recursion, that may be
 * its own. */
UNWIND_INLINE void correct_entry(struct sr_walk *walk, uint64_t sub, uint64_t body)
{
    PERL(walk);
    int32_t previous = SR_FIELD(int32_t, frame_fields(walk), layout->context_previous_call);

    if (own->statement != SR_FIELD(uint64_t, frame_fields(walk), layout->context_statement) ||
        (previous >= 0 && peek(walk, context_at(walk, previous) + layout->context_sub) == sub))
        return;

    uint64_t first = peek(walk, body + layout->sub_start);

    if (type_of_op(walk, first) == layout->statement_op)
        own->statement = first;
}

/* Finds the next frame's context, or that it is the main program's. */
GLOBAL int sr_perl_find_call(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PERL(walk);

    if (own->call < 0) {
        uint64_t previous = peek(walk, managed->cursor + layout->stack_previous);

        if (!previous)
            return own->is_in_main || managed->list.count ? sr_perl_begin_search(handle)
                                                          : STACKRING_END_COMPLETE;
        /* The block of a sort has a loop of its own, but is no call. */
        own->has_passed_loop |= own->is_sorting;
        sr_perl_enter_stack(handle, previous);
        return is_cycle(managed, previous) ? STACKRING_END_NO_PROGRESS : WALK_ON;
    }
    if (!read_frame(walk, context_at(walk, own->call), layout->context_size))
        return STACKRING_END_READ_FAULT;

    uint8_t flags = frame_fields(walk)[layout->context_type], type = flags & layout->type_mask;
    uint64_t sub = SR_FIELD(uint64_t, frame_fields(walk), layout->context_sub);

    if (type != layout->sub_context && type != layout->format_context &&
        type != layout->eval_context)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    /* A block of code in a pattern enters the sub that it is in once more. */
    if (type == layout->sub_context && (flags & layout->is_fake_sub))
        return pass_context(walk);
    if (own->is_leaf && type != layout->eval_context) {
        uint64_t body = body_of_sub(walk, sub);

        /* The innermost context may be half made, or half undone. */
        if (!body)
            return leave_context(walk);
        correct_entry(walk, sub, body);
    }
    return sr_perl_begin_search(handle);
}

UNWIND_INLINE int add_frame(sr_handle handle, struct sr_walk *walk)
{
    PERL(walk);
    uint8_t flags = frame_fields(walk)[layout->context_type];
    bool is_main = own->call < 0, is_eval = (flags & layout->type_mask) == layout->eval_context;
    /*
     * Two sorts of frame have no loop, and go with their callees: the eval that native code puts
     * around a call, and a main program that is being compiled or has ended.
     */
    bool has_loop = is_main ? own->is_in_main
                            : !is_eval || !(flags & layout->is_eval_block) ||
                                  SR_FIELD(uint64_t, frame_fields(walk), layout->context_return);
    uint64_t frame = sr_perl_frame(
        handle, is_main   ? PERL_MAIN
                : is_eval ? PERL_EVAL
                          : SR_FIELD(uint64_t, frame_fields(walk), layout->context_sub));

    if (!frame)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (own->has_passed_loop && has_loop) {
        sr_end_group(handle, SR_NO_ANCHOR);
        own->has_passed_loop = false;
    }
    if (!add_to_list(walk, frame))
        return STACKRING_END_DEPTH_LIMIT;
    return is_main ? STACKRING_END_COMPLETE : leave_context(walk);
}

GLOBAL int sr_perl_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    switch (((struct perl_walk *)own_state(walk))->stage) {
    case PERL_FINDS_INTERPRETER:
        return sr_perl_find_interpreter(handle);
    case PERL_FINDS_CALL:
        return sr_perl_find_call(handle);
    case PERL_FINDS_LINE:
        return sr_perl_search(handle);
    default:
        return add_frame(handle, walk);
    }
}

RUNTIME_WALKER(perl, sr_perl_step, NO_STEP, NO_STEP, NO_STEP)
