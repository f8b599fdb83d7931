/* Prints where in libc a thread's outermost frame is, according to libgcc's unwinder. */
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>

static void *report(void *unused)
{
    void *frames[16];
    char *root = frames[backtrace(frames, 16) - 1];
    Dl_info module;

    dladdr(root, &module);
    printf("%td\n", root - (char *)module.dli_fbase);
    return NULL;
}

int main(void)
{
    pthread_t thread;

    return pthread_create(&thread, NULL, report, NULL) || pthread_join(thread, NULL);
}
