/*
 * Ruby. The frames are those of caller_locations. Each fiber has an array of control frames,
 * innermost first. A frame's environment, or one that encloses it, has the entry of its method: see
 * vm_core.h.
 *
 * Native code runs Ruby code in a new call of rb_vm_exec(), and flags the frame at which that call
 * finishes. That is where one group of frames ends. YJIT's code keeps the control frames up to
 * date.
 */
#include "runtimes/ruby/context.h"
#include "runtimes/ruby/lines.h"
#include "runtimes/ruby/names.h"

/* An environment's address is that of its flags. These two words come before. */
struct environment {
    uint64_t entry, outer, flags;
};

/* Environments lie on the fiber's stack of values, so most are in the block that was read last. */
UNWIND_INLINE bool read_environment(struct sr_walk *walk, uint64_t address, bool may_move_block,
                                    struct environment *into)
{
    struct sr_managed *managed = &walk->managed;
    uint64_t start = address - 16, offset = start - managed->block_start;

    if (may_move_block && !read_frame(walk, start, sizeof *into))
        return false;
    if (may_move_block)
        offset = managed->frame_offset;
    else if (offset >= managed->block_size || offset + sizeof *into > managed->block_size)
        return read_bytes(walk, into, start, sizeof *into);

    const uint8_t *words = managed->frame_block + offset % SR_FRAME_BLOCK;

    *into = (struct environment){SR_FIELD(uint64_t, words, 0), SR_FIELD(uint64_t, words, 8),
                                 SR_FIELD(uint64_t, words, 16)};
    return true;
}

/*
 * If a value is a method's entry, or holds one, this reads that and returns a number that is the
 * method's alone: its definition has a serial number. Otherwise it returns 0.
 */
GLOBAL uint64_t sr_ruby_read_method(sr_handle handle, uint64_t value)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    RUBY(walk);

    const uint8_t *fields = managed->large_object;
    uint32_t type = layout->special_variables;

    for (int i = 0; i < 2 && type == layout->special_variables && is_address(value); i++) {
        read_bytes(walk, managed->large_object, value, layout->entry_size);
        type = SR_FIELD(uint32_t, fields, 0) & layout->internal_mask;
        value = SR_FIELD(uint64_t, fields, layout->variables_entry);
    }
    if (type != layout->method_entry)
        return 0;
    own->owner = SR_FIELD(uint64_t, fields, layout->entry_owner);
    read_bytes(walk, managed->large_object, SR_FIELD(uint64_t, fields, layout->entry_definition),
               layout->definition_size);
    return sr_mix(own->owner, SR_FIELD(uint64_t, fields, layout->definition_serial)) | 1;
}

/* Looks for the method in `environment`. Returns WALK_ON if the one around that is to be tried
 * next. */
GLOBAL int sr_ruby_try_environment(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    struct environment environment;

    if (!walk)
        return false;
    RUBY(walk);

    if (!read_environment(walk, own->environment, false, &environment))
        return false;
    own->is_in_eval |= (environment.flags & layout->magic_mask) == layout->eval;
    own->environment = environment.outer & ~3ULL;
    if (environment.entry && !recall(walk, environment.entry, 1, &own->method)) {
        own->method = sr_ruby_read_method(handle, environment.entry);
        remember(walk, environment.entry, 1, own->method);
    }
    if (own->method)
        own->entry = environment.entry;
    return own->method || (environment.flags & layout->is_local) ? false : WALK_ON;
}

GLOBAL uint64_t sr_ruby_c_function(sr_handle handle, uint64_t owner, uint64_t id)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    begin_method(walk, owner, 0);
    return sr_ruby_add_string(handle, RUBY_LABEL, string_of_id(walk, id))
               ? sr_frame_at(sr_find_function(handle), SR_NO_POSITION)
               : 0;
}

UNWIND_INLINE bool read_body(struct sr_walk *walk, uint64_t iseq)
{
    RUBY(walk);

    return iseq && read_bytes(walk, managed->code_object, peek(walk, iseq + layout->iseq_body),
                              layout->body_size);
}

GLOBAL uint64_t sr_ruby_code(sr_handle handle, uint64_t owner, uint64_t iseq, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    RUBY(walk);

    if (!read_body(walk, iseq))
        return 0;

    uint64_t path = SR_FIELD(uint64_t, managed->code_object, layout->body_path);
    uint32_t line = line_at(walk, pc);

    /* Evaluated code goes by the name of the code around it. */
    for (int i = 0;
         i < 4 && SR_FIELD(uint32_t, managed->code_object, layout->body_type) == layout->eval_type;
         i++)
        read_body(walk, SR_FIELD(uint64_t, managed->code_object, layout->body_parent));
    begin_method(walk, owner, line);
    /* It may be a pair: the path as it was given, and the real one or nil. */
    if (!sr_ruby_add_string(handle, RUBY_PATH, path) &&
        !sr_ruby_add_string(handle, RUBY_PATH, sr_ruby_item(handle, path, 1)))
        sr_ruby_add_string(handle, RUBY_PATH, sr_ruby_item(handle, path, 0));
    return sr_ruby_add_string(handle, RUBY_LABEL,
                              SR_FIELD(uint64_t, managed->code_object, layout->body_label))
               ? sr_frame_at(sr_find_function(handle), line_position(line))
               : 0;
}

/*
 * A method keeps its code and that of its blocks alive. So the method and a pc tell a frame for as
 * long as the process runs, which spares nearly all reading.
 */
GLOBAL uint64_t sr_ruby_frame(sr_handle handle, uint64_t iseq, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t frame;

    if (!walk)
        return 0;
    RUBY(walk);

    own->method = own->is_in_eval = 0;
    UNTIL_OUTCOME(sr_ruby_try_environment(handle));

    uint64_t method = own->is_in_eval ? 0 : own->method, place = pc ?: iseq;

    if (method ? (frame = recall_in_process(walk, method, place))
               : recall(walk, place, own->method + 2, &frame))
        return frame;
    if (own->method)
        sr_ruby_read_method(handle, own->entry);

    uint64_t owner = own->method ? sr_ruby_owner(handle, own->owner) : 0;

    frame =
        iseq ? sr_ruby_code(handle, owner, iseq, pc)
             : sr_ruby_c_function(handle, owner,
                                  SR_FIELD(uint64_t, managed->large_object, layout->definition_id));
    if (!method)
        remember(walk, place, own->method + 2, frame);
    else if (sr_is_named(frame) && !managed->is_unreadable)
        remember_in_process(walk, method, place, frame);
    return frame;
}

/* Adds the current control frame, which is a function's. */
UNWIND_INLINE int add_frame(struct sr_walk *walk, const struct environment *environment)
{
    RUBY(walk);
    uint64_t iseq = 0, pc = 0, is_compiled = 0, frame;

    if (!(environment->flags & layout->is_c_frame)) {
        stack_word(walk, managed->cursor + layout->frame_iseq, &iseq);
        stack_word(walk, managed->cursor + layout->frame_pc, &pc);
    }
    /* Compiled code stores its pc only before a call. */
    if (managed->cursor == own->first &&
        stack_word(walk, managed->cursor + layout->frame_jit_return, &is_compiled) && is_compiled)
        pc = 0;
    frame = sr_ruby_frame(walk->handle, iseq, pc);
    /* The innermost may be half made. */
    if (!frame)
        return managed->cursor == own->first ? WALK_ON : STACKRING_END_BAD_RUNTIME_FRAME;
    return add_to_list(walk, frame) ? WALK_ON : STACKRING_END_DEPTH_LIMIT;
}

GLOBAL int sr_ruby_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    struct environment environment;
    int outcome = WALK_ON;

    if (!walk)
        return STACKRING_END_READ_FAULT;
    RUBY(walk);

    if (!managed->cursor)
        return sr_ruby_find_context(handle);
    /* The outermost control frame is a dummy, which an exiting Ruby frees and still points to. */
    if (managed->cursor + layout->frame_size >= own->end)
        return STACKRING_END_COMPLETE;
    if (!stack_word(walk, managed->cursor + layout->frame_environment, &own->environment) ||
        !read_environment(walk, own->environment, true, &environment))
        return STACKRING_END_READ_FAULT;

    uint32_t magic = environment.flags & layout->magic_mask;
    bool is_ruby = !(environment.flags & layout->is_c_frame) && magic != layout->dummy;

    if ((is_ruby && !own->is_past_rescue) || magic == layout->c_function)
        outcome = add_frame(walk, &environment);
    own->is_past_rescue = layout->merges_rescues && magic == layout->rescue;
    if (is_ruby && (environment.flags & layout->finishes_loop))
        sr_end_group(handle, SR_NO_ANCHOR);
    managed->cursor += layout->frame_size;
    return outcome;
}

RUNTIME_WALKER(ruby, sr_ruby_step, NO_STEP, NO_STEP, NO_STEP)
