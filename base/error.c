#include "base/error.h"
#include "base/minmax.h"

#include <stackring/reader.h>

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void stackring_error_set(struct stackring_error *error, int code, const char *format, ...)
{
    char raw[sizeof error->message];
    va_list arguments;

    if (!error)
        return;
    va_start(arguments, format);
    errno = code;
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    error->code = -code;
    stackring_escape(raw, error->message, sizeof error->message);
}

int stackring_options_read(void *own, size_t own_size, const void *given,
                           struct stackring_error *error)
{
    memset(own, 0, own_size);
    if (!given)
        return 0;

    size_t size = *(const size_t *)given;

    if (size < sizeof size)
        return fail(error, EINVAL, "an option struct has no size; set .size to its sizeof");
    for (size_t i = own_size; i < size; i++)
        if (((const char *)given)[i])
            return fail(error, E2BIG, "an option is newer than this library; upgrade stackring");
    memcpy(own, given, MIN(size, own_size));
    return 0;
}

void stackring_options_write(void *given, const void *own, size_t own_size)
{
    size_t size = *(size_t *)given;

    memset(given, 0, size);
    memcpy(given, own, MIN(size, own_size));
    *(size_t *)given = size;
}
