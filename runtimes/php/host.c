/* PHP: tells its version, claims its JIT compiler's code, and describes its functions. */
#include "base/minmax.h"
#include "runtimes/php/versions.h"
#include "sampler/runtime/plugin.h"

#include <stdio.h>

/*
 * Every build has the text that it holds extensions to, such as "API20220829,NTS". It is among
 * megabytes of other constants, which are quickest to read in parts.
 */
static void find_build(struct elf_file *file, char *build, size_t size)
{
    const size_t digits = 8;
    char part[32 << 10];
    GElf_Shdr section = {0};

    stackring_elf_find_section(file, ".rodata", &section);
    for (uint64_t done = 0, got = sizeof part; done < section.sh_size && got == sizeof part;
         done += sizeof part - size) {
        got = stackring_elf_read_at(file, section.sh_offset + done, part, sizeof part);

        const char *end = part + got, *last = got == sizeof part ? end - size : end;

        for (const char *at = part; (at = memmem(at, (size_t)(end - at), "API20", 5)) && at < last;
             at++) {
            snprintf(build, size, "%.*s", (int)MIN(size, (size_t)(end - at)), at);
            if (strspn(build + 3, "0123456789") == digits && build[3 + digits] == ',')
                return;
        }
    }
    snprintf(build, size, "of no known build");
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    struct php_layout *layout = (void *)found->layout;
    GElf_Sym loop, globals;
    char known[32];

    if (!stackring_elf_symbol(file, "execute_ex", &loop))
        return false;

    bool is_thread_safe = stackring_elf_symbol(file, "executor_globals_offset", &globals);
    bool has_globals = is_thread_safe || stackring_elf_symbol(file, "executor_globals", &globals);

    find_build(file, found->unknown, sizeof found->unknown);
    for (size_t i = 0; has_globals && i < ARRAY_SIZE(php_layouts); i++) {
        snprintf(known, sizeof known, "API%u,%s", php_layouts[i].api,
                 is_thread_safe ? "TS" : "NTS");
        if (strcmp(found->unknown, known) != 0)
            continue;
        *layout = php_layouts[i];
        layout->is_thread_safe = is_thread_safe;
        found->shared.root = globals.st_value;
        found->unknown[0] = '\0';
        stackring_find_loops(file, &loop, found->shared.loops);
    }
    return true;
}

/*
 * Opcache compiles into shared memory. Where all handlers are inside execute_ex, as in GCC's
 * builds, that jumps to the code, which runs in its frame.
 */
static enum code_treatment treat_code(const struct attached_runtime *runtime, bool is_shared)
{
    const uint64_t least_with_handlers = 8 << 10;

    return is_shared && runtime->shared.loops[0].size >= least_with_handlers ? CODE_IN_LOOP
                                                                             : CODE_NOT_MINE;
}

static const char *inclusion_name(uint64_t inclusion)
{
    static const char *const names[] = {"eval", "include", "include_once", "require",
                                        "require_once"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (inclusion == 1U << i)
            return names[i];
    return "{main}";
}

/* An anonymous class's name goes on after a zero byte, and ends there for people. */
static bool describe(const struct attached_runtime *runtime, const struct sr_function *function,
                     struct memory *memory, struct description *description)
{
    const struct php_layout *layout = (const void *)runtime->layout;
    char name[SR_MAX_NAME], class[SR_MAX_NAME], file[SR_MAX_NAME], whole[2 * SR_MAX_NAME + 2];
    uint64_t instruction = function->numbers[PHP_UNREAD_INSTRUCTION];

    if (!stackring_function_text(function, PHP_NAME, memory, name) ||
        !stackring_function_text(function, PHP_CLASS, memory, class) ||
        !stackring_function_text(function, PHP_FILE, memory, file))
        return false;
    snprintf(whole, sizeof whole, "%s%s%s", class, *class ? "::" : "",
             *name ? name : inclusion_name(function->numbers[PHP_INCLUSION]));
    if (instruction)
        stackring_describe_function(
            description, whole, file,
            (uint32_t)memory_number(memory, instruction + layout->instruction_line, 4));
    else if (function->texts[PHP_FILE].address)
        stackring_describe_line_block(description, whole, file, function->numbers[PHP_LINE_BLOCK]);
    else
        stackring_describe_function(description, whole, file, 0);
    return true;
}

const struct runtime stackring_runtime_php = {
    .name = "PHP",
    .language = "php",
    .frame_type = "php",
    .kind = STACKRING_FRAME_PHP,
    .flags = SR_RUNTIME_HAS_LIST | SR_RUNTIME_INTERPRETS,
    .signature = "zend_execute_ex",
    .detect = detect,
    .describe = describe,
    .treat_code = treat_code,
};
