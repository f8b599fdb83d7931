/* Describes HotSpot's functions from the live JVM, whose classes and code may be unloaded
 * meanwhile. */
#include "base/cursor.h"
#include "base/minmax.h"
#include "runtimes/hotspot/jvm.h"

#include <stdio.h>

enum {
    MAX_TABLE = 1 << 20, /* bytes of a method's tables, or of an nmethod's PcDescs */
};

struct line_start {
    uint32_t index, order, line; /* the first is a bytecode's */
};

struct method {
    uint32_t name, file;             /* in the description */
    VECTOR(struct line_start) lines; /* by index */
};

struct describing {
    const struct hotspot_layout *layout;
    const struct hotspot_names *names;
    struct memory *memory;
    struct description *description;
    struct map methods; /* by their addresses */
    struct map scopes;  /* from an offset in an nmethod's scopes to the description's number */
    bool has_failed;
};

static uint64_t number_at(struct describing *describing, uint64_t address, size_t size)
{
    return memory_number(describing->memory, address, size);
}

static char *read_symbol(struct describing *describing, uint64_t symbol, char text[SR_MAX_NAME])
{
    const struct hotspot_objects *objects = &describing->layout->objects;
    uint64_t stated = number_at(describing, symbol + objects->symbol_length, 2);
    size_t length = MIN(stated, SR_MAX_NAME - 1);

    describing->has_failed |=
        !length || !memory_read(describing->memory, symbol + objects->symbol_text, text, length);
    text[length] = '\0';
    return text;
}

/* As Class.getName() has it. A hidden class's address follows a plus in its symbol. */
static char *as_class_name(char *text)
{
    for (char *at = text; *at; at++) {
        if (*at == '/')
            *at = '.';
        else if (strncmp(at, "+0x", 3) == 0)
            *at = '/';
    }
    return text;
}

/* UNSIGNED5. From JDK 20, no byte of it is zero. */
static uint32_t read_compressed(const struct describing *describing, struct cursor *cursor)
{
    const unsigned low_values = 192;
    uint32_t sum = 0;

    for (unsigned shift = 0, byte = low_values; shift <= 24 && byte >= low_values; shift += 6) {
        byte = cursor_byte(cursor);
        sum += (byte - (describing->names->version >= 20)) << shift;
    }
    return sum;
}

static uint32_t read_signed(const struct describing *describing, struct cursor *cursor)
{
    uint32_t value = read_compressed(describing, cursor);

    return value >> 1 ^ -(value & 1);
}

static int by_index(const void *left, const void *right)
{
    const struct line_start *a = left, *b = right;

    return a->index != b->index ? COMPARE(a->index, b->index) : COMPARE(a->order, b->order);
}

/* The table follows the bytecodes, in steps of index and line. It need not be in order. */
static void read_lines(struct describing *describing, uint64_t constants, struct method *method)
{
    const struct hotspot_layout *layout = describing->layout;
    const uint8_t has_lines = 1, long_step = 0xff;
    uint64_t start =
        layout->constants_size + number_at(describing, constants + layout->constants_code_size, 2);
    uint64_t size = 8 * number_at(describing, constants + layout->constants_length, 4) - start;
    void *table =
        size < MAX_TABLE &&
                (number_at(describing, constants + describing->names->constants_flags, 1) &
                 has_lines)
            ? malloc(size + 1)
            : NULL;
    bool is_read = table && memory_read(describing->memory, constants + start, table, size);
    struct cursor cursor = cursor_over(table, is_read ? size : 0);
    struct line_start next = {0};

    for (uint8_t step; (step = cursor_byte(&cursor)); next.order++) {
        next.index += step == long_step ? read_signed(describing, &cursor) : step >> 3;
        next.line += step == long_step ? read_signed(describing, &cursor) : step & 7;
        describing->has_failed |= !vector_push(&method->lines, next);
    }
    vector_sort(&method->lines, by_index);
    free(table);
}

/* As Method::line_number_from_bci(): the first line that starts there, or else the last before. */
static uint32_t line_of(const struct method *method, uint32_t index)
{
    size_t before = index ? vector_rank(&method->lines, index, index - 1) : 0;

    if (before < method->lines.count && method->lines.items[before].index == index)
        return method->lines.items[before].line;
    return before ? method->lines.items[before - 1].line : 0;
}

static void free_method(void *method)
{
    if (method)
        vector_free(&((struct method *)method)->lines);
    free(method);
}

static uint32_t add_name(struct describing *describing, char *class, const char *name)
{
    char whole[2 * SR_MAX_NAME];

    snprintf(whole, sizeof whole, "%s.%s", as_class_name(class), name);
    return stackring_description_text(describing->description, whole);
}

/* NULL on failure. An nmethod has many scopes in each of its methods, so each is read once. */
static const struct method *method_at(struct describing *describing, uint64_t address)
{
    const struct hotspot_layout *layout = describing->layout;
    const struct hotspot_names *names = describing->names;
    struct method *method = map_get(&describing->methods, address);

    if (method || describing->has_failed)
        return method;
    method = calloc(1, sizeof *method);
    if (!method || !map_put(&describing->methods, address, method)) {
        free(method);
        describing->has_failed = true;
        return NULL;
    }

    uint64_t constants = number_at(describing, address + layout->method_constants, 8);
    uint64_t pool = number_at(describing, constants + layout->constants_pool, 8);
    uint64_t class = number_at(describing, pool + layout->pool_holder, 8),
             entries = pool + layout->pool_size;
    uint64_t source =
        number_at(describing, (names->is_source_in_pool ? pool : class) + names->source_file, 2);
    uint64_t own = number_at(describing, constants + layout->constants_name, 2);
    char class_name[SR_MAX_NAME], text[SR_MAX_NAME];

    read_symbol(describing, number_at(describing, class + layout->objects.class_name, 8),
                class_name);
    method->name =
        add_name(describing, class_name,
                 read_symbol(describing, number_at(describing, entries + 8 * own, 8), text));
    if (source)
        method->file = stackring_description_text(
            describing->description,
            read_symbol(describing, number_at(describing, entries + 8 * source, 8), text));
    read_lines(describing, constants, method);
    return method;
}

/* Begins the description as that of a method. An unknown position is at its first bytecode. */
static void begin(struct describing *describing, const struct method *method)
{
    struct description *description = describing->description;
    char name[SR_MAX_NAME], file[SR_MAX_NAME];

    snprintf(name, sizeof name, "%s", description_text(description, method->name));
    snprintf(file, sizeof file, "%s", description_text(description, method->file));
    stackring_describe_function(description, name, file, line_of(method, 0));
}

/* If its class has been unloaded by now, only the names that the kernel has sent are known. */
static void describe_method(struct describing *describing, const struct sr_function *function)
{
    struct description *description = describing->description;
    const struct method *method = method_at(describing, function->numbers[HOTSPOT_WHICH]);
    char class[SR_MAX_NAME], name[SR_MAX_NAME];
    bool is_there = !describing->has_failed;

    describing->has_failed =
        !stackring_function_text(function, HOTSPOT_CLASS_NAME, describing->memory, class) ||
        !stackring_function_text(function, HOTSPOT_METHOD_NAME, describing->memory, name) ||
        !*class || !*name;
    if (describing->has_failed)
        return;

    struct method sent = {add_name(describing, class, name)};

    method = is_there && method->name == sent.name ? method : &sent;
    begin(describing, method);
    for (size_t i = 0; i <= method->lines.count; i++) {
        uint32_t start = i < method->lines.count ? method->lines.items[i].index : UINT16_MAX;

        if (start)
            stackring_describe_positions(
                description, start - 1,
                stackring_description_line(description, line_of(method, start - 1)));
        stackring_describe_positions(
            description, start, stackring_description_line(description, line_of(method, start)));
    }
}

/* Where an nmethod keeps what describes its code. */
struct nmethod_data {
    uint64_t pcs, pcs_end, scopes, metadata;
};

static struct nmethod_data find_data(struct describing *describing, uint64_t nmethod)
{
    const struct hotspot_names *names = describing->names;
    uint64_t data =
        names->immutable_data ? number_at(describing, nmethod + names->immutable_data, 8) : nmethod;
    uint64_t metadata =
        names->mutable_data ? number_at(describing, nmethod + names->mutable_data, 8) : nmethod;

    if (names->blob_data)
        metadata += number_at(describing, nmethod + names->blob_data, 4);
    return (struct nmethod_data){
        data + number_at(describing, nmethod + names->pcs, 4),
        data + number_at(describing, nmethod + names->pcs_end, 4),
        names->scopes.is_address ? number_at(describing, nmethod + names->scopes.at, 8)
                                 : data + number_at(describing, nmethod + names->scopes.at, 4),
        metadata +
            number_at(describing, nmethod + names->nmethod_metadata, names->blob_data ? 2 : 4),
    };
}

/* A ScopeDesc has its caller's offset, an index into the metadata, and a bytecode index plus one.
 */
static uint32_t scope_at(struct describing *describing, const struct nmethod_data *data,
                         uint32_t offset)
{
    struct {
        uint32_t offset, metadata, index;
    } unknown[STACKRING_MAX_LINES];
    uint32_t scope = 0;
    size_t count = 0;

    while (offset && !(scope = (uint32_t)map_get_number(&describing->scopes, offset))) {
        uint8_t bytes[16];
        struct cursor cursor = cursor_over(bytes, sizeof bytes);

        describing->has_failed |=
            count == ARRAY_SIZE(unknown) ||
            !memory_read_part(describing->memory, data->scopes + offset, bytes, sizeof bytes);
        if (describing->has_failed)
            return 0;
        unknown[count].offset = offset;
        offset = read_compressed(describing, &cursor);
        unknown[count].metadata = read_compressed(describing, &cursor);
        unknown[count++].index = read_compressed(describing, &cursor);
    }
    while (count--) {
        const struct method *method = method_at(
            describing,
            number_at(describing, data->metadata + 8 * (unknown[count].metadata - 1ULL), 8));

        if (!method)
            return 0;
        scope = stackring_description_scope(
            describing->description,
            (struct stackring_scope){scope ? method->name : 0, method->file,
                                     line_of(method, MAX(unknown[count].index, 1) - 1), scope});
        describing->has_failed |=
            !scope || !stackring_map_put_number(&describing->scopes, unknown[count].offset, scope);
    }
    return scope;
}

/*
 * A position has the scope of the first PcDesc at or after it. Without DebugNonSafepoints, a PcDesc
 * says nothing of the instructions before its own.
 */
static void describe_compiled(struct describing *describing, uint64_t nmethod, uint64_t compile_id)
{
    const struct hotspot_names *names = describing->names;
    const struct method *method =
        method_at(describing, number_at(describing, nmethod + names->nmethod_method, 8));
    struct nmethod_data data = find_data(describing, nmethod);

    describing->has_failed |= data.pcs_end - data.pcs > MAX_TABLE;
    if (describing->has_failed)
        return;
    begin(describing, method);
    describing->description->flags =
        names->describes_all_code ? 0 : STACKRING_LINE_TABLE_APPROXIMATE;

    uint32_t own = stackring_description_line(describing->description, line_of(method, 0));

    for (uint64_t at = 0; at + names->pc_size <= data.pcs_end - data.pcs && !describing->has_failed;
         at += names->pc_size) {
        int32_t offset = (int32_t)number_at(describing, data.pcs + at + names->pc_offset, 4);
        uint32_t scope = (uint32_t)number_at(describing, data.pcs + at + names->pc_scope, 4);

        if (offset >= 0)
            stackring_describe_positions(describing->description, (uint64_t)offset,
                                         scope ? scope_at(describing, &data, scope) : own);
    }
    /* Afterwards, so that all that was read belongs to the code that was sampled. */
    memory_refresh(describing->memory, nmethod + describing->layout->nmethod_id, 4);
    describing->has_failed |=
        number_at(describing, nmethod + describing->layout->nmethod_id, 4) != compile_id;
}

/* As it is written in Java: an array's symbol is a descriptor, such as "[[I". */
static void describe_class(struct describing *describing, const struct sr_function *function)
{
    static const char letters[] = "ZBCSIJFD";
    static const char *const primitives[] = {"boolean", "byte", "char",  "short",
                                             "int",     "long", "float", "double"};
    char text[SR_MAX_NAME], whole[3 * SR_MAX_NAME];

    describing->has_failed =
        !stackring_function_text(function, HOTSPOT_CLASS_NAME, describing->memory, text) || !*text;
    if (describing->has_failed)
        return;

    size_t dimensions = strspn(as_class_name(text), "[");
    const char *element = text + dimensions, *letter = strchr(letters, *element);

    if (dimensions && *element)
        element = letter ? primitives[letter - letters] : element + 1;

    char *end = mempcpy(whole, element, strcspn(element, ";"));

    while (dimensions--)
        end = stpcpy(end, "[]");
    *end = '\0';
    stackring_describe_function(describing->description, whole, "", 0);
}

/* A StubCodeDesc has the next one, a group, a name, in JDK 8 an index, and its code's two ends. */
static uint64_t name_of_stub(struct describing *describing, uint64_t pc)
{
    const size_t most_stubs = 8192, begin = describing->names->version > 8 ? 3 : 4;
    uint64_t words[6] = {
        describing->names->stubs ? number_at(describing, describing->names->stubs, 8) : 0};

    for (size_t i = 0; i < most_stubs && words[0]; i++) {
        memory_read(describing->memory, words[0], words, 8 * (begin + 2));
        if (words[begin] <= pc && pc < words[begin + 1])
            return words[2];
    }
    return 0;
}

static void describe_stub(struct describing *describing, uint64_t pc, uint64_t blob_name)
{
    char name[128];

    memory_text(describing->memory, (pc ? name_of_stub(describing, pc) : 0) ?: blob_name, name,
                sizeof name);
    stackring_describe_function(describing->description, name, "", 0);
    describing->has_failed |= !name[0];
}

bool stackring_hotspot_describe(const struct attached_runtime *runtime,
                                const struct sr_function *function, struct memory *memory,
                                struct description *description)
{
    struct describing describing = {hotspot_layout_of(runtime), runtime->own, memory, description};
    uint64_t what = function->numbers[HOTSPOT_WHAT], which = function->numbers[HOTSPOT_WHICH];

    if (!runtime->shared.code.size)
        return false;
    if ((uint32_t)what == HOTSPOT_COMPILED)
        describe_compiled(&describing, function->numbers[HOTSPOT_NMETHOD], which);
    else if ((uint32_t)what == HOTSPOT_STUB)
        describe_stub(&describing, what >> 32 ? runtime->shared.code.start + (what >> 32) : 0,
                      which);
    else if ((uint32_t)what == HOTSPOT_ALLOCATED)
        describe_class(&describing, function);
    else
        describe_method(&describing, function);
    stackring_map_free(&describing.methods, free_method);
    stackring_map_free(&describing.scopes, NULL);
    return !describing.has_failed;
}
