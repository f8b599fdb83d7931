/*
 * To stop a thread for a collection, the runtime hijacks it: it puts the address of a trampoline in
 * place of a return address. The trampoline pushes a slot for the true one, which it gets before
 * the thread waits. Its unwind data takes it for a function that has been called, and so misses
 * that slot by a word. It has no symbol: see OnHijackTripThread in vm/amd64/unixasmhelpers.S.
 */
#include "base/cursor.h"
#include "base/minmax.h"
#include "runtimes/dotnet/clr.h"

enum {
    LONGEST_TRAMPOLINE = 96,
    SEARCH_STEP = 16 << 10,
    MOST_SEARCHED = 32 << 20, /* the runtime has about 5 MiB of code */
};

/* It pushes the slot, then the registers that a call keeps, and then those of a result. */
static const char entry[] = "\x50\x55\x53\x41\x57\x41\x56\x41\x55\x41\x54";

/* Returns the size of the trampoline at `code`, or 0 if that is something else. */
static size_t match(const uint8_t *code, struct dotnet_layout *layout)
{
    /* mov %rsp, %rdi; lea N(%rsp), %rsp. Then it saves two vector registers, and calls. */
    static const char making_room[] = "\x48\x89\xe7\x48\x8d\x64\x24";
    static const char calling[] = "\x66\x0f\x7f\x04\x24\x66\x0f\x7f\x4c\x24\x10\xe8";
    static const char leaving[] = "\x5b\x5d\xc3";
    const uint8_t *at = code + strlen(entry), push = 0x50;
    const uint8_t *last = memmem(code, LONGEST_TRAMPOLINE, LITERAL(leaving));
    size_t pushes = 7;

    for (; (*at & 0xf8) == push && pushes < 16; at++)
        pushes++;
    if (!last || memcmp(at, LITERAL(making_room)) != 0 ||
        memcmp(at + sizeof making_room, LITERAL(calling)) != 0)
        return 0;
    layout->hijack_frame_size = (uint16_t)(8 * pushes + (uint8_t)-at[strlen(making_room)]);
    layout->hijack_return =
        (uint16_t)((size_t)(at - code) + sizeof making_room + strlen(calling) + 4);
    return (size_t)(last - code) + strlen(leaving);
}

struct sr_range stackring_dotnet_find_trampoline(struct elf_file *file,
                                                 struct dotnet_layout *layout)
{
    uint8_t bytes[SEARCH_STEP + LONGEST_TRAMPOLINE];
    uint64_t left = MOST_SEARCHED;

    vector_for_each (segment, &file->segments) {
        bool is_code = segment->p_type == PT_LOAD && segment->p_flags & PF_X;
        uint64_t searched = is_code ? MIN(segment->p_filesz, left) : 0;

        left -= searched;
        for (uint64_t address = segment->p_vaddr; address - segment->p_vaddr < searched;
             address += SEARCH_STEP) {
            size_t size = stackring_elf_read(file, address, bytes, sizeof bytes), found;

            if (size < LONGEST_TRAMPOLINE)
                break;

            const uint8_t *end = bytes + size - LONGEST_TRAMPOLINE + strlen(entry);

            for (const uint8_t *at = bytes; (at = memmem(at, (size_t)(end - at), LITERAL(entry)));
                 at++)
                if ((found = match(at, layout)))
                    return (struct sr_range){address + (size_t)(at - bytes), found};
        }
    }
    return (struct sr_range){0};
}
