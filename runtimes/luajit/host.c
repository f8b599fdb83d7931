/* LuaJIT: recognizes its file. Its releases have no numbers, so it is told by what it contains. */
#include "runtimes/luajit/describe.h"
#include "runtimes/luajit/versions.h"
#include "runtimes/luajit/vm_code.h"

#include <stdio.h>

/* Takes lj_bc_mode, if that is what `modes` are. Later versions have more opcodes at its end. */
static bool take_opcodes(const uint16_t modes[LUA_OPCODES], struct luajit_layout *layout)
{
    uint32_t sum = 0;

    for (unsigned op = 0; op < layout->common_opcodes; op++)
        sum += modes[op] * (op + 1);
    for (unsigned op = 0; op < LUA_OPCODES && sum == layout->modes_sum; op++) {
        if (modes[op] == layout->header_mode) {
            layout->first_header = (uint8_t)op;
            return true;
        }
        layout->opcodes[op] = (struct lua_opcode){modes[op] & 7, modes[op] >> 11};
    }
    return false;
}

static bool find_opcodes(struct elf_file *file, struct luajit_layout *layout)
{
    const uint16_t first[] = {layout->first_mode, layout->first_mode}; /* of < and >= */
    const Elf_Data *constants = stackring_elf_section(file, ".rodata", &(uint64_t){0});
    uint16_t modes[LUA_OPCODES];

    if (!constants || constants->d_size < sizeof modes)
        return false;

    const uint8_t *at = constants->d_buf, *last = at + constants->d_size - sizeof modes;

    for (; at < last && (at = memmem(at, (size_t)(last - at), first, sizeof first)); at++)
        if (take_opcodes(memcpy(modes, at, sizeof modes), layout))
            return true;
    return false;
}

static bool detect(struct elf_file *file, struct runtime_file *found)
{
    struct luajit_layout *layout = (void *)found->layout;

    for (size_t i = 0; i < ARRAY_SIZE(luajit_layouts) && !found->shared.code.size; i++) {
        *layout = luajit_layouts[i];
        if (find_opcodes(file, layout))
            found->shared.code = stackring_luajit_read_vm(file, layout);
    }
    if (!found->shared.code.size)
        snprintf(found->unknown, sizeof found->unknown, "in an old or unusual build");
    return true;
}

static enum code_treatment treat_code(const struct attached_runtime *runtime, bool is_shared)
{
    return is_shared ? CODE_NOT_MINE : CODE_MAYBE_MINE;
}

const struct runtime stackring_runtime_luajit = {
    .name = "LuaJIT",
    .language = "lua",
    .frame_type = "luajit",
    .standard_library = "*/resty/core/*",
    .flags = SR_RUNTIME_REACHES_LIST | SR_RUNTIME_NEEDS_REGISTERS | SR_RUNTIME_SENDS_ALL,
    .signature = "luaJIT_setmode",
    .detect = detect,
    .describe = stackring_luajit_describe,
    .treat_code = treat_code,
};
