/* Gives a disassembler what it needs of a module: its machine code, and its functions' bounds. */
#include "base/minmax.h"
#include "libring/symbolize/finder.h"

#include <inttypes.h>

static const char *path_of(const struct stackring_module *module)
{
    return stackring_record_text(&module->record, STACKRING_ATTRIBUTE_PATH) ?: "the module";
}

static int explain_missing(const struct search *search, struct stackring_error *error)
{
    const char *path = path_of(search->module);

    if (search->out_of_memory)
        return fail_no_memory(error);
    if (search->refused[0])
        return fail(
            error, ESTALE,
            "%s is from another build than was sampled; find the sampled build's, and " SUPPLY,
            search->refused);
    if (search->is_forbidden)
        return fail(error, EACCES, "this user may not open %s; " SUPPLY, path);
    return fail(error, ENOENT, "%s was not found; " SUPPLY, path);
}

static int copy_code(struct elf_file *file, const char *path, uint64_t address, void *bytes,
                     size_t size, struct stackring_error *error)
{
    vector_for_each (segment, &file->code) {
        uint64_t offset = address - segment->address;

        if (offset >= segment->size)
            continue;
        size = MIN(MIN(size, INT_MAX), segment->size - offset);
        if (stackring_elf_read_at(file, segment->offset + offset, bytes, size) != size)
            return fail(error, EIO, "%s is cut short, or cannot be read; replace it", path);
        return (int)size;
    }
    return fail(error, ERANGE, "%s has no code at 0x%" PRIx64 "; give an address as frames have it",
                path, address);
}

int stackring_symbolizer_code(struct stackring_symbolizer *symbolizer, uint16_t id,
                              uint64_t address, void *bytes, size_t size,
                              struct stackring_error *error)
{
    struct finder *finder = stackring_symbolizer_finder(symbolizer);
    const struct stackring_module *module = stackring_reader_module(finder->reader, id);
    struct stackring_sample sample;
    struct stackring_frame frame;
    struct search search;
    struct found_file binary;
    int result = stackring_finder_stand_in(finder, id, address, &sample, &frame, error);

    if (result < 0)
        return result;
    if (!module_is_elf(module))
        return fail(error, ENOTSUP,
                    "no file is known to hold the code of %s; choose a function of a program or a "
                    "library",
                    path_of(module));
    if (!stackring_find_binary(finder, &sample, id, &search, &binary))
        return finder->out_of_memory ? fail_no_memory(error) : explain_missing(&search, error);
    result = copy_code(&binary.elf, path_of(module), address, bytes, size, error);
    stackring_found_close(&binary);
    return result;
}

int stackring_symbolizer_bounds(struct stackring_symbolizer *symbolizer, uint16_t id,
                                uint64_t address, uint64_t *start, uint64_t *end,
                                struct stackring_error *error)
{
    struct finder *finder = stackring_symbolizer_finder(symbolizer);
    struct stackring_sample sample;
    struct stackring_frame frame;
    int result = stackring_finder_stand_in(finder, id, address, &sample, &frame, error);

    if (result < 0)
        return result;

    struct range range = stackring_find_function(finder, &sample, &frame).range;

    if (finder->out_of_memory)
        return fail_no_memory(error);
    if (!range.size)
        return fail(error, ENOENT,
                    "no symbol or unwind data was found for 0x%" PRIx64
                    " in %s; find its debug file, and " SUPPLY,
                    address, path_of(stackring_reader_module(finder->reader, id)));
    *start = range.start;
    *end = range.start + range.size;
    return 0;
}
