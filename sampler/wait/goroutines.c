/* Finds the goroutines that wait for a mutex already, in the runtime's list of them all. */
#include "base/minmax.h"
#include "sampler/event/probe_sites.h"
#include "sampler/wait/waits.h"

#include <bpf/bpf.h>

enum {
    G_SAVED_SP = 56, /* of one that is not running; the pc follows. See Go's runtime/runtime2.go. */
    MOST_GOROUTINES = 1 << 18,
    MOST_FRAMES = 4, /* from gopark() to the call that is probed */
};

struct go_program {
    struct elf_file file;
    struct pclntab table;
    struct go_waits waits;
    uint64_t list, bias; /* the first is the address of runtime.allgs */
    struct map depths;   /* by address in the file: what depth_at() has found, plus two */
    struct process_memory memory;
};

static void note_list(void *context, const char *name, const GElf_Sym *symbol)
{
    if (strcmp(name, "runtime.allgs") == 0)
        *(uint64_t *)context = symbol->st_value;
}

/*
 * How far the stack pointer is below where it was at the function's entry; -1 if that is not known.
 */
static int32_t depth_at(const struct pclntab *table, uint64_t address)
{
    struct go_function function;
    uint64_t first = 0;

    for (uint64_t count = table->function_count; count > 1; count -= count / 2)
        if (stackring_pclntab_function(table, first + count / 2, &function) &&
            function.start <= address)
            first += count / 2;
    if (!stackring_pclntab_function(table, first, &function))
        return -1;
    for (struct go_range range = GO_RANGE_BEFORE(&function);
         stackring_pclntab_next_depth(table, &function, &range);)
        if (address >= range.start && address < range.end)
            return MAX(range.depth, -1);
    return -1;
}

static int64_t known_depth_at(struct go_program *program, uint64_t address)
{
    uintptr_t known = map_get_number(&program->depths, address)
                          ?: (uintptr_t)depth_at(&program->table, address) + 2;

    stackring_map_put_number(&program->depths, address, known);
    return (int64_t)known - 2;
}

static uint64_t word_at(struct go_program *program, uint64_t address)
{
    return memory_number(&program->memory.memory, address, sizeof(uint64_t));
}

/* Fills in the place of `wait->goroutine`, if it is parked in one of the calls that are probed. */
static bool find_wait_site(struct go_program *program, struct sr_wait *wait)
{
    const bool has_link_register = UNWIND_NATIVE.has_link_register;

    memory_refresh(&program->memory.memory, 0, SIZE_MAX);
    program->memory.bytes_read = 0;

    uint64_t sp = word_at(program, wait->goroutine + G_SAVED_SP);
    uint64_t pc = word_at(program, wait->goroutine + G_SAVED_SP + 8) - program->bias;

    for (int frame = 0; sp && frame < MOST_FRAMES; frame++) {
        int64_t depth = known_depth_at(program, pc - 1);

        if (depth < 0)
            return false;
        pc = word_at(program, has_link_register ? sp : sp + (uint64_t)depth) - program->bias;
        sp += (uint64_t)depth + (has_link_register ? 0 : 8);
        for (size_t i = 0; i < program->waits.count; i++) {
            if (program->waits.sites[i].end != pc)
                continue;
            wait->pc = program->waits.sites[i].call + program->bias;
            wait->sp = word_at(program, wait->goroutine + SR_G_STACK_HIGH) - sp;
            /* The callee has spilled its first argument to its caller's frame. */
            wait->address = word_at(program, has_link_register ? sp + 8 : sp);
            return true;
        }
    }
    return false;
}

/*
 * The uprobes are in place. So one that is still there after its wait is entered will end that
 * wait.
 */
static void enter(struct go_program *program, struct event *event, union sr_thread thread)
{
    int map = WALKER_MAP(&event->walker, sr_threads);
    uint64_t key = sr_task_key(thread.wait.pid, thread.wait.goroutine);

    if (find_wait_site(program, &thread.wait) &&
        bpf_map_update_elem(map, &key, &thread, BPF_NOEXIST) == 0 &&
        !find_wait_site(program, &thread.wait))
        bpf_map_delete_elem(map, &key);
}

static bool find_bias(const struct process *process, uint64_t *bias)
{
    tree_for_each (mapping, &process->space.live)
        if (mapping->file && mapping->file->module == process->main_module)
            return stackring_mapping_bias(mapping, process->main_module, bias);
    return false;
}

static bool enter_all(struct events *events, struct event *event, const struct process *process,
                      struct go_program *program)
{
    uint64_t slice[2]; /* its elements, and their number */
    /*
     * One of an older process may have begun later, but only by the time that it took to get here.
     */
    union sr_thread thread = {
        .wait = {.since_ns = process->born_ns > event->waits->retargeted_ns
                                 ? events->timeline->synced_ns
                                 : event->waits->retargeted_ns,
                 .target = process->target,
                 .period = (uint32_t)stackring_event_period_for(event, process->target),
                 .pid = process->pid,
                 .tid = process->pid,
                 .waiter = SR_WAITER_GOROUTINE,
                 .is_older = true}};

    if (!program->list || !find_bias(process, &program->bias) ||
        !memory_read(&program->memory.memory, program->list + program->bias, slice, sizeof slice))
        return false;
    for (uint64_t i = 0; i < MIN(slice[1], MOST_GOROUTINES); i++) {
        thread.wait.goroutine = word_at(program, slice[0] + i * sizeof(uint64_t));
        enter(program, event, thread);
    }
    event->waits->has_unsettled = true;
    return slice[1] <= MOST_GOROUTINES;
}

bool stackring_goroutines_enter(struct events *events, struct event *event, struct process *process,
                                int fd)
{
    struct go_program program = {.memory = stackring_memory_of(events->processes, process)};
    bool are_found = open_elf(events->common, &program.file, fd, "", NULL) == 0;

    if (are_found) {
        stackring_elf_symbols(&program.file, note_list, &program.list);
        program.table = stackring_elf_pclntab(&program.file);
        program.waits = stackring_go_waits(&program.file);
        are_found = enter_all(events, event, process, &program);
    }
    stackring_memory_close(&program.memory);
    stackring_map_free(&program.depths, NULL);
    stackring_elf_close(&program.file);
    return are_found;
}
