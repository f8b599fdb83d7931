/* What /proc says of the machine's processes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_state {
    pid_t parent;
    bool is_zombie;
    uint64_t own_ticks,
        reaped_ticks; /* of CPU time: its own, and that of the children it has waited for */
};

/* False if the process has gone. */
bool process_read(pid_t pid, struct process_state *state);

/* Calls `visit` for each process but this one. */
void processes_for_each(void (*visit)(void *context, pid_t pid), void *context);

/* Signals the live processes below `root` but for `spared`, and counts them. 0 sends nothing. */
size_t processes_signal_below(pid_t root, pid_t spared, int signal_number);
