/* Finds and parses CIEs and FDEs. */
#include "unwind/cfi/entry.h"

uint64_t stackring_cfi_pointer(const struct cfi *cfi, struct cursor *cursor, uint8_t encoding,
                               uint64_t function)
{
    uint64_t value = cfi_read_pointer(cursor, encoding, cfi->section.address, 0, function);

    if (encoding & DW_EH_PE_indirect)
        cursor->failed |=
            stackring_builder_read(cfi->builder, value, &value, sizeof value) != sizeof value;
    return value;
}

static struct cfi_entry read_entry(const struct cfi *cfi, uint64_t offset)
{
    return cfi_read_entry(cursor_over(cfi->section.bytes, cfi->section.size), offset,
                          cfi->is_debug_frame);
}

static bool parse_cie(struct cfi *cfi, uint64_t offset, struct cie *cie)
{
    struct cfi_entry entry = read_entry(cfi, offset);

    return entry.is_cie && cfi_read_cie(&entry.body, cfi->section.address, &cie->header) &&
           stackring_cfi_run_initial(cfi, cie, entry.body);
}

static const struct cie *find_cie(struct cfi *cfi, uint64_t offset)
{
    struct cie *cie = map_get(&cfi->cies, offset);

    if (!cie) {
        struct cfi_entry entry = read_entry(cfi, offset);

        if (!entry.is_cie || entry.body.end - entry.body.at > MAX_CIE_SIZE ||
            cfi->cies.count == MAX_CIES || !budget_take(&cfi->builder->budget, sizeof *cie))
            return NULL;
        cfi->sequels = cfi->sequels ?: calloc(SEQUELS, sizeof *cfi->sequels);
        cie = calloc(1, sizeof *cie);
        if (!cfi->sequels || !cie || !map_put(&cfi->cies, offset, cie)) {
            budget_check(&cfi->builder->budget, false);
            free(cie);
            return NULL;
        }
        cie->initial.history = ++cfi->histories;
        cie->valid = parse_cie(cfi, offset, cie);
    }
    return cie->valid ? cie : NULL;
}

bool stackring_cfi_fde(struct cfi *cfi, uint64_t offset, struct fde *fde)
{
    struct cfi_entry entry = read_entry(cfi, offset);
    struct cursor *body = &entry.body;

    if (body->failed || entry.is_terminator || entry.is_cie)
        return false;
    fde->cie = find_cie(cfi, entry.cie_offset);
    if (!fde->cie)
        return false;
    fde->start = stackring_cfi_pointer(cfi, body, fde->cie->header.pointer_encoding, 0);
    fde->size = cfi_read_number(body, fde->cie->header.pointer_encoding);
    if (fde->cie->header.has_augmentation_data)
        cursor_take(body, cursor_uleb(body));
    fde->instructions = *body;
    return !body->failed;
}

/* False if the FDE is damaged. One for code that the linker discarded is just left out. */
static bool add_region(struct cfi *cfi, uint64_t offset, uint32_t source, region_vector *regions)
{
    struct fde fde;

    if (offset > UINT32_MAX || !stackring_cfi_fde(cfi, offset, &fde))
        return false;

    const struct stackring_segment *segment = stackring_builder_segment(cfi->builder, fde.start);

    if (fde.size == 0 || fde.start == 0)
        return true;
    if (!segment || fde.size > segment->address + segment->size - fde.start)
        return cfi->is_debug_frame;
    budget_push(&cfi->builder->budget, regions,
                (struct region){fde.start, fde.start + fde.size, (uint32_t)offset, source});
    return true;
}

static struct cfi_search_table open_search_table(const struct unwind_section *section)
{
    return cfi_open_search_table(section->bytes, section->size, section->address);
}

uint64_t stackring_cfi_locate(const struct unwind_section *eh_frame_hdr)
{
    return open_search_table(eh_frame_hdr).eh_frame;
}

void stackring_cfi_starts(const struct unwind_section *eh_frame_hdr, struct budget *budget,
                          word_vector *starts)
{
    struct cfi_search_table table = open_search_table(eh_frame_hdr);

    for (uint64_t i = 0; i < 2 * table.count && cursor_has_more(&table.entries); i++) {
        uint64_t address =
            cfi_read_pointer(&table.entries, table.encoding, table.address, table.address, 0);

        if (i % 2 == 0 && !budget_push(budget, starts, address))
            return;
    }
}

/*
 * The search table is a second witness. It finds the FDEs behind one whose length is damaged, and
 * exposes one whose start is. `regions` holds this section's from `first` on, in order of offset.
 */
static void cross_check(struct cfi *cfi, const struct unwind_section *section, uint32_t source,
                        region_vector *regions, size_t first)
{
    struct cfi_search_table table = open_search_table(section);
    size_t scanned = regions->count - first, rank = 0;

    for (uint64_t i = 0;
         i < table.count && cursor_has_more(&table.entries) && builder_goes_on(cfi->builder); i++) {
        uint64_t start =
            cfi_read_pointer(&table.entries, table.encoding, table.address, table.address, 0);
        uint64_t offset =
            cfi_read_pointer(&table.entries, table.encoding, table.address, table.address, 0) -
            cfi->section.address;
        region_vector found = {.items = scanned ? regions->items + first : NULL, .count = scanned};
        size_t count = regions->count;

        /* Both are mostly in the same order. */
        rank = rank < scanned && found.items[rank].entry == offset
                   ? rank + 1
                   : vector_rank(&found, entry, offset);

        struct region *region = rank ? &found.items[rank - 1] : NULL;

        if (!region || region->entry != offset) {
            add_region(cfi, offset, source, regions);
            region = regions->count > count ? vector_last(regions) : NULL;
        }
        if (region && region->start != start) {
            region->end = region->start;
            cfi->builder->stats.damaged_entries++;
        }
    }
}

void stackring_cfi_list(struct cfi *cfi, const struct unwind_section *search_table, uint32_t source,
                        region_vector *regions)
{
    size_t first = regions->count;

    for (uint64_t offset = 0; offset < cfi->section.size && builder_goes_on(cfi->builder);) {
        struct cfi_entry entry = read_entry(cfi, offset);

        /* Found through a program header, .eh_frame has no size, and other data follows it. */
        if (entry.is_terminator && !entry.body.failed && !cfi->is_debug_frame)
            break;
        if (entry.body.failed) {
            cfi->builder->stats.damaged_entries++;
            break;
        }
        if (!entry.is_terminator && !entry.is_cie && !add_region(cfi, offset, source, regions))
            cfi->builder->stats.damaged_entries++;
        offset = entry.body.end;
    }
    if (search_table)
        cross_check(cfi, search_table, source, regions, first);
}

void stackring_cfi_free(struct cfi *cfi)
{
    stackring_map_free(&cfi->cies, free);
    free(cfi->sequels);
    vector_free(&cfi->remembered);
}
