#include "sampler/kernel/object.h"

#include "base/minmax.h"
#include "base/text.h"
#include "base/vector.h"
#include "sampler/kernel/libbpf_log.h"

#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* Some kernels log each call of a global function, discard that, and fail if it did not fit. */
    LOG_SIZE = 2 << 20,
    WHOLE_LOG_SIZE = UINT32_MAX >> 2, /* the most that the kernel takes */
    LOG_STATISTICS = 4                /* only the verifier's reason for a refusal, and its totals */
};

/* libbpf puts the object's name before that of a section of global variables. */
int stackring_object_map_fd(const struct object *object, const struct bpf_map *namesake)
{
    const char *name = bpf_map__name(namesake);

    for (; object; object = object->lender) {
        const struct bpf_map *map =
            bpf_object__find_map_by_name(object->bpf, strchr(name, '.') ?: name);

        if (map && bpf_map__autocreate(map))
            return bpf_map__fd(map);
    }
    return -1;
}

static bool is_constant(const struct bpf_map *map)
{
    return bpf_map__map_flags(map) & BPF_F_RDONLY_PROG;
}

void stackring_object_borrow(struct object *object, const struct object *lender)
{
    struct bpf_map *map;

    object->lender = lender;
    bpf_object__for_each_map (map, object->bpf)
        bpf_map__set_autocreate(map, !is_constant(map) && stackring_object_map_fd(lender, map) < 0);
}

int stackring_object_prepare(struct object *object, struct bpf_object *opened,
                             const struct sr_config *config, const struct object *sharer,
                             const struct bpf_map *own_map)
{
    struct bpf_program *program;
    struct bpf_map *map;

    *object = (struct object){opened};
    if (!opened)
        return -errno;
    bpf_object__for_each_program (program, opened)
        bpf_program__set_autoload(program, false);
    bpf_object__for_each_map (map, opened) {
        int shared = is_constant(map) || map == own_map ? -1 : stackring_object_map_fd(sharer, map);
        int result = shared >= 0 ? bpf_map__reuse_fd(map, shared) : 0;

        if (result < 0)
            return result;
    }
    return bpf_map__set_initial_value(bpf_object__find_map_by_name(opened, ".rodata.config"),
                                      config, sizeof *config);
}

size_t stackring_object_bytes(const struct object *object)
{
    const size_t hash_entry = 48 + 32; /* its head, and up to two buckets */
    const struct bpf_map *map;
    size_t bytes = 0;

    bpf_object__for_each_map (map, object->bpf) {
        enum bpf_map_type type = bpf_map__type(map);
        size_t each = type == BPF_MAP_TYPE_RINGBUF ? 1 : roundup(bpf_map__value_size(map), 8);

        if (type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_LRU_HASH)
            each += hash_entry + roundup(bpf_map__key_size(map), 8);
        if (bpf_map__autocreate(map))
            bytes += each * bpf_map__max_entries(map);
    }
    return bytes;
}

/* The log is only shown to people. It ends with the reason for a refusal, and then the totals. */
static void read_log(struct object *object, char *log, struct verified *verified)
{
    bool has_reached_totals = false;

    object->verifier_log[0] = '\0';
    for (char *line; (line = strsep(&log, "\n"));) {
        has_reached_totals |=
            starts_with(line, "verification time") || starts_with(line, "processed ");
        if (!has_reached_totals && *line)
            snprintf(object->verifier_log, sizeof object->verifier_log, "%s", line);
        /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
        sscanf(line, "processed %u", &verified->processed);
    }
}

/* Programs are loaded in order, so the last log is that of the one that failed. */
static void read_logs(struct object *object, char *log)
{
    struct verified *verified = object->verified;
    struct bpf_program *program;

    bpf_object__for_each_program (program, object->bpf) {
        if (!bpf_program__autoload(program))
            continue;
        if (*log)
            read_log(object, log, verified);
        if (verified->processed)
            snprintf(verified++->name, sizeof verified->name, "%s", bpf_program__name(program));
        log += LOG_SIZE;
    }
}

/* libbpf takes a feature for missing if it has no descriptor to try it with, and then fails in odd
 * ways. */
static bool has_descriptors_for(const struct object *object)
{
    int fds[128];
    size_t count = 0, wanted = 4;
    const struct bpf_map *map;

    bpf_object__for_each_map (map, object->bpf)
        wanted++;
    while (count < MIN(wanted, ARRAY_SIZE(fds)) && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
    return count == MIN(wanted, ARRAY_SIZE(fds));
}

/* Only the pages that the kernel writes to take memory. NULL if there are no addresses for it. */
static char *reserve_log(size_t size)
{
    char *log = mmap(NULL, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (log == MAP_FAILED)
        return NULL;
    madvise(log, size, MADV_NOHUGEPAGE);
    return log;
}

static int load_with_statistics(struct object *object)
{
    const size_t size = (size_t)MAX_PROGRAMS * LOG_SIZE;
    char *logs = reserve_log(size);
    struct bpf_program *program;
    size_t count = 0;

    if (!logs)
        return -ENOMEM;
    bpf_object__for_each_program (program, object->bpf) {
        if (bpf_program__autoload(program)) {
            bpf_program__set_log_buf(program, logs + count++ * LOG_SIZE, LOG_SIZE);
            bpf_program__set_log_level(program, LOG_STATISTICS);
        }
    }

    int result = bpf_object__load(object->bpf);

    read_logs(object, logs);
    munmap(logs, size);
    return result;
}

/* Without a log level, libbpf loads a program that has been refused again, to get its whole log. */
static int load_with_whole_log(struct object *object, char *log, struct logger logger)
{
    struct bpf_program *program;

    bpf_object__for_each_program (program, object->bpf)
        bpf_program__set_log_buf(program, log, WHOLE_LOG_SIZE);

    int result = bpf_object__load(object->bpf);

    if (result < 0 && *log) {
        log_text(logger, STACKRING_LOG_DETAIL, log);
        read_log(object, log, &(struct verified){0});
    }
    munmap(log, WHOLE_LOG_SIZE);
    return result;
}

int stackring_object_load(struct object *object)
{
    struct logger logger = stackring_libbpf_logger();
    char *log = logger.log ? reserve_log(WHOLE_LOG_SIZE) : NULL;
    int result = log ? load_with_whole_log(object, log, logger) : load_with_statistics(object);

    return result < 0 && !has_descriptors_for(object) ? -EMFILE : result;
}

int stackring_map_shared(const struct bpf_map *map, struct shared_memory *memory)
{
    size_t size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

    if (start == MAP_FAILED)
        return -errno;
    *memory = (struct shared_memory){start, size};
    return 0;
}

void stackring_unmap_shared(struct shared_memory *memory)
{
    if (memory->start)
        munmap(memory->start, memory->size);
    *memory = (struct shared_memory){0};
}
