/* Reads the executable mappings, and any process context, in the text of /proc/PID/maps. */
#include "base/text.h"
#include "sampler/process/process.h"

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

enum {
    NEAR = 2 << 20, /* a huge page, to which a linker may align a file's segments */
    LINES_BETWEEN_SYNCS = 512,
};

struct reading {
    struct processes *processes;
    mapping_vector *mappings;
    uint64_t *context;
    struct mapping neighbour; /* the latest line with a file; it ends where memory after it does */
    bool is_last_alone;       /* the last mapping is memory, and has no such neighbour */
};

/* A copy of a file's code lies between that file's other segments, or at one end of them. */
static bool note_file(struct reading *reading, struct mapping *mapping)
{
    mapping_vector *mappings = reading->mappings;
    struct mapping *last = reading->is_last_alone ? vector_last(mappings) : NULL;

    stackring_file_release(reading->processes, reading->neighbour.file);
    reading->neighbour = *mapping;
    reading->is_last_alone = false;
    mapping->file->references++;
    return !last || mapping->start - last->end > NEAR ||
           stackring_mapping_suppose(reading->processes, last, mapping);
}

static bool note_memory(struct reading *reading, struct mapping *mapping)
{
    bool is_near = reading->neighbour.file && mapping->start - reading->neighbour.end <= NEAR;

    reading->is_last_alone = !is_near;
    if (is_near)
        reading->neighbour.end = mapping->end;
    return !is_near || stackring_mapping_suppose(reading->processes, mapping, &reading->neighbour);
}

/* The names are those of OTEP 4719. */
static bool is_context(const char *path)
{
    return starts_with(path, "/memfd:OTEL_CTX") || starts_with(path, "[anon:OTEL_CTX]") ||
           starts_with(path, "[anon_shmem:OTEL_CTX]");
}

/* False if there is no room. */
static bool add_line(struct reading *reading, char *line)
{
    struct processes *processes = reading->processes;
    struct file_identity identity = {0};
    struct mapping mapping = {0};
    unsigned major, minor;
    char permissions[5];
    int path_at = 0;

    /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &mapping.start,
               &mapping.end, permissions, &mapping.offset, &major, &minor, &identity.inode,
               &path_at) != 7)
        return true;
    if (is_context(line + path_at))
        *reading->context = mapping.start;
    identity.device = makedev(major, minor);
    restore_newlines(line + path_at);

    bool is_code = strchr(permissions, 'x');
    bool fits = stackring_mapping_set_file(processes, &mapping, identity,
                                           mapped_path(line + path_at, strchr(permissions, 's')));

    if (fits && !stackring_mapping_is_memory(&mapping) && identity.inode)
        fits = note_file(reading, &mapping);
    else if (fits && is_code && stackring_mapping_is_memory(&mapping))
        fits = note_memory(reading, &mapping);
    else if (is_code)
        reading->is_last_alone = false;
    fits = allocated(processes->common, fits) &&
           (!is_code || stackring_mappings_add(processes, reading->mappings, mapping));
    stackring_file_release(processes, mapping.file);
    return fits;
}

bool stackring_maps_read(struct processes *processes, FILE *maps, mapping_vector *mappings,
                         uint64_t *context)
{
    size_t most = processes->bytes + processes->common->shares.mappings / LARGEST_PART, size = 0;
    struct reading reading = {processes, mappings, context};
    char *line = NULL;
    bool fits = true;

    for (size_t count = 1; fits && getline(&line, &size, maps) > 0; count++) {
        fits = add_line(&reading, line) && processes->bytes <= most;
        /* A process that goes on mapping would fill the sideband's rings, and need another scan. */
        if (count % LINES_BETWEEN_SYNCS == 0)
            stackring_sideband_sync(processes);
    }
    stackring_file_release(processes, reading.neighbour.file);
    free(line);
    return fits;
}
