/* CoreCLR. Its frames are on the native stack, and are left by the unwind data that it keeps. */
#include "runtimes/dotnet/witness.h"

enum {
    HIDDEN_FRAME = 1 /* stands for none, where 0 cannot be kept */
};

/* Whether the function that has been begun is not, or may not be, the one that was sampled. */
GLOBAL int sr_dotnet_may_be_replaced(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk || walk->managed.heap == SR_HEAP_AS_SAMPLED)
        return false;
    DOTNET(walk);

    uint64_t address = frame_address(walk), key = vouched_key(walk, address);

    if (key)
        return key != managed->function.key;
    if (own->is_collectible || managed->function.numbers[0] != DOTNET_STUB)
        return own->is_collectible;
    /* Unloaded code has been cleared, or is at an address where only a stub could be now. */
    return !peek(walk, address - address % 8) ||
           (!walk->state.frame.interrupted && range_holds(&layout->reserved, address));
}

/* Looks up the frame at hand. It fills in `rule` and `managed.frame`, or says how the walk ends. */
GLOBAL int sr_dotnet_look_up(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);

    if (!walk)
        return STACKRING_END_READ_FAULT;
    DOTNET(walk);

    uint64_t address = frame_address(walk), position = SR_NO_POSITION;
    int sort = find_code(walk, address), outcome = WALK_ON;
    /* Some stubs, such as the write barrier, are in no range section. They push nothing. */
    bool is_stub = sort == CODE_STUB || range_holds(&layout->reserved, address);

    if (examine_code(walk, sort))
        position = address - own->base - own->body.begin;
    else if (sort >= CODE_COMPILED)
        outcome = STACKRING_END_UNSUPPORTED_RULE;
    else if (!is_stub || !walk->state.frame.interrupted ||
             !sr_dotnet_find_stub_rule(handle, sort == CODE_STUB ? 2 : 0))
        outcome = WALK_DECLINED;
    if (sr_dotnet_may_be_replaced(handle))
        return STACKRING_END_BAD_RUNTIME_FRAME;
    if (own->failure)
        return IN_KERNEL ? WALK_DEFER : own->failure;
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
    uint64_t address = frame_address(walk), frame = 0;

    if (!walk->state.frame.exact &&
        (((own->rule.word = recall_in_process(walk, address, KEPT_RULE)) &&
          (frame = recall_in_process(walk, address, KEPT_FRAME))) ||
         (recall(walk, address, KEPT_RULE, &own->rule.word) &&
          recall(walk, address, KEPT_FRAME, &frame)))) {
        managed->frame = frame == HIDDEN_FRAME ? 0 : frame;
        return WALK_ON;
    }

    uint64_t own_code = sr_own_code(handle, address);

    /* A return address that follows no call has been hijacked. */
    if (!own_code)
        return sr_dotnet_call_before(handle, address + 1) == NO_CALL ? STACKRING_END_STACK_SWITCH
                                                                     : WALK_HAND_OVER;
    if (own_code != SR_GENERATED_CODE) {
        managed->frame = native_frame(walk, own_code);
        return sr_dotnet_find_hijack_rule(handle) ? WALK_ON : STACKRING_END_STACK_SWITCH;
    }
    sr_dotnet_note_fault(handle);

    int outcome = sr_dotnet_look_up(handle);

    if (outcome != WALK_ON || walk->state.frame.exact)
        return outcome;
    frame = managed->frame ?: HIDDEN_FRAME;
    if (!own->is_collectible && (frame == HIDDEN_FRAME || is_function_known(walk)) &&
        !sr_is_placeholder(frame)) {
        remember_in_process(walk, address, KEPT_RULE, own->rule.word);
        remember_in_process(walk, address, KEPT_FRAME, frame);
    } else {
        remember(walk, address, KEPT_RULE, own->rule.word);
        remember(walk, address, KEPT_FRAME, frame);
    }
    return WALK_ON;
}

/* This and find_frame() are inlined as most kernels allow only eight nested calls. */
UNWIND_INLINE int dotnet_step(sr_handle handle)
{
    struct sr_walk *walk = walk_of(handle);
    int outcome = walk ? find_frame(handle, walk) : STACKRING_END_READ_FAULT;

    return outcome == WALK_ON ? sr_dotnet_leave(handle) : outcome;
}

RUNTIME_WALKER(dotnet, NO_STEP, dotnet_step, NO_STEP, dotnet_witness)
