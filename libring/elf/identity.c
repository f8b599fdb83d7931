/* What tells one build of a file from another. */
#include "libring/elf/elf.h"

enum {
    MAX_NOTES_SIZE = 64 << 10,
    NOTE_GO_BUILD_ID = 4,
};

static void read_notes(Elf_Data *notes, struct elf_identity *identity)
{
    size_t name_at, value_at;
    GElf_Nhdr note;

    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name_at, &value_at));) {
        const char *name = (const char *)notes->d_buf + name_at;
        const char *value = (const char *)notes->d_buf + value_at;

        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && memcmp(name, "GNU", 4) == 0 &&
            note.n_descsz <= sizeof identity->gnu_build_id) {
            memcpy(identity->gnu_build_id, value, note.n_descsz);
            identity->gnu_build_id_size = note.n_descsz;
        } else if (note.n_type == NOTE_GO_BUILD_ID && note.n_namesz >= 3 &&
                   memcmp(name, "Go", 3) == 0 && note.n_descsz < sizeof identity->go_build_id) {
            memcpy(identity->go_build_id, value, note.n_descsz);
        } else if (note.n_type == 0 && note.n_namesz == 6 && memcmp(name, "Linux", 6) == 0 &&
                   note.n_descsz == sizeof identity->linux_version) {
            memcpy(&identity->linux_version, value, note.n_descsz);
        }
    }
}

static Elf_Data *small_section(struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = stackring_elf_find_section(file, name, &header);

    return section && header.sh_size <= MAX_NOTES_SIZE && !(header.sh_flags & SHF_COMPRESSED)
               ? stackring_elf_contents(file, section)
               : NULL;
}

void stackring_elf_identify(struct elf_file *file, struct elf_identity *identity)
{
    *identity = (struct elf_identity){0};
    vector_for_each (segment, &file->segments)
        if (segment->p_type == PT_NOTE && segment->p_filesz <= MAX_NOTES_SIZE)
            read_notes(stackring_elf_chunk(file, segment->p_offset, segment->p_filesz,
                                           segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR),
                       identity);
    /* Go's linker leaves this one out of PT_NOTE. */
    if (!identity->gnu_build_id_size)
        read_notes(small_section(file, ".note.gnu.build-id"), identity);

    Elf_Data *link = small_section(file, ".gnu_debuglink");

    if (link && link->d_size <= sizeof identity->debug_link) {
        memcpy(identity->debug_link, link->d_buf, link->d_size);
        identity->debug_link_size = link->d_size;
    }
}
