/*
 * A JIT compiler that puts `first`, and then `second`, at the same address, and lists each in its
 * perf map. The thread has the name of the one that is running.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* push %rbp; mov %rsp,%rbp; mov $1000000,%ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret */
static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xb9, 0x40, 0x42, 0x0f,
                                     0x00, 0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3};

int main(void)
{
    static const char *const names[] = {"first", "second"};
    void *page =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char path[32];

    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());

    FILE *map = fopen(path, "w");

    for (int i = 0; map && i < 2; i++) {
        memcpy(page, code, sizeof code);
        fprintf(map, "%lx %zx %s\n", (unsigned long)page, sizeof code, names[i]);
        fflush(map);
        prctl(PR_SET_NAME, names[i]);
        while (clock() < CLOCKS_PER_SEC * (i + 1) / 2)
            ((void (*)(void))page)();
    }
    return map ? EXIT_SUCCESS : EXIT_FAILURE;
}
