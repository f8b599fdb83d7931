/* What the host's own BPF programs and maps add: requests for stacks, and traces. */
#include "sampler/event/event.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <stackring/bpf.h>

static bool is_map(int fd, uint32_t key_size, uint32_t value_size, struct bpf_map_info *info)
{
    uint32_t size = sizeof *info;

    *info = (struct bpf_map_info){0};
    return bpf_obj_get_info_by_fd(fd, info, &size) == 0 && info->key_size == key_size &&
           info->value_size == value_size;
}

/* The caller's array has the walker from stackring_event_connect() on. */
static int attach(struct events *events, struct event *event, struct stackring_error *error)
{
    return 0;
}

static const struct event_kind kinds[] = {
    [STACKRING_UNIT_COUNT] = {"", .unit = STACKRING_UNIT_COUNT, .attach = attach},
    [STACKRING_UNIT_NANOSECONDS] = {"", .unit = STACKRING_UNIT_NANOSECONDS, .attach = attach},
    [STACKRING_UNIT_BYTES] = {"", .unit = STACKRING_UNIT_BYTES, .attach = attach},
};

static int plan_for(const struct stackring_connection *connection, struct walker_plan *plan,
                    struct stackring_error *error)
{
    struct bpf_prog_info program = {0};
    struct bpf_map_info map;
    uint32_t size = sizeof program;

    if (bpf_obj_get_info_by_fd(connection->program_fd, &program, &size) != 0)
        return fail(error, EBADF, "the program's descriptor is not a BPF program's; load it first");
    if (program.type != BPF_PROG_TYPE_KPROBE && program.type != BPF_PROG_TYPE_PERF_EVENT &&
        program.type != BPF_PROG_TYPE_RAW_TRACEPOINT && program.type != BPF_PROG_TYPE_TRACEPOINT)
        return fail(error, EOPNOTSUPP,
                    "a program of the type %s cannot ask for stacks; use a uprobe, kprobe, "
                    "tracepoint, raw_tracepoint or perf_event program",
                    libbpf_bpf_prog_type_str(program.type) ?: "unknown");
    if (!is_map(connection->walker_fd, 4, 4, &map) || map.type != BPF_MAP_TYPE_PROG_ARRAY ||
        !is_map(connection->asked_fd, sizeof(struct stackring_asker),
                sizeof(struct stackring_asked), &map))
        return fail(error, EINVAL,
                    "a map is not as stackring/bpf.h has it; pass stackring_asked and "
                    "stackring_walker");

    bool has_registers =
        program.type == BPF_PROG_TYPE_KPROBE || program.type == BPF_PROG_TYPE_PERF_EVENT;

    *plan = (struct walker_plan){.type = program.type,
                                 .programs = {PROGRAM(sr_on_probe)},
                                 .attach_type = connection->attach_type,
                                 .probe = has_registers ? SR_PROBE_REGISTERS : SR_PROBE_TRACEPOINT,
                                 .probes_kernel = true,
                                 .takes_requests = true,
                                 .requests_fd = connection->asked_fd};
    return 0;
}

int stackring_event_connect(struct events *events, const struct stackring_connection *connection,
                            struct stackring_error *error)
{
    struct walker_plan plan;
    int zero = 0, id = plan_for(connection, &plan, error);

    if (id == 0 &&
        (!connection->name || !*connection->name || connection->unit >= ARRAY_SIZE(kinds)))
        id = fail(error, EINVAL, "a connection has no name, or an unknown unit; set them");
    if (id == 0)
        id = stackring_event_add(events, &kinds[connection->unit ?: STACKRING_UNIT_COUNT],
                                 connection->name, &plan, error);
    if (id < 0)
        return id;

    struct event *event = stackring_event_find(events, (unsigned)id);
    int walker = bpf_program__fd(walker_program(&event->walker, PROGRAM(sr_on_probe)));

    if (bpf_map_update_elem(connection->walker_fd, &zero, &walker, BPF_ANY) == 0)
        return id;

    int code = errno;

    stackring_event_turn_off(events, event);
    return fail(error, code,
                "the program cannot call the walker: %m; it may not be sleepable, and attach_type "
                "must be the one that it was loaded with");
}

int stackring_trace_map_set(struct events *events, int fd, struct stackring_error *error)
{
    struct programs *programs = events->programs;
    struct bpf_map_info map = {0};
    int zero = 0;

    if (fd >= 0 && (!is_map(fd, sizeof(uint32_t), sizeof(struct stackring_trace), &map) ||
                    (map.type != BPF_MAP_TYPE_HASH && map.type != BPF_MAP_TYPE_LRU_HASH)))
        return fail(error, EINVAL,
                    "that is no map of traces; give a HASH or LRU_HASH from a 4-byte "
                    "thread id to a struct stackring_trace");

    bool is_lru = map.type == BPF_MAP_TYPE_LRU_HASH;

    if (fd >= 0 && bpf_map_update_elem(programs->traces[is_lru], &zero, &fd, BPF_ANY) != 0)
        return fail(error, errno, "cannot use the map of traces: %m; create it without flags");
    for (int kind = 0; kind < 2; kind++)
        if (programs->control->has_traces && (fd < 0 || kind != is_lru))
            bpf_map_delete_elem(programs->traces[kind], &zero);
    store_release(&programs->control->has_traces, fd >= 0);
    return 0;
}
