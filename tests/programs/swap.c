/*
 * swap COUNT TURNS LIBRARY_A LIBRARY_B: loads the twins in turn, and calls a only from via_a and b
 * only from via_b. Fails unless they take the same address.
 */
#include "via.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    entry *first = NULL;

    for (long i = 0; i < strtol(argv[1], NULL, 10); i++) {
        void *library = dlopen(argv[3 + i % 2], RTLD_NOW);
        entry *enter = library ? (entry *)dlsym(library, "enter") : NULL;

        first = first ?: enter;
        if (!enter || labs((char *)enter - (char *)first) > 256)
            return EXIT_FAILURE;
        (i % 2 ? via_b : via_a)(enter, strtol(argv[2], NULL, 10));
        dlclose(library);
    }
    return 0;
}
