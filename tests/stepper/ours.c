/* stackring's two walkers. */
#include "tests/stepper/stepper.h"

#include "bpf/walk/rules.h"
#include "libring/elf/elf.h"
#include "sampler/module/elf_table.h"

#include <stackring/sampler.h>

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static struct stackring_error error;

static int check(int result)
{
    if (result < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    return result;
}

static bool read_stack(void *tracee, uint64_t address, uint64_t *word)
{
    return read_word(tracee, address, word);
}

static const struct unwind_table *table_of(struct module *module)
{
    if (!module->table) {
        int fd = *module->path == '[' ? stackring_elf_open_vdso() : open(module->path, O_RDONLY);

        struct compiled_file *compiled = malloc(sizeof *compiled);

        check(stackring_compile_file(fd, module->path, 0, MAX_ELF_ROOM, compiled, &error));
        module->table = &compiled->table;
        close(fd);
    }
    return module->table;
}

static enum unwind_status walk(struct tracee *tracee, bool quickly, struct trace *trace)
{
    struct unwind_state state = {
        .frame = {.exact = true, .interrupted = true},
        .thread = {.initial_sp = tracee->initial_sp, .address_mask = UINT64_MAX},
    };
    struct unwind_registers *registers = &state.frame.registers;
    enum unwind_status status = UNWIND_OK;

    dwarf_registers(tracee, registers->value);
    registers->value[UNWIND_PC] = tracee->registers.rip;
    registers->known = UNWIND_BIT(UNWIND_PC) | 0xffff;
    for (trace->depth = 0; status == UNWIND_OK;) {
        uint64_t address = unwind_lookup_address(registers->value[UNWIND_PC], state.frame.exact);
        struct module *module = find_module(tracee, address);

        if (!module)
            return UNWIND_NO_RULE;

        const word_vector *words = &table_of(module)->words;
        struct unwind_env env = {&UNWIND_X86_64, words->items, words->count, read_stack, tracee};
        union sr_mapping mapping = {.bias = module->bias, .state = SR_MAPPING_TABLE};
        union unwind_table_header header = unwind_table_header(&env, 0);
        struct sr_cache_entry found;

        sr_describe(&env, &mapping, &header, address, 0, &found);
        if (sr_is_sentinel(&state.frame, found.quick.kind) ||
            !trace_add(trace, registers->value[UNWIND_PC]))
            return UNWIND_NO_RULE;
        if (!quickly || !unwind_step_quickly(&env, env.arch, &found.quick, &state))
            status = unwind_step(&env, env.arch, found.rule, &state);
    }
    return status;
}

struct trace walk_with_step(struct tracee *tracee, bool quickly)
{
    struct trace trace;
    enum unwind_status status = walk(tracee, quickly, &trace);

    if (quickly && status == UNWIND_UNKNOWN_REGISTER)
        status = walk(tracee, false, &trace);
    trace.is_complete = status == UNWIND_ROOT;
    trace.is_switching = status == UNWIND_SWITCHING;
    return trace;
}

static struct stackring_sampler *sampler;
static struct stackring_reader *reader;

static void start_sampling(pid_t pid)
{
    struct stackring_target_options target = {sizeof target, STACKRING_TARGET_PID, .pid = pid};
    struct stackring_event_options event = {sizeof event, "cpu", 4999};
    struct stackring_ring ring = {.size = sizeof ring};

    check(stackring_sampler_open(NULL, &sampler, &error));
    stackring_sampler_ring(sampler, &ring);
    check(stackring_reader_open_ring(&ring, &reader, &error));
    check(stackring_sampler_add_target(sampler, &target, &error));
    check(stackring_sampler_enable_event(sampler, &event, &error));
}

static struct trace trace_of(const struct tracee *tracee, const struct stackring_sample *sample)
{
    struct trace trace = {.is_complete = sample->end == STACKRING_END_COMPLETE,
                          .is_switching = sample->end == STACKRING_END_STACK_SWITCH};
    struct stackring_frames frames = stackring_sample_frames(sample);
    struct stackring_frame frame;

    while (stackring_frames_next(&frames, &frame)) {
        const struct stackring_module *module = stackring_reader_module(reader, frame.module);

        vector_for_each (ours, &tracee->modules)
            if (module && frame.kind == STACKRING_FRAME_NATIVE &&
                strcmp(ours->path,
                       stackring_record_text(&module->record, STACKRING_ATTRIBUTE_PATH)) == 0)
                trace_add(&trace, frame.address + ours->bias);
    }
    return trace;
}

/* The first sample after `start_ns` that the kernel walked and that was taken in user mode. */
static const struct stackring_sample *await_sample(uint64_t start_ns)
{
    for (int tries = 0; tries < 100000; tries++) {
        const struct stackring_record *record;

        check(stackring_sampler_poll(sampler, 0, &error));
        while (check(stackring_reader_read(reader, &record, 1, &error))) {
            const struct stackring_sample *sample = (const void *)record;

            if (record->type == STACKRING_RECORD_SAMPLE && sample->time_ns > start_ns &&
                !(sample->flags & STACKRING_SAMPLE_LATE) &&
                *stackring_sample_frames(sample).next >> STACKRING_BIT_KIND ==
                    STACKRING_FRAME_NATIVE)
                return sample;
        }
        usleep(50);
    }
    errx(EXIT_FAILURE, "the kernel finished no walk");
}

struct trace walk_in_kernel(struct tracee *tracee)
{
    static const uint8_t jump_to_itself[] = {0xeb, 0xfe};
    off_t pc = (off_t)tracee->registers.rip;
    uint8_t original[sizeof jump_to_itself];
    struct timespec now;

    if (!sampler)
        start_sampling(tracee->pid);
    if (pread(tracee->memory, original, sizeof original, pc) < 0 ||
        pwrite(tracee->memory, jump_to_itself, sizeof original, pc) < 0)
        err(EXIT_FAILURE, "cannot hold the thread");
    clock_gettime(CLOCK_MONOTONIC, &now);
    ptrace(PTRACE_CONT, tracee->pid, 0, 0);

    struct trace trace =
        trace_of(tracee, await_sample((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec));

    kill(tracee->pid, SIGSTOP);
    waitpid(tracee->pid, NULL, 0);
    if (pwrite(tracee->memory, original, sizeof original, pc) < 0)
        err(EXIT_FAILURE, "cannot release the thread");
    return trace;
}
