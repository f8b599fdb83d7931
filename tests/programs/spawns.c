/* spawns COUNT vfork|posix_spawn|thread|fork: main and `spawn`, which starts one and waits. */
#include "spin.h"

#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static FRAME void *nothing(void *unused)
{
    return unused;
}

static FRAME void in_child(void)
{
    BURN(3000000);
}

static FRAME void spawn(const char *how)
{
    pthread_t thread;
    pid_t child = 0;

    if (strcmp(how, "thread") == 0) {
        pthread_create(&thread, NULL, nothing, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(how, "posix_spawn") == 0) {
        posix_spawn(&child, "/no/such/program", NULL, NULL, (char *[]){"none", NULL}, environ);
    } else if (strcmp(how, "fork") == 0) {
        if (fork() == 0) {
            in_child();
            _exit(0);
        }
    } else if (vfork() == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        _exit(0);
    }
    wait(NULL);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    for (long left = strtol(argv[1], NULL, 10); left--;)
        spawn(argv[2]);
    return 0;
}
