/*
 * moved TURNS LIBRARY_A LIBRARY_B [anywhere]: runs a's `enter`, moves b's over it by mremap, runs
 * that. With `anywhere`, the kernel chooses the place.
 */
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

    /* It cannot grow where it is, as the library's data follows. */
    char *page_of_b = b - (uintptr_t)b % page;
    char *moved = argc > 4
                      ? mremap(page_of_b, page, 2 * page, MREMAP_MAYMOVE)
                      : mremap(page_of_b, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, page_of_a);

    if (moved == MAP_FAILED || moved == page_of_b)
        return EXIT_FAILURE;
    via_b((entry *)(moved + (uintptr_t)b % page), strtol(argv[1], NULL, 10));
    _exit(0);
}
