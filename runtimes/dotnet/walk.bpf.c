/* CoreCLR. Its frames are on the native stack, and are left by the unwind data that it keeps. */
#include "runtimes/dotnet/witness.h"

enum {
    HIDDEN_FRAME = 1 /* stands for none, where 0 cannot be kept */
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
    /* Code that has been unloaded is in no range section, and has been cleared or unmapped. */
    return own->is_collectible ||
           (managed->function.numbers[0] == DOTNET_STUB && !peek(walk, address - address % 8));
}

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

    if (examine_code(walk, sort))
        position = address - own->base - own->body.begin;
    else if (sort >= CODE_COMPILED)
        outcome = STACKRING_END_UNSUPPORTED_RULE;
    /* Some stubs, such as the write barrier, are in no range section. They push nothing. */
    else if (!walk->state.frame.interrupted ||
             !sr_dotnet_find_stub_rule(handle, sort == CODE_STUB ? 2 : 0))
        outcome = WALK_DECLINED;
    if (sr_dotnet_may_be_replaced(handle))
        return STACKRING_END_BAD_RUNTIME_FRAME;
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
    uint64_t address = frame_address(walk), frame = 0;
    bool may_keep = !walk->state.frame.exact;

    if (may_keep && (((own->rule.word = recall_in_process(walk, address, KEPT_RULE)) &&
                      (frame = recall_in_process(walk, address, KEPT_FRAME))) ||
                     (recall(walk, address, KEPT_RULE, &own->rule.word) &&
                      recall(walk, address, KEPT_FRAME, &frame)))) {
        managed->frame = frame == HIDDEN_FRAME ? 0 : frame;
        return WALK_ON;
    }
    /* To stop a thread for a collection, the runtime replaces one of its return addresses. */
    if (!sr_own_code(handle, address))
        return sr_dotnet_call_before(handle, address + 1) == NO_CALL ? STACKRING_END_STACK_SWITCH
                                                                     : WALK_HAND_OVER;

    int outcome = sr_dotnet_look_up(handle);

    if (outcome != WALK_ON || !may_keep)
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
