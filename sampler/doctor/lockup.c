/*
 * From 5.19, hardened user copy takes the vmalloc lock to check a buffer such as a BPF map's. If
 * bpf_probe_read_user() interrupts the lock's holder, that CPU spins for ever. The fix, "mm: Fix
 * copy_from_user_nofault()" (d319f344561d), is in 6.1.36, 6.3.10 and 6.4.
 *
 * Trying it would hang the machine, so this alone goes by the version.
 */
#include "libring/base/file.h"
#include "libring/elf/elf.h"
#include "sampler/doctor/checks.h"

#include <bpf/libbpf.h>
#include <linux/version.h>

bool stackring_version_locks_up(uint32_t version)
{
    return (version >= KERNEL_VERSION(5, 19, 0) && version < KERNEL_VERSION(6, 1, 36)) ||
           (version >= KERNEL_VERSION(6, 2, 0) && version < KERNEL_VERSION(6, 3, 10));
}

/* Debian and Ubuntu leave the patch level out of uname(), but not out of the vDSO's note. */
static uint32_t running_version(void)
{
    struct elf_identity identity = {0};
    struct elf_file file = {0};
    int fd = stackring_elf_open_vdso();

    if (fd >= 0 && stackring_elf_open(&file, fd, LEAST_ELF_ROOM, "the vDSO", NULL) == 0)
        stackring_elf_identify(&file, &identity);
    stackring_elf_close(&file);
    close_fd(&fd);
    return identity.linux_version;
}

static bool hardens_user_copy(void)
{
    char options[4096];

    stackring_read_small("/proc/cmdline", options, sizeof options);
    return !strstr(options, "hardened_usercopy=off") &&
           libbpf_find_vmlinux_btf_id("__check_object_size", BPF_TRACE_FENTRY) > 0;
}

struct verdict stackring_check_lockup(void)
{
    uint32_t version = running_version();
    bool locks_up = stackring_version_locks_up(version) && hardens_user_copy();

    return stackring_verdict(
        locks_up ? STACKRING_HEALTH_BROKEN : STACKRING_HEALTH_OK,
        "upgrade to 6.1.36, 6.3.10 or 6.4, boot with hardened_usercopy=off, or "
        "give --unsafe-kernel if your distribution has the fix",
        "Linux %u.%u.%u %s", version >> 16, version >> 8 & 255, version & 255,
        locks_up ? "can lock up when BPF reads a stack from an interrupt"
                 : "can read stacks from an interrupt");
}
