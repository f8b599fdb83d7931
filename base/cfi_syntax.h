/*
 * The syntax of call-frame information: DWARF 5, section 6.4, and the LSB's "Exception Frames" for
 * .eh_frame. The compiler of unwind tables reads it for its rules, and the symbolizer for the
 * bounds of functions. Damage marks the cursor as failed.
 */
#pragma once

#include "base/cursor.h"

#include <dwarf.h>

/* Real files have a few CIEs. */
enum {
    MAX_CIES = 16384,
    MAX_CIE_SIZE = 64 << 10, /* they can overlap */
};

/* Reads a number in the format of a DW_EH_PE_* encoding, without its base. */
static inline uint64_t cfi_read_number(struct cursor *cursor, uint8_t encoding)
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
static inline uint64_t cfi_read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t origin,
                                        uint64_t data, uint64_t function)
{
    uint64_t here = origin + cursor->at;

    switch (encoding & 0x70) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_textrel: /* its base is 0 on both architectures, as libgcc has it */
        return cfi_read_number(cursor, encoding);
    case DW_EH_PE_pcrel:
        return here + cfi_read_number(cursor, encoding);
    case DW_EH_PE_datarel:
        return data + cfi_read_number(cursor, encoding);
    case DW_EH_PE_funcrel:
        return function + cfi_read_number(cursor, encoding);
    case DW_EH_PE_aligned:
        cursor_take(cursor, -here % 8);
        return cursor_unsigned(cursor, 8);
    default:
        cursor->failed = true;
        return 0;
    }
}

struct cfi_entry {
    struct cursor body; /* after the CIE id or pointer; failed if the entry has no sane length */
    bool is_terminator, is_cie;
    uint64_t cie_offset;
};

/* `cursor` is over the whole section. */
static inline struct cfi_entry cfi_read_entry(struct cursor cursor, uint64_t offset,
                                              bool is_debug_frame)
{
    cursor_seek(&cursor, offset);

    uint64_t length = cursor_unsigned(&cursor, 4);
    bool is_64_bit = length == UINT32_MAX;

    if (is_64_bit)
        length = cursor_unsigned(&cursor, 8);

    struct cfi_entry entry = {.body = cursor_split(&cursor, length), .is_terminator = length == 0};
    size_t id_at = entry.body.at, id_size = is_64_bit && is_debug_frame ? 8 : 4;

    if (entry.is_terminator)
        return entry;

    uint64_t id = cursor_unsigned(&entry.body, id_size);

    entry.is_cie = is_debug_frame ? sign_extend(id, 8 * (unsigned)id_size) == -1 : id == 0;
    entry.cie_offset = is_debug_frame ? id : id_at - id;
    return entry;
}

/* What a CIE says before its instructions. */
struct cie_header {
    bool has_augmentation_data, is_signal_frame;
    uint8_t pointer_encoding;
    uint64_t code_alignment, return_column;
    int64_t data_alignment;
};

static inline bool cfi_read_augmentation(struct cursor *body, uint64_t origin, const char *letters,
                                         struct cie_header *cie)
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
                cfi_read_pointer(&data, encoding, origin, 0, 0);
        } else if (*letters == 'S') {
            cie->is_signal_frame = true;
        } else if (*letters != 'B' && *letters != 'G') {
            /* arm64's B and G have no data. Past an unknown letter, the data cannot be found. */
            return !data.failed && !strchr(letters, 'R');
        }
    }
    return !data.failed;
}

/* Fills in `cie`, which starts as zeros, and leaves `body` at the instructions. False if damaged.
 */
static inline bool cfi_read_cie(struct cursor *body, uint64_t origin, struct cie_header *cie)
{
    uint8_t version = cursor_byte(body);
    const char *augmentation = cursor_string(body);

    if (version != 1 && version != 3 && version != 4)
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
    return cfi_read_augmentation(body, origin, augmentation, cie) && !body->failed;
}

/* .eh_frame_hdr. Each of its entries is the start of a function, and the address of its FDE. */
struct cfi_search_table {
    struct cursor entries;
    uint64_t address, eh_frame, count;
    uint8_t encoding;
};

static inline struct cfi_search_table cfi_open_search_table(const void *bytes, size_t size,
                                                            uint64_t address)
{
    struct cfi_search_table table = {cursor_over(bytes, size), address};
    struct cursor *cursor = &table.entries;
    uint8_t version = cursor_byte(cursor), frame_encoding = cursor_byte(cursor);
    uint8_t count_encoding = cursor_byte(cursor);

    table.encoding = cursor_byte(cursor);
    table.eh_frame = cfi_read_pointer(cursor, frame_encoding, table.address, table.address, 0);
    if (cursor->failed || version != 1)
        return (struct cfi_search_table){0};
    if (count_encoding != DW_EH_PE_omit && table.encoding != DW_EH_PE_omit)
        table.count = cfi_read_pointer(cursor, count_encoding, table.address, table.address, 0);
    return table;
}
