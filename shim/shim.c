/*
 * Preloaded in front of a program's allocator. It counts bytes, and for the few allocations that it
 * samples, it jumps to a function that the sampler has probed. Every call out of an exported function
 * here must be a jump: the sampler then sees the stack as it was at the program's own call.
 */
#include "shim/shim.h"

#include "shim/blocks.h"
#include "shim/interval.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
#define RARE __attribute__((noinline))
#define LOCAL static __thread __attribute__((tls_model("initial-exec")))

static const volatile uint64_t period = SHIM_PERIOD_MARK;

LOCAL int64_t left;   /* bytes until the next sample; 0 in a new thread */
LOCAL uint64_t chance; /* 0 in a new thread */
LOCAL bool is_inside;  /* of a sampled call, or of dlsym() */

/* The kernel emulates a first instruction that is a nop, which saves it a second trap. */
#ifdef __x86_64__
#define PROBED(name) ".globl " name "; .type " name ", @function; " name ": .cfi_startproc; nop; mov %rdi, %rax; "
#else
#define PROBED(name) ".globl " name "; .type " name ", %function; " name ": .cfi_startproc; nop; "
#endif
#define END(name) "ret; .cfi_endproc; .size " name ", . - " name ";"
__asm__(".text; .balign 16;" PROBED(SHIM_SAMPLED) END(SHIM_SAMPLED) ".balign 16;" PROBED(SHIM_FREED) END(SHIM_FREED));

__attribute__((visibility("protected"))) void *stackring_shim_sampled(void *result, void *block,
                                                                      uint64_t weight, void *entry);
__attribute__((visibility("protected"))) void stackring_shim_freed(void *block);

/* Every function that is stood in for takes at most three words, and gives at most one. */
typedef void *function(uintptr_t a, uintptr_t b, uintptr_t c);

static uint32_t draw(void)
{
    chance = chance * 6364136223846793005 + 1442695040888963407;
    return (uint32_t)(chance >> 32);
}

/* A thread starts at a random point among the intervals, which is more often in a long one. */
static void start_thread(void)
{
    struct timespec now;
    int64_t interval;

    clock_gettime(CLOCK_MONOTONIC, &now);
    chance = ((uint64_t)now.tv_nsec << 32 ^ (uint64_t)now.tv_sec ^ (uintptr_t)&left) * 0x9e3779b97f4a7c15 | 1;
    do
        interval = draw_interval(period, draw());
    while ((int64_t)(draw() % (period * 3 / 2)) > interval);
    left = draw() % (interval + 1);
}

static uint64_t weigh(size_t size)
{
    if (!chance)
        start_thread();
    return size >= period ? size : count_down(&left, size, period, draw());
}

static void after_fork(void)
{
    left = 0;
    chance = 0;
}

__attribute__((constructor)) static void start(void)
{
    pthread_atfork(NULL, NULL, after_fork);
}

/* dlsym() may allocate, and copes with getting nothing. */
static RARE function *resolve(function **real, const char *name)
{
    int saved = errno;

    if (is_inside && *name != '_')
        return NULL;

    bool was_inside = is_inside;

    is_inside = true;
    *real = (function *)dlsym(RTLD_NEXT, name);
    is_inside = was_inside;
    errno = saved;
    return *real;
}

enum outcome {
    RETURNS_BLOCK,
    STORES_BLOCK, /* at its first argument, and returns 0 */
    MAY_THROW,
};

static RARE void *allocate(uintptr_t a, uintptr_t b, uintptr_t c, function *real, size_t size,
                           enum outcome outcome)
{
    if (!real)
        return outcome == STORES_BLOCK ? (void *)ENOMEM : NULL;

    uint64_t weight = is_inside ? 0 : weigh(size);

    if (!weight)
        return real(a, b, c);
    is_inside = outcome != MAY_THROW;

    void *result = real(a, b, c), *block = result;

    is_inside = false;
    if (outcome == STORES_BLOCK)
        block = (int)(intptr_t)result ? NULL : *(void **)a;
    if (!block)
        return result;
    /* A block that cannot be followed is not left to look like a leak. */
    return stackring_shim_sampled(result, exchange(block, true) ? block : NULL, weight, (void *)real);
}

static RARE void forget(uintptr_t block)
{
    if (exchange((void *)block, false))
        stackring_shim_freed((void *)block);
}

static inline bool is_skipped(size_t size)
{
    if (size >= (uint64_t)left || size >= period)
        return false;
    left -= (int64_t)size;
    return true;
}

#define STAND_IN(name) EXPORT function shim_##name __asm__(#name); void *shim_##name(uintptr_t a, uintptr_t b, uintptr_t c)

static function *real_malloc, *real_calloc, *real_realloc, *real_memalign, *real_aligned_alloc,
    *real_posix_memalign, *real_valloc, *real_pvalloc, *real_free;

#define REAL(name) (real_##name ?: resolve(&real_##name, #name))

#define ALLOCATING(name, size, outcome, before)                                                    \
    static RARE void *slow_##name(uintptr_t a, uintptr_t b, uintptr_t c)                           \
    {                                                                                              \
        if (before)                                                                                \
            forget(a);                                                                             \
        return allocate(a, b, c, REAL(name), size, outcome);                                       \
    }                                                                                              \
    STAND_IN(name)                                                                                 \
    {                                                                                              \
        if (real_##name && !(before) && is_skipped(size))                                          \
            return real_##name(a, b, c);                                                           \
        return slow_##name(a, b, c);                                                               \
    }

ALLOCATING(malloc, a, RETURNS_BLOCK, false)
ALLOCATING(calloc, (a * b), RETURNS_BLOCK, false)
ALLOCATING(realloc, b, RETURNS_BLOCK, may_be_sampled((void *)a))
ALLOCATING(memalign, b, RETURNS_BLOCK, false)
ALLOCATING(aligned_alloc, b, RETURNS_BLOCK, false)
ALLOCATING(posix_memalign, c, STORES_BLOCK, false)
ALLOCATING(valloc, a, RETURNS_BLOCK, false)
ALLOCATING(pvalloc, a, RETURNS_BLOCK, false)

static RARE void *slow_free(uintptr_t a, uintptr_t b, uintptr_t c)
{
    forget(a);
    return REAL(free) ? real_free(a, b, c) : NULL;
}

STAND_IN(free)
{
    return real_free && !may_be_sampled((void *)a) ? real_free(a, b, c) : slow_free(a, b, c);
}

/*
 * The C++ library's operators call the functions above. Those of an allocator such as jemalloc do
 * not, so its own are counted here.
 */
struct replaced
{
    function *real;
    bool is_counted;
};

/* A plug-in may have a C++ library that the program does not, and that RTLD_NEXT leaves out. */
static RARE void find_operator(struct replaced *replaced, const char *name, const void *caller)
{
    function *real = NULL;
    Dl_info own, allocator;

    if (!resolve(&real, name) && dladdr(caller, &own)) {
        void *plug_in = dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD);

        real = plug_in ? (function *)dlsym(plug_in, name) : NULL;
    }
    if (!real)
        real = (function *)dlsym(dlopen("libstdc++.so.6", RTLD_LAZY), name);
    replaced->is_counted = dladdr((void *)real, &own) && dladdr((void *)REAL(malloc), &allocator) &&
                           own.dli_fbase == allocator.dli_fbase;
    __atomic_store_n(&replaced->real, real, __ATOMIC_RELEASE);
}

#define OPERATOR(name, is_new)                                                                     \
    STAND_IN(name)                                                                                 \
    {                                                                                              \
        static struct replaced own;                                                                \
                                                                                                   \
        if (!__atomic_load_n(&own.real, __ATOMIC_ACQUIRE))                                         \
            find_operator(&own, #name, __builtin_return_address(0));                               \
        if (own.is_counted && (is_new) && !is_skipped(a))                                          \
            return allocate(a, b, c, own.real, a, MAY_THROW);                                      \
        if (own.is_counted && !(is_new) && may_be_sampled((void *)a))                              \
            forget(a);                                                                             \
        return own.real(a, b, c);                                                                  \
    }

#define OPERATORS(makes, ends)                                                                     \
    OPERATOR(makes##m, true)                                                                         \
    OPERATOR(makes##mRKSt9nothrow_t, true)                                                           \
    OPERATOR(makes##mSt11align_val_t, true)                                                          \
    OPERATOR(ends##Pv, false)                                                                    \
    OPERATOR(ends##Pvm, false)                                                                   \
    OPERATOR(ends##PvSt11align_val_t, false)                                                     \
    OPERATOR(ends##PvmSt11align_val_t, false)

OPERATORS(_Znw, _Zdl)
OPERATORS(_Zna, _Zda)
