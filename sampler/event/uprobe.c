/* uprobe:PATH:SYMBOL, and the uprobes of other events. */
#include "base/access.h"
#include "base/file.h"
#include "base/minmax.h"
#include "base/remote.h"
#include "sampler/checks/checks.h"
#include "sampler/event/event.h"
#include "sampler/event/lineage.h"
#include "sampler/event/probe_sites.h"

#include <bpf/libbpf.h>

enum {
    MAX_NAMESAKES = 64
};

struct lookup {
    const char *name;
    uint64_t addresses[MAX_NAMESAKES];
    size_t count;
    bool is_indirect;
};

static void consider(void *context, const char *name, const GElf_Sym *symbol)
{
    struct lookup *lookup = context;
    size_t length = strlen(lookup->name), known = 0;

    if (strncmp(name, lookup->name, length) != 0 || (name[length] && name[length] != '@'))
        return;
    lookup->is_indirect |= GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
    while (known < lookup->count && lookup->addresses[known] != symbol->st_value)
        known++;
    if (known == lookup->count && known < MAX_NAMESAKES)
        lookup->addresses[lookup->count++] = symbol->st_value;
}

#define WITHOUT_RETURN_PROBES "or profile it as a command (-- COMMAND), which needs no such probe"

static int check_return_probe(struct events *events, const struct placement *placement,
                              struct stackring_error *error)
{
    if (!events->has_checked_return_probes && stackring_seccomp_breaks_return_probes())
        return fail(error, EOPNOTSUPP,
                    "on this kernel a return probe kills a process that has a seccomp filter; "
                    "upgrade to 6.12.14, 6.13.3 or 6.14, " WITHOUT_RETURN_PROBES);
    events->has_checked_return_probes = true;
    if (placement->has_shadow_stack && !stackring_kernel_has_function("shstk_update_last_frame"))
        return fail(error, EOPNOTSUPP,
                    "on this kernel a return probe kills process %d, which has a shadow stack; "
                    "upgrade to 6.6.44, 6.10.3 or 6.11, " WITHOUT_RETURN_PROBES,
                    placement->pid);
    return 0;
}

static int check_harmless(struct events *events, struct probed_file *file, uint64_t address,
                          bool at_exit, struct stackring_error *error)
{
    uint8_t code[LONGEST_INSTRUCTION] = {0};

    if (events->common->options.flags & STACKRING_SAMPLER_UNSAFE_KERNEL)
        return 0;
    stackring_elf_read(&file->elf, address, code, sizeof code);

    const char *fault =
        stackring_instruction_fault(file->elf.header.e_machine, code, stackring_kernel_version(),
                                    file->placement->has_shadow_stack);

    if (fault)
        return fail(error, EOPNOTSUPP, "%.200s: the function starts with %s; probe its caller",
                    file->path, fault);
    return at_exit ? check_return_probe(events, file->placement, error) : 0;
}

/* `added` lacks only its offset. */
static int add(struct events *events, struct event *event, struct probed_file *file,
               uint64_t address, struct uprobe added, struct stackring_error *error)
{
    const GElf_Phdr *segment = stackring_elf_load_at(&file->elf, address);

    if (!stackring_has_uprobes())
        return fail(error, EOPNOTSUPP,
                    "this kernel has no uprobes; use one with CONFIG_UPROBE_EVENTS");
    if (!segment || !(segment->p_flags & PF_X))
        return fail(error, EINVAL, "%s has no code there; give the binary, not its debug file",
                    file->path);

    int result = file->placement ? 0
                                 : stackring_placement_open(events, event, file->elf.fd, file->pid,
                                                            &file->placement, error);

    result = result ?: check_harmless(events, file, address, added.is_return, error);
    if (result < 0)
        return result;
    added.offset = address - segment->p_vaddr + segment->p_offset;
    /* A function may have several names. */
    vector_for_each (uprobe, &file->placement->uprobes)
        if (uprobe->offset == added.offset && uprobe->program == added.program)
            return 0;
    return vector_push(&file->placement->uprobes, added) ? 0 : fail_no_memory(error);
}

int stackring_uprobe_add(struct events *events, struct event *event, struct probed_file *file,
                         uint64_t address, program_id program, bool at_exit,
                         struct stackring_error *error)
{
    int fd = bpf_program__fd(walker_program(event_uprobe_walker(event), program));

    return add(events, event, file, address, (struct uprobe){0, program, fd, at_exit, -1, -1},
               error);
}

int stackring_uprobe_add_foreign(struct events *events, struct event *event,
                                 struct probed_file *file, uint64_t address, int program,
                                 struct stackring_error *error)
{
    return add(events, event, file, address, (struct uprobe){0, 0, program, false, -1, -1}, error);
}

int stackring_uprobe_add_named(struct events *events, struct event *event, struct probed_file *file,
                               const char *symbol, program_id program,
                               struct stackring_error *error)
{
    struct lookup lookup = {symbol};
    int result = 0;

    stackring_elf_functions(&file->elf, consider, &lookup);
    if (lookup.is_indirect)
        return fail(error, EINVAL,
                    "%.64s only chooses an implementation at start-up; probe that one", symbol);
    for (size_t i = 0; i < lookup.count && result == 0; i++)
        result = stackring_uprobe_add(events, event, file,
                                      stackring_entry_site(&file->elf, lookup.addresses[i]),
                                      program, false, error);
    return result ?: (int)lookup.count;
}

int stackring_uprobes_place(struct events *events, struct event *event, struct probed_file *file,
                            int result, struct stackring_error *error)
{
    if (!file->placement)
        return MIN(result, 0);
    if (result >= 0 && (result = stackring_placement_start(events, event, file->placement,
                                                           file->is_inherited)) < 0)
        result = stackring_event_fail_to_attach(-result, file->path, error);
    if (result < 0) {
        /* It is the newest. */
        event->placements.count--;
        stackring_placement_close_soon(events, event, file->placement);
        file->placement = NULL;
    }
    return result;
}

static bool is_listed(const pid_vector *pids, int pid)
{
    vector_for_each (listed, pids)
        if (*listed == pid)
            return true;
    return false;
}

int stackring_uprobe_pids(struct events *events, struct event *event, bool may_be_all,
                          pid_vector *lacking, struct stackring_error *error)
{
    bool is_open_ended = false;

    map_for_each (entry, &events->targets->by_id) {
        const struct target *target = entry->value;

        if (!target_is_chosen(target, event_targets(event)))
            continue;
        if (target->kind != STACKRING_TARGET_PID || target->flags)
            is_open_ended = true;
        else if (target->key && !vector_push(lacking, (int)target->key))
            return fail_no_memory(error);
    }
    if (is_open_ended && may_be_all) {
        lacking->count = 0;
        if (!vector_push(lacking, EVERY_PROCESS))
            return fail_no_memory(error);
    }
    for (size_t i = event->placements.count; i--;) {
        if (!is_listed(lacking, event->placements.items[i]->pid)) {
            stackring_placement_close_soon(events, event, event->placements.items[i]);
            vector_remove(&event->placements, i, 1);
        }
    }
    vector_for_each (placement, &event->placements)
        for (size_t i = lacking->count; i--;)
            if (lacking->items[i] == (*placement)->pid && !(*placement)->runtime)
                vector_remove(lacking, i, 1);
    if (is_open_ended && !may_be_all)
        return fail(error, EOPNOTSUPP,
                    "%s would slow every process on the machine; give a command, or single pids",
                    event->name);
    return 0;
}

/* A path or a symbol may have colons too, so the path ends at the first that leaves a file. */
static int open_file(const struct events *events, const struct event *event,
                     struct probed_file *file, const char **symbol, struct stackring_error *error)
{
    const char *argument = event->argument ?: "", *colon = strchr(argument, ':');
    int fd = -1, code = 0;

    if (!colon || colon == argument || !colon[1])
        return fail(error, EINVAL, "'%.64s' is not whole; write %s", event->name,
                    event->kind->usage);
    for (; colon && fd < 0; colon = strchr(colon + 1, ':')) {
        fd = stackring_open_regular("%.*s", (int)(colon - argument), argument);
        code = code ?: -fd;
        *symbol = colon + 1;
    }
    file->path = event->name;
    if (fd < 0)
        return fail(error, code, "cannot open the file of %s: %m; give the path of a binary",
                    event->name);
    return stackring_elf_open(&file->elf, fd, work_room(&events->common->shares, WORK_HEAVY),
                              event->name, error);
}

static int plan(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan = (struct walker_plan){BPF_PROG_TYPE_KPROBE,
                                 {PROGRAM(sr_on_probe)},
                                 .is_uprobe = true,
                                 .companions = {PROGRAM(sr_on_exec), PROGRAM(sr_on_join)}};
    return 0;
}

static const struct walker_plan inherited_plan = {.type = BPF_PROG_TYPE_KPROBE,
                                                  {PROGRAM(sr_on_probe)}};

static struct placement *inherited_placement(const struct event *event)
{
    vector_for_each (placement, &event->placements)
        if ((*placement)->lineage)
            return *placement;
    return NULL;
}

/* A process can become a target without descending from one, and then has to be added. */
static int watch_newcomers(struct event *event, struct stackring_error *error)
{
    if (event->links.count || !inherited_placement(event))
        return 0;
    return stackring_event_attach_tracepoint(event, PROGRAM(sr_on_exec), "sched_process_exec",
                                             error)
               ?: stackring_event_attach_tracepoint(event, PROGRAM(sr_on_join),
                                                    "cgroup_attach_task", error);
}

static bool has_mapped(const struct process *process, int file)
{
    struct stat status;

    if (!process || !process->space.is_exhaustive || stackring_file_status(file, &status) != 0)
        return true;
    tree_for_each (mapping, &process->space.live)
        if (mapping->file && mapping->file->identity.inode == status.st_ino)
            return true;
    return false;
}

static void on_newcomer(struct events *events, struct event *event,
                        const struct sr_newcomer *notice)
{
    struct placement *placement = inherited_placement(event);

    if (!placement)
        return;
    /* Starting over also frees the descriptors of those that have gone. */
    if (stackring_lineage_cover(events, placement->lineage, notice->pid) < 0)
        stackring_lineage_cover_targets(events, event, placement->lineage);
    stackring_sideband_sync(events->processes);
    if (has_mapped(map_get(&events->processes->latest, notice->pid), placement->file) &&
        event_may_warn(event, WARNED_OF_NEWCOMER))
        stackring_output_warn(
            events->output, STACKRING_WARNING_HITS_MISSED, 0,
            "process %u was a target for a moment before %.256s was in it, having "
            "joined a cgroup or run a set-user-id program; calls from then are not "
            "counted",
            notice->pid, event->name);
}

static int check_probeable(struct events *events, struct event *event, struct probed_file *file,
                           const struct lookup *lookup, struct stackring_error *error)
{
    for (size_t i = 0; i < lookup->count; i++) {
        uint64_t site = stackring_entry_site(&file->elf, lookup->addresses[i]);
        uint8_t code[LONGEST_INSTRUCTION] = {0};

        if (stackring_elf_read(&file->elf, site, code, sizeof code) &&
            stackring_kernel_refuses_to_probe(events, event, code, sizeof code))
            return fail(error, EOPNOTSUPP,
                        "%.200s: the function starts with an instruction that this kernel cannot "
                        "probe; probe its caller",
                        file->path);
    }
    return 0;
}

static int attach(struct events *events, struct event *event, struct stackring_error *error)
{
    struct probed_file file = {.elf.fd = -1};
    struct lookup lookup = {0};
    pid_vector pids = {0};
    int result = open_file(events, event, &file, &lookup.name, error);

    if (result == 0)
        stackring_elf_functions(&file.elf, consider, &lookup);
    if (result == 0 && file.elf.budget.failure)
        result = fail(error, -file.elf.budget.failure,
                      "the symbols of %s do not fit in memory; raise the memory cap", event->name);
    if (result == 0 && lookup.count == 0)
        result = fail(error, ENOENT,
                      "%s names no function of that file; give a name that 'nm' lists for it",
                      event->name);
    if (result == 0)
        result = stackring_uprobe_pids(events, event, true, &pids, error);
    if (result == 0 && pids.count && !event->placements.count)
        result = check_probeable(events, event, &file, &lookup, error);
    if (result == 0 && inherited_placement(event) &&
        (result = stackring_lineage_cover_targets(events, event,
                                                  inherited_placement(event)->lineage)) < 0)
        result = stackring_event_fail_to_attach(-result, file.path, error);
    vector_for_each (pid, &pids) {
        file.pid = *pid;
        file.is_inherited = *pid == EVERY_PROCESS &&
                            !stackring_targets_have_all(events->targets, event_targets(event));
        file.placement = NULL;
        if (result >= 0 || result == -ESRCH)
            result = stackring_uprobes_place(
                events, event, &file,
                stackring_uprobe_add_named(events, event, &file, lookup.name, PROGRAM(sr_on_probe),
                                           error),
                error);
    }
    if (result == 0)
        result = watch_newcomers(event, error);
    vector_free(&pids);
    stackring_elf_close(&file.elf);
    close_fd(&file.elf.fd);
    return result < 0 && result != -ESRCH ? result : 0;
}

const struct event_kind stackring_event_uprobe = {
    "uprobe",
    "uprobe:PATH:SYMBOL",
    .unit = STACKRING_UNIT_COUNT,
    .period = 1,
    .plan = plan,
    .attach = attach,
    .is_interchangeable = true,
    .follows_targets = true,
    .second_plan = &inherited_plan,
    .on_newcomer = on_newcomer,
};
