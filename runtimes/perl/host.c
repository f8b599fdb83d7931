/* Perl: tells its version, and describes its subs. */
#include "runtimes/perl/versions.h"
#include "sampler/runtime/plugin.h"

#include <stdio.h>

static uint64_t address_of(struct elf_file *file, const char *name)
{
    GElf_Sym symbol;

    return stackring_elf_symbol(file, name, &symbol) ? symbol.st_value : 0;
}

static unsigned byte_of(struct elf_file *file, const char *name)
{
    uint8_t byte = 0;

    stackring_elf_read(file, address_of(file, name), &byte, 1);
    return byte;
}

/* A build without threads has one interpreter, whose variables are global. */
static bool find_globals(struct elf_file *file, uint64_t root, struct perl_layout *layout)
{
    const struct {
        const char *name;
        int32_t *distance;
    } wanted[] = {{"PL_curcop", &layout->statement},
                  {"PL_curstackinfo", &layout->stack},
                  {"PL_op", &layout->op},
                  {"PL_top_env", &layout->jump},
                  {"PL_start_env", &layout->first_jump}};

    for (size_t i = 0; i < ARRAY_SIZE(wanted); i++) {
        uint64_t address = address_of(file, wanted[i].name);

        if (!address)
            return false;
        *wanted[i].distance = (int32_t)(address - root);
    }
    return true;
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    struct perl_layout *layout = (void *)found->layout;
    unsigned major = byte_of(file, "PL_revision"), minor = byte_of(file, "PL_version");
    uint64_t key = address_of(file, "PL_thr_key");
    GElf_Sym loop;

    found->shared.root = key ?: found->shared.root;
    for (size_t i = 0; major == 5 && i < ARRAY_SIZE(perl_layouts); i++) {
        *layout = perl_layouts[i];
        if (layout->minor != minor || layout->is_threaded != (key != 0) ||
            (!key && !find_globals(file, found->shared.root, layout)))
            continue;
        /* A build for debugging runs the second. */
        if (stackring_elf_symbol(file, "Perl_runops_standard", &loop))
            found->shared.loops[0] = (struct sr_range){loop.st_value, loop.st_size};
        if (stackring_elf_symbol(file, "Perl_runops_debug", &loop))
            found->shared.loops[1] = (struct sr_range){loop.st_value, loop.st_size};
        return true;
    }
    snprintf(found->unknown, sizeof found->unknown, "%u.%u", major, minor);
    return true;
}

static bool describe(const struct attached_runtime *runtime, const struct sr_function *function,
                     struct memory *memory, struct description *description)
{
    static const char *const nameless[] = {
        [PERL_UNKNOWN] = "(unknown)", [PERL_EVAL] = "(eval)", [PERL_MAIN] = "(main)"};
    char name[SR_MAX_NAME], package[SR_MAX_NAME], file[SR_MAX_NAME], whole[2 * SR_MAX_NAME + 2];
    uint64_t form = function->numbers[PERL_FORM];

    if (form >= ARRAY_SIZE(nameless) ||
        !stackring_function_text(function, PERL_NAME, memory, name) ||
        !stackring_function_text(function, PERL_PACKAGE, memory, package) ||
        !stackring_function_text(function, PERL_FILE, memory, file))
        return false;
    if (form == PERL_QUALIFIED)
        snprintf(whole, sizeof whole, "%s::%s", *package ? package : "__ANON__", name);
    else
        snprintf(whole, sizeof whole, "%s", nameless[form] ?: name);
    stackring_describe_line_block(description, whole, file, function->numbers[PERL_LINE_BLOCK]);
    return true;
}

const struct runtime stackring_runtime_perl = {
    .name = "Perl",
    .language = "perl",
    .frame_type = "perl",
    .standard_library = "/usr/lib/*perl*\n/usr/share/perl/*\n*/lib/perl5/5.*",
    .flags = SR_RUNTIME_HAS_LIST | SR_RUNTIME_INTERPRETS,
    .signature = "Perl_runops_standard",
    .detect = detect,
    .describe = describe,
};
