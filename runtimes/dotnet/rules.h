/*
 * Finds how to leave a frame of managed code on x86-64. Small methods keep no frame pointer, so it
 * goes by their unwind data: see "x64 exception handling" in Microsoft's C++ manual, and
 * inc/win64unwind.h for what CoreCLR adds.
 */
#pragma once

#include "runtimes/dotnet/state.h"

enum unwind_operation {
    PUSH_REGISTER,
    ALLOCATE_LARGE,
    ALLOCATE_SMALL,
    SET_FRAME_POINTER,
    SAVE_REGISTER,
    SAVE_REGISTER_FAR,
    SAVE_VECTOR = 8,
    SAVE_VECTOR_FAR,
    SET_FRAME_POINTER_LARGE = 11,
};

enum {
    RBP_IN_CODE = 5,
    MOST_SLOTS = 32,
    IS_CHAINED = 4 << 3, /* only a method that has been split into hot and cold parts has this */
    /* Before .NET 10, a handler takes this many bytes after its prologue to find its frame. */
    FINDING_FRAME = 20,
    LONGEST_EPILOGUE = 16, /* from its first pop */
};

/* A prologue as far as it has been undone, from its last instruction back. */
struct undoing {
    uint64_t slot;
    int64_t size, fp_at; /* the second is -1 unless it has saved the frame pointer */
    uint64_t inherited_size;
    uint32_t is_from_fp, is_unknown;
};

UNWIND_INLINE struct undoing *undoing_of(struct sr_walk *walk)
{
    return (void *)walk->managed.large_object;
}

/* Undoes one operation of the unwind data that has been fetched, if it has been run by `offset`. */
GLOBAL int sr_dotnet_undo(sr_handle handle, uint64_t offset)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;

    struct undoing *undoing = undoing_of(walk);
    uint64_t at = 4 + 2 * undoing->slot, end = OBJECT_FIELD(uint8_t, walk, at), size = 0;
    uint8_t operation = OBJECT_FIELD(uint8_t, walk, at + 1) % 16;
    uint8_t operand = OBJECT_FIELD(uint8_t, walk, at + 1) / 16;
    uint64_t wide = OBJECT_FIELD(uint32_t, walk, at + 2);

    undoing->slot += 1;
    if (operation == PUSH_REGISTER) {
        size = 8;
    } else if (operation == ALLOCATE_SMALL) {
        size = 8 + 8ULL * operand;
    } else if (operation == ALLOCATE_LARGE) {
        size = operand ? wide : 8ULL * (uint16_t)wide;
        undoing->slot += operand ? 2 : 1;
    } else if (operation == SAVE_REGISTER || operation == SAVE_VECTOR) {
        undoing->slot += 1;
    } else if (operation == SAVE_REGISTER_FAR || operation == SAVE_VECTOR_FAR ||
               operation == SET_FRAME_POINTER_LARGE) {
        undoing->slot += 2;
    } else if (operation != SET_FRAME_POINTER) {
        undoing->is_unknown = true;
    }
    if (!end)
        undoing->inherited_size += size;
    if (end > offset)
        return true;
    if (operation == PUSH_REGISTER && operand == RBP_IN_CODE)
        undoing->fp_at = undoing->size;
    if (operation == SET_FRAME_POINTER || operation == SET_FRAME_POINTER_LARGE) {
        undoing->is_from_fp = true;
        undoing->size =
            -16 *
            (int64_t)(operation == SET_FRAME_POINTER ? OBJECT_FIELD(uint8_t, walk, 3) / 16 : wide);
    }
    undoing->size += (int64_t)size;
    return true;
}

/*
 * Fills in `rule` for an offset into a function, unless that is in an epilogue, and
 * `prologue_size`. Code that replaces a running method builds its frame under that method's, and
 * its unwind data has that one at offset 0: this is `inherited_size`. False if the data is not
 * understood.
 */
GLOBAL int sr_dotnet_read_rule(sr_handle handle, uint64_t unwind_data, uint64_t offset)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    DOTNET(walk);

    struct undoing *undoing = undoing_of(walk);
    uint8_t slots = FETCH(uint8_t, walk, own->base + unwind_data + 2);

    if (slots > MOST_SLOTS || !fetch_object(walk, own->base + unwind_data, 4 + 2 * slots) ||
        OBJECT_FIELD(uint8_t, walk, 0) & IS_CHAINED)
        return false;
    *undoing = (struct undoing){.fp_at = -1};
    NO_UNROLL
    for (int i = 0; i < MOST_SLOTS && READ_ONCE(undoing->slot) < slots; i++)
        sr_dotnet_undo(handle, offset);

    int64_t size = undoing->size + 8;

    own->rule =
        (union rule){{(uint32_t)size, undoing->fp_at == -1 ? 0 : (uint16_t)(size - undoing->fp_at),
                      (uint16_t)undoing->is_from_fp}};
    own->prologue_size = OBJECT_FIELD(uint8_t, walk, 1);
    return !undoing->is_unknown && size > 0 && size <= INT32_MAX;
}

/* Whether the instruction that starts `code`, at an offset of the section, leaves the function. */
UNWIND_INLINE bool is_leaving(const struct dotnet_walk *own, uint64_t code, uint64_t offset)
{
    const uint8_t ret = 0xc3, jump = 0xe9, indirect = 0xff, wide_prefix = 0x48;
    const uint16_t jump_through_cell = 0x25ff;
    uint64_t target = offset + 5 + (uint64_t)(int32_t)(code >> 8);

    /* A tail call through a register or a table has the prefix, and a switch does not. */
    return (uint8_t)code == ret || (uint16_t)code == jump_through_cell ||
           ((code & 0xf8) == wide_prefix && (uint8_t)(code >> 8) == indirect &&
            (code >> 16 & 0x38) == 0x20) ||
           ((uint8_t)code == jump &&
            (target <= own->function.begin || target >= own->function.end));
}

/*
 * Unwind data does not describe epilogues. In one, nothing but pops stands between the freeing of
 * the frame and the way out. If `pc` is there, this fills in `rule`.
 */
GLOBAL int sr_dotnet_is_in_epilogue(sr_handle handle, uint64_t pc)
{
    const uint8_t pop = 0x58, high_register = 0x41;
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    DOTNET(walk);

    uint64_t offset = pc - own->base, at = 0, pops = 0, fp_pop = 0;

    __builtin_memset(managed->code_object, 0, LONGEST_EPILOGUE + 8);
    fetch_object(walk, pc, (uint8_t)AT_MOST(own->function.end - offset, LONGEST_EPILOGUE + 8));
    NO_UNROLL
    for (int i = 0; i < LONGEST_EPILOGUE / 2; i++) {
        uint64_t is_high = OBJECT_FIELD(uint8_t, walk, at) == high_register;
        uint8_t operation = OBJECT_FIELD(uint8_t, walk, at + is_high);

        if ((operation & 0xf8) != pop)
            break;
        at += 1 + is_high;
        pops++;
        /* The frame pointer is saved first, and so popped last. */
        fp_pop = !is_high && operation == pop + RBP_IN_CODE;
        OPAQUE(at);
    }
    if (!is_leaving(own, OBJECT_FIELD(uint64_t, walk, at), offset + at))
        return false;
    own->rule = (union rule){{8 + 8 * (uint32_t)pops, fp_pop ? 16 : 0}};
    return true;
}

/*
 * Fills in `rule` for the frame at hand, which is in `function`.
 *
 * An exception handler is a function of its own, which its method calls or the runtime calls on top
 * of the frames that threw. It runs with its method's frame pointer, so it is left as that method
 * would be, as in the runtime's own stack traces. A filter is left as it is: the frames under it
 * are still live.
 */
GLOBAL int sr_dotnet_find_rule(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    DOTNET(walk);

    uint64_t pc = REGISTER(walk, UNWIND_PC), offset = pc - own->base - own->function.begin;
    bool is_interrupted = walk->state.frame.interrupted;
    bool is_in_epilogue = is_interrupted && sr_dotnet_is_in_epilogue(handle, pc);
    uint64_t caller = 0;

    if (!is_in_epilogue && !sr_dotnet_read_rule(handle, own->function.unwind_data, offset))
        return false;
    if (own->function.begin == own->body.begin || own->is_filter)
        return true;
    /* At its edges, one that the runtime has called may have the runtime's frame pointer. */
    if (is_in_epilogue || (is_interrupted && layout->major < 10 &&
                           offset < (uint64_t)own->prologue_size + FINDING_FRAME)) {
        stack_word(walk, REGISTER(walk, ARCH.sp) + own->rule.size - 8, &caller);
        if (!sr_own_code(handle, caller))
            return true;
    }
    if (!sr_dotnet_read_rule(handle, own->body.unwind_data, 0))
        return false;
    own->rule = BY_FRAME_POINTER;
    own->rule.size += (uint32_t)undoing_of(walk)->inherited_size;
    return true;
}

enum {
    NO_CALL,
    SOME_CALL, /* or other instructions that look like one */
    NO_CODE,
};

/* What ends at an address. */
GLOBAL int sr_dotnet_call_before(sr_handle handle, uint64_t address)
{
    const uint8_t call = 0xe8;
    const uint16_t indirect_call = 0x10ff, mask = 0x38ff;
    struct sr_walk *walk = walk_of(handle);
    uint64_t code = walk ? peek(walk, address - 8) : 0;

    if (!code)
        return NO_CODE;
    if ((uint8_t)(code >> 24) == call)
        return SOME_CALL;
    for (int length = 2; length <= 7; length++)
        if (length != 5 && (code >> (64 - 8 * length) & mask) == indirect_call)
            return SOME_CALL;
    return NO_CALL;
}

/*
 * Fills in `rule` for an interrupted stub, which has no unwind data and makes no frame. Those that
 * resolve a call push up to two words, none of which is a return address. False if none is found.
 */
GLOBAL int sr_dotnet_find_stub_rule(sr_handle handle, uint64_t most_pushes)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return false;
    DOTNET(walk);

    NO_UNROLL
    for (uint32_t pushes = 0; pushes <= 2 && pushes <= most_pushes; pushes++) {
        uint64_t address;

        if (!stack_word(walk, REGISTER(walk, ARCH.sp) + 8ULL * pushes, &address))
            break;
        if (sr_dotnet_call_before(handle, address) != SOME_CALL)
            continue;

        uint8_t state = find_mapping(walk, address).state;

        if (state != SR_MAPPING_PENDING && state != SR_MAPPING_STOP) {
            own->rule = (union rule){{8 + 8 * pushes}};
            return true;
        }
    }
    return false;
}
