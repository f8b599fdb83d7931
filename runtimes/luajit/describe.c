/* The tables of names and lines are laid out by fs_prep_var() and fs_fixup_line() in lj_parse.c. */
#include "runtimes/luajit/describe.h"

#include "base/cursor.h"
#include "runtimes/luajit/layout.h"

#include <stdio.h>

static const char *const metamethods[] = {
    "__index", "__newindex", "__gc",  "__mode", "__eq",  "__len", "__lt",  "__le", "__concat",
    "__call",  "__add",      "__sub", "__mul",  "__div", "__mod", "__pow", "__unm"};

/* A first byte below the size of this array stands for a name, and 0 ends the table. */
static const char *const loop_variables[] = {"",
                                             "(for index)",
                                             "(for limit)",
                                             "(for step)",
                                             "(for generator)",
                                             "(for state)",
                                             "(for control)"};

/* Slots are given out in order, to those variables that are alive at a position. */
static const char *variable_name(struct cursor table, union lua_call call)
{
    for (uint64_t start = 0; cursor_has_more(&table);) {
        struct cursor ahead = table;
        uint8_t first = cursor_byte(&ahead);
        const char *name = first < ARRAY_SIZE(loop_variables) ? loop_variables[cursor_byte(&table)]
                                                              : cursor_string(&table);

        start += cursor_uleb(&table);
        if (!first || start > call.position)
            break;
        if (call.position < start + cursor_uleb(&table) && call.index-- == 0)
            return table.failed ? "" : name;
    }
    return "";
}

static const char *upvalue_name(struct cursor table, union lua_call call)
{
    const char *name = "";

    for (size_t i = 0; i <= call.index && !table.failed; i++)
        name = cursor_string(&table);
    return table.failed ? "" : name;
}

/* It is empty if the caller gives none. False if it cannot be read. */
static bool read_name(const struct sr_function *function, struct memory *memory,
                      char name[SR_MAX_NAME])
{
    union lua_call call = {.word = function->numbers[1]};

    if (call.naming == LUA_BY_METAMETHOD) {
        snprintf(name, SR_MAX_NAME, "%s",
                 call.index < ARRAY_SIZE(metamethods) ? metamethods[call.index] : "");
        return true;
    }
    if (call.naming != LUA_BY_VARIABLE && call.naming != LUA_BY_UPVALUE)
        return stackring_function_text(function, LUA_NAME, memory, name);

    uint8_t *bytes = stackring_function_table(function, LUA_NAME, memory);

    if (!bytes)
        return false;

    struct cursor table = cursor_over(bytes, function->texts[LUA_NAME].size);

    snprintf(name, SR_MAX_NAME, "%s",
             (call.naming == LUA_BY_VARIABLE ? variable_name : upvalue_name)(table, call));
    free(bytes);
    return true;
}

/* As lj_debug_shortname(), but a path stays whole. A chunk that is a string has that as its name.
 */
static void name_file(const char *chunk, char file[SR_MAX_NAME])
{
    const int most = 48, most_if_cut = 45;
    int length = 0;

    if (*chunk == '@' || *chunk == '=') {
        snprintf(file, SR_MAX_NAME, "%s", chunk + 1);
        return;
    }
    while (length < most && (unsigned char)chunk[length] >= ' ')
        length++;
    snprintf(file, SR_MAX_NAME, "[string \"%.*s%s\"]",
             chunk[length] && length > most_if_cut ? most_if_cut : length, chunk,
             chunk[length] ? "..." : "");
}

/*
 * In an approximate table, a frame at the last position of a row counts as exact. So there the
 * positions are doubled, and each row ends at an odd one.
 */
static void describe_lines(struct cursor lines, union lua_identity identity,
                           struct description *description)
{
    uint32_t line = identity.first_line;

    description->flags = identity.is_approximate ? STACKRING_LINE_TABLE_APPROXIMATE : 0;
    for (uint64_t index = 0, is_last = false; !is_last; index++) {
        uint32_t next =
            identity.first_line + (uint32_t)cursor_unsigned(&lines, identity.line_width);

        is_last = lines.failed || !identity.line_width;
        if (is_last || next != line)
            stackring_describe_positions(description,
                                         identity.is_approximate ? 2 * index + 1 : index,
                                         stackring_description_line(description, line));
        line = next;
    }
}

static bool describe_in_lua(const struct sr_function *function, struct memory *memory,
                            char name[SR_MAX_NAME], struct description *description)
{
    union lua_identity identity = {.word = function->numbers[0]};
    char chunk[SR_MAX_NAME], file[SR_MAX_NAME];

    if (!stackring_function_text(function, LUA_CHUNK, memory, chunk))
        return false;
    /* Some of LuaJIT's own functions are bytecode, and have their name in place of a file's. */
    if (identity.first_line == UINT32_MAX) {
        stackring_describe_function(description, *name ? name : chunk, "", 0);
        return true;
    }
    name_file(chunk, file);
    if (!*name && identity.sort == LUA_MAIN_CHUNK)
        snprintf(name, SR_MAX_NAME, "main chunk");
    else if (!*name)
        snprintf(name, SR_MAX_NAME, "<%.255s:%u>",
                 *chunk == '@' && strrchr(file, '/') ? strrchr(file, '/') + 1 : file,
                 identity.first_line);

    uint8_t *lines = stackring_function_table(function, LUA_LINES, memory);

    if (!lines)
        return false;
    stackring_describe_function(description, name, file, identity.first_line);
    describe_lines(cursor_over(lines, function->texts[LUA_LINES].size), identity, description);
    free(lines);
    return true;
}

bool stackring_luajit_describe(const struct attached_runtime *runtime,
                               const struct sr_function *function, struct memory *memory,
                               struct description *description)
{
    union lua_identity identity = {.word = function->numbers[0]};
    char name[SR_MAX_NAME];

    if (!read_name(function, memory, name))
        return false;
    if (identity.sort == LUA_IN_LUA || identity.sort == LUA_MAIN_CHUNK)
        return describe_in_lua(function, memory, name, description);
    if (identity.sort != LUA_IN_C)
        snprintf(name, sizeof name,
                 identity.sort == LUA_TRACE ? "luajit_trace" : "luajit_callback");
    else if (!*name)
        snprintf(name, sizeof name, identity.id > 1 ? "[builtin#%u]" : "[C]", identity.id);
    stackring_describe_function(description, name, "", 0);
    return true;
}
