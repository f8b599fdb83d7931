/* elfutils' client. It is loaded on demand, as libdw does it, for it brings in HTTP and TLS. */
#include "base/minmax.h"
#include "libring/symbolize/search.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

struct debuginfod {
    void *library;
    debuginfod_client *client;
};

/* One request to the servers. */
struct download {
    const struct debuginfod *debuginfod;
    const struct stackring_symbolizer_options *options;
    const char *module;
    uint64_t received, total;
};

/* The client's own place for it could not be read without the handle of the library. */
static _Thread_local struct download *current;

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

static void tell(const struct download *download, bool is_over)
{
    download->options->download_progress(download->options->context, download->module,
                                         download->received, download->total, is_over);
}

/* Until a server sends the file, and so the client has a URL, `done` counts other things than
 * bytes. */
static int on_progress(debuginfod_client *client, long done, long total)
{
    __auto_type get_url = LOADED(current->debuginfod, debuginfod_get_url);

    if (get_url && get_url(client)) {
        current->received = (uint64_t)MAX(done, 0);
        current->total = (uint64_t)MAX(total, 0);
    }
    tell(current, false);
    return 0;
}

int stackring_debuginfod_fetch(struct search_places *places, const char *module, bool is_debug_file,
                               const void *build_id, size_t size)
{
    const char *servers = secure_getenv(DEBUGINFOD_URLS_ENV_VAR);

    if (!size || !servers || !*servers || (places->options.flags & STACKRING_SYMBOLIZER_OFFLINE))
        return -ENOENT;
    if (!places->debuginfod)
        places->debuginfod = load();

    const struct debuginfod *debuginfod = places->debuginfod;

    places->lacks_client = debuginfod && !debuginfod->library;
    if (!debuginfod || !debuginfod->client)
        return -ELIBACC;

    struct download download = {debuginfod, &places->options, module}, *outer = current;

    if (places->options.download_progress)
        LOADED(debuginfod, debuginfod_set_progressfn)(debuginfod->client, on_progress);
    current = &download;

    int fd = (is_debug_file ? LOADED(debuginfod, debuginfod_find_debuginfo)
                            : LOADED(debuginfod, debuginfod_find_executable))(
        debuginfod->client, build_id, (int)size, NULL);

    current = outer;
    if (places->options.download_progress)
        tell(&download, true);
    return fd;
}

/* The library stays loaded: libcurl cannot be unloaded safely. */
void stackring_debuginfod_close(struct debuginfod *debuginfod)
{
    if (debuginfod && debuginfod->client)
        LOADED(debuginfod, debuginfod_end)(debuginfod->client);
    free(debuginfod);
}
