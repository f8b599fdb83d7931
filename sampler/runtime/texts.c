/* Reads the texts of a function that a runtime's walker has asked for. */
#include "base/minmax.h"
#include "sampler/runtime/plugin.h"

/* The character that a pair of UTF-16's surrogates stands for, or 0. */
static uint32_t join_surrogates(const uint8_t *units)
{
    uint16_t pair[2];

    memcpy(pair, units, sizeof pair);
    return pair[0] >> 10 == 0xd800 >> 10 && pair[1] >> 10 == 0xdc00 >> 10
               ? 0x10000 + ((pair[0] & 0x3ffU) << 10 | (pair[1] & 0x3ff))
               : 0;
}

bool stackring_read_text(const struct sr_text *source, struct memory *memory,
                         char text[SR_MAX_NAME])
{
    uint8_t data[SR_MAX_NAME];
    size_t size = MIN(source->size, sizeof data), width = source->width, used = 0;
    size_t got = memory_read_part(memory, source->address, data, size);

    /* The size of a C string that the kernel could not read is only a limit. */
    if (width > 4 || (got < size && (size < sizeof data || width || !memchr(data, 0, got))))
        return false;
    if (!width)
        memcpy(text, data, used = MIN(size, SR_MAX_NAME - 1));
    for (size_t at = 0; width && at + width <= size && used + 4 < SR_MAX_NAME; at += width) {
        uint32_t character = width == 2 && at + 4 <= size ? join_surrogates(data + at) : 0;

        if (character)
            at += width;
        else
            memcpy(&character, data + at, width);

        struct sr_utf8 encoded = sr_utf8(character);

        memcpy(text + used, &encoded.bytes, sizeof encoded.bytes);
        used += encoded.size;
    }
    text[used] = '\0';
    return true;
}

uint8_t *stackring_function_table(const struct sr_function *function, size_t which,
                                  struct memory *memory)
{
    const struct sr_text *source = &function->texts[which];
    uint8_t *table = source->size <= 4 << 20 ? malloc(source->size + 1) : NULL;

    if (table && memory_read(memory, source->address, table, source->size))
        return table;
    free(table);
    return NULL;
}
