#include "sampler/common/options.h"

#include "base/error.h"
#include "base/minmax.h"
#include "bpf/contract/basics.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#define MIB (1ULL << 20)

/* Stacks, programs, the queue of definitions, and all that is too small to be counted. */
#define SUNDRIES (12 * MIB)

/* Fills in the default, or refuses a value that is out of range. */
#define SETTLE(field, fallback, least, most)                                                       \
    do {                                                                                           \
        if (!options->field)                                                                       \
            options->field = (fallback);                                                           \
        if (options->field < (least) || options->field > (most))                                   \
            return fail(error, ERANGE, #field " is %" PRIu64 "; use %" PRIu64 " to %" PRIu64,      \
                        (uint64_t)options->field, (uint64_t)(least), (uint64_t)(most));            \
    } while (0)

static uint64_t power_of_two_below(uint64_t value)
{
    return 1ULL << (63 - __builtin_clzll(value));
}

/* The rest are the host's. */
static uint64_t default_files(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    return MAX(MIN(limit.rlim_cur / 4, 256), 1);
}

static int settle_sizes(struct stackring_sampler_options *options, struct shares *shares,
                        struct stackring_error *error)
{
    uint64_t cpus = (uint64_t)get_nprocs_conf(), scale = options->max_memory ?: 1024 * MIB;
    uint64_t given = options->ring_size + options->table_budget + options->burst_size;
    uint64_t ring_size = (256 << 10) * MIN(MAX(cpus, 16), 256);

    SETTLE(max_memory, scale + 4 * MIB * cpus + MIN(given, 4096 * MIB), 64 * MIB, 1ULL << 40);
    SETTLE(ring_size, MIN(ring_size, power_of_two_below(scale / 16)), 1, 1 << 30);
    SETTLE(table_budget, MIN(scale / 8, 1U << 31), 4096, 1U << 31);
    SETTLE(burst_size, MIB, MIB, 1 << 30);
    SETTLE(max_processes, MIN(scale >> 14, 16384), 16, 1 << 22);
    SETTLE(max_files, default_files(), 1, 1 << 16);
    *shares = (struct shares){
        .private_ring = power_of_two_below(scale / 8),
        .parked = MIN(scale / 16, 64 * MIB),
        .mappings = scale / 32 * 3,
        .modules = scale / 32,
        .functions = MIN(scale / 64, 16 * MIB),
        .least_work = scale / 8,
        .maps = {options->max_memory},
    };
    return stackring_shares_take(shares,
                                 SUNDRIES + roundup(options->table_budget, SR_CHUNK_WORDS * 8) +
                                     shares->parked + shares->mappings + shares->modules +
                                     shares->functions + shares->least_work,
                                 "the table budget and the fixed shares", error);
}

int stackring_options_settle(struct stackring_sampler_options *options, struct shares *shares,
                             struct stackring_error *error)
{
    SETTLE(max_depth, 2048, 1, STACKRING_MAX_DEPTH);
    SETTLE(snapshot_size, SR_MAX_STACK_COPY, SR_BLOCK, SR_MAX_STACK_COPY);
    SETTLE(latency_ms, 100, 1, 60000);
    options->timeout_ms = options->timeout_ms ?: 120000;
    if (options->max_tail_calls == STACKRING_NO_TAIL_CALLS)
        options->max_tail_calls = 0;
    else
        SETTLE(max_tail_calls, STACKRING_MAX_TAIL_CALLS, 1, STACKRING_MAX_TAIL_CALLS);
    if (options->frames > STACKRING_FRAMES_NATIVE)
        return fail(error, EINVAL, "frames is %" PRIu64 "; use an enum stackring_frames_mode",
                    options->frames);
    if (options->flags &
        ~(uint64_t)(STACKRING_SAMPLER_UNSAFE_KERNEL | STACKRING_SAMPLER_OWN_THREAD |
                    STACKRING_SAMPLER_NO_COMPILED_METHOD))
        return fail(error, EINVAL, "a flag is newer than this library; upgrade stackring");
    return settle_sizes(options, shares, error);
}

int stackring_shares_take(struct shares *shares, size_t bytes, const char *what,
                          struct stackring_error *error)
{
    if (bytes > shares->maps.left)
        return fail(error, E2BIG,
                    "%s need %llu MiB, and the memory cap leaves %llu; "
                    "raise max_memory (--max-memory), or lower the sizes",
                    what, howmany(bytes, MIB), shares->maps.left / MIB);
    budget_take(&shares->maps, bytes);
    return 0;
}
