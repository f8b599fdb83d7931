/* Each file here is one program, which UNIT_TESTS() gives its main function. */
#pragma once

#include <check.h>
#include <stdint.h>
#include <stdlib.h>

#define UNIT_TESTS(...)                                                                            \
    int main(void)                                                                                 \
    {                                                                                              \
        const TTest *const tests[] = {__VA_ARGS__};                                                \
        Suite *suite = suite_create(__FILE__);                                                     \
        TCase *all = tcase_create("all");                                                          \
        SRunner *runner = srunner_create(suite);                                                   \
                                                                                                   \
        tcase_set_timeout(all, 120);                                                               \
        suite_add_tcase(suite, all);                                                               \
        for (size_t i = 0; i < sizeof tests / sizeof tests[0]; i++)                                \
            tcase_add_test(all, tests[i]);                                                         \
        srunner_run_all(runner, CK_NORMAL);                                                        \
                                                                                                   \
        int failed = srunner_ntests_failed(runner);                                                \
                                                                                                   \
        srunner_free(runner);                                                                      \
        return failed != 0;                                                                        \
    }

/* check logs every assertion that passes, which is too slow for a loop. */
#define REQUIRE(condition) ((condition) ? (void)0 : ck_abort_msg("%s", #condition))

/* Seeded, so that a failure repeats. */
static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return *state >> 33;
}
