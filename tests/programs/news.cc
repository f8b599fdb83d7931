// Allocates 64 MB with each form of operator new, and frees it all. The last call throws.
#include <new>

static void *volatile block;

#define SITE(name, make, end)                                                                      \
    extern "C" __attribute__((noinline)) void name()                                               \
    {                                                                                              \
        for (int i = 0; i < 16000; i++)                                                            \
            end(block = make);                                                                     \
    }

SITE(single, operator new(4000), operator delete)
SITE(array, operator new[](4000), operator delete[])
SITE(quiet, operator new(4000, std::nothrow), operator delete)

int main()
{
    try {
        block = operator new(1UL << 62);
        return 1;
    } catch (const std::bad_alloc &) {
    }
    single();
    array();
    quiet();
}
