/*
 * corrupt SECONDS garbage|zero|cycle|absent: main, outer, inner, leaf; but inner's saved return
 * address or frame pointer is overwritten, or outer's is on a page that is not present.
 */
#include "spin.h"

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static FRAME void leaf(void)
{
    SPIN();
}

static FRAME void inner(char how, void *outer_frame)
{
    volatile uintptr_t *frame = __builtin_frame_address(0);

    if (how == 'g' || how == 'z')
        frame[1] = how == 'g' ? 0x5ec2e75ec2e7 : 0;
    else if (how == 'c')
        frame[0] = (uintptr_t)frame;
    else /* To BPF, this is no different from a page in swap. */
        madvise((void *)((uintptr_t)outer_frame & -(uintptr_t)getpagesize()), 1, MADV_DONTNEED);
    leaf();
    _exit(0);
}

static FRAME void outer(char how)
{
    volatile char *room = __builtin_alloca((size_t)getpagesize() * 2);

    room[0] = 0;
    inner(how, __builtin_frame_address(0));
    room[1] = 0;
}

int main(int argc, char **argv)
{
    start_clock(argv[1]);
    outer(*argv[2]);
    return 0;
}
