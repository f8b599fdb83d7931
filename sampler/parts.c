/* Connects the parts of a sampler. This is the one file that knows who listens to whom. */
#include "sampler/sampler.h"
#include "sampler/wait/waits.h"

static void on_module_open(void *context, struct module *module, struct elf_file *file)
{
    struct stackring_sampler *sampler = context;

    stackring_runtimes_detect(&sampler->runtimes, module, file);
    stackring_allocators_note(&sampler->events, module, file);
}

static void on_module_retire(void *context, const struct module *module)
{
    struct stackring_sampler *sampler = context;

    stackring_allocators_forget(&sampler->events, module);
    stackring_wait_code_forget(&sampler->events, module);
}

static void on_module_free(struct module *module)
{
    stackring_runtime_files_free(module->runtimes);
    stackring_wait_code_free(module->wait_code);
}

static void withdraw(void *context)
{
    stackring_processes_withdraw(&((struct stackring_sampler *)context)->processes);
}

static bool have_walks_ended(void *context, uint64_t begun_by_ns)
{
    return stackring_progress_have_walks_ended(&((struct stackring_sampler *)context)->progress,
                                               begun_by_ns);
}

static void follow_process(void *context, struct process *process)
{
    stackring_events_follow_process(&((struct stackring_sampler *)context)->events, process);
}

static void load_runtimes(void *context)
{
    stackring_events_load_runtimes(&((struct stackring_sampler *)context)->events);
}

static void on_process_end(void *context, const struct process *process)
{
    stackring_events_on_process_end(&((struct stackring_sampler *)context)->events, process);
}

static void on_process_free(void *context, struct process *process)
{
    stackring_runtimes_detach(&((struct stackring_sampler *)context)->runtimes, process);
}

static void on_loss(void *context)
{
    stackring_targets_forget_dead(&((struct stackring_sampler *)context)->targets);
}

static void leave_runtime(void *context, const struct process *process,
                          const struct attached_runtime *runtime)
{
    struct stackring_sampler *sampler = context;

    stackring_events_leave_runtime(&sampler->events, runtime);
    stackring_cohorts_leave(&sampler->functions.cohorts, runtime,
                            process->died_ns != UINT64_MAX && !process->may_live_on);
}

static struct sr_counts *counts_of(void *events, unsigned id)
{
    return stackring_events_counts(events, id);
}

static void classify(void *events, struct deferred_sample *sample, const word_vector *frames)
{
    stackring_wait_classify(events, sample, frames);
}

static bool is_waiting(void *events, const struct sr_deferred *record)
{
    return stackring_wait_is_going_on(events, record);
}

static void on_notice(void *events, const void *notice)
{
    stackring_events_on_notice(events, notice);
}

#define USES(part) .part = &sampler->part

void stackring_sampler_connect_parts(struct stackring_sampler *sampler)
{
    sampler->output = (struct output){USES(common), USES(programs)};
    sampler->timeline = (struct timeline){USES(common), USES(programs)};
    sampler->cgroups = (struct cgroups){USES(common), USES(programs), USES(output), USES(timeline)};
    sampler->cpus = (struct cpus){USES(common), USES(programs), USES(output)};
    sampler->modules =
        (struct modules){USES(common), USES(programs), USES(workers), USES(output), USES(timeline)};
    sampler->processes =
        (struct processes){USES(common),  USES(programs), USES(output), USES(timeline),
                           USES(cgroups), USES(cpus),     USES(modules)};
    sampler->identities =
        (struct identities){USES(common), USES(programs), USES(output), USES(processes)};
    sampler->functions = (struct functions){
        USES(common), USES(programs), USES(output), USES(modules),
        .cohorts = {USES(common), USES(programs), USES(timeline), USES(modules)}};
    sampler->runtimes = (struct runtimes){USES(common),   USES(programs), USES(output),
                                          USES(timeline), USES(modules),  USES(processes)};
    sampler->targets = (struct targets){USES(common),   USES(programs),  USES(output),
                                        USES(timeline), USES(processes), USES(runtimes)};
    sampler->snapshots =
        (struct snapshots){USES(common),  USES(programs), USES(output),    USES(timeline),
                           USES(cgroups), USES(modules),  USES(processes), USES(targets)};
    sampler->deferred =
        (struct deferred){USES(common),    USES(programs), USES(output),    USES(timeline),
                          USES(cgroups),   USES(modules),  USES(processes), USES(identities),
                          USES(functions), USES(runtimes), USES(targets)};
    sampler->events = (struct events){
        USES(common),  USES(programs),  USES(workers),  USES(output),  USES(timeline), USES(cpus),
        USES(modules), USES(processes), USES(runtimes), USES(targets), USES(deferred)};
    sampler->progress = (struct progress){
        USES(common),  USES(programs),  USES(output),  USES(timeline), USES(cgroups),
        USES(modules), USES(processes), USES(targets), USES(deferred), USES(events)};

    sampler->modules.observer = (struct module_observer){
        sampler, on_module_open, on_module_retire, on_module_free, withdraw, have_walks_ended};
    sampler->processes.observer = (struct process_observer){sampler, follow_process, on_process_end,
                                                            on_process_free, on_loss};
    sampler->runtimes.observer =
        (struct runtime_observer){sampler, load_runtimes, follow_process, leave_runtime};
    sampler->deferred.observer =
        (struct deferred_observer){&sampler->events, counts_of, classify, is_waiting, on_notice};
}
