#include "unwind/code/forward.h"

#include "base/map.h"
#include "unwind/arm64.h"
#include "unwind/x86_64.h"

enum {
    MOST_STEPS = 2048,
    LARGEST_FRAME = 1 << 20,
    UNCHANGED = INT32_MIN,
    LONGEST_SLJIT_FUNCTION = 256 << 10,
};

/* Where a register's value at the return comes from. Offsets count from the first stack pointer. */
struct origin {
    int32_t slot; /* or UNCHANGED */
    /* A part of the path may push the register, and pop it again. */
    int32_t pushed_at, slot_when_pushed;
};

struct path {
    uint64_t address;
    int32_t sp;
    bool has_pushed; /* in its latest instruction, so that a return would be a jump */
    struct origin fp, lr;
};

static const struct origin unchanged = {UNCHANGED, UNCHANGED};

static struct instruction decode(const struct running_code *code, uint64_t address)
{
    uint8_t bytes[16];

    code->read(code->context, address, bytes, sizeof bytes);
    return code_decode(&(struct code){code->arch, address, cursor_over(bytes, sizeof bytes)},
                       address);
}

bool stackring_follows_call(const struct running_code *code, uint64_t address)
{
    const uint64_t longest = 8;

    for (uint64_t length = 2; length <= longest; length++) {
        struct instruction call = decode(code, address - length);

        if (call.flow == FLOW_CALL && call.length == length)
            return true;
    }
    return false;
}

static void note_transfer(struct origin *origin, int32_t slot, bool is_load)
{
    if (is_load)
        origin->slot = slot == origin->pushed_at ? origin->slot_when_pushed : slot;
    else if (origin->pushed_at == UNCHANGED)
        *origin = (struct origin){origin->slot, slot, origin->slot};
    if (is_load && slot == origin->pushed_at)
        origin->pushed_at = UNCHANGED;
}

/* False if the stack pointer is lost. */
static bool apply(struct path *path, const struct unwind_arch *arch, const struct instruction *done)
{
    bool moves_sp = done->written >> arch->sp & 1;

    if (moves_sp && (done->move.to != arch->sp || done->move.from != arch->sp ||
                     llabs((int64_t)path->sp + done->move.addend) > LARGEST_FRAME))
        return false;
    /* Only a push or a pop saves or restores; any other such move is of a local variable. */
    for (int i = 0;
         i < 2 && done->transfer.base == arch->sp && (moves_sp || arch->has_link_register); i++) {
        int32_t slot = path->sp + done->transfer.offset + 8 * i;

        if (done->transfer.registers[i] == arch->fp)
            note_transfer(&path->fp, slot, done->transfer.is_load);
        else if (arch->has_link_register && done->transfer.registers[i] == ARM64_LR)
            note_transfer(&path->lr, slot, done->transfer.is_load);
    }
    path->has_pushed = moves_sp && done->move.addend < 0;
    path->sp += moves_sp ? done->move.addend : 0;
    path->address += done->length;
    return true;
}

static union unwind_quick rule_at_exit(const struct running_code *code, const struct path *path)
{
    int64_t cfa = path->sp + (code->arch->has_link_register ? 0 : 8);
    int64_t ra = code->arch->has_link_register ? path->lr.slot : path->sp;
    int64_t fp_below = path->fp.slot == UNCHANGED ? 0 : ra - path->fp.slot;
    union unwind_quick rule = {
        {UNWIND_RULE_QUICK_SP, (uint8_t)fp_below, (uint16_t)(cfa - ra), (uint32_t)cfa}};

    return !path->has_pushed && ra >= 0 && cfa - ra >= 8 && rule.ra_below == cfa - ra &&
                   rule.fp_below == fp_below && code->fits(code->context, rule)
               ? rule
               : (union unwind_quick){.word = 0};
}

/* A computed jump goes back to the loop, or else may be a tail call. */
static union unwind_quick rule_at_jump(const struct running_code *code, const struct path *path)
{
    union unwind_quick rule = code->loop;

    rule.cfa_offset += (uint32_t)path->sp;
    return rule.kind && path->sp > 0 && code->fits(code->context, rule) ? rule
                                                                        : rule_at_exit(code, path);
}

struct exits {
    union unwind_quick by_return, by_jump;
    bool has_frame_pointer; /* from which it restores the stack pointer */
};

/* Breadth first, since a long path is the likelier to run past a call that does not return. */
static struct exits search(const struct running_code *code, uint64_t pc)
{
    VECTOR(struct path) paths = {0};
    struct map seen = {0};
    struct exits exits = {0};
    bool goes_on = vector_push(&paths, (struct path){pc, .fp = unchanged, .lr = unchanged});

    for (size_t i = 0; goes_on && !exits.by_return.kind && !exits.has_frame_pointer &&
                       i < paths.count && i < MOST_STEPS;
         i++) {
        struct path path = paths.items[i];

        if (map_get_number(&seen, path.address))
            continue;
        goes_on = stackring_map_put_number(&seen, path.address, 1);

        struct instruction next = decode(code, path.address);

        if (next.flow == FLOW_LEAVE)
            exits.by_return = rule_at_exit(code, &path);
        else if (next.flow == FLOW_COMPUTED_JUMP && !exits.by_jump.kind)
            exits.by_jump = rule_at_jump(code, &path);
        exits.has_frame_pointer = next.flow == FLOW_NEXT && next.move.to == code->arch->sp &&
                                  next.move.from == code->arch->fp;
        if (next.flow == FLOW_INVALID || !apply(&path, code->arch, &next))
            continue;
        if (instruction_falls_through(&next))
            goes_on = goes_on && vector_push(&paths, path);
        path.address = next.target;
        if (next.flow == FLOW_BRANCH || next.flow == FLOW_JUMP)
            goes_on = goes_on && vector_push(&paths, path);
    }
    vector_free(&paths);
    stackring_map_free(&seen, NULL);
    return exits;
}

/* The nearest start of a function of sljit's at or before `pc`, after any endbr64; or 0. */
static uint64_t find_sljit_prologue(const struct running_code *code, uint64_t pc)
{
    static const uint8_t pushes[] = {0x53, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x55};
    uint8_t block[4096 + sizeof pushes];
    const uint64_t size = sizeof block - sizeof pushes;

    for (uint64_t start = pc - pc % size;
         start >= code->start && pc - start < LONGEST_SLJIT_FUNCTION && start; start -= size) {
        code->read(code->context, start, block, sizeof block);
        for (size_t at = size; at; at -= 4)
            if (start + at - 4 <= pc && memcmp(block + at - 4, pushes, sizeof pushes) == 0)
                return start + at - 4;
    }
    return 0;
}

/*
 * sljit, PCRE2's compiler, has subroutines that pop their return address at once, and push it again
 * to return. They run in the frame of the function that holds them, which its prologue gives.
 */
static union unwind_quick rule_in_sljit(const struct running_code *code, uint64_t pc)
{
    const int32_t most_instructions = 16;
    struct path path = {find_sljit_prologue(code, pc), .fp = unchanged};
    int32_t pushed = 0;

    for (int i = 0; path.address && i < most_instructions; i++) {
        struct instruction next = decode(code, path.address);

        if (next.flow != FLOW_NEXT || !apply(&path, code->arch, &next))
            break;
        if (path.sp == pushed || next.transfer.base == X86_64_RSP) {
            pushed = path.sp;
            continue;
        }

        /* The frame is whole. At a subroutine's two ends, its return address is on top of that. */
        struct instruction now = decode(code, pc);
        bool is_at_end =
            now.flow == FLOW_LEAVE || (now.move.to == X86_64_RSP && now.move.addend == 8);
        int32_t size = -path.sp + (is_at_end ? 8 : 0);

        return rule_at_exit(code, &(struct path){.sp = size, .fp.slot = size + path.fp.pushed_at});
    }
    return (union unwind_quick){.word = 0};
}

union unwind_quick stackring_rule_by_return(const struct running_code *code, uint64_t pc)
{
    struct exits exits = search(code, pc);

    if (exits.has_frame_pointer)
        return (union unwind_quick){.word = 0};
    if (!exits.by_return.kind && !code->arch->has_link_register)
        exits.by_return = rule_in_sljit(code, pc);
    return exits.by_return.kind ? exits.by_return : exits.by_jump;
}
