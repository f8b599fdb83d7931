#include "runtimes/v8/positions.h"

#include "base/cursor.h"

enum {
    MOST_SAFEPOINTS = 1 << 16,
    KIND_MASK = 15,
};

static int64_t unzigzag(uint64_t bits)
{
    return (int64_t)(bits >> 1 ^ -(bits & 1));
}

/* Each entry has two deltas: see V8's codegen/source-position-table.cc. */
static bool read_table(const struct heap *heap, uint64_t table, position_vector *positions)
{
    byte_vector bytes = {0};
    bool is_read = stackring_v8_bytes(heap, table, heap->layout->array_items, &bytes);
    struct cursor entries = cursor_over(bytes.items, bytes.count);
    uint64_t bits = 0;

    /* The first entry of bytecode is for the function's entry, at -1. */
    for (uint64_t offset = -1ULL; is_read && cursor_has_more(&entries);) {
        uint64_t step = cursor_uleb(&entries);

        /* The lowest bits, or else the sign, say whether a debugger can stop there. */
        offset += heap->layout->has_breakable_positions ? step >> 2 : step >> 1;
        bits += (uint64_t)unzigzag(cursor_uleb(&entries));
        if (offset <= INT32_MAX)
            is_read = vector_push(positions, position_from((uint32_t)offset, bits));
    }
    vector_free(&bytes);
    return is_read;
}

/* An embedder other than Node.js may leave the table to be made when it is needed. */
bool stackring_v8_bytecode_positions(const struct heap *heap, uint64_t bytecode,
                                     position_vector *positions)
{
    uint64_t table = heap_field(heap, bytecode, heap->layout->bytecode_positions);

    return !v8_is_pointer(table) || heap_type(heap, table) == heap->layout->types.oddball ||
           read_table(heap, table, positions);
}

static struct code_position position_at(const position_vector *positions, uint32_t offset)
{
    size_t rank = vector_rank(positions, offset, offset);

    return rank ? positions->items[rank - 1] : (struct code_position){0, -1, -1};
}

/* The first two bytecodes, and the debugger's copies of them, widen the operands of the next. */
static size_t size_of_bytecode(const struct v8_file *file, struct cursor code)
{
    const uint8_t prefixes = 4;
    uint8_t first = cursor_byte(&code);

    return first < prefixes ? 1U + file->bytecode_sizes[1 + first % 2][cursor_byte(&code)]
                            : file->bytecode_sizes[0][first];
}

/* Its table has the size of the code for the prologue, and then for each bytecode. */
bool stackring_v8_baseline_positions(const struct heap *heap, uint64_t code, uint64_t bytecode,
                                     position_vector *positions)
{
    const struct v8_layout *layout = heap->layout;
    position_vector in_bytecode = {0};
    byte_vector table = {0}, instructions = {0};
    bool is_read = stackring_v8_bytecode_positions(heap, bytecode, &in_bytecode) &&
                   stackring_v8_bytes(heap, bytecode, layout->bytecode_start, &instructions) &&
                   stackring_v8_bytes(heap, heap_field(heap, code, layout->code_positions),
                                      layout->array_items, &table);
    struct cursor sizes = cursor_over(table.items, table.count);
    struct cursor next = cursor_over(instructions.items, instructions.count);

    for (uint64_t offset = cursor_uleb(&sizes);
         is_read && offset <= INT32_MAX && cursor_has_more(&sizes); offset += cursor_uleb(&sizes)) {
        struct code_position position = position_at(&in_bytecode, (uint32_t)next.at);

        position.offset = (uint32_t)offset;
        is_read = cursor_take(&next, size_of_bytecode(heap->file, next)) &&
                  vector_push(positions, position);
    }
    vector_free(&in_bytecode);
    vector_free(&table);
    vector_free(&instructions);
    return is_read && next.at == next.end;
}

/*
 * A call in optimized code, and its exit: when the code is deoptimized, the call's return address
 * is changed to that. The exits come last in the code, and are numbered.
 */
struct safepoint {
    uint32_t pc, exit, number;
};

typedef VECTOR(struct safepoint) safepoint_vector;

/* They follow the instructions: see V8's codegen/safepoint-table.h and maglev-safepoint-table.h. */
static bool read_safepoints(const struct heap *heap, uint64_t code, uint64_t stream,
                            uint32_t first_exit, safepoint_vector *safepoints)
{
    const struct v8_layout *layout = heap->layout;
    uint32_t size = (uint32_t)heap_number(heap, code, layout->code_size, 4);
    bool is_maglev =
        (heap_number(heap, code, layout->code_flags, 4) & KIND_MASK) == layout->baseline_kind + 1U;
    uint64_t table = stream - 1 + layout->stream_start + size;
    uint64_t head = memory_number(heap->memory, table + 4ULL * layout->has_slots_in_safepoints, 8);
    uint64_t count = (uint32_t)head, has_exits = head >> 32 & 1;
    size_t registers_size = head >> 33 & 7, pc_size = head >> 36 & 7, number_size = head >> 39 & 7;
    uint64_t entry = table + (is_maglev ? 16 : 8 + 4ULL * layout->has_slots_in_safepoints);

    for (struct safepoint last = {0, first_exit - 1};
         has_exits && count && count <= MOST_SAFEPOINTS;
         count--, entry += 2 * pc_size + number_size + is_maglev + registers_size) {
        struct safepoint next = {
            (uint32_t)memory_number(heap->memory, entry, pc_size),
            (uint32_t)memory_number(heap->memory, entry + pc_size + number_size, pc_size) - 1,
            (uint32_t)memory_number(heap->memory, entry + pc_size, number_size) - 1};

        if (next.pc > last.pc && next.pc <= first_exit && next.exit > last.exit &&
            next.exit < size && !vector_push(safepoints, last = next))
            return false;
    }
    return true;
}

/*
 * The positions of the exits, with their numbers for offsets. The relocation information is written
 * backwards, and has four records in a row for each. A record is a tag, a distance in the code and
 * a number. The tags vary with the version, but follow each other: see V8's codegen/reloc-info.h.
 */
static bool read_exit_positions(const struct heap *heap, uint64_t stream, position_vector *exits)
{
    const uint8_t long_tag = 3, next_tag = 4, relocations = 16;
    byte_vector bytes = {0};
    struct __attribute__((packed)) {
        uint8_t tag, distance;
        int32_t position;
        uint16_t inlining_tag;
        int32_t inlining;
        uint16_t reason_tag;
        uint8_t reason;
        uint16_t number_tag;
        uint32_t number;
    } records;
    bool is_read = stackring_v8_bytes(heap, heap_field(heap, stream, relocations),
                                      heap->layout->array_items, &bytes);

    for (size_t end = bytes.count; is_read && end >= sizeof records; end--) {
        for (size_t i = 0; i < sizeof records; i++)
            ((uint8_t *)&records)[i] = bytes.items[end - 1 - i];
        if (records.tag % next_tag == long_tag && records.inlining_tag == records.tag + next_tag &&
            records.reason_tag == records.tag + 2 * next_tag &&
            records.number_tag == records.tag + 3 * next_tag && records.number == exits->count)
            is_read = vector_push(
                exits, (struct code_position){records.number, records.position, records.inlining});
    }
    vector_free(&bytes);
    return is_read;
}

/* Gives a position to a return address alone. That is looked up one byte back. */
static bool add_return(position_vector *positions, uint32_t address, struct code_position position)
{
    position.offset = address - 1;
    while (positions->count && vector_last(positions)->offset >= position.offset)
        positions->count--;
    return vector_push(positions, position) &&
           vector_push(positions, (struct code_position){address, -1, -1});
}

bool stackring_v8_optimized_positions(const struct heap *heap, uint64_t code,
                                      position_vector *positions, bool *has_only_calls)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t stream = layout->stream_code ? heap_field(heap, code, layout->code_stream) : code;
    int32_t first_exit =
        v8_smi(heap_item(heap, heap_field(heap, code, layout->code_data), layout->deopt_exits));
    position_vector table = {0}, exits = {0};
    safepoint_vector safepoints = {0};
    bool is_read =
        read_table(heap, heap_field(heap, code, layout->code_positions), &table) &&
        (first_exit <= 0 || read_safepoints(heap, code, stream, (uint32_t)first_exit, &safepoints));

    /* Before V8 14, Maglev leaves its table empty. */
    *has_only_calls = is_read && !table.count && layout->stream_code;
    if (*has_only_calls) {
        is_read = read_exit_positions(heap, stream, &exits);
        vector_for_each (call, &safepoints)
            if (call->number < exits.count)
                is_read = is_read && add_return(&table, call->pc, exits.items[call->number]);
    }
    if (first_exit > 0)
        table.count = vector_rank(&table, offset, (uint32_t)first_exit - 1);
    is_read = is_read && vector_append(positions, table.items, table.count) &&
              (first_exit <= 0 ||
               vector_push(positions, (struct code_position){(uint32_t)first_exit, -1, -1}));
    vector_for_each (call, &safepoints)
        is_read = is_read && add_return(positions, call->exit, position_at(&table, call->pc - 1));
    vector_free(&table);
    vector_free(&exits);
    vector_free(&safepoints);
    return is_read;
}
