/* Finds the atom table and the lists of modules among the global variables, by their shapes. */
#include "runtimes/beam/emulator.h"

enum {
    MOST_VARIABLES = 1 << 20, /* in bytes; it has about 256 KiB */
    MOST_MODULES = 1 << 20,
    MOST_WORK = 1 << 17, /* in modules that one search looks at */
    WORK_OF_STUBS = 1 << 10,

    /* IndexTable, in index.h, by words from the name of its hash table. */
    TABLE_PAGES = 7,
};

struct variables {
    uint64_t address, *words;
    size_t count;
};

bool stackring_beam_is_named(const struct beam_layout *layout, struct memory *memory, uint64_t term,
                             const char *name)
{
    uint64_t page = is_atom(term) ? memory_word(memory, page_of_atom(layout, term)) : 0;
    uint64_t atom = page ? memory_word(memory, page + offset_in_atom_page(term)) : 0;
    char text[LONGEST_HEAP_BINARY];

    if (!atom || memory_number(memory, atom + ATOM_LENGTH, 2) != strlen(name))
        return false;

    uint64_t at = memory_word(memory, atom + ATOM_NAME);

    return memory_read(memory, layout->are_names_terms ? untagged(at) + HEAP_BINARY_BYTES : at,
                       text, strlen(name)) &&
           memcmp(text, name, strlen(name)) == 0;
}

/* The table has its own name, and its first atom is `false`. */
static bool find_atoms(const struct attached_runtime *runtime, struct memory *memory,
                       const struct variables *variables, struct beam_layout *layout)
{
    const uint64_t *symbols = runtime->file->symbols;
    char name[sizeof "atom_tab" + 1];

    for (const uint64_t *at = variables->words;
         at + TABLE_PAGES < variables->words + variables->count; at++) {
        if (!*at || *at - runtime->bias >= symbols[BEAM_VARIABLES_START] || !at[TABLE_PAGES] ||
            strcmp(memory_text(memory, *at, name, sizeof name), "atom_tab") != 0)
            continue;
        layout->atom_pages = at[TABLE_PAGES];
        for (layout->are_names_terms = 0; layout->are_names_terms <= 1; layout->are_names_terms++)
            if (stackring_beam_is_named(layout, memory, ATOM_TAG, "false"))
                return true;
    }
    return false;
}

/* How many modules a list has, if it is whole. The first is filled before its count is set. */
static uint64_t modules_in(const struct module_list *list)
{
    const uint64_t room_at_start = 128;

    if (!list->ranges || list->ranges % 8 || list->allocated > MOST_MODULES)
        return 0;
    if (!list->count && !list->middle)
        return list->allocated == room_at_start;
    return list->count <= list->allocated &&
                   list->middle - list->ranges < list->count * sizeof(struct module_range)
               ? list->count
               : 0;
}

/* A header starts with the number of functions, and ends in their table. Their code follows. */
static uint16_t find_function_table(struct memory *memory, uint64_t module)
{
    const uint64_t most_between = 128; /* OTP 25 has some jumps there */
    uint64_t words[32];

    if (module % 8 || !memory_read(memory, module, words, sizeof words) || !words[0])
        return 0;
    for (size_t i = MODULE_LINE_TABLE / 8 + 1; i < ARRAY_SIZE(words); i++)
        if (words[i] - (module + 8 * (i + words[0] + 1)) < most_between)
            return (uint16_t)(8 * i);
    return 0;
}

/* The stubs come first in the first block of code, and the oldest module next. */
static enum attach_result find_stubs(struct memory *memory, const struct module_list *list,
                                     struct beam_layout *layout, size_t *work)
{
    const uint64_t least_gap = 8 << 10;
    enum attach_result result = ATTACH_UNCHANGED;

    for (uint64_t i = 0, end = 0; i < modules_in(list); i++) {
        struct module_range range;

        if (++*work > MOST_WORK)
            return ATTACH_REFUSED;
        if (!memory_read(memory, list->ranges + i * sizeof range, &range, sizeof range) ||
            range.start < end || range.start > range.end || !range.start)
            return ATTACH_UNCHANGED;
        if (range.start - end >= least_gap) {
            layout->module_functions = find_function_table(memory, range.start);
            if (!layout->module_functions)
                return ATTACH_UNCHANGED;
            if (stackring_beam_read_stubs(layout, memory, range.start))
                return ATTACH_CHANGED;
            *work += WORK_OF_STUBS;
            result = ATTACH_REFUSED;
        }
        end = range.end;
    }
    return result;
}

/* The list after the active one may be half made. The other two are whole, or not yet used. */
static bool are_module_lists(const struct module_list *lists, uint32_t active)
{
    const struct module_list *next = &lists[(active + 1) % BEAM_MODULE_LISTS];
    const struct module_list *last = &lists[(active + 2) % BEAM_MODULE_LISTS];

    return lists[0].ranges && modules_in(&lists[active]) && next->allocated <= MOST_MODULES &&
           !next->ranges == !next->allocated &&
           (modules_in(last) || !(last->ranges | last->allocated));
}

static enum attach_result find_modules(struct memory *memory, const struct variables *variables,
                                       struct beam_layout *layout)
{
    const size_t words = BEAM_MODULE_LISTS * sizeof(struct module_list) / 8;
    enum attach_result result = ATTACH_UNCHANGED;
    size_t first = 0, work = 0;

    for (; first + words <= variables->count && result == ATTACH_UNCHANGED; first++)
        result = find_stubs(memory, (const void *)(variables->words + first), layout, &work);
    if (result != ATTACH_CHANGED)
        return result;

    uint64_t offset = layout->active_list - variables->address;
    uint32_t active;

    if (offset > 8 * variables->count - sizeof active)
        return ATTACH_REFUSED;
    memcpy(&active, (char *)variables->words + offset, sizeof active);
    /* Any of the three may be the one that has been found. */
    for (size_t i = first > words ? first - words : 0; i < first && active < BEAM_MODULE_LISTS;
         i++) {
        layout->module_lists = variables->address + 8 * i;
        if ((first - 1 - i) % (words / BEAM_MODULE_LISTS) == 0 &&
            are_module_lists((const void *)(variables->words + i), active))
            return ATTACH_CHANGED;
    }
    return ATTACH_UNCHANGED;
}

enum attach_result stackring_beam_learn(const struct attached_runtime *runtime,
                                        struct memory *memory, struct beam_layout *layout)
{
    const uint64_t *symbols = runtime->file->symbols;
    uint64_t start = symbols[BEAM_VARIABLES_START] & ~7ULL,
             size = symbols[BEAM_VARIABLES_END] - start;

    if (size > MOST_VARIABLES)
        return ATTACH_REFUSED;

    struct variables variables = {start + runtime->bias, malloc(size + 1), size / 8};
    enum attach_result result = ATTACH_UNCHANGED;

    if (!variables.words)
        return ATTACH_NO_MEMORY;
    if (memory_read(memory, variables.address, variables.words, size) &&
        find_atoms(runtime, memory, &variables, layout))
        result = find_modules(memory, &variables, layout);
    free(variables.words);
    return result;
}
