/* The map and the arena against plain arrays, and the helpers beside them. */
#include "base/interner.h"
#include "base/minmax.h"
#include "sampler/kernel/arena.h"
#include "tests/unit/unit.h"

START_TEST(the_map_keeps_what_is_put_and_not_removed)
{
    uintptr_t model[300] = {0};
    struct map map = {0};
    uint64_t seed = 4;

    for (uintptr_t round = 1; round < 200000; round++) {
        uint64_t key = next_random(&seed) % ARRAY_SIZE(model);

        REQUIRE(map_get_number(&map, key << 32) == model[key]);
        model[key] = next_random(&seed) % 2 ? round : 0;
        if (model[key])
            REQUIRE(stackring_map_put_number(&map, key << 32, round));
        else
            stackring_map_remove(&map, key << 32);
    }
    map_for_each (entry, &map)
        model[entry->key >> 32] -= entry->number;
    for (size_t key = 0; key < ARRAY_SIZE(model); key++)
        REQUIRE(model[key] == 0);
    stackring_map_free(&map, NULL);
}

START_TEST(each_string_is_interned_once)
{
    static const char zeros[100];
    struct interner interner = {0};

    for (int round = 0; round < 200; round++)
        ck_assert_int_eq(stackring_intern(&interner, zeros, (size_t)round % 100), round % 100);
    stackring_interner_free(&interner);
}

START_TEST(the_arena_never_gives_a_word_twice_and_mends_itself)
{
    union sr_span held[40] = {0};
    bool is_used[1010] = {0};
    struct arena arena = {0};
    uint64_t seed = 5;

    ck_assert(stackring_arena_init(&arena, (union sr_span){.first = 10, .count = 1000}));
    for (int round = 0; round < 50000; round++) {
        union sr_span *span = &held[next_random(&seed) % ARRAY_SIZE(held)];

        memset(is_used + span->first, false, span->count);
        stackring_arena_give(&arena, *span);
        *span = stackring_arena_take(&arena, 1 + next_random(&seed) % 60);
        REQUIRE(!memchr(is_used + span->first, true, span->count));
        memset(is_used + span->first, true, span->count);
    }
    for (size_t i = 0; i < ARRAY_SIZE(held); i++)
        stackring_arena_give(&arena, held[i]);
    ck_assert_uint_eq(stackring_arena_take(&arena, 1000).first, 10);
    vector_free(&arena.free);
}

/* As the start of a walk does, which may end between two looks at it. */
static uint64_t take(uint64_t *value, uint64_t next)
{
    uint64_t taken = *value;

    *value = next;
    return taken;
}

START_TEST(a_bound_that_changes_is_read_once)
{
    uint64_t bound = 5;

    ck_assert_uint_eq(MIN(9, take(&bound, UINT64_MAX)), 5);
    ck_assert_uint_eq(MAX(take(&bound, 0), 9), UINT64_MAX);
    ck_assert_uint_eq(MAX(MIN(take(&bound, 7), 3), MIN(1, 2)), 1);
}

UNIT_TESTS(the_map_keeps_what_is_put_and_not_removed, each_string_is_interned_once,
           the_arena_never_gives_a_word_twice_and_mends_itself, a_bound_that_changes_is_read_once)
