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

UNWIND_INLINE bool read_environment(struct sr_walk *walk, uint64_t address,
                                    struct environment *into)
{
    if (!read_frame(walk, address - 16, sizeof *into))
        return false;
    into->entry = SR_FIELD(uint64_t, frame_fields(walk), 0);
    into->outer = SR_FIELD(uint64_t, frame_fields(walk), 8) & ~3ULL;
    into->flags = SR_FIELD(uint64_t, frame_fields(walk), 16);
    return true;
}

/* Whether a value is a method's entry, or holds one. That is then in `large_object`. */
GLOBAL int sr_ruby_read_entry(sr_handle handle, uint64_t value)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    RUBY(walk);

    for (int i = 0; i < 2 && is_address(value); i++) {
        read_bytes(walk, managed->large_object, value, layout->entry_size);

        uint32_t type = SR_FIELD(uint32_t, managed->large_object, 0) & layout->internal_mask;

        if (type != layout->special_variables)
            return type == layout->method_entry;
        value = SR_FIELD(uint64_t, managed->large_object, layout->variables_entry);
    }
    return false;
}

/* The same for an environment. Returns WALK_ON if its outer one is to be tried,. */
GLOBAL int sr_ruby_try_environment(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    struct environment environment;

    if (!walk)
        return false;
    RUBY(walk);

    if (!read_environment(walk, own->environment, &environment))
        return false;
    own->is_in_eval |= (environment.flags & layout->magic_mask) == layout->eval;
    own->environment = environment.outer;
    if (sr_ruby_read_entry(handle, environment.entry))
        return true;
    return environment.flags & layout->is_local ? false : WALK_ON;
}

GLOBAL uint64_t sr_ruby_c_function(sr_handle handle, uint64_t owner, uint64_t id)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;
    begin_method(walk, owner, 0);
    return sr_ruby_add_string(handle, RUBY_LABEL, sr_ruby_string_of_id(handle, id))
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
 * A method's definition has a serial number, and keeps the code of the method and its blocks alive.
 * So that and a pc tell a frame for as long as the process runs, which spares nearly all reading.
 */
GLOBAL uint64_t sr_ruby_frame(sr_handle handle, uint64_t iseq, uint64_t pc)
{
    struct sr_walk *walk = walk_of(handle);
    uint64_t owner = 0, serial = 0, id = 0, frame;

    if (!walk)
        return 0;
    RUBY(walk);

    own->is_in_eval = false;
    if (UNTIL_OUTCOME(sr_ruby_try_environment(handle)) == true) {
        owner = SR_FIELD(uint64_t, managed->large_object, layout->entry_owner);
        read_bytes(walk, managed->large_object,
                   SR_FIELD(uint64_t, managed->large_object, layout->entry_definition),
                   layout->definition_size);
        id = SR_FIELD(uint64_t, managed->large_object, layout->definition_id);
        serial = own->is_in_eval
                     ? 0
                     : SR_FIELD(uint64_t, managed->large_object, layout->definition_serial);
    }

    /* Compaction moves an iseq, but not its code. */
    uint64_t place = sr_mix(sr_mix(owner, pc), pc ? 0 : iseq);

    if (serial && (frame = recall_in_process(walk, serial, place)))
        return frame;
    frame = iseq ? sr_ruby_code(handle, owner, iseq, pc) : sr_ruby_c_function(handle, owner, id);
    if (serial && sr_is_named(frame) && !managed->is_unreadable)
        remember_in_process(walk, serial, place, frame);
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

    uint64_t scope =
        sr_mix(environment->entry, environment->flags & layout->is_local ? 0 : environment->outer);

    if (!recall(walk, scope, pc ?: iseq ?: 1, &frame)) {
        frame = sr_ruby_frame(walk->handle, iseq, pc);
        remember(walk, scope, pc ?: iseq ?: 1, frame);
    }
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
    if (managed->cursor >= own->end)
        return STACKRING_END_COMPLETE;
    if (!stack_word(walk, managed->cursor + layout->frame_environment, &own->environment) ||
        !read_environment(walk, own->environment, &environment))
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

RUNTIME_WALKER(ruby, sr_ruby_step, NO_STEP, NO_STEP)
