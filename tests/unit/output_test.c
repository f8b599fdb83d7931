/* When the kernel's side loses a sample or wakes a reader, over a stand-in for its ring. */
#include "bpf/contract/config.h"
#include "bpf/contract/control.h"
#include "bpf/walk/compiler.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <linux/bpf.h>

static struct sr_config config = {.ring_size = 4096, .ring_headroom = 1024};
static struct sr_control control;
static uint64_t clock_ns;
static struct ring {
    uint64_t used, flags;
    bool is_locked;
} sr_ring;

static uint32_t bpf_get_smp_processor_id(void)
{
    return 1;
}

static uint64_t bpf_ktime_get_ns(void)
{
    return clock_ns;
}

static uint64_t bpf_ringbuf_query(const struct ring *ring, int what)
{
    return ring->used;
}

static long ring_output(struct ring *ring, void *payload, uint64_t size, uint64_t flags)
{
    ring->used += ring->is_locked ? 0 : size + STACKRING_FRAMING_SIZE;
    ring->flags = flags;
    return ring->is_locked ? -EAGAIN : 0;
}

#include "bpf/kernel/ring.h"

START_TEST(a_held_lock_is_a_loss_of_its_own)
{
    sr_ring.is_locked = true;
    ck_assert_int_eq(output_sample(NULL, 56), 1 + STACKRING_LOSS_RING_BUSY);
    sr_ring.is_locked = false;
    ck_assert_int_eq(output_sample(NULL, 56), DELIVERED);
}

START_TEST(samples_leave_the_headroom_and_wake_the_reader_from_a_quarter)
{
    ck_assert_int_eq(output_sample(NULL, 3072), 1 + STACKRING_LOSS_TOO_LARGE);
    for (int i = 1; i <= 48; i++) {
        ck_assert_int_eq(output_sample(NULL, 56), DELIVERED);
        ck_assert_int_eq(sr_ring.flags, i < 16 ? BPF_RB_NO_WAKEUP : BPF_RB_FORCE_WAKEUP);
    }
    ck_assert_int_eq(output_sample(NULL, 56), 1 + STACKRING_LOSS_RING_FULL);
}

static bool slow_sample_wakes(uint64_t after_ns, enum sr_ring_id ring)
{
    note_sample_begun(clock_ns += after_ns);
    clock_ns += 10ULL * SR_WAKE_PAUSE_NS;

    uint64_t flag = wake_flag(ring, true);

    note_sample_ended();
    return flag == BPF_RB_FORCE_WAKEUP;
}

START_TEST(a_kernel_probe_wakes_again_only_after_a_pause_between_its_samples)
{
    config.probes_kernel = true;
    ck_assert(slow_sample_wakes(1, SR_PUBLIC_RING));
    for (int i = 1; i <= 8; i++)
        ck_assert_int_eq(slow_sample_wakes(SR_WAKE_PAUSE_NS / 4, SR_PUBLIC_RING), i % 4 == 0);
    for (int i = 1; i <= SR_WAKE_PAUSE_SAMPLES; i++)
        ck_assert_int_eq(slow_sample_wakes(1, SR_PUBLIC_RING), i == SR_WAKE_PAUSE_SAMPLES);
    ck_assert(slow_sample_wakes(1, SR_PRIVATE_RING));
    ck_assert(!slow_sample_wakes(1, SR_PRIVATE_RING));
}

UNIT_TESTS(a_held_lock_is_a_loss_of_its_own,
           samples_leave_the_headroom_and_wake_the_reader_from_a_quarter,
           a_kernel_probe_wakes_again_only_after_a_pause_between_its_samples)
