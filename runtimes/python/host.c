/* CPython: tells its version, and describes its functions. */
#include "runtimes/python/lines.h"
#include "runtimes/python/versions.h"
#include "sampler/runtime/plugin.h"

#include <stdio.h>
#include <string.h>

static uint64_t word_in(struct elf_file *file, uint64_t address)
{
    uint64_t word = 0;

    stackring_elf_read(file, address, &word, sizeof word);
    return word;
}

/* As PY_VERSION_HEX. Before 3.11, its upper half is told by the functions that were new in it. */
static uint32_t version_of(struct elf_file *file)
{
    GElf_Sym symbol;

    if (stackring_elf_symbol(file, "Py_Version", &symbol))
        return (uint32_t)word_in(file, symbol.st_value);
    if (stackring_elf_symbol(file, "PyCodec_Unregister", &symbol))
        return 0x30a0000;
    return stackring_elf_symbol(file, "PyFrame_GetCode", &symbol) ? 0x3090000 : 0;
}

static bool fits(struct elf_file *file, uint64_t root, unsigned version,
                 struct python_layout *layout)
{
    if (version != (0x300U | layout->minor))
        return false;
    if (!layout->exported_first_thread)
        return true;
    layout->first_interpreter = (uint16_t)word_in(file, root + layout->exported_first_interpreter);
    layout->next_interpreter = (uint16_t)word_in(file, root + layout->exported_next_interpreter);
    layout->first_thread = (uint16_t)word_in(file, root + layout->exported_first_thread);
    if (layout->exported_modules)
        layout->interpreter_modules = (uint16_t)word_in(file, root + layout->exported_modules);
    /* A thread's task is in a struct that begins with its state. */
    if (layout->exported_thread_size)
        layout->thread_task += (uint16_t)word_in(file, root + layout->exported_thread_size);
    return word_in(file, root + layout->exported_free_threaded) == layout->is_free_threaded;
}

static void find_types(struct elf_file *file, uint64_t root, struct python_layout *layout)
{
    static const char *const names[PYTHON_KNOWN_TYPES] = {
        [PYTHON_COROUTINE] = "PyCoro_Type",
        [PYTHON_ASYNC_GENERATOR] = "PyAsyncGen_Type",
        [PYTHON_GENERATOR] = "PyGen_Type",
        [PYTHON_FUNCTION] = "PyFunction_Type",
        [PYTHON_CLASS_METHOD] = "PyClassMethod_Type",
        [PYTHON_STATIC_METHOD] = "PyStaticMethod_Type",
        [PYTHON_PROPERTY] = "PyProperty_Type",
        [PYTHON_CONTEXT] = "PyContext_Type",
        [PYTHON_DICT] = "PyDict_Type",
        [PYTHON_STR] = "PyUnicode_Type",
        [PYTHON_INT] = "PyLong_Type",
    };
    GElf_Sym symbol;

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (stackring_elf_symbol(file, names[i], &symbol))
            layout->types[i] = (int32_t)(symbol.st_value - root);
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    struct python_layout *layout = (void *)found->layout;
    GElf_Sym symbol;
    uint32_t whole_version = version_of(file), version = whole_version >> 16;
    /* A build for hunting leaks has larger objects. */
    bool is_usual = version >= 0x30d || !stackring_elf_symbol(file, "_Py_ForgetReference", &symbol);

    found->shared.root =
        is_usual && stackring_elf_symbol(file, "_PyRuntime", &symbol) ? symbol.st_value : 0;
    for (size_t i = 0; found->shared.root && i < ARRAY_SIZE(python_layouts); i++) {
        *layout = python_layouts[i];
        if (!fits(file, found->shared.root, version, layout))
            continue;
        if (!stackring_elf_symbol(file, "_PyEval_EvalFrameDefault", &symbol))
            break;
        layout->loop = (int32_t)(symbol.st_value - found->shared.root);
        /* Before 3.14.8, a task that has stopped waiting may still be listed. */
        layout->knows_awaiters = whole_version >= 0x30e0800;
        find_types(file, found->shared.root, layout);
        if (!layout->has_cframes && !layout->entry_owner)
            stackring_find_loops(file, &symbol, found->shared.loops);
        return true;
    }
    snprintf(found->unknown, sizeof found->unknown, version ? "%u.%u%s" : "before 3.9",
             version >> 8, version & 255, is_usual ? "" : " with reference tracing");
    return true;
}

static void add_lines(void *description, uint64_t end, uint32_t line)
{
    stackring_describe_positions(description, end / 2,
                                 stackring_description_line(description, line));
}

/*
 * A decorator may give its wrapper the __qualname__ of the method that it wraps. A name is the
 * code's own only if it ends as the code's does, and if both or neither are inside a function.
 */
static bool is_own_name(const char *qualified, const char *name, bool is_nested)
{
    const char *dot = strrchr(qualified, '.');

    return dot && strcmp(dot + 1, name) == 0 && is_nested == !!strstr(qualified, ".<locals>.");
}

static bool describe(const struct attached_runtime *runtime, const struct sr_function *function,
                     struct memory *memory, struct description *description)
{
    uint32_t first_line = (uint32_t)function->numbers[PYTHON_FIRST_LINE];
    char name[SR_MAX_NAME], file[SR_MAX_NAME], method[SR_MAX_NAME];

    if (!stackring_function_text(function, PYTHON_NAME, memory, name) ||
        !stackring_function_text(function, PYTHON_FILE, memory, file))
        return false;

    uint8_t *table = stackring_function_table(function, PYTHON_LINES, memory);
    bool is_method = stackring_function_text(function, PYTHON_METHOD, memory, method) &&
                     is_own_name(method, name, function->numbers[PYTHON_IS_NESTED]);

    stackring_describe_function(description, is_method ? method : name, file, 0);
    add_lines(description, 0, first_line);
    if (table)
        stackring_python_lines((unsigned)function->numbers[PYTHON_MINOR], table,
                               function->texts[PYTHON_LINES].size, (int32_t)first_line, add_lines,
                               description);
    free(table);
    return true;
}

const struct runtime stackring_runtime_python = {
    .name = "Python",
    .language = "python",
    .frame_type = "cpython",
    .standard_library = "!*-packages/*\n*/lib*/python3.*/*\n<frozen *",
    .kind = STACKRING_FRAME_PYTHON,
    .flags = SR_RUNTIME_HAS_LIST | SR_RUNTIME_INTERPRETS,
    .signature = "PyEval_EvalFrameEx",
    .detect = detect,
    .describe = describe,
};
