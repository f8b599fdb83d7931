/* A perf map that grows, or is written anew. Input: flags, and its parts. */
#include "libring/symbolize/perf_map.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over(data, size);
    uint8_t flags = cursor_byte(&input);
    struct perf_map map = {file_of("", 0)};

    for (int turn = 0; turn < 4 && cursor_has_more(&input); turn++) {
        struct part part = take_part(&input);

        if (flags >> turn & 1)
            REQUIRE(ftruncate(map.fd, 0) == 0);
        REQUIRE(pwrite(map.fd, part.bytes, part.size, lseek(map.fd, 0, SEEK_END)) >= 0);
        free(part.bytes);
        REQUIRE(stackring_perf_map_read(&map, flags & 128 ? 1024 : SIZE_MAX));
    }
    vector_for_each (line, &map.all) {
        const uint64_t times[] = {0, (*line)->earliest_ns, UINT64_MAX};
        uint64_t address = (*line)->range.start + (*line)->range.size / 2;

        for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
            const struct jit_code *code = stackring_perf_map_find(&map, address, times[i]);

            REQUIRE(!code || (range_has(&code->range, address) && !strpbrk(code->name, "\r\n")));
        }
    }
    stackring_perf_map_free(&map);
    return 0;
}
