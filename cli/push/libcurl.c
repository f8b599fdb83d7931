#include "cli/push/libcurl.h"

#include "cli/cli.h"

#include <dlfcn.h>

struct libcurl libcurl;

#define FIND(name) &&(libcurl.name = dlsym(library, "curl_" #name))

bool libcurl_load(void)
{
    void *library = dlopen("libcurl.so.4", RTLD_LAZY);

    if (library LIBCURL_FUNCTIONS(FIND))
        return true;
    say("cannot load libcurl: %s; install libcurl4", dlerror());
    return false;
}
