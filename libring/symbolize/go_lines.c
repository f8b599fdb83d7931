/* The formats are those of the runtime's symtab.go and symtabinl.go. */
#include "libring/symbolize/go_lines.h"
#include "base/minmax.h"

enum {
    FIRST_GOFUNC_WORD = 38, /* of moduledata, in Go 1.18; later ones have put fields before it */
    TREES_CHECKED = 16,
    LARGEST_TREE = 1 << 20,
};

struct inlined_call {
    uint32_t name;
    uint32_t call_site; /* an instruction, from the function's start, that has the caller's line */
    uint32_t start_line;
};

static size_t call_size(const struct pclntab *table)
{
    return table->has_start_lines ? 16 : 20;
}

static bool read_call(const struct pclntab *table, struct cursor entry, struct inlined_call *call)
{
    cursor_take(&entry, table->has_start_lines ? 4 : 12);
    call->name = (uint32_t)cursor_unsigned(&entry, 4);
    call->call_site = (uint32_t)cursor_unsigned(&entry, 4);
    call->start_line = table->has_start_lines ? (uint32_t)cursor_unsigned(&entry, 4) : 0;
    return !entry.failed;
}

/* Whether the first few trees, if they count from `base`, start with a call that makes sense. */
static bool has_trees_at(struct go_lines *go, uint64_t base)
{
    const struct pclntab *table = &go->table;
    struct go_function function;
    size_t checked = 0;

    for (uint64_t i = 0; i < table->function_count && checked < TREES_CHECKED; i++) {
        uint8_t bytes[32];
        struct inlined_call call;

        if (!stackring_pclntab_function(table, i, &function) || function.inline_tree == GO_NO_DATA)
            continue;

        size_t size =
            stackring_elf_read(&go->elf, base + function.inline_tree, bytes, sizeof bytes);
        const char *before = read_call(table, cursor_over(bytes, size), &call) && call.name
                                 ? stackring_pclntab_text(table, table->names + call.name - 1)
                                 : NULL;

        if (!before || *before || call.call_site >= function.end - function.start)
            return false;
        checked++;
    }
    return checked;
}

static void find_trees(struct go_lines *go)
{
    uint64_t module[GO_MODULE_WORDS], last = 0;
    struct go_function function;

    for (uint64_t i = 0; i < go->table.function_count; i++)
        if (stackring_pclntab_function(&go->table, i, &function) &&
            function.inline_tree != GO_NO_DATA)
            last = MAX(last, function.inline_tree);
    stackring_elf_go_module(&go->elf, &go->table, module);
    for (size_t i = FIRST_GOFUNC_WORD; i < GO_MODULE_WORDS; i++) {
        const Elf_Data *data = module[i] && has_trees_at(go, module[i])
                                   ? stackring_elf_bytes(&go->elf, module[i], last + LARGEST_TREE)
                                   : NULL;

        if (data) {
            go->inline_trees = cursor_over(data->d_buf, data->d_size);
            return;
        }
    }
}

int stackring_go_lines_open(struct found_file *file, struct budget *budget,
                            struct go_lines **opened)
{
    struct go_lines go = {file->elf, .inline_trees = cursor_over("", 0)};

    go.elf.budget = (struct budget){budget->left};
    go.table = stackring_elf_pclntab(&go.elf);
    if (go.table.function_count)
        find_trees(&go);
    file->elf = go.elf;

    int result = go.elf.budget.failure;

    *opened = go.table.function_count && result == 0 ? malloc(sizeof go) : NULL;
    if (!*opened) {
        stackring_found_close(file);
        return result ?: go.table.function_count ? -ENOMEM : 0;
    }
    stackring_found_detach(file);
    go.elf = file->elf;
    budget_spend(budget, go.elf.budget.used);
    **opened = go;
    return 0;
}

void stackring_go_lines_close(struct go_lines *go)
{
    if (go)
        stackring_elf_close(&go->elf);
    free(go);
}

static bool find_function(const struct pclntab *table, uint64_t address,
                          struct go_function *function)
{
    uint64_t low = 0, high = table->function_count;

    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;

        stackring_pclntab_function(table, middle, function);
        *(function->start <= address ? &low : &high) = middle;
    }
    return stackring_pclntab_function(table, low, function) &&
           address - function->start < function->end - function->start;
}

static const char *file_at(const struct pclntab *table, const struct go_function *function,
                           uint64_t address)
{
    int32_t number = stackring_pclntab_value(table, function, function->files, address);
    struct cursor units = table->bytes;

    cursor_seek(&units, table->units + 4 * (function->unit + (uint64_t)number));

    uint64_t offset = cursor_unsigned(&units, 4);

    return number < 0 || units.failed ? NULL : stackring_pclntab_text(table, table->files + offset);
}

void stackring_go_lines_find(const struct go_lines *go, uint64_t address,
                             struct source_lines *lines)
{
    const struct pclntab *table = &go->table;
    struct go_function function;

    lines->count = 0;
    if (!find_function(table, address, &function))
        return;
    while (lines->count < STACKRING_MAX_LINES) {
        int32_t line = stackring_pclntab_value(table, &function, function.lines, address);
        int32_t index = stackring_pclntab_value(table, &function, function.inlined_calls, address);
        struct source_line *item = &lines->items[lines->count++];
        struct cursor entry = go->inline_trees;
        struct inlined_call call;

        *item = (struct source_line){.file = file_at(table, &function, address),
                                     .line = (uint32_t)MAX(line, 0)};
        if (index < 0) {
            item->function = stackring_pclntab_text(table, function.name.at);
            item->start_line = function.start_line;
            return;
        }
        cursor_seek(&entry, function.inline_tree + (uint64_t)index * call_size(table));
        if (!read_call(table, entry, &call))
            break;
        item->function = stackring_pclntab_text(table, table->names + call.name);
        item->start_line = call.start_line;
        address = function.start + call.call_site;
    }
    /* The line of an inlined call would seem to be its caller's. */
    lines->count = 0;
}
