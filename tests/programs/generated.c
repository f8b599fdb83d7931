/* generated SECONDS private|shared: main, x86-64 code that it writes after mapping it, and leaf. */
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
    int sharing = *argv[2] == 's' ? MAP_SHARED : MAP_PRIVATE;
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, sharing | MAP_ANONYMOUS, -1, 0);

    usleep(20000);
    memcpy(page, code, sizeof code);
    start_clock(argv[1]);
    ((void (*)(void (*)(void)))page)(leaf);
    return 0;
}
