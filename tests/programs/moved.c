/* moved TURNS LIBRARY_A LIBRARY_B: runs a's `enter`, moves b's over it by mremap, runs that. */
#include "via.h"

#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    size_t page = (size_t)getpagesize();
    char *a = dlsym(dlopen(argv[2], RTLD_NOW), "enter"),
         *b = dlsym(dlopen(argv[3], RTLD_NOW), "enter");
    char *page_of_a = a - (uintptr_t)a % page;

    via_a((entry *)a, strtol(argv[1], NULL, 10));
    if (mremap(b - (uintptr_t)b % page, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, page_of_a) !=
        page_of_a)
        return EXIT_FAILURE;
    via_b((entry *)(page_of_a + (uintptr_t)b % page), strtol(argv[1], NULL, 10));
    _exit(0);
}
