/*
 * libdw's own look-ups need .debug_aranges, which clang leaves out, and read a whole unit for each
 * address. So this indexes the units, then a unit's functions, then a function's inlined calls:
 * each when an address first falls into it.
 */
#include "libring/symbolize/dwarf.h"
#include "base/minmax.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

enum {
    MAX_NESTING = 128,
    BYTES_PER_ROW = 48,          /* what libdw keeps of a row of a line table */
    BYTES_PER_ROW_AT_MOST = 128, /* and takes while it makes the table */
};

struct span {
    uint64_t start, end;
    uint64_t reach; /* the largest end up to here */
    uint32_t scope;
};

/* The file, a unit, a function or an inlined call. */
struct scope {
    Dwarf_Die die;
    VECTOR(struct span) spans; /* of the scopes directly inside, by address */
    struct split_unit *split;  /* of a unit */
    uint64_t dead_end;         /* of a unit: below this, its line table has discarded code too */
    bool is_indexed;
};

struct debug_info {
    struct debug_file main, alternate;
    struct package package;
    uint64_t bias;
    bool is_spoilt;              /* libdw was left half way, for lack of memory */
    VECTOR(struct scope) scopes; /* the first is the file */
};

struct indexing {
    struct debug_info *info;
    struct budget *budget;
    const struct split_unit *split;
    uint32_t parent;
    int tag;          /* of the scopes to collect */
    const void *last; /* entry: a sibling that is not beyond it would be visited twice */
};

/* Takes over `found`, whatever the result. */
static int load(struct found_file *found, struct budget *budget, struct debug_file *file)
{
    int result = stackring_debug_file_open(found, budget, file);

    (result == 0 ? stackring_found_detach : stackring_found_close)(found);
    return result;
}

static bool add_scope(struct indexing *indexing, Dwarf_Die *die)
{
    struct debug_info *info = indexing->info;
    struct scope *parent = &info->scopes.items[indexing->parent];
    size_t before = parent->spans.count;
    Dwarf_Addr base, start, end;

    for (ptrdiff_t at = 0;
         (at = indexing->split
                   ? stackring_split_ranges(indexing->split, die, at, &base, &start, &end)
                   : dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        /* Any number of scopes can share one long list, so each entry is paid for. */
        if (!budget_take(indexing->budget, sizeof(struct span)))
            return false;
        /* A linker leaves the code that it discards at address 0 or 1. */
        if (start <= 1)
            parent->dead_end = MAX(parent->dead_end, end);
        else if (start < end &&
                 !vector_push(&parent->spans,
                              (struct span){start, end, .scope = (uint32_t)info->scopes.count}))
            return false;
    }
    return parent->spans.count == before ||
           budget_push(indexing->budget, &info->scopes, (struct scope){*die});
}

/* A function may be inside a namespace, a class or another function; a call, inside a block. */
static bool may_hold(int tag, int wanted)
{
    if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
        return true;
    return wanted == DW_TAG_subprogram &&
           (tag == DW_TAG_subprogram || tag == DW_TAG_namespace || tag == DW_TAG_module ||
            tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
            tag == DW_TAG_enumeration_type);
}

static bool collect(struct indexing *indexing, Dwarf_Die *parent, int nesting)
{
    Dwarf_Die die;

    for (int end = nesting < MAX_NESTING ? dwarf_child(parent, &die) : 1;
         !end && die.addr > indexing->last; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);

        indexing->last = die.addr;
        if ((tag == indexing->tag && !add_scope(indexing, &die)) ||
            (may_hold(tag, indexing->tag) && !collect(indexing, &die, nesting + 1)))
            return false;
    }
    return true;
}

/* Of scopes that claim the same code, as merged functions do, the first in the file comes last. */
static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;

    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->scope, a->scope);
}

static void settle(struct scope *scope)
{
    uint64_t reach = 0;

    vector_sort(&scope->spans, compare_spans);
    vector_for_each (span, &scope->spans)
        span->reach = reach = MAX(reach, span->end);
    scope->is_indexed = true;
}

/* The scope directly inside that holds an address, or 0. */
static uint32_t inner_scope(const struct scope *scope, uint64_t address)
{
    for (size_t i = vector_rank(&scope->spans, start, address);
         i-- && scope->spans.items[i].reach > address;)
        if (address < scope->spans.items[i].end)
            return scope->spans.items[i].scope;
    return 0;
}

/* What the two calls into libdw work on. */
struct query {
    struct debug_info *info;
    struct budget *budget;
    struct search *search;
    uint64_t address;
    struct source_lines *lines;
};

static int index_units(void *context)
{
    struct debug_info *info = ((struct query *)context)->info;
    struct budget *budget = ((struct query *)context)->budget;
    struct indexing indexing = {info, budget};
    Dwarf_Die die;
    uint8_t type;

    if (!vector_push(&info->scopes, (struct scope){0}))
        return -ENOMEM;
    for (Dwarf_CU *unit = NULL;
         dwarf_get_units(info->main.dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;) {
        if (!budget_take(budget, BYTES_PER_UNIT))
            return -E2BIG;
        if ((type == DW_UT_compile || type == DW_UT_skeleton) && !add_scope(&indexing, &die))
            return budget->failure ?: -ENOMEM;
    }
    settle(&info->scopes.items[0]);
    return 0;
}

/* What a file says of the one that dwz has moved its shared parts to. `path` is NULL if none. */
static int find_link(struct debug_file *file, struct alternate_link *link)
{
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(file->dwarf, &link->path, &link->id);

    if (size > 0) {
        link->id_size = (size_t)size;
        link->is_standard = false;
    } else if (stackring_read_debug_sup(&file->elf, link)) {
        link->path = NULL; /* it is that file itself */
    }
    return size < 0 ? -EBADMSG : 0;
}

/* Left to itself, libdw would open whatever path the file names. */
static int load_alternate(struct debug_info *info, struct search *search, struct found_file *owner,
                          struct budget *budget)
{
    struct found_file found;
    struct alternate_link link;
    int result = find_link(&info->main, &link);

    if (result < 0 || !link.path)
        return result;
    if (!stackring_search_alternate(search, owner, &link, &found))
        return -ENOENT;
    result = load(&found, budget, &info->alternate) ?: find_link(&info->alternate, &link);
    if (result == 0 && link.path)
        result = -EBADMSG;
    if (result == 0)
        dwarf_setalt(info->main.dwarf, info->alternate.dwarf);
    return result;
}

int stackring_debug_open(struct search *search, struct found_file *file, uint64_t bias,
                         struct budget *budget, struct debug_info **opened)
{
    struct debug_info *info = calloc(1, sizeof *info);
    int result = -ENOMEM;

    if (info) {
        info->bias = bias;
        result = load(file, budget, &info->main);
    } else {
        stackring_found_close(file);
    }
    if (result == 0)
        result = load_alternate(info, search, file, budget);
    if (result == 0)
        result = stackring_debug_guard(index_units, &(struct query){info, budget});
    if (result < 0)
        stackring_debug_close(info);
    *opened = result < 0 ? NULL : info;
    return result;
}

void stackring_debug_close(struct debug_info *info)
{
    if (!info)
        return;
    vector_for_each (scope, &info->scopes) {
        if (scope->split)
            stackring_debug_file_close(&scope->split->file);
        free(scope->split);
        vector_free(&scope->spans);
    }
    vector_free(&info->scopes);
    stackring_debug_file_close(&info->main);
    stackring_debug_file_close(&info->alternate);
    stackring_debug_file_close(&info->package.file);
    free(info);
}

static int index_scope(struct debug_info *info, uint32_t index, const struct split_unit *split,
                       int tag, struct budget *budget)
{
    struct indexing indexing = {info, budget, split, index, tag};
    Dwarf_Die die = split && tag == DW_TAG_subprogram ? split->die : info->scopes.items[index].die;

    if (!collect(&indexing, &die, 0)) {
        info->scopes.items[index].spans.count = 0;
        return budget->failure ?: -ENOMEM;
    }
    settle(&info->scopes.items[index]);
    return 0;
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name, Dwarf_Word otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;

    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : otherwise;
}

static uint64_t line_program_size(struct debug_info *info, Dwarf_Die *unit)
{
    const Elf_Data *data = stackring_elf_section(&info->main.elf, ".debug_line", NULL);
    struct cursor program = data ? cursor_over(data->d_buf, data->d_size) : cursor_over("", 0);

    cursor_seek(&program, number_of(unit, DW_AT_stmt_list, UINT64_MAX));

    uint64_t length = cursor_unsigned(&program, 4);

    length = length == UINT32_MAX ? cursor_unsigned(&program, 8) : length;
    return length <= program.end - program.at ? length : 0;
}

static int index_unit(struct debug_info *info, uint32_t index, struct search *search,
                      struct budget *budget)
{
    struct scope *unit = &info->scopes.items[index];
    struct split_unit split = {0};
    Dwarf_Lines *rows;
    size_t count = 0;
    uint8_t type = 0;

    /* libdw makes a unit's whole line table at once, and each byte of it can be a row. */
    if (line_program_size(info, &unit->die) >= budget->left / BYTES_PER_ROW_AT_MOST)
        return -E2BIG;
    dwarf_getsrclines(&unit->die, &rows, &count);
    budget_spend(budget, count * BYTES_PER_ROW);
    dwarf_cu_info(unit->die.cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
    if (type == DW_UT_skeleton && !unit->split) {
        int result =
            stackring_split_open(search, &info->main, &info->package, &unit->die, budget, &split);

        /* Without its entries, the line of an inlined call would seem to be its caller's. */
        if (result < 0) {
            unit->is_indexed = true;
            unit->dead_end = UINT64_MAX;
            return result;
        }
        if (!(unit->split = malloc(sizeof split))) {
            stackring_debug_file_close(&split.file);
            return -ENOMEM;
        }
        *unit->split = split;
    }
    return index_scope(info, index, unit->split, DW_TAG_subprogram, budget);
}

/* As dwarf_attr_integrate(), which in libdw 0.188 follows DWARF 5's references in the wrong file.
 */
static Dwarf_Attribute *inherited(Dwarf_Die *die, unsigned name, Dwarf_Attribute *found)
{
    const int most_links = 16;
    Dwarf_Attribute attribute;
    Dwarf_Die at = *die;

    for (int links = 0; links < most_links && !dwarf_hasattr(&at, name); links++) {
        if (!dwarf_attr(&at, DW_AT_abstract_origin, &attribute) &&
            !dwarf_attr(&at, DW_AT_specification, &attribute))
            return NULL;
        if (attribute.form == DW_FORM_ref_sup4)
            attribute.form = DW_FORM_GNU_ref_alt;
        if (!dwarf_formref_die(&attribute, &at))
            return NULL;
    }
    return dwarf_attr(&at, name, found);
}

static const char *text_of(Dwarf_Die *die, unsigned name)
{
    return dwarf_formstring(inherited(die, name, &(Dwarf_Attribute){0}));
}

static uint32_t start_line_of(Dwarf_Die *die)
{
    Dwarf_Word line;

    return dwarf_formudata(inherited(die, DW_AT_decl_line, &(Dwarf_Attribute){0}), &line) == 0
               ? (uint32_t)line
               : 0;
}

static void set_place(struct source_line *line, Dwarf_Die *unit, const char *file, uint64_t number)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));

    /* libdw has already joined some names to it, even if it is relative itself. */
    if (file && folder && *file != '/' &&
        !(strncmp(file, folder, strlen(folder)) == 0 && file[strlen(folder)] == '/'))
        line->folder = folder;
    line->file = file;
    line->line = (uint32_t)number;
}

static void describe(struct debug_info *info, struct scope *unit, const uint32_t *path,
                     size_t depth, uint64_t address, struct source_lines *lines)
{
    Dwarf_Line *row = address >= unit->dead_end ? dwarf_getsrc_die(&unit->die, address) : NULL;
    Dwarf_Files *files = NULL;
    size_t file_count = 0;
    int number = 0;

    lines->count = MAX(depth, row != NULL);
    memset(lines->items, 0, lines->count * sizeof *lines->items);
    if (row && dwarf_lineno(row, &number) == 0)
        set_place(&lines->items[0], &unit->die, dwarf_linesrc(row, NULL, NULL), (unsigned)number);
    dwarf_getsrcfiles(&unit->die, &files, &file_count);
    for (size_t i = 0; i < depth; i++) {
        Dwarf_Die *die = &info->scopes.items[path[depth - 1 - i]].die;
        Dwarf_Word file = number_of(die, DW_AT_call_file, UINT64_MAX);

        lines->items[i].function = text_of(die, DW_AT_linkage_name)
                                       ?: text_of(die, DW_AT_MIPS_linkage_name)
                                              ?: text_of(die, DW_AT_name);
        lines->items[i].start_line = start_line_of(die);
        if (i + 1 < depth)
            set_place(&lines->items[i + 1], &unit->die,
                      file < file_count ? dwarf_filesrc(files, file, NULL, NULL) : NULL,
                      number_of(die, DW_AT_call_line, 0));
    }
}

static int find(void *context)
{
    const struct query *query = context;
    struct debug_info *info = query->info;
    uint64_t address = query->address - info->bias;
    uint32_t unit = inner_scope(&info->scopes.items[0], address);
    uint32_t path[STACKRING_MAX_LINES], scope = unit;
    size_t depth = 0;
    int result = 0;

    if (!unit)
        return 0;
    if (!info->scopes.items[unit].is_indexed)
        result = index_unit(info, unit, query->search, query->budget);
    while (result == 0 && (scope = inner_scope(&info->scopes.items[scope], address))) {
        if (depth == STACKRING_MAX_LINES)
            return 0;
        path[depth++] = scope;
        if (!info->scopes.items[scope].is_indexed)
            result = index_scope(info, scope, info->scopes.items[unit].split,
                                 DW_TAG_inlined_subroutine, query->budget);
    }
    if (result == 0)
        describe(info, &info->scopes.items[unit], path, depth, address, query->lines);
    return result;
}

int stackring_debug_find(struct debug_info *info, struct search *search, uint64_t address,
                         struct budget *budget, struct source_lines *lines)
{
    struct query query = {info, budget, search, address, lines};

    lines->count = 0;

    int result = info->is_spoilt ? 0 : stackring_debug_guard(find, &query);

    if (result == -ENOMEM) {
        info->is_spoilt = true;
        lines->count = 0;
    }
    return result;
}
