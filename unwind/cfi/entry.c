/* Finds and parses CIEs and FDEs. */
#include "unwind/cfi/entry.h"

#include <dwarf.h>

/* Real files have a few. Each costs a row's worth of memory. */
enum {
    MAX_CIES = 16384,
    MAX_CIE_SIZE = 64 << 10, /* they can overlap */
};

static uint64_t read_format(struct cursor *cursor, uint8_t encoding)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_signed:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_unsigned(cursor, 8);
    case DW_EH_PE_uleb128:
        return cursor_uleb(cursor);
    case DW_EH_PE_udata2:
        return cursor_unsigned(cursor, 2);
    case DW_EH_PE_udata4:
        return cursor_unsigned(cursor, 4);
    case DW_EH_PE_sleb128:
        return (uint64_t)cursor_sleb(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)cursor_signed(cursor, 2);
    case DW_EH_PE_sdata4:
        return (uint64_t)cursor_signed(cursor, 4);
    default:
        cursor->failed = true;
        return 0;
    }
}

/* `origin` is the address of the cursor's first byte. */
static uint64_t read_direct(struct cursor *cursor, uint8_t encoding, uint64_t origin, uint64_t data,
                            uint64_t function)
{
    uint64_t here = origin + cursor->at;

    switch (encoding & 0x70) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_textrel: /* its base is 0 on both architectures, as libgcc has it */
        return read_format(cursor, encoding);
    case DW_EH_PE_pcrel:
        return here + read_format(cursor, encoding);
    case DW_EH_PE_datarel:
        return data + read_format(cursor, encoding);
    case DW_EH_PE_funcrel:
        return function + read_format(cursor, encoding);
    case DW_EH_PE_aligned:
        cursor_take(cursor, -here % 8);
        return cursor_unsigned(cursor, 8);
    default:
        cursor->failed = true;
        return 0;
    }
}

uint64_t stackring_cfi_pointer(const struct cfi *cfi, struct cursor *cursor, uint8_t encoding,
                               uint64_t function)
{
    uint64_t value = read_direct(cursor, encoding, cfi->section.address, 0, function);

    if (encoding & DW_EH_PE_indirect)
        cursor->failed |=
            stackring_builder_read(cfi->builder, value, &value, sizeof value) != sizeof value;
    return value;
}

struct entry {
    struct cursor body; /* after the CIE id or pointer; failed if the entry has no sane length */
    bool is_terminator, is_cie;
    uint64_t cie_offset;
};

static struct entry read_entry(const struct cfi *cfi, uint64_t offset)
{
    struct cursor cursor = cursor_over(cfi->section.bytes, cfi->section.size);

    cursor_seek(&cursor, offset);

    uint64_t length = cursor_unsigned(&cursor, 4);
    bool is_64_bit = length == UINT32_MAX;

    if (is_64_bit)
        length = cursor_unsigned(&cursor, 8);

    struct entry entry = {.body = cursor_split(&cursor, length), .is_terminator = length == 0};
    size_t id_at = entry.body.at, id_size = is_64_bit && cfi->is_debug_frame ? 8 : 4;

    if (entry.is_terminator)
        return entry;

    uint64_t id = cursor_unsigned(&entry.body, id_size);

    entry.is_cie = cfi->is_debug_frame ? sign_extend(id, 8 * (unsigned)id_size) == -1 : id == 0;
    entry.cie_offset = cfi->is_debug_frame ? id : id_at - id;
    return entry;
}

static bool parse_augmentation(const struct cfi *cfi, struct cie *cie, const char *letters,
                               struct cursor *body)
{
    if (*letters != 'z')
        return *letters == '\0';

    struct cursor data = cursor_split(body, cursor_uleb(body));

    cie->has_augmentation_data = true;
    while (*++letters) {
        if (*letters == 'R') {
            cie->pointer_encoding = cursor_byte(&data);
        } else if (*letters == 'L') {
            cursor_byte(&data);
        } else if (*letters == 'P') {
            uint8_t encoding = cursor_byte(&data);

            if (encoding != DW_EH_PE_omit)
                read_direct(&data, encoding, cfi->section.address, 0, 0);
        } else if (*letters == 'S') {
            cie->is_signal_frame = true;
        } else if (*letters != 'B' && *letters != 'G') {
            /* arm64's B and G have no data. Past an unknown letter, the data cannot be found. */
            return !data.failed && !strchr(letters, 'R');
        }
    }
    return !data.failed;
}

static bool parse_cie(struct cfi *cfi, uint64_t offset, struct cie *cie)
{
    struct entry entry = read_entry(cfi, offset);
    struct cursor *body = &entry.body;
    uint8_t version = cursor_byte(body);
    const char *augmentation = cursor_string(body);

    if (!entry.is_cie || (version != 1 && version != 3 && version != 4))
        return false;
    if (strncmp(augmentation, "eh", 2) == 0) {
        cursor_take(body, 8);
        augmentation += 2;
    }
    /* The sizes of an address and of a segment selector. */
    if (version == 4 && cursor_unsigned(body, 2) != 8)
        return false;
    cie->code_alignment = cursor_uleb(body);
    cie->data_alignment = cursor_sleb(body);
    cie->return_column = version == 1 ? cursor_byte(body) : cursor_uleb(body);
    return parse_augmentation(cfi, cie, augmentation, body) && !body->failed &&
           stackring_cfi_run_initial(cfi, cie, *body);
}

static const struct cie *find_cie(struct cfi *cfi, uint64_t offset)
{
    struct cie *cie = map_get(&cfi->cies, offset);

    if (!cie) {
        struct entry entry = read_entry(cfi, offset);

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
    struct entry entry = read_entry(cfi, offset);
    struct cursor *body = &entry.body;

    if (body->failed || entry.is_terminator || entry.is_cie)
        return false;
    fde->cie = find_cie(cfi, entry.cie_offset);
    if (!fde->cie)
        return false;
    fde->start = stackring_cfi_pointer(cfi, body, fde->cie->pointer_encoding, 0);
    fde->size = read_format(body, fde->cie->pointer_encoding);
    if (fde->cie->has_augmentation_data)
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

struct search_table {
    struct cursor entries;
    uint64_t address, eh_frame, count;
    uint8_t encoding;
};

static struct search_table open_search_table(const struct unwind_section *section)
{
    struct search_table table = {cursor_over(section->bytes, section->size), section->address};
    struct cursor *cursor = &table.entries;
    uint8_t version = cursor_byte(cursor), frame_encoding = cursor_byte(cursor);
    uint8_t count_encoding = cursor_byte(cursor);

    table.encoding = cursor_byte(cursor);
    table.eh_frame = read_direct(cursor, frame_encoding, table.address, table.address, 0);
    if (cursor->failed || version != 1)
        return (struct search_table){0};
    if (count_encoding != DW_EH_PE_omit && table.encoding != DW_EH_PE_omit)
        table.count = read_direct(cursor, count_encoding, table.address, table.address, 0);
    return table;
}

uint64_t stackring_cfi_locate(const struct unwind_section *eh_frame_hdr)
{
    return open_search_table(eh_frame_hdr).eh_frame;
}

void stackring_cfi_starts(const struct unwind_section *eh_frame_hdr, struct budget *budget,
                          word_vector *starts)
{
    struct search_table table = open_search_table(eh_frame_hdr);

    for (uint64_t i = 0; i < 2 * table.count && cursor_has_more(&table.entries); i++) {
        uint64_t address =
            read_direct(&table.entries, table.encoding, table.address, table.address, 0);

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
    struct search_table table = open_search_table(section);
    size_t scanned = regions->count - first, rank = 0;

    for (uint64_t i = 0;
         i < table.count && cursor_has_more(&table.entries) && builder_goes_on(cfi->builder); i++) {
        uint64_t start =
            read_direct(&table.entries, table.encoding, table.address, table.address, 0);
        uint64_t offset =
            read_direct(&table.entries, table.encoding, table.address, table.address, 0) -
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
        struct entry entry = read_entry(cfi, offset);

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
