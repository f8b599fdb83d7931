/* Gets a module's table compiled, and finds room for it in the arena. */
#include "libring/base/file.h"
#include "sampler/sampler.h"

#include <fcntl.h>
#include <inttypes.h>

static void give_up(struct stackring_sampler *sampler, struct module *module, const char *why)
{
    module->state = MODULE_UNAVAILABLE;
    stackring_output_warn(sampler, STACKRING_WARNING_MODULE_UNAVAILABLE, module->id,
                          "no unwind table for %.256s (%s); "
                          "stacks through it end in module_unavailable",
                          module->path, why);
}

void stackring_table_request(struct stackring_sampler *sampler, const struct process *process,
                             const struct mapping *mapping)
{
    struct module *module = mapping->file->module;
    struct stat status;
    int fd = module->fd >= 0 ? fcntl(module->fd, F_DUPFD_CLOEXEC, 0)
                             : stackring_mapping_open(sampler, process, mapping, &status);

    /* A failure here costs only this sample: the next one tries again. */
    if (fd >= 0 &&
        allocated(sampler, stackring_compiler_submit(&sampler->modules.compiler, fd, module)))
        stackring_module_hold(module)->state = MODULE_COMPILING;
    else
        close_fd(&fd);
}

static union sr_span make_room(struct stackring_sampler *sampler, size_t words)
{
    union sr_span span;

    do
        span = stackring_arena_take(&sampler->tables, words);
    while (!span.count && words <= sampler->tables.size && stackring_modules_evict(sampler, true));
    return span;
}

static void install(struct stackring_sampler *sampler, struct module *module,
                    const struct unwind_table *table)
{
    bool is_first_try = module->table_words == 0;

    sampler->modules.tables_built++;
    module->table_words = table->words.count;
    module->table = make_room(sampler, table->words.count);
    module->state = module->table.count ? MODULE_READY : MODULE_OVER_BUDGET;
    if (module->table.count)
        memcpy((uint64_t *)sampler->programs.arena.start + module->table.first, table->words.items,
               table->stats.bytes);
    else if (is_first_try)
        stackring_output_warn(sampler, STACKRING_WARNING_TABLE_BUDGET, module->id,
                              "the unwind table of %.256s needs %" PRIu64
                              " bytes, which the budget "
                              "does not leave; raise the table budget",
                              module->path, table->stats.bytes);
    if (is_first_try && table->stats.damaged_entries)
        stackring_output_warn(sampler, STACKRING_WARNING_DAMAGED_UNWIND_INFO, module->id,
                              "%" PRIu64 " entries of the unwind data of %.256s are damaged; "
                              "stacks may end in their functions",
                              table->stats.damaged_entries, module->path);
}

void stackring_tables_collect(struct stackring_sampler *sampler)
{
    for (struct job *job; (job = stackring_compiler_collect(&sampler->modules.compiler));) {
        struct module *module = job->owner;

        module->go_labels = job->go_labels;
        if (job->result == -ENOMEM)
            stackring_module_uncache(&sampler->modules, module);
        if (job->result < 0)
            give_up(sampler, module, job->error.message);
        else if (!stackring_module_is_unchanged(module, &job->status))
            give_up(sampler, module, "it has been written to");
        else
            install(sampler, module, &job->table);
        stackring_module_release(sampler, module);
        stackring_job_free(job);
    }
}

void stackring_table_release(struct stackring_sampler *sampler, struct module *module)
{
    bool is_room_made = false;

    if (!module->table.count)
        return;
    stackring_arena_give(&sampler->tables, module->table);
    module->table.word = 0;

    /* A table that did not fit gets another try, the next time that a sample needs it. */
    vector_for_each (other, &sampler->modules.by_id) {
        if (*other && (*other)->state == MODULE_OVER_BUDGET &&
            (*other)->table_words <= sampler->tables.size - sampler->tables.used) {
            (*other)->state = MODULE_NO_TABLE;
            is_room_made = true;
        }
    }
    if (is_room_made)
        map_for_each (entry, &sampler->processes.latest)
            stackring_process_unpublish(sampler, entry->value);
}
