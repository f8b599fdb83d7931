/*
 * Usage: faults PAGES [SLEEPS]
 * Faults that many times in touch_most(), and a third as often in touch_some(), by turns. Then it
 * sleeps that often in nap(). It prints what getrusage() has counted: for each function, and in
 * all.
 */
#include "spin.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ROUND = 256 /* pages */
};

static size_t page_size;

FRAME static void touch_most(volatile char *pages, long count)
{
    for (long i = 0; i < count; i++)
        pages[i * page_size] = 1;
}

FRAME static void touch_some(volatile char *pages, long count)
{
    for (long i = 0; i < count; i++)
        pages[i * page_size] = 2;
}

FRAME static void nap(long count)
{
    while (count--)
        usleep(100);
    KEEP_FRAME();
}

static struct rusage usage(void)
{
    struct rusage now;

    getrusage(RUSAGE_SELF, &now);
    return now;
}

static long faults(void)
{
    struct rusage now = usage();

    return now.ru_minflt + now.ru_majflt;
}

static long switches(void)
{
    struct rusage now = usage();

    return now.ru_nvcsw + now.ru_nivcsw;
}

int main(int argc, char **argv)
{
    long most = 0, some = 0, inherited = faults();

    page_size = (size_t)getpagesize();

    char *pages =
        mmap(NULL, ROUND * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (argc < 2 || pages == MAP_FAILED)
        return EXIT_FAILURE;
    madvise(pages, ROUND * page_size, MADV_NOHUGEPAGE);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left -= ROUND * 3 / 4) {
        long count = left < ROUND * 3 / 4 ? left : ROUND * 3 / 4, before = faults();

        touch_most(pages, count);

        long between = faults();

        touch_some(pages + count * page_size, count / 3);
        most += between - before;
        some += faults() - between;
        madvise(pages, ROUND * page_size, MADV_DONTNEED);
    }

    long awake = switches();

    nap(argc > 2 ? strtol(argv[2], NULL, 10) : 0);

    long naps = switches() - awake, all = faults();

    printf("touch_most %ld\ntouch_some %ld\nnap %ld\nbefore_main %ld\nall %ld\n", most, some, naps,
           inherited, all);
    return 0;
}
