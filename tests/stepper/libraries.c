/* The two other unwinders. */
#include "tests/stepper/stepper.h"

#include <elfutils/libdwfl.h>
#include <err.h>
#include <libunwind-ptrace.h>

static const struct tracee *current;

static int read_for_libunwind(unw_addr_space_t space, unw_word_t address, unw_word_t *word,
                              int is_write, void *context)
{
    return !is_write && read_word(current, address, word) ? 0 : -UNW_EINVAL;
}

struct trace walk_with_libunwind(struct tracee *tracee)
{
    static unw_accessors_t accessors;
    static unw_addr_space_t space;
    static void *context;
    struct trace trace = {0};
    unw_cursor_t cursor;
    unw_word_t pc;

    if (!space) {
        accessors = _UPT_accessors;
        accessors.access_mem = read_for_libunwind;
        space = unw_create_addr_space(&accessors, 0);
        unw_set_caching_policy(space, UNW_CACHE_GLOBAL);
        context = _UPT_create(tracee->pid);
    }
    current = tracee;
    if (unw_init_remote(&cursor, space, context) < 0)
        errx(EXIT_FAILURE, "libunwind cannot start");
    while (unw_get_reg(&cursor, UNW_REG_IP, &pc) == 0 && trace_add(&trace, pc) &&
           unw_step(&cursor) > 0)
        continue;
    return trace;
}

static pid_t next_thread(Dwfl *dwfl, void *tracee, void **thread)
{
    if (*thread)
        return 0;
    *thread = tracee;
    return ((struct tracee *)tracee)->pid;
}

static bool read_for_libdw(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *tracee)
{
    return read_word(tracee, address, word);
}

static bool set_registers(Dwfl_Thread *thread, void *tracee)
{
    uint64_t values[17];

    dwarf_registers(tracee, values);
    return dwfl_thread_state_registers(thread, 0, ARRAY_SIZE(values), values);
}

static int add_frame(Dwfl_Frame *frame, void *trace)
{
    Dwarf_Addr pc;

    return dwfl_frame_pc(frame, &pc, NULL) && trace_add(trace, pc) ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word checksum, char **path)
{
    return -1;
}

struct trace walk_with_libdw(struct tracee *tracee)
{
    static const Dwfl_Callbacks files = {dwfl_linux_proc_find_elf, find_no_debug_file};
    static const Dwfl_Thread_Callbacks threads = {next_thread, NULL, read_for_libdw, set_registers};
    static unsigned generation;
    static Dwfl *dwfl;
    struct trace trace = {0};

    if (!dwfl || generation != tracee->generation) {
        generation = tracee->generation;
        dwfl_end(dwfl);
        dwfl = dwfl_begin(&files);
        if (dwfl_linux_proc_report(dwfl, tracee->pid) != 0 ||
            dwfl_report_end(dwfl, NULL, NULL) != 0 ||
            !dwfl_attach_state(dwfl, NULL, tracee->pid, &threads, tracee))
            errx(EXIT_FAILURE, "libdw cannot start: %s", dwfl_errmsg(-1));
    }
    dwfl_getthread_frames(dwfl, tracee->pid, add_frame, &trace);
    return trace;
}
