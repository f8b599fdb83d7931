/* The kernel and its loadable modules, as modules of the stream. */
#include "libring/symbolize/kernel.h"
#include "sampler/sampler.h"

typedef VECTOR(union sr_mapping) range_vector;

/* `name` is NULL for the core kernel. */
static bool add_range(struct stackring_sampler *sampler, range_vector *ranges, const char *name,
                      uint64_t start, uint64_t end, uint8_t flags)
{
    struct encoder *encoder = &sampler->output.encoder;
    char path[80];

    snprintf(path, sizeof path, "[%s]", name ? name : "kernel.kallsyms");

    struct module *module = stackring_module_create(sampler, path);

    if (!module)
        return false;

    struct stackring_module head = {
        .id = module->id,
        .kind = name ? STACKRING_MODULE_KERNEL_MODULE : STACKRING_MODULE_KERNEL,
        .flags = flags,
    };

    stackring_encode_head(encoder, STACKRING_RECORD_MODULE, &head, sizeof head);
    stackring_output_path(sampler, path);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_NAME, name);
    return stackring_output_send(sampler) &&
           vector_push(
               ranges,
               (union sr_mapping){.start = start, .end = end, .bias = start, .module = module->id});
}

static bool add_core(struct stackring_sampler *sampler, range_vector *ranges)
{
    const uint64_t largest_kernel = 128 << 20;
    uint64_t base = stackring_kernel_base();

    /* The data follows the code. Finding _etext would mean reading all of kallsyms. */
    stackring_programs_request(&sampler->programs, SR_KERNEL_ANCHOR, 0, 0);

    uint64_t end = sampler->programs.control->answer;

    if (base)
        return add_range(sampler, ranges, NULL, base, end, 0);
    stackring_output_warn(sampler, STACKRING_WARNING_KERNEL_HIDDEN, 0,
                          "kernel frames have no names, as /proc/kallsyms hides addresses; %s",
                          stackring_kernel_base_remedy());
    return add_range(sampler, ranges, NULL, end - largest_kernel, end, STACKRING_MODULE_OPAQUE);
}

static bool add_loadable_modules(struct stackring_sampler *sampler, range_vector *ranges)
{
    FILE *list = fopen("/proc/modules", "re");
    struct kernel_module module;
    bool added = true;

    while (added && stackring_kernel_next_module(list, &module))
        if (module.address)
            added = add_range(sampler, ranges, module.name, module.address,
                              module.address + module.size, 0);
    if (list)
        fclose(list);
    return added;
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const union sr_mapping *)left)->start,
                   ((const union sr_mapping *)right)->start);
}

bool stackring_kernel_code_define(struct stackring_sampler *sampler)
{
    range_vector ranges = {0};
    union sr_span span = {.word = 0};

    if (add_core(sampler, &ranges) && add_loadable_modules(sampler, &ranges))
        span = stackring_arena_take(&sampler->images, ranges.count * SR_MAPPING_WORDS);
    if (span.count && ranges.items) {
        vector_sort(&ranges, compare_ranges);
        memcpy((uint64_t *)sampler->programs.arena.start + span.first, ranges.items,
               span.count * sizeof(uint64_t));
        sampler->programs.control->kernel_mappings =
            (union sr_span){.first = span.first, .count = (uint32_t)ranges.count}.word;
    }
    vector_free(&ranges);
    return span.count;
}
