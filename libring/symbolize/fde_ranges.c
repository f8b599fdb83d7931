#include "libring/symbolize/fde_ranges.h"

#include "base/cfi_syntax.h"

struct scan {
    struct elf_file *file;
    const struct symbol_table *symbols;
    struct cursor section;
    uint64_t address;     /* of the section */
    struct map encodings; /* of the pointers in a CIE's FDEs, + 1, by the CIE's offset */
};

/* Section headers are optional, so the program headers are the second way to .eh_frame. */
static const Elf_Data *find_eh_frame(struct elf_file *file, uint64_t *address)
{
    const Elf_Data *data = stackring_elf_section(file, ".eh_frame", address);
    const GElf_Phdr *segment = stackring_elf_segment(file, PT_GNU_EH_FRAME);
    uint8_t head[32];

    if (data || !segment)
        return data;

    size_t size = stackring_elf_read(file, segment->p_vaddr, head, sizeof head);

    *address = cfi_open_search_table(head, size, segment->p_vaddr).eh_frame;
    return *address ? stackring_elf_bytes(file, *address, UINT64_MAX) : NULL;
}

static void note_cie(struct scan *scan, uint64_t offset, struct cursor body)
{
    struct cie_header cie = {0};

    if (scan->encodings.count < MAX_CIES && cfi_read_cie(&body, scan->address, &cie) &&
        !(cie.pointer_encoding & DW_EH_PE_indirect))
        budget_check(&scan->file->budget,
                     stackring_map_put_number(&scan->encodings, offset, cie.pointer_encoding + 1U));
}

static bool is_within(struct range range, uint64_t start, uint64_t size)
{
    return range.start - start < size && range.size <= size - (range.start - start);
}

/* A linker leaves the FDE of discarded code at address 0. */
static bool is_wanted(const struct scan *scan, struct range range)
{
    const struct symbol *symbol = stackring_symbols_find(scan->symbols, range.start);

    if (!range.start || !range.size || (symbol && is_within(range, symbol->address, symbol->size)))
        return false;
    vector_for_each (segment, &scan->file->code)
        if (is_within(range, segment->address, segment->size))
            return true;
    return false;
}

/* In .eh_frame a CIE precedes the FDEs that use it. */
static void add_fde(struct scan *scan, struct cfi_entry *entry, fde_ranges *ranges)
{
    uintptr_t known = map_get_number(&scan->encodings, entry->cie_offset);
    uint8_t encoding = (uint8_t)(known - 1);
    struct range range;

    if (!known)
        return;
    range.start = cfi_read_pointer(&entry->body, encoding, scan->address, 0, 0);
    range.size = cfi_read_number(&entry->body, encoding);
    if (!entry->body.failed && is_wanted(scan, range))
        budget_push(&scan->file->budget, ranges, range);
}

static int compare(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    return COMPARE(a->start, b->start) ?: COMPARE(a->size, b->size);
}

/* Where two overlap, the first ends at the start of the second. */
static void settle(fde_ranges *ranges)
{
    size_t kept = 0;

    vector_sort(ranges, compare);
    vector_for_each (range, ranges) {
        struct range *last = kept ? &ranges->items[kept - 1] : NULL;

        if (last && last->start == range->start)
            continue;
        if (last && range_has(last, range->start))
            last->size = range->start - last->start;
        ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}

void stackring_fde_ranges_read(fde_ranges *ranges, struct elf_file *file,
                               const struct symbol_table *symbols)
{
    struct scan scan = {file, symbols};
    const Elf_Data *data =
        file->header.e_ident[EI_CLASS] == ELFCLASS64 ? find_eh_frame(file, &scan.address) : NULL;

    if (!data)
        return;
    scan.section = cursor_over(data->d_buf, data->d_size);
    for (uint64_t offset = 0; offset < data->d_size && !file->budget.failure;) {
        struct cfi_entry entry = cfi_read_entry(scan.section, offset, false);

        if (entry.is_terminator || entry.body.failed)
            break;
        if (entry.is_cie)
            note_cie(&scan, offset, entry.body);
        else
            add_fde(&scan, &entry, ranges);
        offset = entry.body.end;
    }
    stackring_map_free(&scan.encodings, NULL);
    settle(ranges);
}

struct range stackring_fde_ranges_find(const fde_ranges *ranges, uint64_t address)
{
    size_t rank = vector_rank(ranges, start, address);

    return rank && range_has(&ranges->items[rank - 1], address) ? ranges->items[rank - 1]
                                                                : (struct range){0};
}
