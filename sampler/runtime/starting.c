/* Finds a process's runtimes ahead of its first sample: see runtimes.h. */
#include "base/file.h"
#include "sampler/runtime/runtimes.h"

enum {
    LOOK_AGAIN_NS = 250000,
    SETTLED_NS = 20000000, /* without a new mapping, after which the loader is taken to be done */
    MOST_STARTING = 256,
};

/* Until its first sample, this is all that tells a snapshot of the process from its successor's. */
static void identify(struct process *process, const struct sr_exec *exec)
{
    if (process->is_identified)
        return;
    process->task.start_time = exec->start_time;
    process->task.exec_id = exec->exec_id;
    process->task.program = exec->program;
}

/* It goes by the pid, so this has to come before the sideband is read. */
static bool ask_kernel(const struct runtimes *runtimes, uint32_t pid, uint32_t tid,
                       struct sr_exec *exec)
{
    int directory = stackring_thread_open(runtimes->processes, pid, tid);
    bool is_known = directory >= 0 && stackring_programs_request(runtimes->programs, SR_IDENTIFY,
                                                                 (uint64_t)directory, 0) == true;

    *exec = *(const struct sr_exec *)runtimes->programs->staging.start;
    exec->program = 0;
    close_fd(&directory);
    return is_known;
}

void stackring_runtimes_study(struct runtimes *runtimes, uint32_t pid)
{
    struct processes *processes = runtimes->processes;
    uint64_t asked_ns = stackring_programs_now(runtimes->programs);
    struct live_thread thread;
    /* Once the main thread has exited, only another's entry in /proc shows the mappings. */
    bool has_thread = stackring_live_thread(processes, pid, &thread) == 0;
    struct sr_exec exec;
    bool is_known = ask_kernel(runtimes, pid, thread.tid, &exec);

    stackring_sideband_sync(processes);

    struct process *process = stackring_process_at(processes, pid, runtimes->timeline->synced_ns);

    if (!process)
        return;
    if (has_thread)
        process->tid = thread.tid;
    if (is_known && process->born_ns < asked_ns)
        identify(process, &exec);
    if (!process->space.is_exhaustive)
        stackring_process_scan(processes, process);
    /* The program lies below its libraries. */
    tree_for_each (mapping, &process->space.live)
        if (stackring_mapping_resolve(processes, process, mapping))
            break;
    stackring_runtimes_attach(runtimes, process);
    if (process->runtime_count)
        stackring_process_mark_stale(processes, process);
}

void stackring_runtimes_on_exec(struct runtimes *runtimes, const struct sr_exec *exec)
{
    if (runtimes->starting.count < MOST_STARTING)
        allocated(runtimes->common,
                  vector_push(&runtimes->starting, (struct starting_process){*exec}));
}

void stackring_runtimes_watch(struct runtimes *runtimes, uint32_t pid)
{
    struct sr_exec exec;

    if (!runtimes->programs->config.finds_runtimes || !ask_kernel(runtimes, pid, pid, &exec))
        return;
    exec.pid = pid;
    exec.time_ns = stackring_programs_now(runtimes->programs);
    stackring_runtimes_study(runtimes, pid);
    stackring_runtimes_on_exec(runtimes, &exec);
}

/* False once there is no need to look again. */
static bool look_at(struct runtimes *runtimes, struct starting_process *starting)
{
    const struct sr_exec *exec = &starting->exec;
    struct process *process = map_get(&runtimes->processes->latest, exec->pid);
    uint64_t now = runtimes->timeline->synced_ns;

    while (process && process->born_ns > exec->time_ns)
        process = process->previous;
    /* If the record of its exec was lost, this is its predecessor. */
    if (!process || !process->space.is_exhaustive || now - exec->time_ns > 50 * SETTLED_NS)
        return false;
    identify(process, exec);
    if (process->space.live.count != starting->mappings) {
        starting->mappings = process->space.live.count;
        starting->changed_ns = now;
        stackring_runtimes_attach(runtimes, process);
    }
    if (!process->leader_exited && process->died_ns == UINT64_MAX &&
        now - starting->changed_ns < SETTLED_NS)
        return true;
    if (!process->runtime_count && !map_get(&runtimes->host_programs, exec->program))
        store_release(
            &runtimes->programs->control->plain_programs[exec->program % SR_PLAIN_PROGRAMS],
            exec->program);
    return false;
}

uint64_t stackring_runtimes_tend(struct runtimes *runtimes)
{
    size_t kept = 0;
    bool is_urgent = false;

    vector_for_each (starting, &runtimes->starting) {
        if (!look_at(runtimes, starting))
            continue;
        runtimes->starting.items[kept++] = *starting;
        is_urgent |= runtimes->timeline->synced_ns - starting->changed_ns < SETTLED_NS / 10;
    }
    runtimes->starting.count = kept;
    if (!kept)
        return 0;
    return is_urgent ? LOOK_AGAIN_NS : 8 * LOOK_AGAIN_NS;
}
