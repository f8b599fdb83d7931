/* Changes a process's mappings, and keeps their history: see mappings.h. */
#include "base/minmax.h"
#include "sampler/process/process.h"

#define LIVE_BYTES (sizeof(struct mapping) + TREE_OVERHEAD)

static size_t file_bytes(const struct mapped_file *file)
{
    return file ? sizeof *file + strlen(file->path) + 24 : 0;
}

size_t stackring_space_bytes(const struct space *space)
{
    size_t bytes = space->live.count * LIVE_BYTES + space->past.count * sizeof(struct mapping);

    tree_for_each (mapping, &space->live)
        bytes += file_bytes(mapping->file);
    vector_for_each (mapping, &space->past)
        bytes += file_bytes(mapping->file);
    return bytes;
}

bool stackring_mapping_set_file(struct processes *processes, struct mapping *mapping,
                                struct file_identity identity, const char *path)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(path);

    mapping->file = NULL;
    if (identity.inode == 0) {
        /* No frame is ever left in the kernel's pages for uprobes, and they are no JIT's. */
        if (strncmp(path, "[uprobes", 8) == 0)
            mapping->end = mapping->start;
        if (strcmp(path, VDSO_PATH) != 0)
            return true;
        /* Some kernels log an address as the offset of a mapping without a file. */
        mapping->offset = 0;
    }
    if (length > strlen(deleted) && strcmp(path + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    mapping->file = calloc(1, sizeof *mapping->file + length + 1);
    if (!mapping->file)
        return false;
    mapping->file->references = 1;
    mapping->file->identity = identity;
    memcpy(mapping->file->path, path, length);
    processes->bytes += file_bytes(mapping->file);
    mapping->file->is_resolved = stackring_mapping_is_memory(mapping);
    return true;
}

bool stackring_mapping_is_memory(const struct mapping *mapping)
{
    return !mapping->file || strcmp(mapping->file->path, SHARED_MEMORY_PATH) == 0 ||
           strcmp(mapping->file->path, "/anon_hugepage") == 0;
}

bool stackring_mapping_suppose(struct processes *processes, struct mapping *mapping,
                               const struct mapping *other)
{
    const struct mapped_file *original = other->file;
    struct mapped_file *own = mapping->file;

    if (!stackring_mapping_set_file(processes, mapping, original->identity, original->path)) {
        mapping->file = own;
        return false;
    }
    mapping->file->is_supposed = true;
    mapping->file->is_shared = own != NULL;
    mapping->file->seen_address = original->is_supposed ? original->seen_address : other->start;
    mapping->file->seen_offset = original->is_supposed ? original->seen_offset : other->offset;
    stackring_file_release(processes, own);
    return true;
}

bool stackring_mapping_unshare(struct processes *processes, struct mapping *mapping)
{
    struct mapped_file *shared = mapping->file;

    if (!stackring_mapping_set_file(processes, mapping, shared->identity, shared->path)) {
        mapping->file = shared;
        return false;
    }
    stackring_file_release(processes, shared);
    return true;
}

void stackring_file_release(struct processes *processes, struct mapped_file *file)
{
    if (!file || --file->references)
        return;
    stackring_module_release(processes->modules, file->module);
    processes->bytes -= file_bytes(file);
    free(file);
}

bool stackring_mappings_add(struct processes *processes, mapping_vector *mappings,
                            struct mapping mapping)
{
    size_t capacity = mappings->capacity;

    if (processes->bytes > processes->common->shares.mappings ||
        !allocated(processes->common, vector_push(mappings, mapping)))
        return false;
    processes->bytes += (mappings->capacity - capacity) * sizeof mapping;
    if (mapping.file)
        mapping.file->references++;
    return true;
}

static struct mapping part_of(struct mapping mapping, uint64_t start, uint64_t end)
{
    mapping.offset += start - mapping.start;
    mapping.start = start;
    mapping.end = end;
    return mapping;
}

static void note_cut(struct space *space)
{
    space->is_cut = true;
    space->is_exhaustive = false;
}

/* Adds a mapping, unless it is empty. It takes a reference of its own to the file. */
static void add_live(struct processes *processes, struct space *space, struct mapping mapping)
{
    if (mapping.start >= mapping.end)
        return;
    if (processes->bytes > processes->common->shares.mappings ||
        !allocated(processes->common, stackring_tree_add(&space->live, &mapping))) {
        note_cut(space);
        return;
    }
    processes->bytes += LIVE_BYTES;
    if (mapping.file)
        mapping.file->references++;
}

/* Leaves the mapping's reference to its file to the caller. */
static void remove_live(struct processes *processes, struct space *space, struct mapping *mapping)
{
    stackring_tree_remove(&space->live, mapping);
    processes->bytes -= LIVE_BYTES;
}

/* No sample is older than the watermark, and no walk that began before it is still running. */
static void forget_history(struct processes *processes, struct space *space)
{
    size_t old = 0;

    while (old < space->past.count &&
           space->past.items[old].noticed_ns < processes->timeline->watermark_ns)
        stackring_file_release(processes, space->past.items[old++].file);
    vector_remove(&space->past, 0, old);
}

bool stackring_space_unmap(struct processes *processes, struct space *space, uint64_t start,
                           uint64_t end, uint64_t time_ns)
{
    bool has_found_any = false;
    uint32_t rank = 0;

    forget_history(processes, space);
    for (struct mapping *next;
         start < end && (next = stackring_tree_after(&space->live, start)) && next->start < end;) {
        struct mapping old = *next, dead = part_of(old, MAX(start, old.start), MIN(end, old.end));

        dead.died_ns = time_ns;
        dead.noticed_ns = processes->timeline->synced_ns;
        dead.rank = rank;
        remove_live(processes, space, next);
        add_live(processes, space, part_of(old, old.start, start));
        add_live(processes, space, part_of(old, end, old.end));
        if (stackring_mappings_add(processes, &space->past, dead))
            rank++;
        else
            note_cut(space);
        stackring_file_release(processes, old.file);
        has_found_any = true;
    }
    return has_found_any;
}

static struct mapping *find_live(const struct space *space, uint64_t address)
{
    struct mapping *next = stackring_tree_after(&space->live, address);

    return next && next->start <= address ? next : NULL;
}

/* What is at an address or, as mremap() leaves nothing, has just been. */
static const struct mapping *find_latest(const struct space *space, uint64_t address)
{
    const size_t recent = 16;
    const struct mapping *found = find_live(space, address);

    for (size_t i = 1; !found && i <= MIN(recent, space->past.count); i++) {
        const struct mapping *dead = &space->past.items[space->past.count - i];

        found = dead->start <= address && address < dead->end ? dead : NULL;
    }
    return found;
}

void stackring_space_map(struct processes *processes, struct space *space, struct mapping mapping,
                         uint64_t time_ns)
{
    struct mapping *live = find_live(space, mapping.start);
    const struct mapping *old = find_latest(space, mapping.start);

    if (mapping.start == mapping.end)
        return;
    /* A JIT compiler may change the protection of its memory all the time. */
    if (live && !live->file && !mapping.file && live->end >= mapping.end) {
        live->logged_ns = time_ns;
        return;
    }
    space->has_jit_code |= !mapping.file;
    if (mapping.file)
        mapping.file->references++;
    if (old && stackring_mapping_is_memory(&mapping) && !stackring_mapping_is_memory(old) &&
        old->file->identity.inode)
        allocated(processes->common, stackring_mapping_suppose(processes, &mapping, old));
    stackring_space_unmap(processes, space, mapping.start, mapping.end, time_ns);
    mapping.born_ns = mapping.logged_ns = time_ns;
    mapping.died_ns = UINT64_MAX;
    add_live(processes, space, mapping);
    stackring_file_release(processes, mapping.file);
}

void stackring_space_fill(struct processes *processes, struct space *space, struct mapping mapping)
{
    /* Not [vsyscall], which is in the kernel's half. */
    space->has_jit_code |= (!mapping.file || mapping.file->is_supposed) &&
                           (int64_t)mapping.start > 0 && mapping.start < mapping.end;
    mapping.born_ns = space->known_since_ns;
    mapping.died_ns = UINT64_MAX;
    for (uint64_t start = mapping.start; start < mapping.end;) {
        const struct mapping *next = stackring_tree_after(&space->live, start);

        add_live(processes, space,
                 part_of(mapping, start, next ? MIN(next->start, mapping.end) : mapping.end));
        start = next ? next->end : mapping.end;
    }
}

void stackring_space_keep_only(struct processes *processes, struct space *space,
                               const mapping_vector *listed, uint64_t opened_ns)
{
    const struct mapping *next;

    for (uint64_t end = 0; (next = stackring_tree_after(&space->live, end));) {
        size_t at = vector_rank(listed, end, next->start);

        end = next->end;
        if (next->logged_ns < opened_ns && (at == listed->count || listed->items[at].start >= end))
            stackring_space_unmap(processes, space, next->start, end,
                                  processes->timeline->synced_ns);
    }
}

static bool is_alive_at(const struct mapping *mapping, uint64_t time_ns)
{
    return mapping->born_ns <= time_ns && time_ns < mapping->died_ns;
}

void stackring_space_inherit(struct processes *processes, struct space *space,
                             const struct space *parent, uint64_t time_ns)
{
    tree_for_each (mapping, &parent->live)
        if (is_alive_at(mapping, time_ns))
            stackring_space_fill(processes, space, *mapping);
    vector_for_each (mapping, &parent->past)
        if (is_alive_at(mapping, time_ns))
            stackring_space_fill(processes, space, *mapping);
}

struct mapping *stackring_space_find(const struct space *space, uint64_t address, uint64_t time_ns)
{
    struct mapping *live = find_live(space, address);

    if (live && is_alive_at(live, time_ns))
        return live;
    for (size_t left = space->past.count; left;) {
        size_t count = MIN(left, space->past.items[left - 1].rank + (size_t)1);
        mapping_vector ended = {space->past.items + (left -= count), count};
        size_t at = vector_rank(&ended, end, address);

        if (at < count && ended.items[at].start <= address &&
            is_alive_at(&ended.items[at], time_ns))
            return &ended.items[at];
    }
    return NULL;
}

bool stackring_space_is_pass_due(const struct space *space, uint64_t *next_ns, uint64_t now_ns)
{
    const uint64_t pause_for_each_ns = 4000;

    if (space->live.count <= FEW_MAPPINGS)
        return true;
    if (now_ns < *next_ns)
        return false;
    *next_ns = now_ns + space->live.count * pause_for_each_ns;
    return true;
}

void stackring_space_note_lesson(struct space *space, struct mapping *mapping, bool has_found_rule)
{
    /* One compiler most likely makes all of a process's code. */
    int step = space->has_guessed_code ? ENOUGH_GUESSES / 2 : 1;

    mapping->guesses =
        (int8_t)(has_found_rule ? MAX(mapping->guesses - ENOUGH_GUESSES / 4, INT8_MIN)
                                : MIN(mapping->guesses + step, ENOUGH_GUESSES));
    space->has_guessed_code |= mapping->guesses == ENOUGH_GUESSES;
}

void stackring_mappings_free(struct processes *processes, mapping_vector *mappings)
{
    vector_for_each (mapping, mappings)
        stackring_file_release(processes, mapping->file);
    processes->bytes -= mappings->capacity * sizeof *mappings->items;
    vector_free(mappings);
}

void stackring_space_clear(struct processes *processes, struct space *space)
{
    for (struct mapping *first; (first = stackring_tree_after(&space->live, 0));) {
        stackring_file_release(processes, first->file);
        remove_live(processes, space, first);
    }
    stackring_mappings_free(processes, &space->past);
}
