/*
 * The kernel's stack of a thread that is asleep. /proc gives it by name, so kallsyms has to be
 * read.
 */
#include "base/file.h"
#include "base/minmax.h"
#include "libring/symbolize/kernel.h"
#include "sampler/wait/waits.h"

#include <inttypes.h>

enum {
    MOST_LISTED = 64 /* the kernel's MAX_STACK_TRACE_DEPTH */
};

static uint32_t hash_of(const char *name)
{
    return (uint32_t)stackring_map_hash(name, strlen(name));
}

static int by_address(const void *left, const void *right)
{
    return COMPARE(((const struct kernel_function *)left)->address,
                   ((const struct kernel_function *)right)->address);
}

static int by_name(const void *left, const void *right)
{
    return COMPARE(((const struct kernel_function *)left)->name_hash,
                   ((const struct kernel_function *)right)->name_hash);
}

/* As the kernel has it, a function reaches to the next higher symbol. */
static void read_functions(struct events *events, struct kernel_functions *functions)
{
    functions->is_read = true;
    kallsyms_for_each (symbol)
        if (symbol.address && strchr("TtWw", symbol.type) &&
            !allocated(events->common, vector_push(&functions->by_name,
                                                   (struct kernel_function){hash_of(symbol.name), 0,
                                                                            symbol.address})))
            break;
    vector_sort(&functions->by_name, by_address);
    for (size_t i = functions->by_name.count; i-- > 1;) {
        struct kernel_function *next = &functions->by_name.items[i], *own = next - 1;

        own->size =
            next->address == own->address ? next->size : (uint32_t)(next->address - own->address);
    }
    vector_sort(&functions->by_name, by_name);
}

/* Static functions can share a name. Any of those that also have the size gives the right one. */
static uint64_t address_of(const struct kernel_functions *functions, const char *name,
                           uint64_t size)
{
    uint32_t hash = hash_of(name);
    uint64_t found = 0;

    for (size_t at = vector_rank(&functions->by_name, name_hash, hash);
         at-- && functions->by_name.items[at].name_hash == hash;) {
        const struct kernel_function *function = &functions->by_name.items[at];

        /* The last function of a module ends before the next symbol. */
        if (function->size == size || (!found && function->size > size))
            found = function->address;
    }
    return found;
}

void stackring_kernel_stack_read(struct events *events, int directory, struct sr_deferred *record)
{
    struct kernel_functions *functions = &events->kernel_functions;
    uint64_t frames[MOST_LISTED], offset, size;
    char path[64], name[512];
    /* The frames go in front of the cgroup's path, whose length its owner chooses. */
    size_t room =
        MIN(MOST_LISTED, (sizeof record->data - record->cgroup_path_size) / sizeof *frames);
    uint32_t count = 0;

    if (!functions->is_read)
        read_functions(events, functions);
    snprintf(path, sizeof path, "%s/stack", path_of_fd(directory).text);

    FILE *stack = fopen(path, "re");

    while (stack && count < room &&
           /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
           fscanf(stack, " %*s %511[^+\n]+%" SCNx64 "/%" SCNx64 "%*[^\n]", name, &offset, &size) ==
               3) {
        uint64_t address = address_of(functions, name, size);

        frames[count++] = address ? address + offset : 0;
    }
    if (stack)
        fclose(stack);
    /*
     * It takes CAP_SYS_ADMIN. Without that, the sample says that the kernel's frames are missing.
     */
    record->kernel_is_cut = count == 0 || count == room;
    record->kernel_frames = count;
    memmove(record->data + count, record->data, record->cgroup_path_size);
    memcpy(record->data, frames, count * sizeof *frames);
}
