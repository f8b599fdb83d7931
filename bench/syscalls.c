/* What a sampler without fexit costs a process that is not its target: time a system call. */
#include <stackring/sampler.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 7,
    CALLS = 2000000
};

static double nanoseconds_a_call(void)
{
    clock_t start = clock();

    for (int i = 0; i < CALLS; i++)
        getppid();
    return 1e9 * (double)(clock() - start) / CLOCKS_PER_SEC / CALLS;
}

int main(void)
{
    struct stackring_sampler_options options = {sizeof options,
                                                .flags = STACKRING_SAMPLER_NO_FEXIT};
    struct stackring_sampler *sampler;
    struct stackring_error error;
    double alone = 1e9, hooked = 1e9;

    for (int round = 0; round < ROUNDS; round++) {
        double without = nanoseconds_a_call();

        if (stackring_sampler_open(&options, &sampler, &error) < 0)
            errx(EXIT_FAILURE, "%s", error.message);

        double with = nanoseconds_a_call();

        stackring_sampler_close(sampler);
        alone = MIN(alone, without);
        hooked = MIN(hooked, with);
    }
    printf("getppid, best of %d: %.0f ns alone, %.0f ns with the hook; ratio %.2f\n", ROUNDS, alone,
           hooked, hooked / alone);
    return 0;
}
