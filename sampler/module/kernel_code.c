#include "base/file.h"
#include "base/minmax.h"
#include "base/text.h"
#include "libring/symbolize/kernel.h"
#include "sampler/module/module.h"

enum {
    MAX_RANGES = 4096
};

/* `name` is that of a loadable module, or NULL for the core. sysfs has their ELF notes. */
static void encode_build_id(struct encoder *encoder, const char *name)
{
    char path[160] = "/sys/kernel/notes", bytes[4096];

    if (name)
        snprintf(path, sizeof path, "/sys/module/%s/notes/.note.gnu.build-id", name);

    ssize_t size = stackring_read_small(path, bytes, sizeof bytes);

    for (struct cursor notes = cursor_over(bytes, (size_t)MAX(size, 0)); cursor_has_more(&notes);) {
        uint64_t owner_size = cursor_unsigned(&notes, 4), id_size = cursor_unsigned(&notes, 4);
        uint64_t type = cursor_unsigned(&notes, 4);
        const void *owner = cursor_take(&notes, roundup(owner_size, 4));
        const void *id = cursor_take(&notes, roundup(id_size, 4));

        if (id && type == NT_GNU_BUILD_ID && owner_size == sizeof "GNU" &&
            memcmp(owner, "GNU", owner_size) == 0) {
            stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_GNU_BUILD_ID, id, id_size);
            return;
        }
    }
}

static bool define(struct modules *modules, const struct kernel_range *range, const char *name,
                   uint8_t flags)
{
    struct encoder *encoder = &modules->output->encoder;
    struct stackring_module head = {.id = range->module->id, .kind = range->kind, .flags = flags};
    struct stackring_symbol symbol = {.module = head.id,
                                      .size = range->mapping.end - range->mapping.start};

    stackring_encode_head(encoder, STACKRING_RECORD_MODULE, &head, sizeof head);
    stackring_output_path(modules->output, range->module->path);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_NAME, name);
    if (range->kind != STACKRING_MODULE_BPF && !(flags & STACKRING_MODULE_OPAQUE))
        encode_build_id(encoder, name);
    if (!stackring_output_send(modules->output) || range->kind != STACKRING_MODULE_BPF)
        return !modules->common->out_of_memory;
    stackring_encode_head(encoder, STACKRING_RECORD_SYMBOL, &symbol, sizeof symbol);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_NAME, name);
    return stackring_output_send(modules->output);
}

static void withdraw(struct modules *modules, size_t index)
{
    struct kernel_code *code = &modules->kernel;
    struct module *module = code->ranges.items[index].module;

    vector_remove(&code->ranges, index, 1);
    code->is_stale = true;
    /* Walks may name it until the ranges are published anew, which the same poll does. */
    if (module)
        stackring_module_release_later(modules, module);
}

static void withdraw_within(struct modules *modules, struct range gone)
{
    struct kernel_code *code = &modules->kernel;

    for (size_t i = code->ranges.count; i--;) {
        const struct kernel_range *range = &code->ranges.items[i];

        if (range->kind != STACKRING_MODULE_KERNEL && range->mapping.end > gone.start &&
            range->mapping.start < gone.start + gone.size)
            withdraw(modules, i);
    }
}

/* With no `label`, it only keeps the kernel from asking about the address again. */
static bool add_range(struct modules *modules, struct kernel_range range, const char *label,
                      const char *name, uint8_t flags)
{
    struct kernel_code *code = &modules->kernel;
    char path[80];

    snprintf(path, sizeof path, "[%s]", label ?: "");
    withdraw_within(modules,
                    (struct range){range.mapping.start, range.mapping.end - range.mapping.start});
    if (!allocated(modules->common, vector_reserve(&code->ranges, 1)))
        return false;
    if (label && (!(range.module = stackring_module_create(modules, path)) ||
                  !define(modules, &range, name, flags)))
        return false;
    range.mapping.module = label ? range.module->id : 0;
    code->is_stale = true;
    return vector_splice(&code->ranges,
                         vector_rank(&code->ranges, mapping.start, range.mapping.start), 0, &range,
                         1);
}

static struct kernel_range range_of(uint8_t kind, uint64_t start, uint64_t end)
{
    return (struct kernel_range){.mapping = {.start = start, .end = end, .bias = start},
                                 .kind = kind};
}

bool stackring_kernel_code_open(struct modules *modules)
{
    const uint64_t largest_kernel = 128 << 20;
    uint64_t base = stackring_kernel_base();

    /* The data follows the code. Finding _etext would mean reading all of kallsyms. */
    stackring_programs_request(modules->programs, SR_KERNEL_ANCHOR, 0, 0);

    uint64_t end = modules->programs->control->answer;

    if (!base)
        stackring_output_warn(modules->output, STACKRING_WARNING_KERNEL_HIDDEN, 0,
                              "kernel frames have no names, as /proc/kallsyms hides addresses; %s",
                              stackring_kernel_base_remedy());
    return add_range(modules, range_of(STACKRING_MODULE_KERNEL, base ?: end - largest_kernel, end),
                     "kernel.kallsyms", NULL, base ? 0 : STACKRING_MODULE_OPAQUE);
}

/* The loadable module that starts last at or before an address, cut off at the next one. */
static bool find_loadable(uint64_t address, struct kernel_module *found)
{
    kernel_module_vector modules = {0};
    uint64_t next = UINT64_MAX;

    *found = (struct kernel_module){0};
    stackring_kernel_modules(&modules);
    vector_for_each (module, &modules) {
        if (module->address > address)
            next = MIN(next, module->address);
        else if (module->address > found->address)
            *found = *module;
    }
    vector_free(&modules);
    found->size = MIN(found->size, next - found->address);
    return found->address && address - found->address < found->size;
}

static void discover(struct modules *modules, uint64_t address)
{
    struct kernel_code *code = &modules->kernel;
    struct kernel_module module;

    if (!code->has_listed)
        stackring_generated_code_list(&code->generated);
    code->has_listed = true;
    if (code->ranges.count >= MAX_RANGES)
        withdraw_within(modules, (struct range){0, UINT64_MAX});

    const struct generated_code *generated = ranges_at(&code->generated, address);

    if (generated) {
        struct kernel_range range = range_of(STACKRING_MODULE_BPF, generated->range.start,
                                             generated->range.start + generated->range.size);

        range.loaded_ns = generated->loaded_ns;
        range.is_withheld = starts_with(generated->name, "bpf_prog_");
        add_range(modules, range, "bpf", generated->name, 0);
    } else if (find_loadable(address, &module)) {
        uint64_t end = module.address + module.size;

        /* From Linux 6.4 the size includes its data, which lies elsewhere. */
        while ((generated = stackring_ranges_find(&code->generated,
                                                  (struct range){address, end - address})))
            end = generated->range.start;

        struct kernel_range range = range_of(STACKRING_MODULE_KERNEL_MODULE, module.address, end);

        range.loaded_ns = load_acquire(&modules->programs->control->insmod_ns);
        add_range(modules, range, module.name, module.name, 0);
    } else if (address < UINT64_MAX) {
        add_range(modules, range_of(0, address, address + 1), NULL, NULL, 0);
    }
}

/* No record tells of loadable modules. After any has come, the known ones may have made way. */
static void check_loadable(struct modules *modules)
{
    struct kernel_code *code = &modules->kernel;
    uint64_t insmod_ns = load_acquire(&modules->programs->control->insmod_ns);
    struct kernel_module now;
    char path[80];

    if (insmod_ns == code->insmod_ns)
        return;
    code->insmod_ns = insmod_ns;
    code->is_stale = true;
    for (size_t i = code->ranges.count; i--;) {
        const struct kernel_range *range = &code->ranges.items[i];

        if (range->kind == STACKRING_MODULE_KERNEL || range->kind == STACKRING_MODULE_BPF)
            continue;
        find_loadable(range->mapping.start, &now);
        snprintf(path, sizeof path, "[%s]", now.name);
        if (!range->module || now.address != range->mapping.start ||
            strcmp(path, range->module->path) != 0)
            withdraw(modules, i);
    }
}

static const struct kernel_range *range_at(const struct kernel_code *code, uint64_t address)
{
    size_t rank = vector_rank(&code->ranges, mapping.start, address);

    return rank && address < code->ranges.items[rank - 1].mapping.end
               ? &code->ranges.items[rank - 1]
               : NULL;
}

uint64_t stackring_kernel_frame(struct modules *modules, uint64_t address, uint64_t time_ns)
{
    const struct kernel_code *code = &modules->kernel;

    check_loadable(modules);
    if (!range_at(code, address))
        discover(modules, address);

    const struct kernel_range *range = range_at(code, address);

    return range && range->loaded_ns <= time_ns ? sr_kernel_frame(&range->mapping, address)
                                                : STACKRING_FRAME_OF(STACKRING_FRAME_KERNEL, 0);
}

void stackring_kernel_code_on_load(struct modules *modules, struct generated_code *loaded)
{
    withdraw_within(modules, loaded->range);
    allocated(modules->common,
              stackring_ranges_replace(&modules->kernel.generated, &loaded->range));
}

void stackring_kernel_code_on_unload(struct modules *modules, struct range range)
{
    withdraw_within(modules, range);
    for (void *gone; (gone = stackring_ranges_take(&modules->kernel.generated, range));)
        free(gone);
}

void stackring_kernel_code_on_loss(struct modules *modules)
{
    stackring_kernel_code_on_unload(modules, (struct range){0, UINT64_MAX});
    modules->kernel.has_listed = false;
}

void stackring_kernel_code_publish(struct modules *modules)
{
    struct kernel_code *code = &modules->kernel;
    union sr_span span = {.word = 0};

    check_loadable(modules);
    if (!code->is_stale)
        return;
    /* An id may reach the kernel only after its definition has reached the ring. */
    if (output_is_idle(modules->output))
        span = stackring_arena_take(&modules->programs->arena_space,
                                    code->ranges.count * SR_MAPPING_WORDS);

    union sr_mapping *mappings = arena_at(modules->programs, span.first);
    union sr_span listed = {.first = span.first};

    /* Until there is a list, the kernel has none, and every kernel frame makes a deferred sample.
     */
    vector_for_each (range, &code->ranges)
        if (span.count && !range->is_withheld)
            mappings[listed.count++] = range->mapping;
    store_release(&modules->programs->control->kernel_mappings, listed.word);
    store_release(&modules->programs->control->known_insmod_ns, code->insmod_ns);
    stackring_defer_free_span(modules->timeline, code->published);
    code->published = span;
    code->is_stale = !span.count;
}

void stackring_kernel_code_free(struct kernel_code *code)
{
    vector_free(&code->ranges);
    stackring_ranges_free(&code->generated, free);
}
