/* elfutils' client. It is loaded on demand, as libdw does it, for it brings in HTTP and TLS. */
#include "libring/symbolize/search.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

struct debuginfod {
    void *library;
    debuginfod_client *client;
};

#define LOADED(debuginfod, function)                                                               \
    ((__typeof__(function) *)dlsym((debuginfod)->library, #function))

static struct debuginfod *load(void)
{
    struct debuginfod *debuginfod = calloc(1, sizeof *debuginfod);

    if (debuginfod)
        debuginfod->library = dlopen("libdebuginfod.so.1", RTLD_LAZY);
    if (debuginfod && debuginfod->library)
        debuginfod->client = LOADED(debuginfod, debuginfod_begin)();
    return debuginfod;
}

int stackring_debuginfod_fetch(struct search_places *places, bool is_debug_file,
                               const void *build_id, size_t size)
{
    const char *servers = secure_getenv(DEBUGINFOD_URLS_ENV_VAR);

    if (!size || !servers || !*servers || (places->options.flags & STACKRING_SYMBOLIZER_OFFLINE))
        return -ENOENT;
    if (!places->debuginfod)
        places->debuginfod = load();

    const struct debuginfod *debuginfod = places->debuginfod;

    if (!debuginfod || !debuginfod->client)
        return -ELIBACC;
    return (is_debug_file ? LOADED(debuginfod, debuginfod_find_debuginfo)
                          : LOADED(debuginfod, debuginfod_find_executable))(
        debuginfod->client, build_id, (int)size, NULL);
}

/* The library stays loaded: libcurl cannot be unloaded safely. */
void stackring_debuginfod_close(struct debuginfod *debuginfod)
{
    if (debuginfod && debuginfod->client)
        LOADED(debuginfod, debuginfod_end)(debuginfod->client);
    free(debuginfod);
}
