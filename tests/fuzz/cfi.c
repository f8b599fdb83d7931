/* Call-frame data, and the code between it. Input: flags, an entry point, and three parts. */
#include "tests/fuzz/program.h"

enum {
    FRAMES = 0x20000,
    SEARCH_TABLE = 0x18000
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t flags = cursor_byte(&input);
    struct unwind_input sources = {.entry = CODE + cursor_byte(&input)};
    struct part frames = take_part(&input), search_table = take_part(&input);
    struct part code = take_part(&input);

    *(flags & 2 ? &sources.debug_frame : &sources.eh_frame) =
        (struct unwind_section){frames.bytes, frames.size, FRAMES};
    sources.eh_frame_hdr =
        (struct unwind_section){search_table.bytes, search_table.size, SEARCH_TABLE};

    struct unwind_table table = compile(sources, flags & 1, &code);

    check_table(&table);
    free(frames.bytes);
    free(search_table.bytes);
    free(code.bytes);
    return 0;
}
