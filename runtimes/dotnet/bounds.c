/*
 * Reads a method's bounds, which say what IL each stretch of its code is for: see
 * vm/debuginfostore.cpp, and DebugInfo.md among the data contracts.
 */
#include "base/cursor.h"
#include "runtimes/dotnet/clr.h"

enum {
    LARGEST_BOUNDS = 1 << 20,
    MOST_HANDLERS = 1 << 13, /* of a method; those after them have no lines */
    /* IL offsets are stored with this added. Those below it are for no IL, or an edge. */
    IL_BIAS = 3,
    STORED_EPILOGUE = 0,
};

/* Hands out bits, from the low ones of each byte up. */
struct bits {
    struct cursor cursor;
    uint64_t waiting;
    unsigned count;
};

static uint32_t take_bits(struct bits *bits, unsigned count)
{
    for (; bits->count < count; bits->count += 8)
        bits->waiting |= (uint64_t)cursor_byte(&bits->cursor) << bits->count;

    uint32_t taken = (uint32_t)(bits->waiting & ((1ULL << count) - 1));

    bits->waiting >>= count;
    bits->count -= count;
    return taken;
}

/* Each nibble has three bits of the number, from the highest, and a fourth if more follow. */
static uint32_t take_number(struct bits *bits)
{
    uint32_t number = 0, nibble;

    do {
        nibble = take_bits(bits, 4);
        number = number << 3 | nibble % 8;
    } while (nibble >= 8);
    return number;
}

static bool decode(struct bits *bits, bool is_packed, bound_vector *bounds)
{
    uint32_t count = take_number(bits), offset = 0;
    uint32_t offset_bits = is_packed ? take_number(bits) % 32 + 1 : 0;
    uint32_t il_bits = is_packed ? take_number(bits) % 32 + 1 : 0;
    /* Such a bound is for a call instruction alone, and may be in the middle of another's. */
    const uint32_t is_call = is_packed ? 1 : 0x10;

    if (is_packed)
        take_bits(bits, bits->count);
    for (uint32_t i = 0; i < count && !bits->cursor.failed; i++) {
        uint32_t flags = is_packed ? take_bits(bits, 2) : 0;

        offset += is_packed ? take_bits(bits, offset_bits) : take_number(bits);

        uint32_t il = is_packed ? take_bits(bits, il_bits) : take_number(bits);

        flags = is_packed ? flags : take_number(bits);
        /* Code for no IL has the first line, as in a stack trace. An epilogue keeps the last. */
        if (!bits->cursor.failed && !(flags & is_call) && il != STORED_EPILOGUE &&
            !vector_push(bounds, (struct bound){offset, il < IL_BIAS ? 0 : il - IL_BIAS}))
            return false;
    }
    return true;
}

/* The sizes of the bounds and of the variables' locations come first. */
static bool read_bounds(struct memory *memory, uint64_t address, bool is_packed,
                        bound_vector *bounds)
{
    uint8_t head[24];
    struct bits bits = {cursor_over(head, memory_read_part(memory, address, head, sizeof head))};
    uint32_t size = take_number(&bits);

    /* A profiler has rewritten the IL. The bounds for that come before those for the original. */
    if (size == UINT32_MAX) {
        address += take_number(&bits);
        size = take_number(&bits);
    }
    take_number(&bits);
    if (bits.cursor.failed || !size || size > LARGEST_BOUNDS)
        return true;

    uint8_t *bytes = malloc(size);
    bool has_memory = bytes;

    if (bytes && memory_read(memory, address + bits.cursor.at, bytes, size))
        has_memory = decode(&(struct bits){cursor_over(bytes, size)}, is_packed, bounds);
    free(bytes);
    return has_memory;
}

/*
 * A code header starts with a pointer to its debug information. That may begin with what on-stack
 * replacement needs (inc/patchpointinfo.h), and with the methods that have been inlined.
 */
static uint64_t of_compiled(struct memory *memory, uint64_t header, unsigned major)
{
    const uint64_t has_patchpoints = 1, has_inlined = 2;
    /* .NET 10 has put the address of the code before the number of locals. */
    const uint64_t locals_at = major < 10 ? 8 : 16, patchpoints_size = locals_at + 24;
    uint64_t at = memory_word(memory, header);
    uint64_t flags = memory_number(memory, at++, 1);

    if (flags & has_patchpoints)
        at += patchpoints_size + 4 * memory_number(memory, at + locals_at, 4);
    if (flags & has_inlined)
        at += 4 + memory_number(memory, at, 4);
    return at;
}

/* A number of vm/nativeformatreader.h. Its low bits that are set count its further bytes. */
static uint32_t take_unsigned(struct memory *memory, uint64_t *at)
{
    uint64_t bytes = 0;

    memory_read_part(memory, *at, &bytes, 5);

    unsigned size = (unsigned)__builtin_ctzll(~bytes | 16) + 1;

    *at += size;
    return (uint32_t)(size == 5 ? bytes >> 8 : (bytes & ((1ULL << 8 * size) - 1)) >> size);
}

/* A NativeArray of that file has a binary tree for each 16 elements. 0 if it lacks the element. */
static uint64_t element_of(struct memory *memory, uint64_t array, uint32_t index)
{
    const uint32_t block = 16, has_lower = 1, has_upper = 2;
    uint32_t head = take_unsigned(memory, &array), width = 1U << head % 4;

    if (index >= head / 4)
        return 0;

    uint64_t at = array + memory_number(memory, array + (uint64_t)index / block * width, width);

    for (uint32_t bit = block / 2; bit; bit /= 2) {
        uint64_t next = at;
        uint32_t node = take_unsigned(memory, &next);

        if (!(node & (index & bit ? has_upper : has_lower)))
            return node == 4 * (index % block) ? next : 0;
        at = index & bit ? at + node / 4 : next;
    }
    return at;
}

static uint64_t of_precompiled(struct memory *memory, uint64_t section, uint32_t row)
{
    uint64_t element = section ? element_of(memory, section, row) : 0, at = element;
    /* Methods with the same bounds share them. */
    uint32_t back = take_unsigned(memory, &at);

    return back || !element ? element - back : at;
}

/* 0 if the image has none of that type. */
static uint64_t section_of(struct memory *memory, const struct dotnet_layout *layout,
                           union dotnet_numbers numbers, uint32_t type)
{
    uint64_t at = memory_word(memory, numbers.owner + layout->precompiled_header);
    struct precompiled_header header;
    struct precompiled_section section;

    memory_read(memory, at, &header, sizeof header);
    for (size_t i = 0; i < header.section_count && i < MOST_SECTIONS; i++)
        if (memory_read(memory, at + sizeof header + i * sizeof section, &section,
                        sizeof section) &&
            section.type == type)
            return numbers.address + section.offset;
    return 0;
}

/* Where the body or handler ends that holds an offset. `functions` starts with the body. */
static uint32_t end_after(struct memory *memory, uint64_t functions, uint32_t offset)
{
    struct runtime_function body, function;

    memory_read(memory, functions, &body, sizeof body);
    for (size_t i = 0; i <= MOST_HANDLERS; i++)
        if (memory_read(memory, functions + i * sizeof function, &function, sizeof function) &&
            function.end - body.begin > offset)
            return function.end - body.begin;
    return offset;
}

bool stackring_dotnet_bounds(struct memory *memory, const struct dotnet_layout *layout,
                             union dotnet_numbers numbers, bound_vector *bounds)
{
    uint64_t information, functions;

    if (numbers.what == DOTNET_COMPILED) {
        information = of_compiled(memory, numbers.address, layout->major);
        functions = numbers.address + layout->header_functions;
    } else {
        information = of_precompiled(
            memory, section_of(memory, layout, numbers, SECTION_DEBUG_INFO), numbers.row);
        functions = section_of(memory, layout, numbers, SECTION_FUNCTIONS) +
                    numbers.row * sizeof(struct runtime_function);
    }
    if (!read_bounds(memory, information, layout->major >= 10, bounds))
        return false;
    if (!bounds->count)
        return true;

    struct bound end = {end_after(memory, functions, vector_last(bounds)->offset)};

    return vector_push(bounds, end);
}
