/*
 * The unwind data gives all of the VM one rule, which is wrong where the VM makes or leaves its
 * frame, in its subroutines, and on the way to and from a trace. Those places are found by their
 * instructions, as vm_x64.dasc and vm_arm64.dasc have had them since 2021.
 */
#include "runtimes/luajit/vm_code.h"

#include "base/cursor.h"

#define SHAPE(words, saved) ((struct lua_shape){words, saved})

enum {
    LONGEST_FFI_CALL = 256
};

struct vm {
    const uint8_t *code;
    size_t size; /* with the function that follows it, which makes the FFI's calls */
    size_t ffi_call;
    bool lacks_code; /* that has been looked for */
    struct lua_shape shapes[UINT16_MAX];
};

/* Where some bytes next are, or `size`. */
static size_t next(const struct vm *vm, size_t from, const char *bytes, size_t size)
{
    const uint8_t *found =
        from < vm->size ? memmem(vm->code + from, vm->size - from, bytes, size) : NULL;

    return found ? (size_t)(found - vm->code) : vm->size;
}

/* The same for bytes that every build has. */
static size_t find(struct vm *vm, size_t from, const char *bytes, size_t size)
{
    size_t found = next(vm, from, bytes, size);

    vm->lacks_code |= found == vm->size;
    return found;
}

static void fill(struct vm *vm, size_t from, size_t to, struct lua_shape shape)
{
    for (size_t at = from; at < to && at < vm->size; at++)
        vm->shapes[at] = shape;
}

/* A build with control-flow protection begins each entry with endbr64 or bti. */
static size_t entry_at(const struct vm *vm, size_t at)
{
    uint32_t before = u32_at(vm->code, vm->size, at - 4);

    return before == 0xfa1e0ff3 || (before & 0xffffff3f) == 0xd503241f ? at - 4 : at;
}

/* The pushes of rbx, r15 and r14, and the room below them. Returns where the entry starts. */
static size_t shape_x86_64_entry(struct vm *vm, size_t at)
{
    /* The trampoline of an FFI callback has pushed rbp already. */
    bool pushes_rbp = u32_at(vm->code, vm->size, at - 1) % 256 == 0x55;
    size_t start = entry_at(vm, at - pushes_rbp);

    fill(vm, start, at, SHAPE(2 - pushes_rbp, !pushes_rbp));
    fill(vm, at, at + 1, SHAPE(2, 1));
    fill(vm, at + 1, at + 3, SHAPE(3, 2));
    fill(vm, at + 3, at + 5, SHAPE(4, 3));
    fill(vm, at + 5, at + 9, SHAPE(5, SAVED_ALL));
    return start;
}

/* BC_JLOOP, from `mov rax, [rcx + 8 * rax]` on. */
static const char x86_64_jloop[] =
    "\x48\x8b\x04\xc1\x48\x8b\x40\x58\x48\x8b\x6c\x24\x10\x49\x89\x96";

static void read_x86_64(struct vm *vm, struct luajit_layout *layout)
{
    static const char entry[] = "\x53\x41\x57\x41\x56\x48\x83\xec\x28",
                      pops[] = "\x41\x5e\x41\x5f\x5b\x5d";
    size_t jloop = find(vm, 0, LITERAL(x86_64_jloop)), callback = 0, at;
    size_t handler = entry_at(vm, find(vm, 0, LITERAL("\x41\x55\x41\x54\x41\x53\x41\x52")));

    layout->traces = (int16_t)u32_at(vm->code, vm->size, jloop - 4);
    layout->trace_base = (int16_t)u32_at(vm->code, vm->size, jloop + sizeof x86_64_jloop - 1);
    layout->vm_state =
        (int16_t)u32_at(vm->code, vm->size, find(vm, handler, LITERAL("\x41\xc7\x86")) + 3);
    fill(vm, 0, vm->size, SHAPE(10, SAVED_ALL));
    for (at = 0; (at = next(vm, at, LITERAL(entry))) < vm->size; at++)
        callback = shape_x86_64_entry(vm, at);
    for (at = 0; (at = next(vm, at, LITERAL(pops))) < vm->size; at++) {
        fill(vm, at, at + 2, SHAPE(5, SAVED_ALL));
        fill(vm, at + 2, at + 4, SHAPE(4, 3));
        fill(vm, at + 4, at + 5, SHAPE(3, 2));
        fill(vm, at + 5, at + 6, SHAPE(2, 1));
        fill(vm, at + 6, at + 7, SHAPE(1, 0));
    }
    /* From `sub rsp, 16` to `jmp rax`, and from the handler of exits to `mov rsp, rcx`. */
    fill(vm, find(vm, jloop, LITERAL("\x48\x83\xec\x10")) + 4,
         find(vm, jloop, LITERAL("\xff\xe0")) + 2, SHAPE(0, SAVED_IN_TRACE));
    fill(vm, handler, find(vm, handler, LITERAL("\x48\x89\xcc")) + 3, SHAPE(0, SAVED_IN_TRACE));
    /* fff_gcstep takes its return address off the stack, and puts it back. */
    at = find(vm, 0, LITERAL("\x5d\x48\x89\x2c\x24"));
    fill(vm, at, at + 1, SHAPE(1, 0));
    at = find(vm, at, LITERAL("\x55\xc3"));
    fill(vm, at + 1, at + 2, SHAPE(1, 0));
    /* The subroutines begin with floor(), and of them only cpuid() pushes a register. */
    at = entry_at(vm, find(vm, handler, LITERAL("\x48\xb8\xff\xff\xff\xff\xff\xff\xff\x7f")));
    fill(vm, at, callback, SHAPE(1, 0));
    at = find(vm, at, LITERAL("\x89\xf8\x53"));
    fill(vm, at + 3, find(vm, at, LITERAL("\x5b\xc3")) + 1, SHAPE(2, 0));

    at = find(vm, vm->ffi_call, LITERAL("\x55\x48\x89\xe5\x53"));
    fill(vm, vm->ffi_call, at + 1, SHAPE(1, 0));
    fill(vm, at + 1, at + 5, SHAPE(2, 1));
    fill(vm, at + 5, vm->size, SHAPE(0, SAVED_BY_TABLE));
    at = find(vm, at, LITERAL("\xc9\xc3"));
    fill(vm, at + 1, at + 2, SHAPE(1, 0));
    vm->size = at + 2;
}

/* The end of BC_JLOOP: `sub sp, sp, #16; br x27`. */
static const char arm64_jloop[] = "\xff\x43\x00\xd1\x60\x03\x1f\xd6";

/* The offset of the last load or store before `at` that has these bits besides its offset. */
static int16_t arm64_offset(struct vm *vm, size_t at, uint32_t bits, uint32_t mask)
{
    for (size_t back = 4; back <= 40; back += 4)
        if ((u32_at(vm->code, vm->size, at - back) & mask) == bits)
            return (int16_t)((u32_at(vm->code, vm->size, at - back) >> 10 & 0xfff) << (bits >> 30));
    vm->lacks_code = true;
    return 0;
}

static void read_arm64(struct vm *vm, struct luajit_layout *layout)
{
    static const char entry[] = "\xff\x43\x03\xd1", leave[] = "\xff\x43\x03\x91";
    size_t jloop = find(vm, 0, LITERAL(arm64_jloop)), callback = 0, at;
    size_t handler = entry_at(vm, find(vm, 0, LITERAL("\xff\x03\x08\xd1")));

    layout->traces = arm64_offset(vm, jloop, 0xf94002c0, 0xffc003ff);     /* ldr x0, [x22] */
    layout->trace_base = arm64_offset(vm, jloop, 0xf90002d3, 0xffc003ff); /* str x19, [x22] */
    layout->vm_state = arm64_offset(vm, jloop, 0xb90002c0, 0xffc003e0);   /* str wN, [x22] */
    fill(vm, 0, vm->size, SHAPE(26, SAVED_ALL));
    /* `sub sp, sp, #208` is followed by the store of x29 and x30, and by ten more instructions. */
    for (at = 0; (at = next(vm, at, LITERAL(entry))) < vm->size; at += 4) {
        fill(vm, callback = entry_at(vm, at), at + 4, SHAPE(0, 0));
        fill(vm, at + 4, at + 8, SHAPE(26, 0));
        fill(vm, at + 8, at + 48, SHAPE(26, 1));
    }
    for (at = 0; (at = next(vm, at, LITERAL(leave))) < vm->size; at += 4)
        fill(vm, at + 4, at + 8, SHAPE(0, 0));
    fill(vm, jloop + 4, jloop + 8, SHAPE(0, SAVED_IN_TRACE));
    at = find(vm, handler, LITERAL("\x3f\xf4\x7e\x92")) + 4; /* and sp, x1, #~3 */
    fill(vm, handler, at, SHAPE(0, SAVED_IN_TRACE));
    /* The subroutines follow the next call, which throws. */
    while (at < vm->size && u32_at(vm->code, vm->size, at) >> 26 != 0x25)
        at += 4;
    fill(vm, at + 4, callback, SHAPE(0, 0));

    at = find(vm, vm->ffi_call, LITERAL("\xfd\x43\x00\x91")); /* add x29, sp, #16 */
    fill(vm, vm->ffi_call, at - 4, SHAPE(0, 0));
    fill(vm, at - 4, at + 4, SHAPE(4, 0));
    fill(vm, at + 4, vm->size, SHAPE(0, SAVED_BY_TABLE));
    at = find(vm, at, LITERAL("\xc0\x03\x5f\xd6")); /* ret */
    fill(vm, at - 4, at, SHAPE(4, 0));
    fill(vm, at, at + 4, SHAPE(0, 0));
    vm->size = at + 4;
}

/* False if they do not fit. */
static bool list_shapes(const struct vm *vm, struct luajit_layout *layout)
{
    size_t count = 0;

    memset(layout->shape_starts, 0xff, sizeof layout->shape_starts);
    for (size_t at = 0; at < vm->size; at++) {
        if (at && memcmp(&vm->shapes[at], &vm->shapes[at - 1], sizeof *vm->shapes) == 0)
            continue;
        if (count == LUA_SHAPES)
            return false;
        layout->shape_starts[count] = (uint16_t)at;
        layout->shapes[count++] = vm->shapes[at];
    }
    return true;
}

static struct sr_range find_interpreter(struct elf_file *file, const char *bytes, size_t size)
{
    vector_for_each (segment, &file->segments) {
        const Elf_Data *code = segment->p_type == PT_LOAD && segment->p_flags & PF_X
                                   ? stackring_elf_bytes(file, segment->p_vaddr, segment->p_filesz)
                                   : NULL;
        const uint8_t *found = code ? memmem(code->d_buf, code->d_size, bytes, size) : NULL;

        if (found)
            return stackring_function_around(
                file, segment->p_vaddr + (uint64_t)(found - (const uint8_t *)code->d_buf));
    }
    return (struct sr_range){0};
}

struct sr_range stackring_luajit_read_vm(struct elf_file *file, struct luajit_layout *layout)
{
    bool is_arm64 = file->header.e_machine == EM_AARCH64;
    struct sr_range range = is_arm64 ? find_interpreter(file, LITERAL(arm64_jloop))
                                     : find_interpreter(file, LITERAL(x86_64_jloop));
    uint64_t size = range.size + LONGEST_FFI_CALL;
    const Elf_Data *code =
        range.size && size < UINT16_MAX ? stackring_elf_bytes(file, range.start, size) : NULL;

    if (!code)
        return (struct sr_range){0};

    struct vm vm = {code->d_buf, code->d_size, range.size};

    (is_arm64 ? read_arm64 : read_x86_64)(&vm, layout);
    if (vm.lacks_code || !list_shapes(&vm, layout))
        return (struct sr_range){0};
    return (struct sr_range){range.start, vm.size};
}
