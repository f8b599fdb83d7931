/* V8: reads its layout from the v8dbg_* symbols that Node.js exports for debuggers. */
#include "base/text.h"
#include "runtimes/v8/scripts.h"

#include <stdio.h>

/* The versions that have been held against their own stacks, as 100 times major plus minor. */
enum {
    OLDEST = 1002,
    NEWEST = 1406,
};

/* A symbol matches if its name is the same, or goes on with "__" and the type of a field. */
struct constant {
    const char *name;
    size_t at, size;
    bool is_optional;
};

#define CONSTANT(field, name, ...)                                                                 \
    {                                                                                              \
        name, offsetof(struct v8_layout, field), sizeof((struct v8_layout *)0)->field, __VA_ARGS__ \
    }

static const struct constant constants[] = {
    CONSTANT(types.shared, "type_SharedFunctionInfo"),
    CONSTANT(types.script, "type_Script"),
    CONSTANT(types.debug_info, "type_DebugInfo"),
    CONSTANT(types.scope, "type_ScopeInfo"),
    CONSTANT(types.bytecode, "type_BytecodeArray"),
    CONSTANT(types.code, "type_Code"),
    CONSTANT(types.stream, "type_InstructionStream", true),
    CONSTANT(types.regexp, "type_JSRegExp"),
    CONSTANT(types.oddball, "type_Oddball"),
    CONSTANT(types.no_string, "FirstNonstringType"),
    CONSTANT(types.wasm_module, "type_WasmModuleObject", true),
    CONSTANT(types.wasm_instance, "type_WasmInstanceObject", true),
    CONSTANT(map_type, "class_Map__instance_type"),
    CONSTANT(array_length, "class_FixedArrayBase__length"),
    CONSTANT(array_items, "class_FixedArray__data"),
    CONSTANT(string_length, "class_String__length"),
    CONSTANT(string_text, "class_SeqOneByteString__chars"),
    CONSTANT(function_shared, "class_JSFunction__shared"),
    CONSTANT(shared_name, "class_SharedFunctionInfo__name_or_scope_info"),
    CONSTANT(shared_script, "class_SharedFunctionInfo__script", true),
    CONSTANT(debug_info_script, "class_SharedFunctionInfo__script_or_debug_info", true),
    CONSTANT(shared_number, "class_SharedFunctionInfo__flags"),
    CONSTANT(script_source, "class_Script__source"),
    CONSTANT(script_name, "class_Script__name"),
    CONSTANT(script_id, "class_Script__line_ends"),
    CONSTANT(script_wasm, "class_Script__eval_from_position"),
    CONSTANT(script_url, "class_Script__compiled_lazy_function_positions", true),
    CONSTANT(scope_variables, "scopeinfo_idx_first_vars"),
    CONSTANT(bytecode_start, "class_BytecodeArray__data"),
    CONSTANT(bytecode_positions, "class_BytecodeArray__wrapper", true),
    CONSTANT(regexp_source, "class_JSRegExp__source"),
    CONSTANT(regexp_data_source, "class_RegExpData__source", true),
    CONSTANT(stream_start, "class_InstructionStream__instruction_start", true),
    CONSTANT(code_start, "class_Code__instruction_start", true),
    CONSTANT(code_data, "class_Code__deoptimization_data", true),
    CONSTANT(code_flags, "class_Code__flags", true),
    CONSTANT(code_size, "class_Code__instruction_size", true),
    CONSTANT(baseline_kind, "CodeKindBaseline"),
    CONSTANT(deopt_literals, "DeoptimizationDataLiteralArrayIndex", true),
    CONSTANT(deopt_id, "DeoptimizationDataOptimizationIdIndex", true),
    CONSTANT(deopt_inlinings, "DeoptimizationDataInliningPositionsIndex", true),
    CONSTANT(frames.entry, "frametype_EntryFrame"),
    CONSTANT(frames.construct_entry, "frametype_ConstructEntryFrame"),
    CONSTANT(frames.exit, "frametype_ExitFrame"),
    CONSTANT(frames.builtin_exit, "frametype_BuiltinExitFrame"),
    CONSTANT(frames.internal, "frametype_InternalFrame"),
    CONSTANT(frames.wasm, "frametype_WasmFrame"),
    CONSTANT(frames.wasm_to_js, "frametype_WasmToJsFrame"),
    CONSTANT(bytecode_register, "InterpreterBytecodeArrayRegister"),
    CONSTANT(position_register, "InterpreterBytecodeOffsetRegister"),
    CONSTANT(value_size, "TaggedSize"),
};

struct reading {
    struct elf_file *file;
    struct v8_layout *layout;
    uint64_t found; /* a bit for each constant */
    int32_t major, minor;
};

_Static_assert(ARRAY_SIZE(constants) <= 64, "each needs a bit");

static int32_t number_at(struct elf_file *file, uint64_t address)
{
    int32_t number = 0;

    stackring_elf_read(file, address, &number, sizeof number);
    return number;
}

static void note_symbol(void *context, const char *name, const GElf_Sym *symbol)
{
    struct reading *reading = context;

    if (GELF_ST_TYPE(symbol->st_info) != STT_OBJECT)
        return;
    if (strcmp(name, "_ZN2v88internal7Version6major_E") == 0)
        reading->major = number_at(reading->file, symbol->st_value);
    if (strcmp(name, "_ZN2v88internal7Version6minor_E") == 0)
        reading->minor = number_at(reading->file, symbol->st_value);
    for (size_t i = 0; starts_with(name, "v8dbg_") && i < ARRAY_SIZE(constants); i++) {
        const char *own = name + strlen("v8dbg_"), *rest = own + strlen(constants[i].name);

        if (starts_with(own, constants[i].name) && (!*rest || starts_with(rest, "__"))) {
            int32_t value = number_at(reading->file, symbol->st_value);

            memcpy((uint8_t *)reading->layout + constants[i].at, &value, constants[i].size);
            reading->found |= 1ULL << i;
        }
    }
}

/* The fields that have no symbol are next to ones that have: see V8's objects/ *.tq and code.h. */
static void complete(struct v8_layout *layout, int version)
{
    const uint8_t word = 8, regexp_kind = 3, kinds_between = 7, script_in_debug_info = 24;

    layout->shared_data = word;
    layout->shared_number += 4;
    if (layout->debug_info_script) {
        layout->shared_script = layout->debug_info_script;
        layout->debug_info_script = script_in_debug_info;
    }
    layout->script_line = layout->script_name + word;
    layout->script_id += word;
    layout->script_url = (layout->script_url ?: layout->script_wasm + word) + 2 * word;
    layout->script_map_url = layout->script_url + word;
    layout->bytecode_positions = (layout->bytecode_positions ?: 3 * word) + word;

    if (layout->types.stream) {
        layout->stream_code = word;
        layout->code_data = layout->code_data ?: word;
        layout->code_stream = 4 * word;
        layout->code_flags = layout->code_flags ?: 6 * word;
        layout->code_size = layout->code_size ?: 7 * word;
    } else {
        layout->types.stream = layout->types.code;
        layout->stream_start = layout->code_start;
        layout->code_data = 2 * word;
    }
    layout->code_positions = layout->code_data + word;
    layout->regexp_kind = version < 1200 ? regexp_kind : layout->baseline_kind - kinds_between;

    layout->deopt_literals = layout->deopt_literals ?: 2;
    layout->deopt_id = layout->deopt_id ?: 5;
    layout->deopt_inlinings = layout->deopt_inlinings ?: 7;
    layout->deopt_shared = layout->deopt_id + 1;
    layout->deopt_exits = layout->deopt_inlinings + 1;

    layout->has_plain_scope_flags = layout->has_slots_in_safepoints = version >= 1300;
    layout->has_breakable_positions = version >= 1400;
}

/*
 * V8's table of the sizes of its bytecodes has a row for each scale. It may have no symbol, but
 * each row starts with the four prefixes, and the debugger's breakpoints of all sizes.
 */
static bool find_bytecode_sizes(struct elf_file *file, struct v8_file *own)
{
    static const uint8_t starts[V8_SCALES][9] = {
        {1, 1, 1, 1, 1, 2, 3, 4, 5}, {1, 1, 1, 1, 1, 3, 5, 7, 9}, {1, 1, 1, 1, 1, 5, 9, 13, 17}};
    uint8_t block[64 << 10];
    const size_t step = sizeof block - sizeof own->bytecode_sizes;
    GElf_Shdr header;

    if (!stackring_elf_find_section(file, ".rodata", &header))
        return false;
    for (uint64_t at = 0, size = sizeof block; at < header.sh_size && size == sizeof block;
         at += step) {
        size = stackring_elf_read(file, header.sh_addr + at, block, sizeof block);

        for (const uint8_t *first = block, *end = block + size;
             (first = memmem(first, (size_t)(end - first), starts[0], sizeof *starts)) &&
             (size_t)(end - first) >= sizeof own->bytecode_sizes;
             first++) {
            const uint8_t *second =
                memmem(first, sizeof *own->bytecode_sizes, starts[1], sizeof *starts);
            size_t count = second ? (size_t)(second - first) : 0;

            if (!count || memcmp(second + count, starts[2], sizeof *starts) != 0)
                continue;
            for (size_t scale = 0; scale < V8_SCALES; scale++)
                memcpy(own->bytecode_sizes[scale], first + scale * count, count);
            return true;
        }
    }
    return false;
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    struct reading reading = {file, (void *)found->layout};
    bool is_whole = true;

    stackring_elf_symbols(file, note_symbol, &reading);
    for (size_t i = 0; i < ARRAY_SIZE(constants); i++)
        is_whole &= constants[i].is_optional || reading.found >> i & 1;

    int64_t version = 100LL * reading.major + reading.minor;

    found->shared.code = stackring_find_uncovered(file);
    if (is_whole && version >= OLDEST && version <= NEWEST && reading.layout->value_size == 8 &&
        found->shared.code.size && (found->own = calloc(1, sizeof(struct v8_file))) &&
        find_bytecode_sizes(file, found->own))
        complete(reading.layout, (int)version);
    else
        snprintf(found->unknown, sizeof found->unknown, "%d.%d%s", reading.major, reading.minor,
                 reading.layout->value_size == 4 ? " with compressed pointers" : "");
    return true;
}

static enum code_treatment treat_code(const struct attached_runtime *runtime, bool is_shared)
{
    return is_shared ? CODE_NOT_MINE : CODE_MINE;
}

static void detach(const struct attached_runtime *runtime)
{
    stackring_v8_scripts_forget(runtime->file->own, runtime->serial);
}

static void release(void *own)
{
    stackring_v8_scripts_free(own);
    free(own);
}

const struct runtime stackring_runtime_v8 = {
    .name = "V8",
    .language = "javascript",
    .frame_type = "v8js",
    .standard_library = "node:*",
    .signature = "v8dbg_SmiTag",
    .launcher = "_ZN4node5StartEiPPc", /* node::Start(), where Node.js is built with --shared */
    .flags = SR_RUNTIME_HAS_WITNESS,
    .detect = detect,
    .describe = stackring_v8_describe,
    .treat_code = treat_code,
    .detach = detach,
    .release = release,
};
