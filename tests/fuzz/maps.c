/*
 * /proc/PID/maps, and what becomes of its mappings. They must stay in order, and give back all that
 * they took. Input: the text as a part, and then changes of three bytes each.
 */
#include "sampler/process/process.h"
#include "tests/fuzz/fuzz.h"

static void check_order(const struct space *space)
{
    uint64_t end = 0;

    tree_for_each (mapping, &space->live) {
        REQUIRE(mapping->start >= end && mapping->start < mapping->end);
        end = mapping->end;
    }
}

static void change(struct processes *processes, struct space *space, struct cursor *input,
                   const mapping_vector *listed)
{
    uint8_t what = cursor_byte(input);
    uint64_t time_ns = ++processes->timeline->synced_ns, start = cursor_byte(input) * 4096ULL;
    struct mapping mapping = {start, start + (1 + cursor_byte(input)) * 4096ULL,
                              .file =
                                  what / 4 < listed->count ? listed->items[what / 4].file : NULL};

    if (what % 4 == 0) {
        stackring_space_unmap(processes, space, mapping.start, mapping.end, time_ns);
        REQUIRE(!stackring_space_find(space, start, time_ns));
    } else if (what % 4 == 1) {
        stackring_space_map(processes, space, mapping, time_ns);

        const struct mapping *found = stackring_space_find(space, start, time_ns);

        /* Memory that replaces a file may be a copy of it. */
        REQUIRE(space->is_cut || found->file == mapping.file ||
                (stackring_mapping_is_memory(&mapping) && found->file->is_supposed));
    } else if (what % 4 == 2) {
        struct space child = {0};

        stackring_space_inherit(processes, &child, space, time_ns - what / 4 % time_ns);
        check_order(&child);
        stackring_space_clear(processes, &child);
    } else {
        processes->timeline->watermark_ns = time_ns;
    }
    check_order(space);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    struct common common = {.shares.mappings = 32 << 10};
    struct processes *processes =
        &(struct processes){.common = &common, .timeline = &(struct timeline){0}};
    struct part text = take_part(&input);
    FILE *maps = fmemopen(text.bytes, text.size, "r");
    mapping_vector listed = {0};
    struct space space = {0};

    stackring_maps_read(processes, maps, &listed, &(uint64_t){0});
    vector_for_each (mapping, &listed)
        stackring_space_fill(processes, &space, *mapping);
    check_order(&space);
    while (cursor_has_more(&input))
        change(processes, &space, &input, &listed);
    stackring_mappings_free(processes, &listed);
    stackring_space_clear(processes, &space);
    REQUIRE(processes->bytes == 0 && !common.out_of_memory);
    fclose(maps);
    free(text.bytes);
    return 0;
}
