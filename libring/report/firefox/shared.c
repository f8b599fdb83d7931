#include "libring/report/firefox/shared.h"

#include "libring/report/json.h"

#include <ctype.h>
#include <inttypes.h>

enum {
    LIBRARY_RESOURCE = 1
};

bool stackring_firefox_print_categories(const struct firefox_tables *tables, FILE *out)
{
    static const char *const colours[] = {"blue",    "green",     "purple",
                                          "magenta", "lightblue", "brown"};
    /* The first grey one is the default. */
    static const char *const fixed[FIXED_CATEGORIES] = {"grey", "red", "yellow", "orange"};
    bool printed = true;

    fputs(",\"categories\":[", out);
    for (size_t i = 0; i < tables->categories.entries.count; i++) {
        fprintf(out, "%s{\"subcategories\":[\"Other\"],\"color\":\"%s\",\"name\":", i ? "," : "",
                i < FIXED_CATEGORIES ? fixed[i]
                                     : colours[(i - FIXED_CATEGORIES) % ARRAY_SIZE(colours)]);
        printed &= stackring_json_print_text(interned_bytes(&tables->categories, i), out);
        fputc('}', out);
    }
    fputc(']', out);
    return printed;
}

/* Breakpad's id is the build id's first 16 bytes, read as a little-endian GUID, and an age of 0. */
static void print_breakpad_id(const char *build_id, FILE *out)
{
    static const uint8_t order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    size_t length = strlen(build_id);

    for (size_t digit = 0; length && digit < 2 * sizeof order; digit++) {
        size_t at = 2 * (size_t)order[digit / 2] + digit % 2;

        fputc(at < length ? toupper(build_id[at]) : '0', out);
    }
    fputs(length ? "0" : "", out);
}

static bool print_library(const struct firefox_tables *tables, size_t id, const char *architecture,
                          FILE *out)
{
    static const char *const keys[] = {"name", "path", "debugName", "debugPath"};
    const struct firefox_library *library = interned_bytes(&tables->libraries, id);
    const char *path = profile_text(tables->profile, library->path);
    const char *build_id = profile_text(tables->profile, library->build_id);
    bool printed = true;

    fprintf(out, "{\"arch\":\"%s\",\"breakpadId\":\"", architecture);
    print_breakpad_id(build_id, out);
    if (*build_id)
        fprintf(out, "\",\"codeId\":\"%s\"", build_id);
    else
        fputs("\",\"codeId\":null", out);
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        fprintf(out, ",\"%s\":", keys[i]);
        printed &= stackring_json_print_text(i % 2 ? path : basename(path), out);
    }
    fputc('}', out);
    return printed;
}

static void print_number(int32_t number, FILE *out)
{
    fprintf(out, "%" PRId32, number);
}

static void print_or_null(int32_t number, FILE *out)
{
    number == NO_INDEX ? (void)fputs("null", out) : print_number(number, out);
}

static void print_frames(const struct firefox_tables *tables, FILE *out)
{
    const struct firefox_frame *frames = tables->frames.items;
    const struct firefox_stack *stacks = tables->stacks.items;
    size_t count = tables->frames.count;

    fprintf(out, ",\n\"frameTable\":{\"length\":%zu", count);
    print_column(out, "func", count, print_number(frames[i].function, out));
    print_column(out, "lib", count, print_number(frames[i].library, out));
    print_column(out, "address", count, print_number(frames[i].address, out));
    print_column(out, "nativeSymbol", count, print_or_null(frames[i].symbol, out));
    print_column(out, "line", count, print_or_null(frames[i].line, out));
    print_column(out, "inlineDepth", count, print_number(frames[i].inline_depth, out));
    print_column(out, "category", count, print_number(frames[i].category, out));
    print_column(out, "subcategory", count, fputc('0', out));
    print_column(out, "innerWindowID", count, fputc('0', out));
    print_column(out, "column", count, fputs("null", out));
    print_column(out, "originalLocation", count, fputs("null", out));
    count = tables->stacks.count;
    fprintf(out, "},\n\"stackTable\":{\"length\":%zu", count);
    print_column(out, "frame", count, print_number(stacks[i].frame, out));
    print_column(
        out, "prefixOffset", count,
        print_number(stacks[i].prefix == NO_INDEX ? 0 : (int32_t)i - stacks[i].prefix, out));
    fputc('}', out);
}

/* The profiler's filter for JavaScript then shows the managed frames, and the added ones. */
static void print_functions(const struct interner *functions, FILE *out)
{
    size_t count = functions->entries.count;

#define FUNCTION ((const struct firefox_function *)interned_bytes(functions, i))
    fprintf(out, ",\n\"funcTable\":{\"length\":%zu", count);
    print_column(out, "name", count, print_number(FUNCTION->name, out));
    print_column(out, "resource", count, print_number(FUNCTION->library, out));
    print_column(out, "source", count, print_or_null(FUNCTION->source, out));
    print_column(out, "lineNumber", count, print_or_null(FUNCTION->line, out));
    print_column(out, "isJS", count, fputs(FUNCTION->is_managed ? "true" : "false", out));
    print_column(out, "relevantForJS", count, fputs(FUNCTION->is_added ? "true" : "false", out));
    print_column(out, "columnNumber", count, fputs("null", out));
    print_column(out, "originalLocation", count, fputs("null", out));
    fputc('}', out);
#undef FUNCTION
}

static void print_symbols(const struct firefox_tables *tables, FILE *out)
{
    const int32_t *addresses = tables->symbol_addresses.items;
    size_t count = tables->symbols.entries.count;

#define SYMBOL ((const struct firefox_symbol *)interned_bytes(&tables->symbols, i))
    fprintf(out, ",\n\"nativeSymbols\":{\"length\":%zu", count);
    print_column(out, "libIndex", count, print_number(SYMBOL->library, out));
    print_column(out, "name", count, print_number(SYMBOL->name, out));
    print_column(out, "address", count,
                 print_number(addresses[i] == INT32_MAX ? 0 : addresses[i], out));
    print_column(out, "functionSize", count, fputs("null", out));
    fputc('}', out);
#undef SYMBOL
}

/* Each library is the resource of the same index. */
static void print_files(const struct firefox_tables *tables, FILE *out)
{
    size_t count = tables->libraries.entries.count;

    fprintf(out, ",\n\"resourceTable\":{\"length\":%zu", count);
    print_column(
        out, "name", count,
        print_number(((const struct firefox_library *)interned_bytes(&tables->libraries, i))->name,
                     out));
    print_column(out, "host", count, fputs("null", out));
    print_column(out, "type", count, print_number(LIBRARY_RESOURCE, out));
    count = tables->sources.entries.count;
    fprintf(out, "},\n\"sources\":{\"length\":%zu", count);
    print_column(out, "filename", count,
                 print_number(*(const int32_t *)interned_bytes(&tables->sources, i), out));
    print_column(out, "id", count, fputs("null", out));
    print_column(out, "startLine", count, fputc('1', out));
    print_column(out, "startColumn", count, fputc('1', out));
    print_column(out, "sourceMapURL", count, fputs("null", out));
    print_column(out, "content", count, fputs("null", out));
    fputc('}', out);
}

bool stackring_firefox_print_shared(const struct firefox_tables *tables, const char *architecture,
                                    FILE *out)
{
    bool printed = true;

    print_column(out, "libs", tables->libraries.entries.count,
                 printed &= print_library(tables, i, architecture, out));
    fputs(",\n\"shared\":{\"sourceLocationTable\":{\"length\":0,\"source\":[],\"line\":[],"
          "\"column\":[]}",
          out);
    print_column(out, "stringArray", tables->strings.entries.count,
                 printed &= stackring_json_print_text(interned_bytes(&tables->strings, i), out));
    print_files(tables, out);
    print_symbols(tables, out);
    print_functions(&tables->functions, out);
    print_frames(tables, out);
    fputc('}', out);
    return printed;
}
