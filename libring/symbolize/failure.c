#include "libring/symbolize/failure.h"

#include "base/minmax.h"
#include "base/text.h"
#include "libring/elf/elf.h"

#include <stdio.h>

enum {
    MAX_FAILURES = 4096
};

#define STRIPPED                                                                                   \
    "it is stripped, and its debug file was not found; install its debug package, " SUPPLY

static const char *const messages[] = {
    [CAUSE_NO_SYMBOL] = "its symbol table leaves this code out; build it with -g",
    [CAUSE_STRIPPED] = STRIPPED,
    [CAUSE_STRIPPED_HERE] = STRIPPED,
    [CAUSE_NO_MAP] = "no /tmp/perf-PID.map of the process's own names this code; "
                     "have the runtime write one, as node does with --perf-basic-prof",
    [CAUSE_BAD_MAP] = "a /tmp/perf-PID.map is no text, is over 1 GiB, or does not fit the "
                      "symbolizer's memory; restart its process, or raise --symbol-memory",
    [CAUSE_KERNEL] = "the kernel's names were hidden; "
                     "record with CAP_SYSLOG, and kernel.kptr_restrict below 2",
    [CAUSE_OPAQUE] = "it could not be opened while it ran; see the capture's warnings",
    [CAUSE_MISSING] = "the file was not found; " SUPPLY,
    [CAUSE_NO_CLIENT] = "DEBUGINFOD_URLS is set, but libdebuginfod.so.1 cannot be loaded; install "
                        "libdebuginfod1 or elfutils-debuginfod-client",
    [CAUSE_FORBIDDEN] = "this user may not open it; record with --keep-lines, serve with "
                        "--names all, or " SUPPLY,
    [CAUSE_PART_MISSING] = "its lines need a .dwo or dwz file that was not found; " SUPPLY,
    [CAUSE_DAMAGED] = "libdw cannot read its debug data; rebuild it, or upgrade elfutils",
    [CAUSE_OTHER_BUILD] = "is from another build, and was refused; "
                          "find the sampled build's, and " SUPPLY,
    [CAUSE_MEMORY] = "its tables do not fit the symbolizer's memory; raise --symbol-memory",
};

static char *explain(enum failure_cause cause, const char *refused)
{
    char text[1024];

    snprintf(text, sizeof text, "%.512s%s%s", refused ?: "", refused ? " " : "", messages[cause]);
    return stackring_text_copy(text, TEXT_TERMINAL);
}

static void release(struct symbolization_failure *failure)
{
    free((void *)failure->public.module);
    free((void *)failure->public.build_id);
    free((void *)failure->public.message);
}

static struct symbolization_failure *find(struct symbolization_failures *failures,
                                          const struct stackring_module *module,
                                          enum failure_cause cause, const char *refused)
{
    const void *record = module;
    const char *path = module ? stackring_record_text(record, STACKRING_ATTRIBUTE_PATH) : "[jit]";
    char hex[2 * MAX_BUILD_ID + 1];
    size_t size;
    const void *id = stackring_record_attribute(record, STACKRING_ATTRIBUTE_GNU_BUILD_ID, &size);

    path = path ?: "";
    stackring_text_hex(id, MIN(size, MAX_BUILD_ID), hex);

    uint64_t key = stackring_map_hash(path, strlen(path)) ^ stackring_map_hash(hex, strlen(hex));
    size_t position = map_get_number(&failures->positions, key);

    if (position)
        return &failures->all.items[position - 1];
    if (failures->all.count == MAX_FAILURES)
        return NULL;

    struct symbolization_failure added = {
        {strdup(path), size ? strdup(hex) : NULL, 0, explain(cause, refused)}, cause};

    if (added.public.module && added.public.message && vector_reserve(&failures->all, 1) &&
        stackring_map_put_number(&failures->positions, key, failures->all.count + 1)) {
        failures->all.items[failures->all.count++] = added;
        return vector_last(&failures->all);
    }
    release(&added);
    return NULL;
}

uint32_t stackring_failure_note(struct symbolization_failures *failures,
                                const struct stackring_module *module, enum failure_cause cause,
                                const char *refused, unsigned unnamed)
{
    struct symbolization_failure *failure = find(failures, module, cause, refused);
    char *message = failure && cause > failure->cause ? explain(cause, refused) : NULL;

    if (!failure)
        return 0;
    failure->public.unnamed += unnamed;
    if (message) {
        free((void *)failure->public.message);
        failure->public.message = message;
        failure->cause = cause;
    }
    failure->public.is_stripped_here = failure->cause == CAUSE_STRIPPED_HERE;
    return (uint32_t)(failure - failures->all.items) + 1;
}

void stackring_failures_free(struct symbolization_failures *failures)
{
    vector_for_each (failure, &failures->all)
        release(failure);
    vector_free(&failures->all);
    stackring_map_free(&failures->positions, NULL);
}
