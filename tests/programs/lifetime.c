/* lifetime TURNS: burns in a constructor, in main, in an atexit handler and in a destructor. */
#include "spin.h"

static long turns;

static FRAME void burn(void)
{
    BURN(turns);
}

static FRAME __attribute__((constructor)) void constructor(int argc, char **argv)
{
    turns = strtol(argv[1], NULL, 10);
    burn();
    KEEP_FRAME();
}

static FRAME __attribute__((destructor)) void destructor(void)
{
    burn();
    KEEP_FRAME();
}

static FRAME void at_exit(void)
{
    burn();
    KEEP_FRAME();
}

int main(void)
{
    burn();
    return atexit(at_exit);
}
