/* BEAM: tells its release, and describes its functions. */
#include "base/minmax.h"
#include "runtimes/beam/emulator.h"

#include <stdio.h>

/* The releases that have been held against their own stacks. */
enum {
    OLDEST = 25,
    NEWEST = 29,
};

#define BANNER_START "Erlang/OTP "

/* Copies the shell's first line, such as "Erlang/OTP 27%s [erts-15.2] ... [jit%s]". */
static bool find_banner(struct elf_file *file, char *banner, size_t size)
{
    const Elf_Data *data = stackring_elf_section(file, ".data", NULL);

    if (!data)
        return false;

    const char *at = data->d_buf, *end = at + data->d_size;

    for (; (at = memmem(at, (size_t)(end - at), BANNER_START, strlen(BANNER_START))); at++) {
        snprintf(banner, size, "%.*s", (int)MIN(size - 1, (size_t)(end - at)), at);
        if (strstr(banner, " [erts-"))
            return true;
    }
    return false;
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    uint64_t *symbols = found->symbols;
    char banner[256];

    if (!find_banner(file, banner, sizeof banner))
        return false;

    unsigned release = (uint16_t)strtoul(banner + strlen(BANNER_START), NULL, 10);

    symbols[BEAM_RELEASE] = release;
    vector_for_each (segment, &file->segments) {
        if (segment->p_type == PT_LOAD && segment->p_memsz > segment->p_filesz) {
            symbols[BEAM_VARIABLES_START] = segment->p_vaddr + segment->p_filesz;
            symbols[BEAM_VARIABLES_END] = segment->p_vaddr + segment->p_memsz;
        }
    }
    if (release < OLDEST || release > NEWEST)
        snprintf(found->unknown, sizeof found->unknown, "%u", release);
    else if (!strstr(banner, " [jit"))
        snprintf(found->unknown, sizeof found->unknown, "%u without its JIT compiler", release);
    else
        found->shared.code = stackring_beam_find_dirty_loop(file);
    if (!found->unknown[0] && !found->shared.code.size)
        found->gaps[0] = (struct runtime_gap){"cpu", "the callers of dirty NIFs", DIRTY_LOOP};
    return true;
}

static enum attach_result attach(struct attached_runtime *runtime,
                                 const struct attaching *attaching, struct memory *memory)
{
    struct beam_layout layout = {0};
    enum attach_result result = stackring_beam_learn(runtime, memory, &layout);

    runtime->version = (unsigned)runtime->file->symbols[BEAM_RELEASE];
    /* What cannot be read of a process that has just exited says nothing of its release. */
    memory_refresh(memory, runtime->shared.root, 1);
    if (result == ATTACH_REFUSED && !memory_read(memory, runtime->shared.root, &(char){0}, 1))
        return ATTACH_UNCHANGED;
    if (result == ATTACH_CHANGED) {
        memcpy(runtime->layout, &layout, sizeof layout);
        runtime->shared.flags |= SR_RUNTIME_IS_READY;
    }
    return result;
}

/* Its code is in shared memory, unless it has been told to keep that writable. */
static enum code_treatment treat_code(const struct attached_runtime *runtime, bool is_shared)
{
    if (!(runtime->shared.flags & SR_RUNTIME_IS_READY))
        return CODE_NOT_YET_KNOWN;
    return is_shared ? CODE_MINE : CODE_MAYBE_MINE;
}

/* Some characters, as memory that stackring_read_text() can read at the address 0. */
struct characters {
    struct memory memory;
    uint32_t each[SR_MAX_NAME / 4];
};

static size_t read_characters(struct memory *memory, uint64_t address, void *buffer, size_t size)
{
    memcpy(buffer, (char *)((struct characters *)memory)->each + address, size);
    return size;
}

static bool read_file_name(const struct sr_function *function, struct memory *memory,
                           char name[SR_MAX_NAME])
{
    struct list_cell *cells = (void *)stackring_function_table(function, BEAM_FILE_NAME, memory);
    size_t count = function->texts[BEAM_FILE_NAME].size / sizeof *cells;
    struct characters characters = {{read_characters}};
    struct sr_text text = {0, (uint32_t)MIN(4 * count, sizeof characters.each), 4};

    if (!cells)
        return false;
    for (size_t i = 0; i < text.size / 4; i++)
        characters.each[i] = (uint32_t)(cells[count - 1 - i].head >> INTEGER_TAG_BITS);
    free(cells);
    return stackring_read_text(&text, &characters.memory, name);
}

static bool describe(const struct attached_runtime *runtime, const struct sr_function *function,
                     struct memory *memory, struct description *description)
{
    union beam_numbers numbers = {.word = function->numbers[0]};
    char module[SR_MAX_NAME], name[SR_MAX_NAME], file[SR_MAX_NAME], whole[2 * SR_MAX_NAME + 8];

    if (numbers.what != BEAM_FUNCTION) {
        stackring_describe_function(
            description, numbers.what == BEAM_STUB ? "beam_stub" : "process_main", "", 0);
        return true;
    }
    if (!stackring_function_text(function, BEAM_MODULE_NAME, memory, module) ||
        !stackring_function_text(function, BEAM_FUNCTION_NAME, memory, name) ||
        !read_file_name(function, memory, file))
        return false;
    snprintf(whole, sizeof whole, "%s:%s/%u", module, name, numbers.arity);
    stackring_describe_line_block(description, whole, file, numbers.line_block);
    description->flags |= numbers.is_approximate ? STACKRING_LINE_TABLE_APPROXIMATE : 0;
    return true;
}

const struct runtime stackring_runtime_beam = {
    .name = "Erlang/OTP",
    .language = "erlang",
    .frame_type = "beam",
    .standard_library = "erlang:*\nerts_*:*\nprim_*:*\nfile:*\nraw_file_io*:*\nElixir.File:*",
    .flags = SR_RUNTIME_VOUCHES | SR_RUNTIME_NEEDS_REGISTERS | SR_RUNTIME_SENDS_ALL,
    .vouches_for_all = true,
    .signature = "enif_schedule_nif",
    .detect = detect,
    .describe = describe,
    .attach = attach,
    .treat_code = treat_code,
};
