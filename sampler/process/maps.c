/* Reads the executable mappings in the text of /proc/PID/maps. */
#include "sampler/sampler.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

/* /proc writes a newline in a path as \012. */
static void restore_newlines(char *path)
{
    path[strcspn(path, "\n")] = '\0';
    for (char *at = path; (at = strstr(at, "\\012"));) {
        *at++ = '\n';
        memmove(at, at + 3, strlen(at + 3) + 1);
    }
}

/* False if there is no room. */
static bool add_line(struct stackring_sampler *sampler, char *line, mapping_vector *mappings)
{
    struct file_identity identity = {0};
    struct mapping mapping = {0};
    unsigned major, minor;
    char permissions[5];
    int path_at = 0;

    /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &mapping.start,
               &mapping.end, permissions, &mapping.offset, &major, &minor, &identity.inode,
               &path_at) != 7 ||
        !strchr(permissions, 'x'))
        return true;
    identity.device = makedev(major, minor);
    restore_newlines(line + path_at);

    bool is_added = allocated(sampler, stackring_mapping_set_file(sampler, &mapping, identity,
                                                                  line + path_at)) &&
                    stackring_mappings_add(sampler, mappings, mapping);

    stackring_file_release(sampler, mapping.file);
    return is_added;
}

bool stackring_maps_read(struct stackring_sampler *sampler, FILE *maps, mapping_vector *mappings)
{
    size_t most = sampler->processes.bytes + sampler->shares.mappings / LARGEST_PART, size = 0;
    char *line = NULL;
    bool fits = true;

    while (fits && getline(&line, &size, maps) > 0)
        fits = add_line(sampler, line, mappings) && sampler->processes.bytes <= most;
    free(line);
    return fits;
}
