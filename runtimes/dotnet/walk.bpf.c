/* CoreCLR. Its frames are on the native stack, and are left by the unwind data that it keeps. */
#include "runtimes/dotnet/code.h"
#include "runtimes/dotnet/names.h"
#include "runtimes/dotnet/rules.h"

enum {
    HIDDEN_FRAME = 1, /* stands for none, where 0 cannot be kept */
    WITNESS_FRAMES = 64,
    WITNESS_REACH = 64 << 10, /* above the stack pointer */
};

/*
 * BPF cannot read a page of unwind data that the process has never touched. The sampler can, and
 * that maps it for the next time. If the sampler cannot either, the process has gone.
 */
#ifdef __bpf__
#define AFTER_FAULT WALK_DEFER
#else
#define AFTER_FAULT STACKRING_END_RUNTIME_NOT_READY
#endif

/* Looks up the frame at hand. It fills in `rule` and `managed.frame`, or says how the walk ends. */
GLOBAL int sr_dotnet_look_up(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    DOTNET(walk);

    uint64_t address = frame_address(walk), position = SR_NO_POSITION;

    own->has_faulted = false;

    int sort = find_code(walk, address), outcome = WALK_ON;

    /* What is in no range section may have been unloaded. */
    if (managed->heap == SR_HEAP_CHANGED && (own->is_collectible || sort == CODE_FOREIGN))
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (sort == CODE_FOREIGN || sort == CODE_STUB) {
        /* Some stubs, such as the write barrier, are in no range section. They push nothing. */
        if (!walk->state.frame.interrupted ||
            !sr_dotnet_find_stub_rule(handle, sort == CODE_STUB ? 2 : 0))
            outcome = WALK_DECLINED;
        begin_stub(walk);
    } else {
        if (!find_rule(walk))
            outcome = STACKRING_END_UNSUPPORTED_RULE;
        if (sort == CODE_COMPILED)
            sr_dotnet_begin_compiled(handle);
        else
            begin_precompiled(walk);
        position = address - own->base - own->body.begin;
    }
    if (own->has_faulted)
        return AFTER_FAULT;
    if (outcome == WALK_ON && is_shown(walk, (uint8_t)managed->function.kind))
        managed->frame = sr_frame_at(sr_find_function(handle), position);
    return outcome;
}

/*
 * The same, but a return address is looked up only once: in the process if its code cannot be
 * freed, and otherwise in this walk.
 */
UNWIND_INLINE int find_frame(sr_handle handle, struct sr_walk *walk)
{
    DOTNET(walk);
    uint64_t pc = REGISTER(walk, UNWIND_PC), frame = 0;
    bool may_keep = !walk->state.frame.exact;

    if (may_keep && (((own->rule.word = recall_in_process(walk, pc, KEPT_RULE)) &&
                      (frame = recall_in_process(walk, pc, KEPT_FRAME))) ||
                     (recall(walk, pc, KEPT_RULE, &own->rule.word) &&
                      recall(walk, pc, KEPT_FRAME, &frame)))) {
        managed->frame = frame == HIDDEN_FRAME ? 0 : frame;
        return WALK_ON;
    }
    /* To stop a thread for a collection, the runtime replaces one of its return addresses. */
    if (!sr_own_code(handle, frame_address(walk)))
        return sr_dotnet_call_before(handle, pc) == NO_CALL ? STACKRING_END_STACK_SWITCH
                                                            : WALK_HAND_OVER;

    int outcome = sr_dotnet_look_up(handle);

    if (outcome != WALK_ON || !may_keep)
        return outcome;
    frame = managed->frame ?: HIDDEN_FRAME;
    if (!own->is_collectible && (frame == HIDDEN_FRAME || is_function_known(walk)) &&
        !sr_is_placeholder(frame)) {
        remember_in_process(walk, pc, KEPT_RULE, own->rule.word);
        remember_in_process(walk, pc, KEPT_FRAME, frame);
    } else {
        remember(walk, pc, KEPT_RULE, own->rule.word);
        remember(walk, pc, KEPT_FRAME, frame);
    }
    return WALK_ON;
}

/* Moves to the caller by `rule`. */
GLOBAL int sr_dotnet_leave(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    DOTNET(walk);

    struct unwind_frame *frame = &walk->state.frame;
    uint64_t sp = REGISTER(walk, ARCH.sp), fp = REGISTER(walk, ARCH.fp), pc;
    uint64_t caller_sp = (own->rule.is_from_fp ? fp : sp) + own->rule.size;
    uint64_t lacks_fp = ~frame->registers.known & UNWIND_BIT(ARCH.fp);

    if (own->rule.is_from_fp && lacks_fp)
        return STACKRING_END_UNSUPPORTED_RULE;
    if (caller_sp <= sp)
        return STACKRING_END_NO_PROGRESS;
    if ((own->rule.fp_below && !stack_word(walk, caller_sp - own->rule.fp_below, &fp)) ||
        !stack_word(walk, caller_sp - 8, &pc))
        return STACKRING_END_READ_FAULT;
    frame->guessed = false;
    unwind_quick_arrive(&ARCH, frame, pc, caller_sp, fp);
    if (!own->rule.fp_below)
        frame->registers.known &= ~lacks_fp;
    return WALK_ON;
}

/* This and find_frame() are inlined as most kernels allow only eight nested calls. */
UNWIND_INLINE int dotnet_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    int outcome = walk ? find_frame(handle, walk) : STACKRING_END_READ_FAULT;

    return outcome == WALK_ON ? sr_dotnet_leave(handle) : outcome;
}

/* Adds the function at an address to the witness, if its code can be freed. */
GLOBAL int sr_dotnet_witness_address(sr_handle handle, uint64_t address)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || recall_in_process(walk, address + 1, KEPT_RULE))
        return 0;
    DOTNET(walk);

    own->has_faulted = false;
    if (sr_dotnet_find_section(handle, address) == CODE_COMPILED && own->is_collectible &&
        sr_dotnet_find_compiled(handle, address)) {
        sr_dotnet_begin_compiled(handle);
        managed->answer = sr_mix(managed->answer, managed->function.key);
    }
    return 0;
}

/*
 * The witness: see bpf/contract/runtime.h. It follows the frame pointers, since the native frames'
 * tables may be what the sample is deferred for. The innermost function may have no frame.
 */
GLOBAL uint64_t sr_dotnet_witness(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return 0;

    const uint64_t *registers = walk->start.frame.registers.value;
    uint64_t sp = registers[ARCH.sp], fp = registers[ARCH.fp], address;

    walk->managed.answer = 0;
    sr_dotnet_witness_address(handle, registers[UNWIND_PC]);
    if (stack_word(walk, sp, &address))
        sr_dotnet_witness_address(handle, address - 1);
    NO_UNROLL
    for (int i = 0; i < WITNESS_FRAMES && fp - sp < WITNESS_REACH; i++) {
        if (!stack_word(walk, fp + 8, &address) || !stack_word(walk, fp, &fp))
            break;
        sr_dotnet_witness_address(handle, address - 1);
    }
    return walk->managed.answer;
}

RUNTIME_WALKER(dotnet, NO_STEP, dotnet_step, NO_STEP, sr_dotnet_witness)
