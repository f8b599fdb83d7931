/* Names V8's functions, and gives each position its line and its inlined calls. */
#include "runtimes/v8/fingerprint.h"
#include "runtimes/v8/positions.h"
#include "runtimes/v8/scripts.h"

#include <stdio.h>

/* A function of a script. */
struct function {
    const struct script *script;
    uint64_t identity;
    uint32_t start; /* its position */
    char name[2 * SR_MAX_NAME];
};

/* What has been worked out for an inlining id. */
struct inlining {
    const struct script *script;
    uint32_t start, name, caller;
};

static uint64_t read_for_heap(void *heap, uint64_t object, uint64_t offset)
{
    return heap_field(heap, object, offset);
}

/*
 * Adds the function to `fingerprint`. Where V8 keeps a SharedFunctionInfo out of reach of the heap,
 * it has a wrapper in its place.
 */
static bool read_function(const struct heap *heap, uint64_t shared, struct function *function,
                          uint32_t *fingerprint)
{
    const struct v8_layout *layout = heap->layout;
    char name[SR_MAX_NAME], inferred[SR_MAX_NAME];

    if (heap_type(heap, shared) != layout->types.shared)
        shared = heap_field(heap, shared, 8);

    uint64_t script = heap_field(heap, shared, layout->shared_script);
    uint64_t scope = heap_field(heap, shared, layout->shared_name);
    uint32_t number = (uint32_t)heap_number(heap, shared, layout->shared_number, 4);

    if (layout->debug_info_script && heap_type(heap, script) == layout->types.debug_info)
        script = heap_field(heap, script, layout->debug_info_script);
    if (heap_type(heap, shared) != layout->types.shared ||
        heap_type(heap, scope) != layout->types.scope)
        return false;
    function->identity =
        v8_identity((uint32_t)v8_smi(heap_field(heap, script, layout->script_id)), number);

    /* The first is the script's top level. */
    struct v8_scope found =
        number ? v8_read_scope(read_for_heap, (void *)heap, layout, scope) : (struct v8_scope){0};
    struct v8_ending ending;
    uint64_t scope_hash = v8_hash_scope(read_for_heap, (void *)heap, layout, scope, &ending);
    uint64_t script_hash = v8_hash_script(read_for_heap, (void *)heap, layout, script, &ending);

    *fingerprint = v8_add_to_fingerprint(*fingerprint, script_hash, scope_hash, number);
    stackring_v8_text(heap, found.name, name);
    stackring_v8_text(heap, found.inferred_name, inferred);
    function->start = found.start;
    function->script = stackring_v8_script(heap, script, script_hash);
    if (!function->script)
        return false;

    const char *class = *name ? stackring_v8_class_at(function->script, function->start) : "";
    bool is_method = *class && strcmp(class, name) != 0;

    snprintf(function->name, sizeof function->name, "%s%s%s", is_method ? class : "",
             is_method ? "." : "",
             *name       ? name
             : *inferred ? inferred
                         : "(anonymous)");
    return true;
}

static uint32_t scope_at(struct description *description, const struct inlining *within,
                         int32_t position)
{
    struct location location =
        stackring_v8_locate(within->script, position < 0 ? within->start : (uint32_t)position);

    return stackring_description_scope(
        description, (struct stackring_scope){
                         within->name, stackring_description_text(description, location.file),
                         location.line, within->caller});
}

/* `inlinings` starts with the function itself. The last position goes on to `size`. */
static void describe_positions(struct description *description, const position_vector *positions,
                               const struct inlining *inlinings, size_t count, uint64_t size)
{
    uint32_t scope = scope_at(description, inlinings, -1);

    vector_for_each (next, positions) {
        size_t index = (size_t)next->inlining + 1;

        if (next->offset)
            stackring_describe_positions(description, next->offset - 1ULL, scope);
        scope = index < count ? scope_at(description, &inlinings[index], next->position)
                              : scope_at(description, inlinings, -1);
    }
    if (size)
        stackring_describe_positions(description, size - 1, scope);
}

static struct inlining begin(struct description *description, const struct function *function)
{
    struct location location = stackring_v8_locate(function->script, function->start);

    stackring_describe_function(description, function->name, location.file, location.line);
    return (struct inlining){function->script, function->start};
}

static bool describe_unoptimized(const struct heap *heap, uint64_t shared, uint64_t identity,
                                 bool is_baseline, struct description *description,
                                 uint32_t *fingerprint)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t code = heap_field(heap, shared, layout->shared_data), bytecode = code;
    bool has_code = heap_type(heap, code) == layout->types.code;
    position_vector positions = {0};
    struct function function;

    if (has_code)
        bytecode = heap_field(heap, code, layout->code_data);
    /* It may be in an InterpreterData. */
    if (heap_type(heap, bytecode) != layout->types.bytecode)
        bytecode = heap_field(heap, bytecode, 8);

    uint64_t size = is_baseline
                        ? heap_number(heap, code, layout->code_size, 4)
                        : (uint32_t)v8_smi(heap_field(heap, bytecode, layout->array_length));
    bool is_read =
        heap_type(heap, bytecode) == layout->types.bytecode &&
        (is_baseline ? has_code && stackring_v8_baseline_positions(heap, code, bytecode, &positions)
                     : stackring_v8_bytecode_positions(heap, bytecode, &positions)) &&
        read_function(heap, shared, &function, fingerprint) && function.identity == identity;

    if (is_read) {
        struct inlining itself = begin(description, &function);

        describe_positions(description, &positions, &itself, 1, size);
    }
    vector_free(&positions);
    return is_read;
}

/* Each entry has the position of a call, which is in an earlier entry, and the callee's literal. */
static bool read_inlinings(const struct heap *heap, uint64_t data, const byte_vector *entries,
                           struct description *description, struct inlining *inlinings,
                           uint32_t *fingerprint)
{
    struct v8_inlining entry;
    uint64_t literals = heap_item(heap, data, heap->layout->deopt_literals);
    struct function function;

    for (size_t i = 0; i < entries->count / sizeof entry; i++) {
        memcpy(&entry, entries->items + i * sizeof entry, sizeof entry);

        struct code_position call = position_from(0, entry.call);
        /* A function that is inlined into itself has no literal. */
        uint64_t shared = entry.literal < 0 ? heap_item(heap, data, heap->layout->deopt_shared)
                                            : heap_item(heap, literals, (uint64_t)entry.literal);

        if ((size_t)call.inlining + 1 > i || !read_function(heap, shared, &function, fingerprint))
            return false;
        inlinings[i + 1] = (struct inlining){
            function.script, function.start, stackring_description_text(description, function.name),
            scope_at(description, &inlinings[call.inlining + 1], call.position)};
    }
    return true;
}

static bool describe_optimized(const struct heap *heap, uint64_t code, uint64_t identity,
                               struct description *description, uint32_t *fingerprint)
{
    const size_t entry_size = sizeof(struct v8_inlining);
    const struct v8_layout *layout = heap->layout;
    uint64_t data = heap_field(heap, code, layout->code_data);
    uint64_t size = heap_number(heap, code, layout->code_size, 4);
    position_vector positions = {0};
    byte_vector entries = {0};
    struct inlining *inlinings = NULL;
    struct function function;
    bool has_only_calls = false;
    bool is_read =
        heap_type(heap, code) == layout->types.code &&
        heap_item(heap, data, layout->deopt_id) == identity &&
        stackring_v8_optimized_positions(heap, code, &positions, &has_only_calls) &&
        stackring_v8_bytes(heap, heap_item(heap, data, layout->deopt_inlinings),
                           layout->array_items, &entries) &&
        entries.count / entry_size <= MOST_INLININGS &&
        read_function(heap, heap_item(heap, data, layout->deopt_shared), &function, fingerprint) &&
        (inlinings = calloc(1 + entries.count / entry_size, sizeof *inlinings));

    if (is_read) {
        *inlinings = begin(description, &function);
        description->flags = has_only_calls ? STACKRING_LINE_TABLE_APPROXIMATE : 0;
        is_read = read_inlinings(heap, data, &entries, description, inlinings, fingerprint);
    }
    if (is_read)
        describe_positions(description, &positions, inlinings, 1 + entries.count / entry_size,
                           size);
    free(inlinings);
    vector_free(&entries);
    vector_free(&positions);
    return is_read;
}

/* For a function that is only a name, which is a string's text after `prefix`. */
static bool describe_by_string(const struct heap *heap, const char *prefix, uint64_t string,
                               uint64_t identity, struct description *description)
{
    char text[SR_MAX_NAME], name[2 * SR_MAX_NAME];

    if (heap_field(heap, string, heap->layout->string_length - 4U) != identity ||
        !stackring_v8_text(heap, string, text))
        return false;
    snprintf(name, sizeof name, "%s%s", prefix, text);
    stackring_describe_function(description, name, "", 0);
    return true;
}

/* A hash of what leads from a function's object to its name and lines, as that is by now. */
static uint64_t links_of(const struct heap *heap, uint8_t what, uint64_t object)
{
    const struct v8_layout *layout = heap->layout;
    uint64_t links[4] = {heap_field_now(heap, object, 0)};

    if (what == V8_OPTIMIZED) {
        links[1] = heap_field_now(heap, object, layout->code_data);
        links[2] = heap_field_now(heap, links[1], layout->array_items + 8ULL * layout->deopt_id);
        links[3] = heap_item(heap, links[1], layout->deopt_shared);
    } else if (what == V8_INTERPRETED || what == V8_BASELINE) {
        links[1] = heap_field(heap, object, layout->shared_script);
        links[2] = heap_field_now(heap, links[1], layout->script_id);
        links[3] = heap_field(heap, object, layout->shared_name);
    } else {
        links[1] = heap_field(heap, object, layout->string_length - 4U);
    }
    return stackring_map_hash(links, sizeof links);
}

static bool describe_object(const struct heap *heap, uint8_t what, uint64_t object,
                            uint64_t identity, struct description *description,
                            uint32_t *fingerprint)
{
    if (what == V8_OPTIMIZED)
        return describe_optimized(heap, object, identity, description, fingerprint);
    if (what == V8_BUILTIN || what == V8_REGEXP)
        return describe_by_string(heap, what == V8_REGEXP ? "RegExp: " : "", object, identity,
                                  description);
    return describe_unoptimized(heap, object, identity, what == V8_BASELINE, description,
                                fingerprint);
}

bool stackring_v8_describe(const struct attached_runtime *runtime,
                           const struct sr_function *function, struct memory *memory,
                           struct description *description)
{
    const struct heap heap = {(const void *)runtime->layout, memory, runtime->file->own,
                              runtime->serial, (uint32_t)function->numbers[V8_WHAT] >> 8};
    uint64_t identity = function->numbers[V8_IDENTITY], address = function->numbers[V8_ADDRESS];
    uint8_t what = (uint8_t)function->numbers[V8_WHAT];

    stackring_v8_scripts_trim(heap.file);
    if (what == V8_STUB || (what == V8_REGEXP && !address)) {
        stackring_describe_function(description, what == V8_STUB ? "(stub)" : "RegExp", "", 0);
        return true;
    }
    if (what == V8_WASM)
        return stackring_v8_describe_wasm(&heap, address, identity, function->texts[0].address,
                                          description);

    /* The collector may run between any two reads. */
    uint64_t links = links_of(&heap, what, address);
    uint32_t fingerprint = 0;

    return describe_object(&heap, what, address, identity, description, &fingerprint) &&
           fingerprint == function->numbers[V8_WHAT] >> 32 &&
           links_of(&heap, what, address) == links;
}
