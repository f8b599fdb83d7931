/* Matches processes' cgroups, units and executables: see bpf/kernel/patterns.h. */
#include "base/file.h"
#include "base/text.h"
#include "sampler/stream/cgroup_paths.h"
#include "sampler/target/targets.h"

#include <bpf/bpf.h>
#include <fnmatch.h>
#include <limits.h>

enum {
    MOST_PATTERNS = 256,
    RENEWAL_PAUSE_NS = 1000000000,
};

/* What a thread is matched by. */
struct candidate {
    uint64_t cgroups_key, executable_key;
    struct cgroup_paths paths;
    char executable[PATH_MAX]; /* empty if it is not needed, or cannot be read */
};

/* How much of a pattern is where a hierarchy is mounted: that folder, or with v1 one in it. */
static size_t mount_length(const char *pattern)
{
    const char *top = "/sys/fs/cgroup/";
    struct stat outer, inner;
    char folder[PATH_MAX];

    if (!starts_with(pattern, top))
        return 0;
    snprintf(folder, sizeof folder, "%.*s",
             (int)(strlen(top) + strcspn(pattern + strlen(top), "/")), pattern);
    return strlen(
        stat(top, &outer) == 0 && stat(folder, &inner) == 0 && inner.st_dev != outer.st_dev ? folder
                                                                                            : top);
}

/* People write the directory, with or without slashes at its ends. */
static char *as_cgroup_path(const char *pattern)
{
    char *path;

    pattern += mount_length(pattern);
    pattern += strspn(pattern, "/");

    size_t length = strlen(pattern);

    while (length && pattern[length - 1] == '/')
        length--;
    return asprintf(&path, "/%.*s", (int)length, pattern) < 0 ? NULL : path;
}

/* The kernel knows an executable by the file that a link such as /usr/bin/python3 leads to. */
static char *alternative_to(const struct target *target)
{
    char *name;

    if (target->kind == STACKRING_TARGET_CGROUP_PATTERN)
        return as_cgroup_path(target->pattern);
    if (target->kind == STACKRING_TARGET_UNIT)
        return asprintf(&name, "%s.service", target->pattern) < 0 ? NULL : name;
    return (*target->pattern == '/' ? realpath(target->pattern, NULL) : NULL)
               ?: strdup(target->pattern);
}

int stackring_pattern_describe(struct target *target, const char *pattern,
                               struct stackring_error *error)
{
    if (!pattern || !*pattern || strlen(pattern) >= PATH_MAX)
        return fail(error, EINVAL, "a target's pattern is empty or too long; give 1 to %d bytes",
                    PATH_MAX - 1);
    if (target->kind == STACKRING_TARGET_UNIT && strchr(pattern, '/'))
        return fail(error, EINVAL,
                    "no unit's name has a slash, as '%.64s' does; give the name alone", pattern);
    if (target->kind == STACKRING_TARGET_EXECUTABLE && strchr(pattern, '/') && *pattern != '/')
        return fail(error, EINVAL, "'%.64s' is a relative path; give a name, or a whole path",
                    pattern);
    if (!(target->pattern = strdup(pattern)) || !(target->alternative = alternative_to(target)))
        return fail_no_memory(error);
    return 0;
}

/* Units' names have backslashes in them, which people do not double. */
static bool is_match(const char *pattern, const char *text, int flags)
{
    return fnmatch(pattern, text, FNM_PATHNAME | FNM_NOESCAPE | flags) == 0;
}

/* systemd gives these types of unit a cgroup. */
static bool is_unit(const char *name)
{
    static const char *const types[] = {".service", ".scope", ".slice",
                                        ".socket",  ".mount", ".swap"};

    for (size_t i = 0; i < ARRAY_SIZE(types); i++)
        if (strcmp(strrchr(name, '.') ?: "", types[i]) == 0)
            return true;
    return false;
}

static bool matches_path(const struct target *target, const char *path)
{
    char name[SR_CGROUP_NAME_SIZE];

    if (target->kind == STACKRING_TARGET_CGROUP_PATTERN)
        return !target->alternative[1] || is_match(target->alternative, path, FNM_LEADING_DIR);
    for (size_t length; target->kind == STACKRING_TARGET_UNIT && *path++; path += length) {
        snprintf(name, sizeof name, "%.*s", (int)(length = strcspn(path, "/")), path);
        if (is_unit(name) &&
            (is_match(target->pattern, name, 0) || is_match(target->alternative, name, 0)))
            return true;
    }
    return false;
}

static bool matches_executable(const struct target *target, const char *path)
{
    const char *subject = *target->pattern == '/' ? path : basename(path);

    return target->kind == STACKRING_TARGET_EXECUTABLE && *path &&
           (is_match(target->pattern, subject, 0) || strcmp(target->alternative, subject) == 0);
}

static uint32_t by_cgroups(const struct patterns *patterns, const struct cgroup_paths *paths)
{
    vector_for_each (target, &patterns->all)
        if (matches_path(*target, paths->v2) || (paths->v1 && matches_path(*target, paths->v1)))
            return (*target)->id;
    return 0;
}

static uint32_t by_executable(const struct patterns *patterns, const char *path)
{
    vector_for_each (target, &patterns->all)
        if (matches_executable(*target, path))
            return (*target)->id;
    return 0;
}

static bool ask_kernel(const struct programs *programs, int directory, struct candidate *candidate)
{
    const struct sr_deferred *staged = &((struct sr_sleeper *)programs->staging.start)->record;

    if (stackring_programs_request(programs, SR_DESCRIBE_CANDIDATE, (uint64_t)directory, 0) != true)
        return false;
    candidate->cgroups_key = staged->task.cgroups_key;
    candidate->executable_key =
        programs->control->has_executable_patterns ? staged->task.program : 0;
    stackring_cgroup_paths(staged, &candidate->paths);
    return true;
}

/* False if the thread has gone, or has called exec meanwhile. */
static bool read_executable(const struct programs *programs, int directory,
                            struct candidate *candidate)
{
    const char *deleted = " (deleted)";
    char *path = candidate->executable;
    uint64_t key = candidate->executable_key;
    ssize_t size = readlinkat(directory, "exe", path, sizeof candidate->executable - 1);
    size_t length = size > 0 ? (size_t)size : 0;

    path[length] = '\0';
    if (length > strlen(deleted) && ends_with(path, deleted))
        path[length - strlen(deleted)] = '\0';
    return ask_kernel(programs, directory, candidate) && candidate->executable_key == key;
}

static bool describe(const struct targets *targets, uint32_t pid, uint32_t tid,
                     struct candidate *candidate)
{
    int directory = stackring_thread_open(targets->processes, pid, tid);
    bool is_known = directory >= 0 && ask_kernel(targets->programs, directory, candidate);

    candidate->executable[0] = '\0';
    if (is_known && candidate->executable_key)
        is_known = read_executable(targets->programs, directory, candidate);
    close_fd(&directory);
    return is_known;
}

/* False if there is no room for it. */
static bool answer(struct targets *targets, struct map *answers, uint64_t key, uint32_t id)
{
    if (map_get_number(answers, key) == id + 1ULL)
        return true;
    if (bpf_map_update_elem(targets->programs->matches, &key, &id, BPF_ANY) != 0)
        return false;
    targets->patterns.has_new_matches |= id != 0;
    return allocated(targets->common, stackring_map_put_number(answers, key, id + 1ULL));
}

/* Gives the id of the target that has the thread, or 0. False if there is no room for that. */
static bool consider(struct targets *targets, uint32_t pid, uint32_t tid, uint32_t *id)
{
    struct patterns *patterns = &targets->patterns;
    struct candidate candidate;

    *id = 0;
    /* The kernel proposes one thread for all of its process, and that one may have exited. */
    if (!describe(targets, pid, tid, &candidate) &&
        (tid == pid || !describe(targets, pid, pid, &candidate)))
        return true;

    uint32_t of_cgroups = by_cgroups(patterns, &candidate.paths);
    uint32_t of_executable = by_executable(patterns, candidate.executable);

    *id = of_executable ?: of_cgroups;
    return answer(targets, &patterns->answers, candidate.cgroups_key, of_cgroups) &&
           (!candidate.executable_key ||
            answer(targets, &patterns->answers, candidate.executable_key, of_executable));
}

/* Makes room, by dropping the old answers that say no. The kernel asks again if it needs them. */
static void drop_refusals(const struct targets *targets, const struct map *old)
{
    map_for_each (entry, old)
        if (entry->number == 1)
            bpf_map_delete_elem(targets->programs->matches, &entry->key);
}

/* Leaves the kernel with the answers for the processes that there are now, and no others. */
static void renew(struct targets *targets)
{
    struct patterns *patterns = &targets->patterns;
    struct sr_control *control = targets->programs->control;
    struct map old = patterns->answers;
    pid_vector pids = {0};
    bool has_room = true, has_executables = false;

    vector_for_each (target, &patterns->all)
        has_executables |= (*target)->kind == STACKRING_TARGET_EXECUTABLE;
    store_release(&control->has_executable_patterns, has_executables);
    patterns->answers = (struct map){0};
    patterns->renewed_ns = targets->timeline->synced_ns;
    drop_refusals(targets, &old);
    if (patterns->all.count)
        allocated(targets->common, stackring_list_processes(targets->processes, &pids));
    vector_for_each (pid, &pids)
        has_room &= consider(targets, (uint32_t)*pid, (uint32_t)*pid, &(uint32_t){0});
    map_for_each (entry, &old)
        if (!map_get_number(&patterns->answers, entry->key))
            bpf_map_delete_elem(targets->programs->matches, &entry->key);
    if (!has_room && patterns->answers.count == programs_match_room(targets->programs))
        stackring_targets_warn_of_limit(targets);
    store_release(&control->has_patterns, patterns->all.count != 0);
    programs_raise_epoch(targets->programs);
    stackring_map_free(&old, NULL);
    vector_free(&pids);
}

const struct target *stackring_patterns_find(const struct targets *targets,
                                             const struct target *wanted)
{
    vector_for_each (target, &targets->patterns.all)
        if ((*target)->kind == wanted->kind && strcmp((*target)->pattern, wanted->pattern) == 0)
            return *target;
    return NULL;
}

int stackring_patterns_add(struct targets *targets, struct target *target)
{
    if (targets->patterns.all.count == MOST_PATTERNS)
        return -E2BIG;
    if (!vector_push(&targets->patterns.all, target))
        return -ENOMEM;
    renew(targets);
    return 0;
}

void stackring_patterns_remove(struct targets *targets, const struct target *target)
{
    struct patterns *patterns = &targets->patterns;

    for (size_t i = patterns->all.count; i--;)
        if (patterns->all.items[i] == target)
            vector_remove(&patterns->all, i, 1);
    renew(targets);
}

void stackring_patterns_consider(struct targets *targets, const struct sr_candidate *candidate)
{
    struct patterns *patterns = &targets->patterns;
    uint32_t id = 0;

    if (patterns->all.count && !consider(targets, candidate->pid, candidate->tid, &id) &&
        targets->timeline->synced_ns > patterns->renewed_ns + RENEWAL_PAUSE_NS)
        renew(targets);
    if (!id)
        return;
    /* It was no target yet when it called exec, so its runtimes have not been looked for. */
    stackring_runtimes_watch(targets->runtimes, candidate->pid);
    programs_raise_epoch(targets->programs);
}

bool stackring_patterns_list(struct targets *targets, struct target_choice choice, pid_vector *pids)
{
    pid_vector all = {0};
    bool fits = !targets->patterns.all.count || stackring_list_processes(targets->processes, &all);
    uint32_t id;

    vector_for_each (pid, &all) {
        consider(targets, (uint32_t)*pid, (uint32_t)*pid, &id);
        if (target_is_chosen(map_get(&targets->by_id, id), choice))
            fits = fits && vector_push(pids, *pid);
    }
    vector_free(&all);
    return fits;
}
