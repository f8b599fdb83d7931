#include "libring/symbolize/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

typedef int demangler(const char *name, int options, demangle_callbackref append, void *output);

struct output {
    char *buffer;
    size_t used;
    jmp_buf too_long;
};

/* A short name can expand exponentially, and a jump is the only way to stop libiberty. */
static void append(const char *text, size_t length, void *context)
{
    struct output *output = context;

    if (length >= MAX_DEMANGLED - output->used)
        longjmp(output->too_long, 1);
    memcpy(output->buffer + output->used, text, length);
    output->used += length;
    output->buffer[output->used] = '\0';
}

static bool run(demangler *demangle, const char *name, char *buffer)
{
    struct output output = {.buffer = buffer};

    if (setjmp(output.too_long))
        return false;
    return demangle(name, DMGL_PARAMS | DMGL_ANSI, append, &output) && output.used;
}

static bool run_either(const char *name, char *buffer)
{
    /* Rust's older names are valid C++ names too, so Rust goes first. */
    return run(rust_demangle_callback, name, buffer) ||
           run(cplus_demangle_v3_callback, name, buffer);
}

const char *stackring_demangle(const char *name, char buffer[MAX_DEMANGLED])
{
    const char *suffix = name[0] == '_' ? strstr(name, "@plt") : NULL;
    char stem[1024];

    if (!suffix)
        return name[0] == '_' && run_either(name, buffer) ? buffer : name;
    snprintf(stem, sizeof stem, "%.*s", (int)(suffix - name), name);
    if (!run_either(stem, buffer))
        return name;
    snprintf(buffer + strlen(buffer), MAX_DEMANGLED - strlen(buffer), "%s", suffix);
    return buffer;
}
