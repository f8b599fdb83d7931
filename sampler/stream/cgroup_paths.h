/* What the path of a cgroup says of the container, the pod and the service that are in it. */
#pragma once

#include "bpf/contract/records.h"

enum {
    CONTAINER_ID_LENGTH = 64,
    POD_UID_LENGTH = 36,
};

/* A task's, from the root of each hierarchy. They point into `text`. */
struct cgroup_paths {
    const char *v2, *v1; /* the second is NULL if the task is in no v1 cgroup but roots */
    char text[sizeof((struct sr_deferred *)NULL)->data + 8];
};

void stackring_cgroup_paths(const struct sr_deferred *record, struct cgroup_paths *paths);

/* Of each, the innermost counts. What the path does not have is empty. */
struct cgroup_owners {
    char container_id[CONTAINER_ID_LENGTH + 1];
    char pod_uid[POD_UID_LENGTH + 1];
    char service[SR_CGROUP_NAME_SIZE]; /* a systemd service, without its instance and its suffix */
};

/* They are those of the v1 path if only that has a container, or if the v2 path has nothing. */
struct cgroup_owners stackring_cgroup_owners(const struct cgroup_paths *paths);
