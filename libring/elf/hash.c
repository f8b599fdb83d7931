/* Digests that tell files apart where there is no build id. */
#include "base/file.h"
#include "base/minmax.h"
#include "base/remote.h"
#include "libring/elf/elf.h"

#include <endian.h>
#include <sha2.h>
#include <zlib.h>

bool stackring_file_hash(int fd, uint8_t hash[FILE_HASH_SIZE])
{
    uint8_t bytes[4096], digest[SHA256_DIGEST_LENGTH];
    struct stat status;
    SHA2_CTX context;

    if (stackring_file_status(fd, &status) != 0)
        return false;

    uint64_t size = (uint64_t)status.st_size, part = MIN(size, sizeof bytes);
    uint64_t offsets[] = {0, size - part}, length = htobe64(size);

    SHA256Init(&context);
    for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
        if (stackring_read_at(fd, bytes, part, offsets[i]) != (ssize_t)part)
            return false;
        SHA256Update(&context, bytes, part);
    }
    SHA256Update(&context, (const uint8_t *)&length, sizeof length);
    SHA256Final(digest, &context);
    memcpy(hash, digest, FILE_HASH_SIZE);
    return true;
}

bool stackring_file_has_crc(int fd, uint32_t wanted)
{
    const off_t limit = 1LL << 31;
    uint8_t bytes[32 << 10];
    struct stat status;
    uLong crc = 0;
    ssize_t size;

    if (stackring_file_status(fd, &status) != 0 || status.st_size > limit)
        return false;
    for (off_t at = 0; at < status.st_size &&
                       (size = stackring_read_at(fd, bytes, sizeof bytes, (uint64_t)at)) > 0;
         at += size)
        crc = crc32(crc, bytes, (uInt)size);
    return crc == wanted;
}
