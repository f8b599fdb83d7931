/* The kernels that the sampler refuses. */
#include "sampler/doctor/checks.h"
#include "tests/unit/unit.h"

#include <linux/version.h>

START_TEST(each_range_ends_at_its_fix)
{
    static const uint32_t safe[] = {KERNEL_VERSION(5, 10, 223), KERNEL_VERSION(5, 18, 19),
                                    KERNEL_VERSION(6, 1, 36),   KERNEL_VERSION(6, 1, 255),
                                    KERNEL_VERSION(6, 3, 10),   KERNEL_VERSION(6, 4, 0)};
    static const uint32_t unsafe[] = {KERNEL_VERSION(5, 19, 0), KERNEL_VERSION(6, 0, 19),
                                      KERNEL_VERSION(6, 1, 35), KERNEL_VERSION(6, 2, 0),
                                      KERNEL_VERSION(6, 2, 16), KERNEL_VERSION(6, 3, 9)};

    for (size_t i = 0; i < sizeof safe / sizeof safe[0]; i++)
        ck_assert(!stackring_version_locks_up(safe[i]) && stackring_version_locks_up(unsafe[i]));
}

UNIT_TESTS(each_range_ends_at_its_fix)
