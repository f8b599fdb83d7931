#include "libring/report/source_frame.h"

#include "base/text.h"
#include "base/vector.h"
#include "libring/report/labels.h"

#include <fnmatch.h>

/* These go by the name of the file, up to its version. */
static const char *const system_modules[] = {
    "libc.",       "libc-2",   "libpthread", "librt.",    "librt-", "libdl.",      "ld-linux",
    "ld-2",        "ld-musl",  "libgcc_s",   "libstdc++", "libc++", "libjemalloc", "libtcmalloc",
    "libmimalloc", "libabsl_", "libgomp",    "libstd-",   "[vdso]",
};

/* What is compiled into a program of the standard libraries of C, C++ and Rust. */
static const char *const system_functions[] = {
    "std::",       "<std::",    "core::",       "<core::",
    "alloc::",     "<alloc::",  "hashbrown::",  "parking_lot",
    "lock_api::",  "absl::",    "__gnu_cxx::",  "__gthread_",
    "__rust_",     "__rdl_",    "operator new", "operator delete",
    "_int_malloc", "_int_free", "__timedwait",  "__new_sem_",
    "__stdio_",    "__libc_",   "__GI_",        "__lll_",
    "__futex_",    "futex_",    "__pthread_",   "___pthread_",
    "pthread_",    "_IO_",      "__syscall",    "__internal_syscall",
};

/* A static program has the C library's own names too. These are the ones that wait or allocate. */
static const char system_calls[] =
    " malloc calloc realloc reallocarray free memalign posix_memalign aligned_alloc strdup strndup"
    " asprintf vasprintf sysmalloc mmap mmap64 munmap mprotect madvise brk sbrk syscall sleep"
    " usleep nanosleep clock_nanosleep pause sched_yield poll ppoll select pselect epoll_wait"
    " epoll_pwait read readv pread pread64 write writev pwrite pwrite64 open open64 openat close"
    " fsync fdatasync flock fcntl ioctl accept accept4 connect recv recvfrom recvmsg send sendto"
    " sendmsg wait wait4 waitid waitpid system sigwait sigtimedwait sigsuspend sem_wait"
    " sem_timedwait mtx_lock cnd_wait cnd_timedwait thrd_sleep thrd_join fopen fclose fflush fread"
    " fwrite fgets fputs puts getline getdelim printf fprintf vfprintf ";

static const char *const system_folders[] = {"/usr/include/", "/usr/lib/gcc/", "/rustc/"};

/* The packages of Go's that a wait passes through. */
static const char *const go_functions[] = {
    "runtime.", "runtime/", "internal/", "syscall.", "sync.",
    "os.",      "net.",     "time.",     "io.",      "bufio.",
};

static bool starts_with_any(const char *text, const char *const *starts, size_t count)
{
    for (size_t i = 0; text && i < count; i++)
        if (starts_with(text, starts[i]))
            return true;
    return false;
}

#define STARTS_WITH_ANY(text, starts) starts_with_any(text, starts, ARRAY_SIZE(starts))

/* A demangled template starts with its return type. The linker's name has none. */
static bool is_in_namespace_std(const char *linker_name)
{
    static const char *const starts[] = {"_ZSt", "_ZNSt", "_ZNKSt", "_ZNSa", "_ZNSs"};

    return STARTS_WITH_ANY(linker_name, starts);
}

static bool is_system_call(const char *function)
{
    char word[32];

    return function &&
           snprintf(word, sizeof word, " %s ", function + strspn(function, "_")) <
               (int)sizeof word &&
           strstr(system_calls, word);
}

static bool is_system_code(const struct stackring_location *location)
{
    return (location->module && STARTS_WITH_ANY(basename(location->module), system_modules)) ||
           STARTS_WITH_ANY(location->function, system_functions) ||
           is_in_namespace_std(location->linker_name) || is_system_call(location->function) ||
           STARTS_WITH_ANY(location->file, system_folders) ||
           (location->go_build_id && STARTS_WITH_ANY(location->function, go_functions));
}

/* A runtime's module lists patterns for that, of which the first to match decides. */
static bool is_standard_library(const struct stackring_reader *reader,
                                const struct stackring_location *location)
{
    const size_t most_patterns = 32;
    const void *module = stackring_reader_module(reader, location->frame.module);
    const char *rest = stackring_record_text(module, STACKRING_ATTRIBUTE_STANDARD_LIBRARY) ?: "";

    for (size_t i = 0; *rest && i < most_patterns; i++) {
        size_t length = strcspn(rest, "\n");
        char line[128];

        snprintf(line, sizeof line, "%.*s", (int)length, rest);
        rest += length + (rest[length] != '\0');

        const char *pattern = line + (*line == '!');

        if (fnmatch(pattern, location->function ?: "", 0) == 0 ||
            fnmatch(pattern, location->file ?: "", 0) == 0)
            return *line != '!';
    }
    return false;
}

uint64_t stackring_location_traits(const struct stackring_reader *reader,
                                   const struct stackring_location *location)
{
    const struct stackring_module *module = stackring_reader_module(reader, location->frame.module);
    uint64_t traits = (location->inlined ? TRAIT_INLINED : 0) |
                      (location->function ? 0 : TRAIT_UNNAMED) |
                      (may_be_clone(location) ? TRAIT_MAY_BE_CLONE : 0);

    switch (location->frame.kind) {
    case STACKRING_FRAME_KERNEL:
        return traits | TRAIT_KERNEL;
    case STACKRING_FRAME_NATIVE:
        return traits | (is_system_code(location) ? TRAIT_LIBRARY : 0);
    case STACKRING_FRAME_JIT:
        return traits | (module && module->kind == STACKRING_MODULE_RUNTIME ? TRAIT_LIBRARY : 0);
    case STACKRING_FRAME_SYNTHETIC:
        return traits | TRAIT_LIBRARY;
    default:
        return traits | TRAIT_MANAGED | (is_standard_library(reader, location) ? TRAIT_LIBRARY : 0);
    }
}

enum sample_cause stackring_sample_cause(const struct stackring_reader *reader,
                                         const struct stackring_sample *sample)
{
    const void *event = stackring_reader_event(reader, sample->event);
    const char *name = stackring_record_text(event, STACKRING_ATTRIBUTE_NAME) ?: "cpu";
    bool is_of_scheduler =
        strcmp(name, "perf:context-switches") == 0 || strcmp(name, "perf:cpu-migrations") == 0;

    if (strcmp(name, "alloc") == 0 || starts_with(name, "uprobe:"))
        return CAUSE_CALL;
    if (is_of_scheduler || stackring_sample_is_wait(reader, sample))
        return CAUSE_CALLER;
    return strcmp(name, "cpu") == 0 || strcmp(name, "wall") == 0 || starts_with(name, "perf:")
               ? CAUSE_LEAF
               : CAUSE_CALLER;
}
