#include "cli/processes.h"

#include <dirent.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool process_read(pid_t pid, struct process_state *state)
{
    uint64_t user, system, reaped_user, reaped_system;
    char path[32], text[1024] = "", letter;
    int threads;

    snprintf(path, sizeof path, "/proc/%d/stat", pid);

    FILE *file = fopen(path, "re");

    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
    if (sscanf(strrchr(text, ')') ?: text,
               ") %c %d %*d %*d %*d %*d %*u %*u %*u %*u %*u %" SCNu64 " %" SCNu64 " %" SCNu64
               " %" SCNu64 " %*d %*d %d",
               &letter, &state->parent, &user, &system, &reaped_user, &reaped_system,
               &threads) != 7)
        return false;
    /* The letter is that of the main thread, which others may outlive. */
    state->is_zombie = letter == 'Z' && threads <= 1;
    state->own_ticks = user + system;
    state->reaped_ticks = reaped_user + reaped_system;
    return true;
}

void processes_for_each(void (*visit)(void *context, pid_t pid), void *context)
{
    char self[16] = "";
    /* The pids in the /proc of another namespace would be those of other processes here. */
    bool is_ours =
        readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
    DIR *proc = is_ours ? opendir("/proc") : NULL;

    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (pid > 0 && pid != getpid())
            visit(context, pid);
    }
    if (proc)
        closedir(proc);
}

struct descendants {
    pid_t root, spared;
    pid_t *pids;
    size_t count;
};

static void add_descendant(void *context, pid_t pid)
{
    const int most_ancestors = 1024;
    struct descendants *found = context;
    struct process_state state;

    if (pid == found->spared || !process_read(pid, &state) || state.is_zombie)
        return;
    for (int i = 0; state.parent != found->root; i++)
        if (i == most_ancestors || state.parent <= 1 || !process_read(state.parent, &state))
            return;

    pid_t *pids = reallocarray(found->pids, found->count + 1, sizeof *pids);

    if (pids) {
        found->pids = pids;
        pids[found->count++] = pid;
    }
}

size_t processes_signal_below(pid_t root, pid_t spared, int signal_number)
{
    struct descendants found = {root, spared};

    /* All are found first, as a process that exits cuts the way to those below it. */
    processes_for_each(add_descendant, &found);
    for (size_t i = 0; signal_number && i < found.count; i++) {
        kill(found.pids[i], signal_number);
        kill(found.pids[i], SIGCONT);
    }
    free(found.pids);
    return found.count;
}
