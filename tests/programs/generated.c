/*
 * generated SECONDS private|shared|memfd: main, x86-64 code that it writes after mapping it, and
 * leaf.
 */
#include "spin.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static FRAME void leaf(void)
{
    SPIN();
}

int main(int argc, char **argv)
{
    /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
    int fd = *argv[2] == 'm' ? memfd_create("code", 0) : -1;
    int flags = (*argv[2] == 'p' ? MAP_PRIVATE : MAP_SHARED) | (fd < 0 ? MAP_ANONYMOUS : 0);
    char *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE | PROT_EXEC, flags, fd, 0);

    /* Now /proc has the memfd under no range that the kernel has logged. */
    if ((fd >= 0 && ftruncate(fd, 1) != 0) || munmap(page + 4096, 4096) != 0)
        return 1;
    usleep(20000);
    memcpy(page, code, sizeof code);
    start_clock(argv[1]);
    ((void (*)(void (*)(void)))page)(leaf);
    return 0;
}
