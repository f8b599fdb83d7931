/* Ruby: tells its version, finds what it does not export, and describes its methods. */
#include "base/minmax.h"
#include "base/text.h"
#include "runtimes/ruby/versions.h"
#include "sampler/runtime/plugin.h"

#include <ctype.h>
#include <stdio.h>

/*
 * The address of ruby_global_symbols, or 0. In a stripped file it is the one place among the
 * variables that starts out as the count of the predefined names, followed by two null pointers.
 */
static uint64_t find_symbols(struct elf_file *file, const struct ruby_layout *layout)
{
    const uint64_t wanted[] = {layout->first_serial, 0, 0};
    uint64_t address, found = 0;
    GElf_Sym symbol;

    if (stackring_elf_symbol(file, "ruby_global_symbols", &symbol))
        return symbol.st_value;

    const Elf_Data *data = stackring_elf_section(file, ".data", &address);

    for (size_t at = 0; data && at + sizeof wanted <= data->d_size; at += 8) {
        if (memcmp((const uint8_t *)data->d_buf + at, wanted, sizeof wanted) != 0)
            continue;
        if (found)
            return 0;
        found = address + at;
    }
    return found;
}

/* From 3.3 rb_vm_exec() is not exported. */
static void find_loop(struct elf_file *file, struct runtime_file *found)
{
    GElf_Sym loop, caller;

    if (stackring_elf_symbol(file, "rb_vm_exec", &loop) ||
        (stackring_elf_symbol(file, "rb_iseq_eval", &caller) &&
         stackring_find_tail_callee(file, &caller, &loop)))
        stackring_find_loops(file, &loop, found->shared.loops);
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    struct ruby_layout *layout = (void *)found->layout;
    const GElf_Phdr *locals = stackring_elf_segment(file, PT_TLS);
    const GElf_Phdr *text = stackring_elf_load_at(file, found->shared.root);
    int32_t version[2] = {0};
    GElf_Sym symbol;

    if (stackring_elf_symbol(file, "ruby_api_version", &symbol))
        stackring_elf_read(file, symbol.st_value, version, sizeof version);
    for (size_t i = 0; locals && text && i < ARRAY_SIZE(ruby_layouts); i++) {
        *layout = ruby_layouts[i];

        uint64_t root = layout->major == version[0] && layout->minor == version[1]
                            ? find_symbols(file, layout)
                            : 0;

        if (!root)
            continue;
        found->shared.root = root;
        layout->local_words = (uint16_t)MIN(locals->p_memsz / 8, UINT16_MAX);
        found->shared.callers = (struct sr_range){text->p_vaddr, text->p_memsz};
        find_loop(file, found);
        return true;
    }
    snprintf(found->unknown, sizeof found->unknown, "%d.%d", version[0], version[1]);
    return true;
}

/*
 * A label is a name after any number of words such as "block in" or "block (2 levels) in". The
 * owner goes before the name, unless that is one such as <main> or <class:Name>.
 */
static void qualify(const char *label, const char *owner, char separator, bool merges_rescues,
                    char *whole, size_t size)
{
    static const char *const clauses[] = {"rescue in ", "ensure in ", "block "};
    const char *name = label;

    for (size_t i = 0; i < ARRAY_SIZE(clauses);) {
        const char *end = starts_with(name, clauses[i]) ? strstr(name, " in ") : NULL;

        if (end && merges_rescues && name == label && *name != 'b')
            label = end + strlen(" in ");
        name = end ? end + strlen(" in ") : name;
        i = end ? 0 : i + 1;
    }
    if (!*owner || (*name == '<' && isalpha((uint8_t)name[1])))
        snprintf(whole, size, "%s", label);
    else
        snprintf(whole, size, "%.*s%s%c%s", (int)(name - label), label, owner, separator, name);
}

static bool describe(const struct attached_runtime *runtime, const struct sr_function *function,
                     struct memory *memory, struct description *description)
{
    const struct ruby_layout *layout = (const void *)runtime->layout;
    char label[SR_MAX_NAME], owner[SR_MAX_NAME], path[SR_MAX_NAME], whole[2 * SR_MAX_NAME + 1];
    uint64_t form = function->numbers[RUBY_FORM];

    if (!stackring_function_text(function, RUBY_LABEL, memory, label) ||
        !stackring_function_text(function, RUBY_OWNER, memory, owner) ||
        !stackring_function_text(function, RUBY_PATH, memory, path))
        return false;
    qualify(label, owner, form == RUBY_OF_SINGLETON ? '.' : '#', layout->merges_rescues, whole,
            sizeof whole);
    if (function->texts[RUBY_PATH].address)
        stackring_describe_line_block(description, whole, path, function->numbers[RUBY_LINE_BLOCK]);
    else
        stackring_describe_function(description, whole, "", 0);
    return true;
}

const struct runtime stackring_runtime_ruby = {
    .name = "Ruby",
    .language = "ruby",
    .frame_type = "ruby",
    .standard_library = "<internal:*\n*/lib/ruby/[0-9]*",
    .flags = SR_RUNTIME_HAS_LIST | SR_RUNTIME_INTERPRETS,
    .signature = "rb_profile_frames",
    .detect = detect,
    .describe = describe,
};
