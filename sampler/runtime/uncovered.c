/* Finds the code that a runtime's build has generated: a stripped file has no symbol for it. */
#include "base/cursor.h"
#include "sampler/runtime/plugin.h"

/* The Linux Standard Base's .eh_frame_hdr, in the one encoding that linkers write. */
enum {
    USUAL_HEADER = 0x3b031b01,
    FDE_START = 8 /* follows its length and its CIE, and is followed by its size */
};

struct sr_range stackring_find_uncovered(struct elf_file *file)
{
    const GElf_Phdr *header = stackring_elf_segment(file, PT_GNU_EH_FRAME);
    const Elf_Data *data =
        header ? stackring_elf_bytes(file, header->p_vaddr, header->p_filesz) : NULL;
    struct cursor table = cursor_over(data ? data->d_buf : NULL, data ? data->d_size : 0);
    struct sr_range widest = {0};
    uint64_t widest_fde = 0;
    int32_t covered[2];

    if (!data || cursor_unsigned(&table, 4) != USUAL_HEADER || !cursor_take(&table, 8))
        return widest;
    for (uint64_t start = 0, fde = 0; cursor_has_more(&table);) {
        uint64_t next = header->p_vaddr + (uint64_t)cursor_signed(&table, 4);

        if (fde && next > start && next - start > widest.size) {
            widest = (struct sr_range){start, next - start};
            widest_fde = fde;
        }
        start = next;
        fde = header->p_vaddr + (uint64_t)cursor_signed(&table, 4);
    }
    if (stackring_elf_read(file, widest_fde + FDE_START, covered, sizeof covered) <
            sizeof covered ||
        widest_fde + FDE_START + (uint64_t)covered[0] != widest.start ||
        (uint32_t)covered[1] > widest.size)
        return (struct sr_range){0};
    return (struct sr_range){widest.start + (uint32_t)covered[1],
                             widest.size - (uint32_t)covered[1]};
}
