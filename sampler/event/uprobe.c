/* uprobe:PATH:SYMBOL, and the uprobes of other events. */
#include "libring/base/access.h"
#include "libring/base/file.h"
#include "sampler/sampler.h"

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

int stackring_uprobe_attach_at(struct event *event, struct probed_file *file, uint64_t address,
                               const char *program, bool at_exit, int pid,
                               struct stackring_error *error)
{
    const GElf_Phdr *segment = stackring_elf_load_at(&file->elf, address);

    if (!segment || !(segment->p_flags & PF_X))
        return fail(error, EINVAL, "%s has no code there; give the binary, not its debug file",
                    file->path);
    return stackring_event_keep(
        event,
        bpf_program__attach_uprobe(walker_program(&event->walker, program), at_exit, pid,
                                   path_of_fd(file->elf.fd).text,
                                   address - segment->p_vaddr + segment->p_offset),
        pid, file->path, error);
}

int stackring_uprobe_attach(struct event *event, struct probed_file *file, const char *symbol,
                            const char *program, const char *exit_program, int pid,
                            struct stackring_error *error)
{
    struct lookup lookup = {symbol};
    int result = 0;

    if (access("/sys/bus/event_source/devices/uprobe/type", R_OK) != 0)
        return fail(error, EOPNOTSUPP,
                    "this kernel has no uprobes; use one with CONFIG_UPROBE_EVENTS");
    stackring_elf_functions(&file->elf, consider, &lookup);
    if (lookup.is_indirect)
        return fail(error, EINVAL,
                    "%.64s only chooses an implementation at start-up; probe that one", symbol);
    /* An exit without its entry is harmless. The reverse would leave a thread inside for ever. */
    for (size_t i = 0; i < lookup.count && result == 0; i++)
        result = (exit_program ? stackring_uprobe_attach_at(event, file, lookup.addresses[i],
                                                            exit_program, true, pid, error)
                               : 0)
                     ?: stackring_uprobe_attach_at(event, file, lookup.addresses[i], program, false,
                                                   pid, error);
    return result ?: (int)lookup.count;
}

static bool is_listed(const pid_vector *pids, int pid)
{
    vector_for_each (listed, pids)
        if (*listed == pid)
            return true;
    return false;
}

int stackring_uprobe_pids(struct stackring_sampler *sampler, struct event *event, bool may_be_all,
                          pid_vector *lacking, struct stackring_error *error)
{
    bool is_open_ended = false;

    map_for_each (entry, &sampler->targets.by_id) {
        const struct target *target = entry->value;

        if (target->is_removed || (target->flags & STACKRING_TARGET_EXCLUDE))
            continue;
        if (target->kind != STACKRING_TARGET_PID || target->flags)
            is_open_ended = true;
        else if (target->key && !vector_push(lacking, (int)target->key))
            return fail_no_memory(error);
    }
    if (is_open_ended && may_be_all) {
        lacking->count = 0;
        if (!vector_push(lacking, -1))
            return fail_no_memory(error);
    }
    for (size_t i = event->attachments.count; i--;) {
        if (!is_listed(lacking, event->attachments.items[i].pid)) {
            bpf_link__destroy(event->attachments.items[i].link);
            vector_remove(&event->attachments, i, 1);
        }
    }
    vector_for_each (attachment, &event->attachments)
        for (size_t i = lacking->count; i--;)
            if (lacking->items[i] == attachment->pid && !attachment->runtime)
                vector_remove(lacking, i, 1);
    if (is_open_ended && !may_be_all)
        return fail(error, EOPNOTSUPP,
                    "%s would slow every process on the machine; give a command, or single pids",
                    event->name);
    return 0;
}

/* A path or a symbol may have colons too, so the path ends at the first that leaves a file. */
static int open_file(const struct stackring_sampler *sampler, const struct event *event,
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
    return stackring_elf_open(&file->elf, fd, work_room(&sampler->shares, WORK_HEAVY), event->name,
                              error);
}

static int plan(struct event *event, struct walker_plan *plan, struct stackring_error *error)
{
    *plan = (struct walker_plan){plan->event, BPF_PROG_TYPE_KPROBE, {"sr_on_probe"}};
    return 0;
}

static int attach(struct stackring_sampler *sampler, struct event *event,
                  struct stackring_error *error)
{
    struct probed_file file = {.elf.fd = -1};
    struct lookup lookup = {0};
    pid_vector pids = {0};
    int result = open_file(sampler, event, &file, &lookup.name, error);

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
        result = stackring_uprobe_pids(sampler, event, true, &pids, error);
    vector_for_each (pid, &pids)
        if (result >= 0 || result == -ESRCH)
            result = stackring_uprobe_attach(event, &file, lookup.name, "sr_on_probe", NULL, *pid,
                                             error);
    vector_free(&pids);
    stackring_elf_close(&file.elf);
    close_fd(&file.elf.fd);
    return result < 0 && result != -ESRCH ? result : 0;
}

const struct event_kind stackring_event_uprobe = {
    "uprobe", "uprobe:PATH:SYMBOL",   STACKRING_UNIT_COUNT, 1, 0, plan,
    attach,   .follows_targets = true};
