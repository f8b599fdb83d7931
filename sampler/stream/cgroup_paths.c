#include "sampler/stream/cgroup_paths.h"

#include "base/minmax.h"
#include "base/text.h"

/* The kernel gave the names from the innermost outwards. Builds the path before `end`. */
static char *join_path(const char *name, const char *names_end, char *end)
{
    char *path = end;

    *--path = '\0';
    for (; name < names_end; name += strlen(name) + 1) {
        if (!*name || strcmp(name, "/") == 0)
            continue;
        path -= strlen(name);
        memcpy(path, name, strlen(name));
        *--path = '/';
    }
    if (!*path)
        *--path = '/';
    return path;
}

void stackring_cgroup_paths(const struct sr_deferred *record, struct cgroup_paths *paths)
{
    const char *names = (const char *)(record->data + record->kernel_frames);
    const char *v1_names = names + record->v1_path_start, *end = names + record->cgroup_path_size;
    char *v2 = join_path(names, v1_names, paths->text + sizeof paths->text);

    paths->v2 = v2;
    paths->v1 = v1_names < end ? join_path(v1_names, end, v2) : NULL;
}

/* The length of a name less its suffix; 0 if it does not have that one. */
static size_t length_before(const char *name, size_t length, const char *suffix)
{
    size_t rest = length - strlen(suffix);

    return length > strlen(suffix) && starts_with(name + rest, suffix) ? rest : 0;
}

/*
 * Docker, containerd, CRI-O and Podman all name a container's cgroup after its 64 hex digits: alone
 * or after a prefix, and under systemd as a scope. Other cgroups have such an id in their names
 * too: those of the monitor conmon, of Podman's pods, and the services that run its health checks.
 */
static const char *container_id_in(const char *name, size_t length, bool may_be_pod)
{
    length = length_before(name, length, ".scope") ?: length;
    if (length < CONTAINER_ID_LENGTH)
        return NULL;

    const char *id = name + length - CONTAINER_ID_LENGTH;

    if (strspn(id, "0123456789abcdef") != CONTAINER_ID_LENGTH)
        return NULL;
    if (id == name)
        return may_be_pod ? NULL : id;
    return strchr("-:_", id[-1]) && !memmem(name, length, "conmon", strlen("conmon")) &&
                   !memmem(name, length, "libpod_pod", strlen("libpod_pod"))
               ? id
               : NULL;
}

/*
 * The kubelet names a pod's cgroup podUID, or under systemd kubepods-CLASS-podUID.slice with
 * underscores for the uid's dashes. A static pod's uid is a hash of 32 digits. containerd may put
 * the slice and the container into one name.
 */
static void find_pod_uid(const char *name, size_t length, char uid[POD_UID_LENGTH + 1])
{
    const char *after_dash = memmem(name, length, "-pod", strlen("-pod"));
    const char *pod = after_dash ? after_dash + 1 : name;
    const char *start = starts_with(pod, "pod") ? pod + strlen("pod") : "";
    size_t size = strspn(start, "0123456789abcdef-_");

    if ((size != POD_UID_LENGTH && size != 32) || !strchr("./", start[size]))
        return;
    for (size_t i = 0; i < size; i++)
        uid[i] = (char)(start[i] == '_' ? '-' : start[i]);
    uid[size] = '\0';
}

/* What is in a container or another unit below a service, as a user's session is, is not that. */
static void find_service(const char *name, size_t length, bool is_container, char *service)
{
    size_t stem = length_before(name, length, ".service");

    if (stem)
        snprintf(service, SR_CGROUP_NAME_SIZE, "%.*s", (int)MIN(stem, strcspn(name, "@")), name);
    else if (is_container || length_before(name, length, ".scope") ||
             length_before(name, length, ".slice"))
        service[0] = '\0';
}

static struct cgroup_owners owners_in(const char *path)
{
    struct cgroup_owners owners = {0};
    const char *pods = strstr(path, "kubepods");
    bool may_be_pod = false;

    for (size_t length; *path; path += length + (path[length] == '/')) {
        const char *id = container_id_in(path, length = strcspn(path, "/"), may_be_pod);

        if (id)
            memcpy(owners.container_id, id, CONTAINER_ID_LENGTH);
        if (pods && pods < path + length)
            find_pod_uid(path, length, owners.pod_uid);
        find_service(path, length, id, owners.service);
        /* Without systemd, Podman's pods are there under their bare ids. */
        may_be_pod = starts_with(path, "libpod_parent/");
    }
    return owners;
}

/* A runtime that knows only v1 leaves its containers in its own service of the v2 hierarchy. */
struct cgroup_owners stackring_cgroup_owners(const struct cgroup_paths *paths)
{
    struct cgroup_owners v2 = owners_in(paths->v2), v1 = owners_in(paths->v1 ?: "");

    return !*v2.container_id && (*v1.container_id || !paths->v2[1]) ? v1 : v2;
}
