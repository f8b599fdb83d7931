/* Probes, and other people's programs: a sample for each hit. */
#pragma once

#include "bpf/sample/sample.h"

/* Which of these holds is fixed at loading, so the verifier sees only what suits the program's
 * type. */
UNWIND_INLINE enum origin probe_origin(void *context)
{
    if (config.probe == SR_PROBE_REGISTERS)
        return arch_interrupted_kernel(context) ? FROM_KERNEL : FROM_USER;
    return FROM_TRACEPOINT;
}

/* 32-bit calls have other numbers. The kernel's own syscalls:* tracepoints leave them out too. */
UNWIND_INLINE bool is_probed_call(const struct saved_registers *call)
{
    return (uint32_t)SAVED(call, SYSCALL_NUMBER) == settings.system_call &&
           !arch_is_in_compat_call(current_task(), call);
}

UNWIND_INLINE void on_probe(void *context)
{
    const uint64_t *arguments = context;
    struct stackring_asker requester = {bpf_get_current_pid_tgid(), bpf_get_smp_processor_id()};
    struct stackring_asked request = {.weight = 1};

    if (config.probe == SR_PROBE_SYSTEM_CALL && !is_probed_call((const void *)arguments[0]))
        return;
    if (config.takes_requests) {
        const struct stackring_asked *found = bpf_map_lookup_elem(&sr_requests, &requester);

        if (!found) {
            if (current_period())
                count_loss(STACKRING_LOSS_NO_SLOT);
            return;
        }
        request = *found;
        bpf_map_delete_elem(&sr_requests, &requester);
    }

    enum origin origin = probe_origin(context);

    /* See LOCKING_RING(). */
    if (config.probe != SR_PROBE_SYSTEM_CALL && origin != FROM_USER && READ_ONCE(*ring_writer())) {
        if (current_period())
            count_loss(STACKRING_LOSS_NESTED);
        return;
    }

    struct sr_slot *slot = begin_sample(request.weight, origin);

    if (!slot)
        return;
    if (config.takes_requests)
        add_word(slot, STACKRING_ATTRIBUTE_COOKIE, request.cookie);
    pass_to_native(context, slot);
}
