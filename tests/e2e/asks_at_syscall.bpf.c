/* At each pwrite(), whose offset is the cookie. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <stackring/bpf.h>

const char own_license[] SEC("license") = "Dual MIT/GPL";

#ifdef __TARGET_ARCH_arm64
#define PWRITE 68
#define FOURTH_ARGUMENT 3
#else
#define PWRITE 18
#define FOURTH_ARGUMENT 7
#endif

SEC("raw_tp/sys_enter")
int ask(__u64 *arguments)
{
    __u64 offset = 0;

    if (arguments[1] != PWRITE)
        return 0;
    bpf_probe_read_kernel(&offset, sizeof offset, (const __u64 *)arguments[0] + FOURTH_ARGUMENT);
    stackring_take_stack(arguments, offset, 3);
    return 0;
}

/* Not one that may ask. */
SEC("socket")
int filter(void *packet)
{
    return 0;
}
