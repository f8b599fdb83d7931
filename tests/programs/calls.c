/* calls SECONDS library|clock|fault: main and `loop`, above a PLT, the vDSO or a page fault. */
#include "spin.h"

#include <sys/mman.h>
#include <time.h>

static FRAME void loop(char what)
{
    char *page = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct timespec now;

    for (unsigned seed = 1; !time_is_up;) {
        if (what == 'l') {
            rand_r(&seed);
        } else if (what == 'c') {
            clock_gettime(CLOCK_MONOTONIC, &now);
        } else {
            for (size_t at = 0; at < 1 << 20; at += 4096)
                page[at] = 1;
            madvise(page, 1 << 20, MADV_DONTNEED);
        }
    }
}

int main(int argc, char **argv)
{
    start_clock(argv[1]);
    loop(*argv[2]);
    return 0;
}
