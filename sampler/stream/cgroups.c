#include "sampler/stream/cgroups.h"
#include "base/file.h"
#include "sampler/stream/cgroup_paths.h"

#include <bpf/bpf.h>

#define CGROUP_IDLE_NS 5000000000ULL

/* As /proc/PID/cgroup has it. Every process's file lists the same hierarchies, ours too. */
static void encode_v1_cgroup(struct encoder *encoder, unsigned hierarchy, const char *path)
{
    char listing[8192] = "\n", start[16], line[sizeof(struct cgroup_paths) + 256];

    stackring_read_small("/proc/self/cgroup", listing + 1, sizeof listing - 1);
    snprintf(start, sizeof start, "\n%u:", hierarchy);

    const char *found = strstr(listing, start), *controllers = found ? found + strlen(start) : "";

    snprintf(line, sizeof line, "%u:%.*s:%s", hierarchy, (int)strcspn(controllers, ":"),
             controllers, path);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_V1_CGROUP, line);
}

static bool define(struct cgroups *cgroups, const struct cgroup *cgroup,
                   const struct sr_deferred *record)
{
    struct stackring_cgroup head = {.id = cgroup->id, .kernel_id = record->task.cgroup};
    struct encoder *encoder = &cgroups->output->encoder;
    struct cgroup_paths paths;

    stackring_cgroup_paths(record, &paths);

    struct cgroup_owners owners = stackring_cgroup_owners(&paths);

    stackring_encode_head(encoder, STACKRING_RECORD_CGROUP, &head, sizeof head);
    stackring_output_path(cgroups->output, paths.v2);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_CONTAINER_ID, owners.container_id);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_POD_UID, owners.pod_uid);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_SERVICE, owners.service);
    if (paths.v1)
        encode_v1_cgroup(encoder, record->v1_hierarchy, paths.v1);
    return stackring_output_send(cgroups->output);
}

struct cgroup *stackring_cgroup_hold(struct cgroups *cgroups, const struct sr_deferred *record)
{
    struct cgroup *cgroup = map_get(&cgroups->by_key, record->task.cgroups_key);

    if (!cgroup) {
        cgroup = calloc(1, sizeof *cgroup);
        if (!allocated(cgroups->common, cgroup))
            return NULL;
        cgroup->id = ++cgroups->ids;
        cgroup->key = record->task.cgroups_key;
        if (!define(cgroups, cgroup, record) ||
            !allocated(cgroups->common, map_put(&cgroups->by_key, cgroup->key, cgroup))) {
            free(cgroup);
            return NULL;
        }
    }
    cgroup->references++;
    return cgroup;
}

void stackring_cgroup_release(struct cgroups *cgroups, struct cgroup *cgroup)
{
    if (cgroup && --cgroup->references == 0)
        cgroup->used_ns = cgroups->timeline->synced_ns;
}

void stackring_cgroup_publish(struct cgroups *cgroups, struct cgroup *cgroup)
{
    if (cgroup && !cgroup->is_published)
        cgroup->is_published = bpf_map_update_elem(cgroups->programs->cgroups, &cgroup->key,
                                                   &cgroup->id, BPF_ANY) == 0;
}

static void retire(void *owner, union free_argument id)
{
    struct cgroups *cgroups = owner;
    stackring_output_retire(cgroups->output, STACKRING_RECORD_CGROUP, id.number);
}

void stackring_cgroups_expire(struct cgroups *cgroups)
{
    struct map *all = &cgroups->by_key;
    word_vector expired = {0};

    map_for_each (entry, all) {
        const struct cgroup *cgroup = entry->value;

        if (!cgroup->references && cgroup->used_ns + CGROUP_IDLE_NS < cgroups->timeline->synced_ns)
            allocated(cgroups->common, vector_push(&expired, entry->key));
    }
    vector_for_each (key, &expired) {
        struct cgroup *cgroup = stackring_map_remove(all, *key);

        bpf_map_delete_elem(cgroups->programs->cgroups, key);
        programs_raise_epoch(cgroups->programs);
        stackring_defer_free(cgroups->timeline, retire, cgroups,
                             (union free_argument){.number = cgroup->id});
        free(cgroup);
    }
    vector_free(&expired);
}
