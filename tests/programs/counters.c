/*
 * Usage: counters pinned|shared COMMAND...
 * Runs a command while each CPU has more events that count cycles than it has hardware counters.
 */
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        return EXIT_FAILURE;

    struct perf_event_attr attr = {.type = PERF_TYPE_HARDWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_HW_CPU_CYCLES,
                                   .pinned = strcmp(argv[1], "pinned") == 0};

    for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
        for (int i = 0; i < 32; i++)
            if (syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0) < 0)
                return EXIT_FAILURE;
    execvp(argv[2], argv + 2);
    return EXIT_FAILURE;
}
