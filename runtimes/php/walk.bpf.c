/* PHP. The frames are those of debug_backtrace(), and one for the script itself. */

#include "bpf/runtime.h"
#include "runtimes/php/layout.h"

struct php_walk {
    uint64_t searched; /* words of thread-local storage, plus one for the hint; or PHP_FOUND */
    uint64_t generator, delegates, delegates_left;
    uint64_t is_group_open; /* until the generators that delegate have been added */
};

#define PHP_FOUND UINT64_MAX

/* Where GCC's builds keep the running instruction: x28 or r15. */
#define PHP_INSTRUCTION_REGISTER (ARCH.has_link_register ? 28 : 15)

/* Where thread-local variables lie, from the thread pointer. */
#define TLS_DIRECTION (ARCH.has_link_register ? 1 : -1)

#define PHP(walk)                                                                                  \
    __attribute__((unused)) struct sr_managed *managed = &(walk)->managed;                         \
    __attribute__((unused)) struct php_walk *own = own_state(walk);                                \
    const struct php_layout *layout = (const void *)(walk)->managed.layout

/*
 * A thread-safe build has a block for each thread, and exports only where in it the globals are. A
 * thread-local variable points to the block, whose third word is the thread: see TSRM.c. Any other
 * build runs on one thread, whose stack has the jump buffer for fatal errors. A library may start
 * more.
 */
GLOBAL int sr_php_find_globals(sr_handle handle)
{
    const uint64_t block_thread = 16, most_words = 512;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PHP(walk);

    uint64_t globals = walk->managed.runtime.root;

    if (layout->is_thread_safe) {
        uint64_t *hint = thread_hint(walk), block = 0;
        uint64_t variable = walk->start.thread_pointer + own->searched * 8 * TLS_DIRECTION;

        if (own->searched++ == 0)
            block = peek(walk, variable = *hint);
        else if (own->searched > most_words || !stack_word(walk, variable, &block))
            return STACKRING_END_COMPLETE;
        if (!block || !is_this_thread(walk, peek(walk, block + block_thread)) ||
            is_this_thread(walk, block))
            return WALK_ON;
        *hint = variable;
        globals = block + peek(walk, walk->managed.runtime.root);
    } else if (!is_on_this_stack(walk, peek(walk, globals + PHP_GLOBALS_BAILOUT) ?: UINT64_MAX)) {
        return STACKRING_END_COMPLETE;
    }
    own->searched = PHP_FOUND;
    managed->cursor = peek(walk, globals + layout->globals_frame);
    return WALK_ON;
}

GLOBAL int sr_php_add_string(sr_handle handle, uint64_t which, uint64_t string)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || !string || add_known_text(walk, which, string))
        return 0;
    PHP(walk);

    read_head(walk, string, layout->text_data);
    add_name(walk, which, string, string + layout->text_data,
             SR_FIELD(uint64_t, managed->head, layout->text_length), 0);
    return 0;
}

/* How the caller brought in code that is outside any function. */
UNWIND_INLINE uint64_t php_inclusion(struct sr_walk *walk, const struct php_layout *layout,
                                     uint64_t caller)
{
    uint64_t function = caller ? peek(walk, caller + layout->frame_function) : 0;

    if (!function || (uint8_t)peek(walk, function + layout->function_type) == layout->internal_type)
        return 0;

    uint64_t instruction = peek(walk, caller + layout->frame_instruction);

    return (uint8_t)peek(walk, instruction + layout->instruction_opcode) == layout->include_opcode
               ? peek_32(walk, instruction + layout->instruction_value)
               : 0;
}

/* Begins a function that is written in PHP, and returns the position of the instruction. */
UNWIND_INLINE uint64_t begin_php_code(struct sr_walk *walk, uint64_t instruction, bool has_name)
{
    PHP(walk);
    const uint8_t *fields = managed->code_object;
    uint64_t start = SR_FIELD(uint64_t, fields, layout->code_instructions);
    uint64_t size =
        (uint64_t)SR_FIELD(uint32_t, fields, layout->code_count) * layout->instruction_size;
    uint64_t running = walk->start.frame.registers.value[PHP_INSTRUCTION_REGISTER];
    uint32_t line = SR_FIELD(uint32_t, fields, layout->code_first_line);

    /* GCC's builds keep the innermost frame's instruction in a register, and seldom store it. */
    if (!walk->managed.list.count && !own->delegates && running - start < size &&
        (running - start) % layout->instruction_size == 0)
        instruction = running;

    bool is_unread = instruction - start < size &&
                     !read_bytes(walk, &line, instruction + layout->instruction_line, sizeof line);

    uint64_t caller = SR_FIELD(uint64_t, frame_fields(walk), layout->frame_previous);

    begin_function(walk, managed->runtime.kind, SR_SHARED, line_block(line),
                   has_name ? 0 : php_inclusion(walk, layout, caller));
    if (!is_unread)
        return line_position(line);
    managed->is_unreadable = true;
    managed->function.numbers[PHP_UNREAD_INSTRUCTION] = instruction;
    return SR_NO_POSITION;
}

/* Leaves a frame in `frame`, or 0 for the engine's own. */
GLOBAL int sr_php_frame(sr_handle handle, uint64_t function, uint64_t instruction)
{
    const uint8_t most_types = 4;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PHP(walk);

    const uint8_t *fields = managed->code_object;

    bool is_whole = read_bytes(walk, managed->code_object, function, layout->code_size);

    /* An internal function is smaller. */
    if (!is_whole && !read_bytes(walk, managed->code_object, function, layout->common_size))
        return STACKRING_END_READ_FAULT;

    uint8_t type = fields[layout->function_type];
    uint64_t name = SR_FIELD(uint64_t, fields, layout->function_name);
    uint64_t class = name ? SR_FIELD(uint64_t, fields, layout->function_class) : 0, file = 0;
    uint64_t position = SR_NO_POSITION;

    managed->frame = 0;
    if (type == 0 || type > most_types)
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (type == layout->internal_type) {
        if (!name)
            return WALK_ON;
        begin_function(walk, managed->runtime.kind, SR_SHARED, 0, 0);
    } else {
        if (!is_whole)
            return STACKRING_END_READ_FAULT;
        position = begin_php_code(walk, instruction, name);
        file = SR_FIELD(uint64_t, fields, layout->code_file);
    }
    class = class ? peek(walk, class + layout->class_name) : 0;
    sr_php_add_string(handle, PHP_NAME, name);
    sr_php_add_string(handle, PHP_CLASS, class);
    sr_php_add_string(handle, PHP_FILE, file);
    managed->frame = sr_frame_at(sr_find_function(handle), position);
    return WALK_ON;
}

/* Reads a frame, and leaves what it stands for in `frame`. */
GLOBAL int sr_php_read_frame(sr_handle handle, uint64_t frame)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PHP(walk);

    if (!read_frame(walk, frame, layout->frame_size))
        return STACKRING_END_READ_FAULT;

    uint64_t function = SR_FIELD(uint64_t, frame_fields(walk), layout->frame_function);
    uint64_t instruction = SR_FIELD(uint64_t, frame_fields(walk), layout->frame_instruction);
    int outcome = WALK_ON;

    if (!function) {
        managed->frame = 0;
    } else if (!recall(walk, function, instruction, &managed->frame)) {
        outcome = sr_php_frame(handle, function, instruction);
        if (walk->managed.list.count)
            remember(walk, function, instruction, managed->frame);
    }
    return outcome;
}

/*
 * Under `yield from`, one frame stands for all generators that wait. They are linked from the
 * outermost inwards, so they are counted first, and then added back to front.
 */
UNWIND_INLINE int follow_delegation(sr_handle handle, struct sr_walk *walk)
{
    PHP(walk);

    struct sr_list *list = &walk->managed.list;
    uint64_t generator = own->generator, inner = peek(walk, generator + layout->generator_parent);

    if (!own->delegates_left) {
        own->generator = inner ?: SR_FIELD(uint64_t, frame_fields(walk), layout->frame_object);
        own->delegates += inner != 0;
        own->delegates_left = inner ? 0 : own->delegates;
        if (!own->delegates)
            own->generator = 0;
        return WALK_ON;
    }

    uint64_t index = list->count + --own->delegates_left;

    if (index < list_room(walk)) {
        int outcome = sr_php_read_frame(handle, peek(walk, generator + layout->generator_frame));

        if (outcome != WALK_ON || !managed->frame)
            return outcome == WALK_ON ? STACKRING_END_BAD_RUNTIME_FRAME : outcome;
        *list_word(walk, index) = managed->frame;
    }
    own->generator = own->delegates_left ? inner : 0;
    if (own->delegates_left)
        return inner ? WALK_ON : STACKRING_END_BAD_RUNTIME_FRAME;
    list->count += (uint32_t)own->delegates;
    own->delegates = 0;
    if (list->count <= list_room(walk))
        return WALK_ON;
    list->count = list_room(walk);
    return STACKRING_END_DEPTH_LIMIT;
}

GLOBAL int sr_php_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    PHP(walk);

    if (own->searched != PHP_FOUND)
        return sr_php_find_globals(handle);
    if (own->generator)
        return follow_delegation(handle, walk);

    uint64_t frame = managed->cursor;

    if (!frame)
        return STACKRING_END_COMPLETE;
    if (is_cycle(managed, frame))
        return STACKRING_END_NO_PROGRESS;

    int outcome = sr_php_read_frame(handle, frame);

    if (outcome != WALK_ON)
        return outcome;

    const uint8_t *fields = frame_fields(walk);
    uint64_t function = SR_FIELD(uint64_t, fields, layout->frame_function);
    uint32_t flags = SR_FIELD(uint32_t, fields, layout->frame_flags);

    managed->cursor = SR_FIELD(uint64_t, fields, layout->frame_previous);
    if (!function && (uint8_t)flags == layout->object_type) {
        own->generator = SR_FIELD(uint64_t, fields, layout->frame_object);
        return WALK_ON;
    }
    if (own->is_group_open)
        sr_end_group(handle, SR_NO_ANCHOR);
    /* The bottom of a fiber. Whoever resumed it comes next, on another native stack. */
    managed->has_switched_stacks |= function && !managed->frame;
    own->is_group_open =
        function && (flags & layout->top_call) &&
        (uint8_t)peek(walk, function + layout->function_type) != layout->internal_type;
    return add_to_list(walk, managed->frame) ? WALK_ON : STACKRING_END_DEPTH_LIMIT;
}

RUNTIME_WALKER(php, sr_php_step, NO_STEP, NO_STEP, NO_STEP)
