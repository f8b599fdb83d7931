#include "libring/elf/elf.h"

#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

int stackring_elf_open_vdso(void)
{
    const ElfW(Ehdr) *image = (const void *)getauxval(AT_SYSINFO_EHDR);

    if (!image)
        return -ENOENT;

    /* The section headers come last. */
    size_t size = image->e_shoff + (size_t)image->e_shnum * image->e_shentsize;
    int fd = memfd_create("vdso", MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    if (write(fd, image, size) == (ssize_t)size)
        return fd;
    close(fd);
    return -EIO;
}
