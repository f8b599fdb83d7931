/* A process's mappings, against a table of what each page showed at each time. */
#include "base/minmax.h"
#include "sampler/process/process.h"
#include "tests/unit/unit.h"

enum {
    PAGES = 64,
    PAGE = 4096,
    CHANGES = 1000,
};

struct page {
    uint64_t inode, offset; /* 0 if nothing is there */
};

static struct common common = {.shares.mappings = SIZE_MAX};
static struct timeline timeline;
static struct processes processes = {.common = &common, .timeline = &timeline};

static struct page shown_at(const struct space *space, uint64_t address, uint64_t time_ns)
{
    const struct mapping *mapping = stackring_space_find(space, address, time_ns);

    if (!mapping)
        return (struct page){0};
    return (struct page){mapping->file->identity.inode, mapping->offset + address - mapping->start};
}

START_TEST(a_change_across_many_mappings_keeps_their_edges_and_their_history)
{
    static struct page model[CHANGES][PAGES];
    struct space space = {0};
    uint64_t seed = 7;

    for (uint64_t now = 1; now < CHANGES; now++) {
        uint64_t first = next_random(&seed) % PAGES;
        uint64_t length = 1 + next_random(&seed) % (now % 10 ? 6 : PAGES);
        struct mapping mapping = {.start = first * PAGE, .end = MIN(first + length, PAGES) * PAGE};
        bool is_unmap = next_random(&seed) % 4 == 0, was_mapped = false;

        memcpy(model[now], model[now - 1], sizeof model[now]);
        for (uint64_t page = first; page < mapping.end / PAGE; page++) {
            was_mapped |= model[now][page].inode != 0;
            model[now][page] =
                is_unmap ? (struct page){0} : (struct page){now, (page - first) * PAGE};
        }
        if (is_unmap) {
            REQUIRE(stackring_space_unmap(&processes, &space, mapping.start, mapping.end, now) ==
                    was_mapped);
            continue;
        }
        REQUIRE(stackring_mapping_set_file(&processes, &mapping,
                                           (struct file_identity){.inode = now}, "/library"));
        stackring_space_map(&processes, &space, mapping, now);
        stackring_file_release(&processes, mapping.file);
    }
    for (uint64_t then = 0; then < CHANGES; then++) {
        for (uint64_t page = 0; page < PAGES; page++) {
            struct page shown = shown_at(&space, page * PAGE, then);

            REQUIRE(memcmp(&shown, &model[then][page], sizeof shown) == 0);
        }
    }
    stackring_space_clear(&processes, &space);
    ck_assert_uint_eq(processes.bytes, 0);
}

START_TEST(a_burst_of_mappings_is_found_before_and_after_it_ends)
{
    const uint64_t count = 200000;
    struct space space = {0};

    /* As the kernel places them: each below the last. */
    for (uint64_t i = count; i; i--)
        stackring_space_map(&processes, &space, (struct mapping){i * PAGE, (i + 1) * PAGE}, 1);
    REQUIRE(stackring_space_unmap(&processes, &space, 0, UINT64_MAX, 2));
    for (uint64_t i = count; i; i--) {
        REQUIRE(stackring_space_find(&space, i * PAGE + 1, 1)->start == i * PAGE);
        REQUIRE(!stackring_space_find(&space, i * PAGE + 1, 2));
    }
    stackring_space_clear(&processes, &space);
}

START_TEST(a_mapping_that_proc_lacks_ends_unless_it_was_logged_meanwhile)
{
    struct mapping listed = {10, 15}, gone = {20, 30}, toggled = {30, 40}, recent = {40, 50};
    struct space space = {0};

    stackring_space_map(&processes, &space, (struct mapping){10, 20}, 1);
    stackring_space_map(&processes, &space, gone, 1);
    stackring_space_map(&processes, &space, toggled, 1);
    stackring_space_map(&processes, &space, toggled, 3);
    stackring_space_map(&processes, &space, recent, 3);
    timeline.synced_ns = 4;
    stackring_space_keep_only(&processes, &space, &(mapping_vector){&listed, 1}, 2);
    for (uint64_t address = 10; address < 50; address++) {
        REQUIRE(stackring_space_find(&space, address, 3));
        REQUIRE(!stackring_space_find(&space, address, 4) == (address / 10 == 2));
    }
    stackring_space_clear(&processes, &space);
}

UNIT_TESTS(a_change_across_many_mappings_keeps_their_edges_and_their_history,
           a_burst_of_mappings_is_found_before_and_after_it_ends,
           a_mapping_that_proc_lacks_ends_unless_it_was_logged_meanwhile)
