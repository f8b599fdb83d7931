/* Decodes as much of x86-64 as BEAM's JIT compiler emits: Intel's manual, volume 2, appendix A. */
#pragma once

#include "runtimes/beam/state.h"

enum {
    LONGEST_INSTRUCTION = 16,
    MAP_0F = 0x100, /* an opcode has its map above its byte */
    MAP_0F3A = 0x300,
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    NO_BASE = 0xff,
};

/* Registers have the processor's numbers. */
struct instruction {
    int32_t displacement, immediate;
    uint16_t opcode;
    uint8_t length, rex;
    uint8_t vector_size; /* in bytes; 8 for a scalar */
    uint8_t reg, rm; /* `rm` is NO_BASE for an operand in memory that has no base, or an index */
    uint8_t is_in_memory;
};

UNWIND_INLINE uint8_t next_byte(const uint8_t *code, struct instruction *found)
{
    return code[found->length++ % LONGEST_INSTRUCTION];
}

UNWIND_INLINE int32_t next_number(const uint8_t *code, struct instruction *found, uint8_t size)
{
    uint64_t word = SR_FIELD(uint64_t, code, found->length % LONGEST_INSTRUCTION);
    int unused = (64 - 8 * size) & 63;

    found->length += size;
    return (int32_t)((int64_t)(word << unused) >> unused);
}

/* Whether a set of 256 bits has a byte. */
#define IS_AMONG(byte, a, b, c, d)                                                                 \
    (((byte)&128 ? (byte)&64 ? (d) : (c) : (byte)&64 ? (b) : (a)) >> ((byte)&63) & 1)

UNWIND_INLINE bool has_modrm(uint16_t opcode)
{
    /* All but syscall, ud2, vzeroupper, the long branches and bswap. */
    if (opcode >> 8 == MAP_0F >> 8)
        return !IS_AMONG(opcode, 0x820ULL, 1ULL << 55, 0xffffULL, 0xff00ULL);
    return opcode >= MAP_0F || IS_AMONG(opcode, 0x0f0f0f0f0f0f0f0fULL, 0xa0800000000ULL, 0xffffULL,
                                        0xc0c00000000f00c3ULL);
}

UNWIND_INLINE uint8_t immediate_size(const struct instruction *found, uint8_t full_size)
{
    uint16_t opcode = found->opcode;

    if (opcode >> 8 == MAP_0F >> 8)
        return (opcode & 0xf0) == 0x80
                   ? 4
                   : IS_AMONG(opcode, 0, 15ULL << 48, 0x400101000000000ULL, 0x74ULL);
    if (opcode >= MAP_0F)
        return opcode >= MAP_0F3A;
    if ((opcode & 0xfe) == 0xf6) /* test is the only one of its group that has one */
        return found->reg % 8 ? 0 : opcode & 1 ? full_size : 1;
    if ((opcode & 0xf8) == 0xb8 && found->rex & REX_W)
        return 8;
    if (IS_AMONG(opcode, 0x2020202020202020ULL, 0x30000000000ULL, 0xff00020000000002ULL,
                 0x30000000080ULL))
        return full_size;
    return IS_AMONG(opcode, 0x1010101010101010ULL, 0xffff0c0000000000ULL, 0xff010000000009ULL,
                    0x80000000043ULL);
}

/* An instruction that has a VEX or an EVEX prefix. */
UNWIND_INLINE void decode_vector(const uint8_t *code, struct instruction *found, uint8_t prefix)
{
    uint8_t first = next_byte(code, found),
            second = prefix == 0xc5 ? first : next_byte(code, found);
    uint8_t length = prefix == 0x62 ? next_byte(code, found) >> 5 & 3 : second >> 2 & 1;

    found->rex = ~first >> 5 & (prefix == 0xc5 ? REX_R : REX_R | REX_X | REX_B);
    found->opcode = (prefix == 0xc5 ? MAP_0F : (first & 3) << 8) | next_byte(code, found);
    found->vector_size = (second & 3) == 3 ? 8 : 16 << length;
}

UNWIND_INLINE void decode_modrm(const uint8_t *code, struct instruction *found, bool is_evex)
{
    uint8_t modrm = next_byte(code, found), mode = modrm >> 6, rm = modrm & 7;
    bool has_index = false;

    if (mode != 3 && rm == 4) {
        uint8_t sib = next_byte(code, found);

        has_index = (sib >> 3 & 7) != 4 || found->rex & REX_X;
        rm = sib & 7;
    }

    bool is_absolute = mode == 0 && rm == 5;

    found->is_in_memory = mode != 3;
    found->reg = (modrm >> 3 & 7) | (found->rex & REX_R) << 1;
    found->rm = has_index || is_absolute ? NO_BASE : rm | (found->rex & REX_B) << 3;
    if (mode == 1)
        found->displacement = next_number(code, found, 1) * (is_evex ? found->vector_size : 1);
    else if (mode == 2 || is_absolute)
        found->displacement = next_number(code, found, 4);
}

/* The instruction that decode() has decoded last. */
UNWIND_INLINE struct instruction *decoded(struct sr_walk *walk)
{
    return (void *)walk->managed.code_object;
}

/* Decodes the bytes in `head`, as far as the opcode. */
GLOBAL int sr_beam_decode_opcode(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    const uint8_t *code = walk->managed.head;
    struct instruction *found = decoded(walk);

    *found = (struct instruction){.vector_size = code[0] == 0xf2 ? 8 : 16, .rm = NO_BASE};
    found->length = code[0] == 0x66 || (code[0] & 0xfe) == 0xf2;

    uint8_t byte = next_byte(code, found);

    if ((byte & 0xf0) == 0x40) {
        found->rex = byte;
        byte = next_byte(code, found);
    }
    if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
        decode_vector(code, found, byte);
    } else if (byte == 0x0f) {
        byte = next_byte(code, found);
        found->opcode = (byte & 0xfd) == 0x38
                            ? (byte == 0x3a ? MAP_0F3A : 2 * MAP_0F) | next_byte(code, found)
                            : MAP_0F | byte;
    } else {
        found->opcode = byte;
    }
    return 0;
}

/* Decodes the rest. */
GLOBAL int sr_beam_decode_operands(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    const uint8_t *code = walk->managed.head;
    struct instruction *found = decoded(walk);
    uint8_t full_size = code[0] == 0x66 && !(found->rex & REX_W) ? 2 : 4;

    if (has_modrm(found->opcode))
        decode_modrm(code, found, code[0] == 0x62);
    found->immediate = next_number(code, found, immediate_size(found, full_size));
    return 0;
}

/* False if the instruction cannot be read. */
UNWIND_INLINE bool decode(sr_handle handle, struct sr_walk *walk, uint64_t address)
{
    if (!read_bytes(walk, walk->managed.head, address, LONGEST_INSTRUCTION))
        return false;
    sr_beam_decode_opcode(handle);
    sr_beam_decode_operands(handle);
    return true;
}
