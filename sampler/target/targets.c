#include "sampler/target/targets.h"
#include "base/access.h"
#include "base/file.h"
#include "libring/stream/labels.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

_Static_assert((int)SR_TARGET_EXCLUDE == STACKRING_TARGET_EXCLUDE &&
                   (int)SR_TARGET_DESCENDANTS == STACKRING_TARGET_DESCENDANTS &&
                   (int)SR_TARGET_AFTER_EXEC == STACKRING_TARGET_AFTER_EXEC,
               "the kernel gets the caller's flags as they are");

enum {
    MOST_STUDIED = 64 /* processes of one target. Any others are found by their first samples. */
};

static int check_pid(const struct stackring_target_options *options, uint64_t *key,
                     struct stackring_error *error)
{
    int pid = options->pid;

    if ((options->flags & STACKRING_TARGET_PIDFD) && (pid = stackring_pid_of_pidfd(pid)) < 0)
        return fail(error, -pid, "cannot use the pidfd: %m; %s",
                    pid == -EMFILE ? "raise ulimit -n"
                                   : "give one of a live process in the sampler's pid namespace");
    *key = (uint64_t)pid;
    if (pid < 0 || (pid && kill(pid, 0) != 0 && errno == ESRCH))
        return fail(error, ESRCH, "there is no process %d; find its pid with ps or pgrep", pid);
    /* Only for the main thread is the pid also the thread's id. */
    if (pid && syscall(SYS_tgkill, pid, pid, 0) != 0 && errno == ESRCH)
        return fail(error, EINVAL,
                    "%d is a thread, not a process; give the Tgid from /proc/%d/status", pid, pid);
    return 0;
}

static int check_cgroup(const char *path, uint64_t *key, struct stackring_error *error)
{
    struct statfs filesystem;
    struct stat status;

    if (!path)
        return fail(error, EINVAL, "a cgroup target has no path; set .cgroup");
    if (stat(path, &status) != 0 || statfs(path, &filesystem) != 0)
        return fail(error, errno,
                    "cannot find the cgroup %s: %m; give its directory under /sys/fs/cgroup", path);
    if (filesystem.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode))
        return fail(error, ENOTDIR,
                    "%s is not a directory of the cgroup v2 hierarchy; "
                    "'findmnt -t cgroup2' shows where that is",
                    path);
    *key = status.st_ino;
    return 0;
}

static int check(const struct targets *targets, const struct stackring_target_options *options,
                 uint64_t *key, struct stackring_error *error)
{
    uint32_t allowed = is_pattern_kind(options->kind) ? 0 : STACKRING_TARGET_EXCLUDE;

    if (options->kind == STACKRING_TARGET_PID)
        allowed |=
            STACKRING_TARGET_DESCENDANTS | STACKRING_TARGET_AFTER_EXEC | STACKRING_TARGET_PIDFD;
    if (options->flags & ~allowed)
        return fail(error, EINVAL, "a flag does not apply to this kind of target; leave it out");
    if (targets->timeline->is_stopped || targets->ids == INT32_MAX)
        return fail(error, ESHUTDOWN, "this sampler takes no more targets; open another");
    if (output_is_backed_up(targets->output))
        return fail(error, EAGAIN, "the ring has long been full; read it, then add the target");

    switch (options->kind) {
    case STACKRING_TARGET_PID:
        return check_pid(options, key, error);
    case STACKRING_TARGET_CGROUP:
        return check_cgroup(options->cgroup, key, error);
    case STACKRING_TARGET_ALL:
    case STACKRING_TARGET_CGROUP_PATTERN:
    case STACKRING_TARGET_UNIT:
    case STACKRING_TARGET_EXECUTABLE:
        return 0;
    default:
        return fail(error, EINVAL, "a target has no kind; set .kind to a STACKRING_TARGET_ value");
    }
}

static int filter_map(const struct programs *programs, const struct target *target)
{
    return target->kind == STACKRING_TARGET_PID ? programs->pid_targets : programs->cgroup_targets;
}

/* The target that has this one's entry in the filter, unless a process has only inherited that. */
static const struct target *find_rival(const struct targets *targets, const struct target *target)
{
    union sr_target entry = targets->programs->control->everything;

    if (target->pattern)
        return stackring_patterns_find(targets, target);
    if (target->kind != STACKRING_TARGET_ALL &&
        bpf_map_lookup_elem(filter_map(targets->programs, target), &target->key, &entry) != 0)
        return NULL;

    const struct target *other = map_get(&targets->by_id, entry.id);

    return other && !other->is_removed && other->key == target->key ? other : NULL;
}

static int add_again(const struct target *known, const struct target *wanted,
                     struct stackring_error *error)
{
    if (known->flags == wanted->flags && known->tag == wanted->tag &&
        known->labels.count == wanted->labels.count &&
        (!known->labels.count ||
         memcmp(known->labels.items, wanted->labels.items, known->labels.count) == 0))
        return (int)known->id;
    return fail(error, EEXIST,
                "that is target %u already, with other flags, tag or labels; remove it first",
                known->id);
}

static int enter(struct programs *programs, const struct target *target, union sr_target entry)
{
    if (target->kind == STACKRING_TARGET_ALL) {
        store_release(&programs->control->everything.word, entry.word);
        return 0;
    }

    int result = bpf_map_update_elem(filter_map(programs, target), &target->key, &entry, BPF_ANY);

    programs->control->cgroup_targets += result == 0 && target->kind == STACKRING_TARGET_CGROUP;
    return result;
}

static bool define(struct targets *targets, const struct target *target, const char *cgroup)
{
    struct encoder *encoder = &targets->output->encoder;
    struct stackring_target head = {.id = target->id, .tag = target->tag, .kind = target->kind};

    if (target->kind == STACKRING_TARGET_PID)
        head.pid = (uint32_t)target->key;
    stackring_encode_head(encoder, STACKRING_RECORD_TARGET, &head, sizeof head);
    if (target->kind == STACKRING_TARGET_CGROUP)
        stackring_output_path(targets->output, cgroup);
    stackring_encode_text(encoder, STACKRING_ATTRIBUTE_PATTERN, target->pattern);
    stackring_encode_attribute(encoder, STACKRING_ATTRIBUTE_LABELS, target->labels.items,
                               target->labels.count);
    return stackring_output_send(targets->output);
}

/* It is pid 0, and is in the root cgroup. */
static bool has_idle_task(const struct target *target)
{
    const uint64_t root_cgroup = 1;

    return !target->pattern &&
           target->key == (target->kind == STACKRING_TARGET_CGROUP ? root_cgroup : 0);
}

/* While there has been one tree, every spilled process is in that: see bpf/kernel/descendants.h. */
static void note_tree(struct targets *targets, union sr_target entry)
{
    store_release(&targets->programs->control->only_tree.word,
                  (targets->has_had_tree ? SR_TREE_UNKNOWN : sr_inherited(entry)).word);
    targets->has_had_tree = true;
}

/* Leaves the spilled processes of a tree in none. */
static void forget_tree(struct sr_control *control, uint32_t id)
{
    if (control->only_tree.id == id)
        store_release(&control->only_tree.word, 0);
    for (size_t i = 0; i < SR_SPILL_NOTES; i++) {
        union sr_spill_note note = {.word = load_acquire(&control->spill_notes[i].word)};

        if (note.id == id)
            __atomic_compare_exchange_n(&control->spill_notes[i].word, &note.word,
                                        (union sr_spill_note){.pid = note.pid}.word, false,
                                        __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    }
}

struct growing_tree {
    struct targets *targets;
    union sr_target entry; /* as it is inherited */
    size_t added;
};

/* As spill() in bpf/kernel/descendants.h. Says whether the process was not yet spilled. */
static bool spill(const struct programs *programs, uint32_t pid, union sr_target entry)
{
    union sr_spill_note note = {.id = entry.id, .flags = entry.flags, .pid = pid};
    uint64_t *bits = (uint64_t *)programs->spilled.start + pid / 64, bit = 1ULL << pid % 64;

    store_release(&programs->control->spill_notes[pid % SR_SPILL_NOTES].word, note.word);
    __atomic_fetch_add(&programs->control->unfollowed_forks, 1, __ATOMIC_RELAXED);
    return !(__atomic_fetch_or(bits, bit, __ATOMIC_RELEASE) & bit);
}

/* The nearest target decides, so one that is a target of its own keeps its descendants too. */
static bool join_tree(void *context, uint32_t pid)
{
    struct growing_tree *tree = context;
    const struct programs *programs = tree->targets->programs;
    union sr_target known;
    uint64_t key = pid;

    if (bpf_map_lookup_elem(programs->pid_targets, &key, &known) == 0) {
        if (!(known.flags & SR_TARGET_INHERITED))
            return !(known.flags & SR_TARGET_DESCENDANTS);
        if (known.id == tree->entry.id)
            return true;
    }
    if (tree->added < MOST_STUDIED && !(tree->entry.flags & SR_TARGET_EXCLUDE))
        stackring_runtimes_study(tree->targets->runtimes, pid);
    tree->added += bpf_map_update_elem(programs->pid_targets, &key, &tree->entry, BPF_ANY) == 0 ||
                   spill(programs, pid, tree->entry);
    return true;
}

/*
 * The kernel follows forks from now on. A child may fork before it has joined, so this looks again.
 */
static void add_descendants(struct targets *targets, uint32_t pid, union sr_target entry)
{
    const int most_rounds = 4;
    struct growing_tree tree = {targets, sr_inherited(entry)};
    pid_vector pids = {0};
    size_t before = SIZE_MAX;

    for (int round = 0; round < most_rounds && tree.added != before; round++) {
        before = tree.added;
        pids.count = 0;
        allocated(targets->common,
                  stackring_list_descendants(targets->processes, pid, join_tree, &tree, &pids));
    }
    vector_free(&pids);
}

static void study_some(struct targets *targets, const pid_vector *pids)
{
    for (size_t i = 0; i < pids->count && i < MOST_STUDIED; i++)
        stackring_runtimes_study(targets->runtimes, (uint32_t)pids->items[i]);
}

/* For a cgroup, or a pattern that is in force. */
static void study_members(struct targets *targets, const struct target *target)
{
    pid_vector pids = {0};
    struct map only = {0};

    allocated(targets->common, target->cgroup
                                   ? stackring_list_cgroup(target->cgroup, &pids)
                                   : stackring_map_put_number(&only, target->id, true) &&
                                         stackring_patterns_list(
                                             targets, (struct target_choice){.ids = &only}, &pids));
    stackring_map_free(&only, NULL);
    study_some(targets, &pids);
    vector_free(&pids);
}

static void free_target(void *target)
{
    struct target *own = target;

    if (own) {
        free(own->program);
        free(own->cgroup);
        free(own->pattern);
        free(own->alternative);
        vector_free(&own->labels);
    }
    free(own);
}

void stackring_targets_free(struct targets *targets)
{
    stackring_map_free(&targets->by_id, free_target);
    vector_free(&targets->listed);
    vector_free(&targets->patterns.all);
    stackring_map_free(&targets->patterns.answers, NULL);
}

/* Fills in all but the id. */
static int describe(const struct targets *targets, const struct stackring_target_options *options,
                    struct target *target, struct stackring_error *error)
{
    int result = check(targets, options, &target->key, error)
                     ?: stackring_labels_encode(options->labels, options->label_count,
                                                &target->labels, error);

    if (result < 0)
        return result;
    if (target->labels.count + strlen(options->pattern ?: "") >
        targets->programs->config.ring_size / 8)
        return fail(error, E2BIG,
                    "the labels and pattern take over an eighth of the ring; raise ring_size");
    target->kind = options->kind;
    target->flags = options->flags & ~(uint32_t)STACKRING_TARGET_PIDFD;
    target->tag = options->tag;
    if ((options->program && !(target->program = strdup(options->program))) ||
        (options->kind == STACKRING_TARGET_CGROUP &&
         !(target->cgroup = realpath(options->cgroup, NULL))))
        return fail_no_memory(error);
    return is_pattern_kind(target->kind)
               ? stackring_pattern_describe(target, options->pattern, error)
               : 0;
}

int stackring_target_open_program(const struct targets *targets, const struct target *target)
{
    if (target->kind != STACKRING_TARGET_PID || target->is_removed ||
        (target->flags & STACKRING_TARGET_EXCLUDE))
        return -ENOENT;
    if (target->flags & STACKRING_TARGET_AFTER_EXEC)
        return target->program ? stackring_open_regular("%s", target->program) : -ENOENT;
    return stackring_open_regular("/proc/%d/exe",
                                  stackring_proc_pid(targets->processes, (uint32_t)target->key));
}

static void remove_target(struct targets *targets, struct target *target);

/* Looks for runtimes in its process or its cgroup, or in the program that it is about to run. */
static void study(struct targets *targets, const struct target *target)
{
    if (target->flags & STACKRING_TARGET_EXCLUDE)
        return;
    if (target->flags & STACKRING_TARGET_AFTER_EXEC) {
        int program = stackring_target_open_program(targets, target);

        if (program >= 0)
            stackring_runtimes_expect(targets->runtimes, program);
        close_fd(&program);
    } else if (target->kind == STACKRING_TARGET_PID && target->key) {
        stackring_runtimes_study(targets->runtimes, (uint32_t)target->key);
    } else if (target->cgroup) {
        study_members(targets, target);
    }
}

static bool has_running_tree(const struct target *target)
{
    return (target->flags & STACKRING_TARGET_DESCENDANTS) && target->key &&
           !(target->flags & STACKRING_TARGET_AFTER_EXEC);
}

void stackring_target_preview(struct targets *targets,
                              const struct stackring_target_options *options)
{
    struct target *target = calloc(1, sizeof *target);
    pid_vector pids = {0};

    if (target && describe(targets, options, target, NULL) == 0) {
        study(targets, target);
        if (has_running_tree(target) && !(target->flags & STACKRING_TARGET_EXCLUDE))
            allocated(targets->common,
                      stackring_list_descendants(targets->processes, (uint32_t)target->key, NULL,
                                                 NULL, &pids));
    }
    study_some(targets, &pids);
    vector_free(&pids);
    free_target(target);
}

/* Puts a target that the stream has into the filter. */
static int start(struct targets *targets, struct target *target, struct stackring_error *error)
{
    union sr_target entry = {.id = target->id, .flags = target->flags};

    if (has_idle_task(target))
        targets->idle_selectors[target->kind - 1] = target;
    study(targets, target);
    if (target->flags & STACKRING_TARGET_DESCENDANTS)
        note_tree(targets, entry);

    int result = target->pattern ? stackring_patterns_add(targets, target)
                                 : enter(targets->programs, target, entry);

    if (result < 0)
        return fail(error, -result,
                    "cannot add a target: %m; remove some, or raise max_processes for pids");
    if (target->pattern)
        study_members(targets, target);
    if (has_running_tree(target))
        add_descendants(targets, (uint32_t)target->key, entry);
    programs_raise_epoch(targets->programs);
    return 0;
}

int stackring_target_add(struct targets *targets, const struct stackring_target_options *options,
                         struct stackring_error *error)
{
    struct target *target = calloc(1, sizeof *target);
    int result = target ? describe(targets, options, target, error) : fail_no_memory(error);
    const struct target *rival = result == 0 ? find_rival(targets, target) : NULL;

    if (rival) {
        result = add_again(rival, target, error);
    } else if (result == 0) {
        target->id = ++targets->ids;
        if (!define(targets, target, options->cgroup) ||
            !map_put(&targets->by_id, target->id, target))
            result = fail_no_memory(error);
    }
    if (result != 0) {
        free_target(target);
        return result;
    }

    struct listed_target listed = {target->id, target};
    uint64_t pid;

    result = start(targets, target, error);
    /* If the pidfd's process has been reaped meanwhile, the pid may be another's by now. */
    if (result == 0 && (options->flags & STACKRING_TARGET_PIDFD))
        result = check_pid(options, &pid, error);
    if (result == 0 && !UNDER_HOST_LOCK(targets->common, vector_push(&targets->listed, listed)))
        result = fail_no_memory(error);
    if (result < 0)
        remove_target(targets, target);
    return result ?: (int)listed.id;
}

/* Forks may restart the listing, so a pid can come twice. */
static word_vector list_filtered_pids(struct targets *targets)
{
    uint64_t pid = UINT64_MAX;
    word_vector pids = {0};

    while (pids.count < 2 * (size_t)targets->common->options.max_processes &&
           bpf_map_get_next_key(targets->programs->pid_targets, &pid, &pid) == 0 &&
           allocated(targets->common, vector_push(&pids, pid)))
        continue;
    return pids;
}

bool stackring_targets_have_all(const struct targets *targets, struct target_choice choice)
{
    return target_is_chosen(targets->idle_selectors[STACKRING_TARGET_ALL - 1], choice) ||
           target_is_chosen(targets->idle_selectors[STACKRING_TARGET_CGROUP - 1], choice);
}

bool stackring_targets_have_idle(const struct targets *targets, struct target_choice choice)
{
    return stackring_targets_have_all(targets, choice) ||
           target_is_chosen(targets->idle_selectors[STACKRING_TARGET_PID - 1], choice);
}

static int by_pid(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

static bool is_pid_chosen(const struct targets *targets, uint64_t pid, struct target_choice choice)
{
    union sr_target entry;

    return choice.has_all ||
           (bpf_map_lookup_elem(targets->programs->pid_targets, &pid, &entry) == 0 &&
            target_is_chosen(map_get(&targets->by_id, entry.id), choice));
}

static bool list_with_repeats(struct targets *targets, struct target_choice choice,
                              pid_vector *pids)
{
    word_vector filtered = list_filtered_pids(targets);
    bool fits = stackring_patterns_list(targets, choice, pids);

    vector_for_each (pid, &filtered)
        fits = fits &&
               (!*pid || !is_pid_chosen(targets, *pid, choice) || vector_push(pids, (int)*pid));
    vector_free(&filtered);
    map_for_each (entry, &targets->by_id) {
        const struct target *target = entry->value;

        if (target_is_chosen(target, choice) && target->cgroup)
            fits = fits && stackring_list_cgroup(target->cgroup, pids);
        /* Some of its members may be spilled. */
        if (target_is_chosen(target, choice) && (target->flags & STACKRING_TARGET_DESCENDANTS) &&
            load_acquire(&targets->programs->control->unfollowed_forks))
            fits = fits && stackring_list_descendants(targets->processes, (uint32_t)target->key,
                                                      NULL, NULL, pids);
    }
    return fits;
}

bool stackring_targets_list(struct targets *targets, struct target_choice choice, pid_vector *pids)
{
    size_t kept = 0;

    if (stackring_targets_have_all(targets, choice))
        return stackring_list_processes(targets->processes, pids);
    if (!list_with_repeats(targets, choice, pids))
        return false;
    vector_sort(pids, by_pid);
    vector_for_each (pid, pids)
        if (!kept || pids->items[kept - 1] != *pid)
            pids->items[kept++] = *pid;
    pids->count = kept;
    return true;
}

/* Deletes the pids that belong to a target or, with id 0, to no process. Returns how many. */
static size_t sweep_pids(struct targets *targets, uint32_t id)
{
    int map = targets->programs->pid_targets;
    /* Deleting a key restarts the listing, so list first. */
    word_vector pids = list_filtered_pids(targets);
    size_t deleted = 0;

    vector_for_each (listed, &pids) {
        union sr_target entry;

        if (id == 0)
            deleted +=
                *listed && stackring_programs_forget_if_dead(targets->programs, (uint32_t)*listed);
        else if (bpf_map_lookup_elem(map, listed, &entry) == 0 && entry.id == id)
            deleted += bpf_map_delete_elem(map, listed) == 0;
    }
    vector_free(&pids);
    return deleted;
}

static void retire(void *owner, union free_argument id)
{
    struct targets *targets = owner;

    free_target(stackring_map_remove(&targets->by_id, id.number));
    stackring_output_retire(targets->output, STACKRING_RECORD_TARGET, id.number);
}

static void leave_filter(struct targets *targets, const struct target *target)
{
    struct programs *programs = targets->programs;
    union sr_target entry;

    if (target->pattern) {
        stackring_patterns_remove(targets, target);
    } else if (target->kind == STACKRING_TARGET_ALL) {
        store_release(&programs->control->everything.word, 0);
    } else if (target->kind == STACKRING_TARGET_CGROUP) {
        programs->control->cgroup_targets -=
            bpf_map_delete_elem(programs->cgroup_targets, &target->key) == 0;
    } else if (target->flags & STACKRING_TARGET_DESCENDANTS) {
        /* A descendant may fork, exit or get an entry while we sweep. */
        do
            forget_tree(programs->control, target->id);
        while (sweep_pids(targets, target->id));
    } else if (bpf_map_lookup_elem(programs->pid_targets, &target->key, &entry) == 0 &&
               entry.id == target->id) {
        bpf_map_delete_elem(programs->pid_targets, &target->key);
    }
    programs_raise_epoch(programs);
}

static void remove_target(struct targets *targets, struct target *target)
{
    target->is_removed = true;
    if (has_idle_task(target) && targets->idle_selectors[target->kind - 1] == target)
        targets->idle_selectors[target->kind - 1] = NULL;
    leave_filter(targets, target);
    /* A walk that passed the filter just now then goes to the sampler, which checks the id. */
    map_for_each (entry, &targets->processes->latest) {
        struct process *process = entry->value;

        if (process->target == target->id)
            stackring_process_unpublish(targets->processes, process);
    }
    stackring_defer_free(targets->timeline, retire, targets,
                         (union free_argument){.number = target->id});
}

static struct target *take_withdrawn(struct targets *targets)
{
    struct target *target = targets->withdrawn;

    if (target) {
        targets->withdrawn = target->next_withdrawn;
        vector_remove(&targets->listed, vector_rank(&targets->listed, id, target->id) - 1, 1);
    }
    return target;
}

bool stackring_targets_remove_withdrawn(struct targets *targets)
{
    bool has_any = false;

    for (struct target *target;
         (target = UNDER_HOST_LOCK(targets->common, take_withdrawn(targets)));) {
        remove_target(targets, target);
        has_any = true;
    }
    return has_any;
}

void stackring_targets_forget_dead(struct targets *targets)
{
    sweep_pids(targets, 0);
}

void stackring_targets_warn_of_limit(struct targets *targets)
{
    if (!targets->warned_of_limit)
        stackring_output_warn(targets->output, STACKRING_WARNING_PROCESS_LIMIT, 0,
                              "more than %u processes are being followed, so some are sampled "
                              "slowly, and may lose samples; raise max_processes (--max-processes)",
                              targets->common->options.max_processes);
    targets->warned_of_limit = true;
}

void stackring_targets_check(struct targets *targets)
{
    if (load_acquire(&targets->programs->control->unfollowed_forks))
        stackring_targets_warn_of_limit(targets);
}
