/* Names for PLT entries, which have no symbols: each is called after the GOT slot that it reads. */
#include "base/minmax.h"
#include "libring/symbolize/symbols.h"

#include "base/map.h"

#include <stdio.h>

struct relocations {
    struct elf_file *file;
    struct map names;  /* by slot */
    struct map ifuncs; /* the names of a file's own, by the address of their resolver */
    uint64_t relative_at, relative_count;
};

static const char *name_of(struct elf_file *file, struct elf_symbols table, int index,
                           GElf_Sym *symbol)
{
    return gelf_getsym(table.entries, index, symbol)
               ? stackring_elf_string(file, table.names, symbol->st_name)
               : NULL;
}

static bool note(struct relocations *found, struct map *map, uint64_t key, const char *name)
{
    const size_t entry_bytes = 4 * sizeof(struct map_entry);

    return !budget_take(&found->file->budget, entry_bytes) || map_put(map, key, (void *)name);
}

static bool note_ifuncs(struct relocations *found, Elf_Scn *section)
{
    struct elf_symbols table = stackring_elf_symbol_table(found->file, section);
    GElf_Sym symbol;

    for (int i = 0; gelf_getsym(table.entries, i, &symbol); i++) {
        const char *name = GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC
                               ? name_of(found->file, table, i, &symbol)
                               : NULL;
        const char *other = map_get(&found->ifuncs, symbol.st_value);

        if (name &&
            (!other || stackring_alias_order(name, symbol_is_local(&symbol), other, false) < 0) &&
            !note(found, &found->ifuncs, symbol.st_value, name))
            return false;
    }
    return true;
}

/* The relative relocations come first in .rela.dyn. They name nothing, and can be megabytes. */
static void find_relative(struct relocations *found)
{
    Elf_Data *tags = stackring_elf_section(found->file, ".dynamic", NULL);
    GElf_Dyn tag;

    for (int i = 0; gelf_getdyn(tags, i, &tag) && tag.d_tag != DT_NULL; i++) {
        if (tag.d_tag == DT_RELA)
            found->relative_at = tag.d_un.d_ptr;
        if (tag.d_tag == DT_RELACOUNT)
            found->relative_count = tag.d_un.d_val;
    }
}

static bool note_slots(struct relocations *found, const GElf_Shdr *header)
{
    uint64_t relative = found->relative_at == header->sh_addr ? found->relative_count : 0;
    uint64_t skipped = MIN(relative, header->sh_size / sizeof(Elf64_Rela)) * sizeof(Elf64_Rela);
    Elf_Data *data = stackring_elf_chunk(found->file, header->sh_offset + skipped,
                                         header->sh_size - skipped, ELF_T_RELA);
    struct elf_symbols table =
        stackring_elf_symbol_table(found->file, elf_getscn(found->file->elf, header->sh_link));
    GElf_Rela entry;
    GElf_Sym symbol;

    for (int i = 0; gelf_getrela(data, i, &entry); i++) {
        uint64_t type = GELF_R_TYPE(entry.r_info);
        const char *name = NULL;

        if (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE)
            name = map_get(&found->ifuncs, (uint64_t)entry.r_addend);
        else if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT ||
                 type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT)
            name = name_of(found->file, table, (int)GELF_R_SYM(entry.r_info), &symbol);
        if (name && !note(found, &found->names, entry.r_offset, name))
            return false;
    }
    return true;
}

static bool read_relocations(struct relocations *found)
{
    GElf_Shdr header;
    Elf_Scn *symbols = stackring_elf_find_section(found->file, ".dynsym", &header)
                           ?: stackring_elf_find_section(found->file, ".symtab", &header);

    if (!note_ifuncs(found, symbols))
        return false;
    find_relative(found);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(found->file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
            (header.sh_flags & SHF_ALLOC) && !note_slots(found, &header))
            return false;
    return true;
}

/* The slot that the code at the cursor jumps through, or 0. `*start` is where its entry starts. */
static uint64_t x86_64_slot(struct cursor code, uint64_t base, uint64_t *start)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa}, mov_r11d[] = {0x41, 0xbb};
    const uint8_t *bytes = code.bytes + code.at;
    size_t left = code.end - code.at, at = 0;

    *start = base + code.at;
    /* Entries are 8 or 16 bytes, and the jump may follow a landing pad, mold's index or "bnd". */
    if (code.at % 8 || left < 8)
        return 0;
    if (left >= 16 && memcmp(bytes, endbr64, sizeof endbr64) == 0)
        at += sizeof endbr64;
    if (left >= 16 && memcmp(bytes + at, mov_r11d, sizeof mov_r11d) == 0)
        at += 6;
    at += bytes[at] == 0xf2;
    cursor_take(&code, at);
    if (cursor_unsigned(&code, 2) != 0x25ff)
        return 0;

    int64_t displacement = cursor_signed(&code, 4);

    return code.failed ? 0 : base + code.at + (uint64_t)displacement;
}

static uint64_t arm64_slot(struct cursor code, uint64_t base, uint64_t *start)
{
    const uint32_t bti_c = 0xd503245f;
    uint64_t adrp = cursor_unsigned(&code, 4);

    *start = base + code.at - 4;
    if (adrp == bti_c)
        adrp = cursor_unsigned(&code, 4);

    uint64_t page = (base + code.at - 4) & ~0xfffULL, ldr = cursor_unsigned(&code, 4);
    int64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);

    /* adrp x16, PAGE; ldr x17, [x16, OFFSET] */
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
        return 0;
    return page + (uint64_t)pages * 4096 + (ldr >> 10 & 0xfff) * 8;
}

static bool add_entries(struct symbol_table *table, const struct relocations *found,
                        const char *section)
{
    uint64_t base = 0, start, previous = 0;
    const Elf_Data *data = stackring_elf_section(found->file, section, &base);
    bool is_arm64 = found->file->header.e_machine == EM_AARCH64;
    char text[1024];

    if (!data)
        return true;

    struct cursor code = cursor_over(data->d_buf, data->d_size);
    struct symbol entry = {base, (uint32_t)code.end, .is_local = true, .is_unsized = true};

    /* The code for lazy binding comes first, if there is any. Underscores lose to a real name. */
    if (!stackring_symbols_add(table, entry, "_PROCEDURE_LINKAGE_TABLE_", 25))
        return false;
    for (; code.at < code.end; code.at += 4) {
        uint64_t slot = (is_arm64 ? arm64_slot : x86_64_slot)(code, base, &start);
        const char *name = slot == previous ? NULL : map_get(&found->names, slot);

        if (!name)
            continue;
        previous = slot;
        entry.address = start;
        entry.size = (uint32_t)MIN(base + code.end - start, is_arm64 ? 24 : 16);
        entry.is_unsized = false;
        snprintf(text, sizeof text, "%.1000s", name);
        memcpy(strchrnul(text, '@'), "@plt", sizeof "@plt");
        if (!stackring_symbols_add(table, entry, text, strlen(text)))
            return false;
    }
    return true;
}

bool stackring_symbols_add_plt(struct symbol_table *table, struct elf_file *file)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct relocations found = {file};
    bool added = read_relocations(&found);

    for (size_t i = 0; added && i < ARRAY_SIZE(sections); i++)
        added = add_entries(table, &found, sections[i]);
    stackring_map_free(&found.names, NULL);
    stackring_map_free(&found.ifuncs, NULL);
    return added;
}
