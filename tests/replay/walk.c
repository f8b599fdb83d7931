/* A recording as the source of a walk. It stands in for all of the sampler but sampler/walk/. */
#include "sampler/module/elf_table.h"
#include "sampler/runtime/registry.h"
#include "tests/replay/recording.h"

#include <err.h>
#include <fcntl.h>
#include <unistd.h>

/* What has been read from a file. It is kept for the next recording. */
struct known_file {
    char *path;
    struct runtime_file *runtimes;
    uint64_t offset_to_address; /* within its code */
    uint32_t table;             /* 0 until a walk needs it */
};

static VECTOR(struct known_file) files;
static word_vector tables;

struct replay {
    struct walk_source source;
    struct recording *recording;
    struct host_walk *host;
    struct attached_runtime runtimes[SR_RUNTIMES];
    size_t runtime_count;
    struct sr_answer_set *answers;
    VECTOR(struct described {
        const char *language;
        struct description description;
    })
    functions; /* a function's number, from 1, is the module of its frames */
};

static void require(bool is_done)
{
    if (!is_done)
        err(EXIT_FAILURE, "cannot replay");
}

static int open_file(const char *path)
{
    return *path == '[' ? stackring_elf_open_vdso() : open(path, O_RDONLY | O_CLOEXEC);
}

static struct known_file *file_of(const struct recorded_mapping *mapping)
{
    vector_for_each (file, &files)
        if (strcmp(file->path, mapping->path) == 0)
            return file;

    struct known_file file = {strdup(mapping->path)};
    int fd = open_file(mapping->path);
    struct elf_file elf;

    if (stackring_elf_open(&elf, fd, MAX_ELF_ROOM, mapping->path, NULL) < 0 || !elf.code.count)
        errx(EXIT_FAILURE, "cannot read %s", mapping->path);
    file.offset_to_address = elf.code.items->address - elf.code.items->offset;
    require(stackring_plugins_detect(&elf, &file.runtimes) && vector_push(&files, file));
    stackring_elf_close(&elf);
    close(fd);
    return vector_last(&files);
}

static uint64_t bias_of(const struct recorded_mapping *mapping)
{
    return mapping->start - mapping->offset - file_of(mapping)->offset_to_address;
}

static uint32_t table_of(struct known_file *file)
{
    if (file->table)
        return file->table;

    struct compiled_file compiled = {0};
    struct stackring_error error;
    int fd = open_file(file->path);

    if (stackring_compile_file(fd, file->path, 0, MAX_ELF_ROOM, &compiled, &error) < 0)
        errx(EXIT_FAILURE, "%s", error.message);
    /* No table is at 0. */
    require(vector_push(&tables, 0));
    file->table = (uint32_t)tables.count;
    require(vector_append(&tables, compiled.table.words.items, compiled.table.words.count));
    vector_free(&compiled.table.words);
    close(fd);
    return file->table;
}

static bool is_copy(const struct recorded_mapping *mapping, const struct runtime_file *file)
{
    return stackring_runtime_is_copied(file, mapping->start - bias_of(mapping),
                                       mapping->end - mapping->start);
}

static bool is_claimed(const struct recorded_mapping *mapping,
                       const struct attached_runtime *runtime)
{
    const struct runtime *plugin = runtime->file->runtime;

    if (*mapping->path)
        return file_of(mapping)->runtimes == runtime->file && is_copy(mapping, runtime->file);
    return plugin->treat_code && plugin->treat_code(runtime, false) >= CODE_MINE;
}

static union sr_mapping find_mapping(struct walk_source *source, uint64_t address)
{
    struct replay *replay = (struct replay *)source;
    const struct recording *recording = replay->recording;

    vector_for_each (mapping, &recording->mappings) {
        if (address < mapping->start || address >= mapping->end)
            continue;

        union sr_mapping found = {{mapping->start, mapping->end, .state = SR_MAPPING_RUNTIME}};

        if (*mapping->path) {
            found.bias = bias_of(mapping);
            found.module = (uint16_t)(mapping - recording->mappings.items + 1);
        }
        for (; found.runtime < replay->runtime_count; found.runtime++)
            if (is_claimed(mapping, &replay->runtimes[found.runtime]))
                return found;
        if (!*mapping->path) {
            found.state = SR_MAPPING_LEARNT;
            return found;
        }
        found.state = SR_MAPPING_TABLE;
        found.table = table_of(file_of(mapping));
        /* The tables may have moved. */
        replay->host->env.words = tables.items;
        replay->host->env.word_count = tables.count;
        return found;
    }
    return (union sr_mapping){.state = SR_MAPPING_STOP, .reason = STACKRING_END_UNMAPPED};
}

/* The sampler answers these two from the live process. A recording has no native code. */
static int judge_sentinel(struct walk_source *source, struct host_walk *host)
{
    return STACKRING_END_BAD_RETURN_ADDRESS;
}

static bool step_in_jit_code(struct walk_source *source, struct host_walk *host, uint64_t address)
{
    return false;
}

static int hand_over(struct walk_source *source, struct host_walk *host)
{
    return stackring_walk_code(host);
}

static const struct attached_runtime *runtime_by_root(const struct replay *replay, uint64_t root)
{
    for (size_t i = 0; i < replay->runtime_count; i++)
        if (replay->runtimes[i].shared.root == root)
            return &replay->runtimes[i];
    return NULL;
}

static uint64_t describe(struct walk_source *source, const struct sr_function *function)
{
    struct replay *replay = (struct replay *)source;
    const struct attached_runtime *runtime = runtime_by_root(replay, function->root);
    struct described described = {0};

    described.language = function->kind == runtime->shared.kind
                             ? runtime->file->runtime->language
                             : stackring_frame_kind_name((uint8_t)function->kind);
    if (replay->functions.count == UINT16_MAX ||
        !runtime->file->runtime->describe(runtime, function, source->memory,
                                          &described.description)) {
        stackring_description_free(&described.description);
        return sr_function_range(function->kind, 0, 0, 1);
    }
    require(!described.description.is_out_of_memory && vector_push(&replay->functions, described));

    uint64_t range = sr_function_range(function->kind, replay->functions.count, 0, 1ULL << 32);

    if (function->key)
        replay->answers[sr_answer_index(function->key)].ways[0] =
            (struct sr_answer){function->key ^ range, range};
    return range;
}

static void attach_runtimes(struct replay *replay)
{
    const struct attaching attaching = {&(struct stackring_sampler_options){0},
                                        replay->recording->thread.thread.thread_pointer};

    vector_for_each (mapping, &replay->recording->mappings) {
        for (struct runtime_file *file = *mapping->path ? file_of(mapping)->runtimes : NULL;
             file && replay->runtime_count < SR_RUNTIMES; file = file->next) {
            struct attached_runtime runtime = stackring_runtime_at(file, bias_of(mapping));

            if (file->unknown[0] || is_copy(mapping, file) ||
                runtime_by_root(replay, runtime.shared.root) ||
                (file->runtime->attach &&
                 file->runtime->attach(&runtime, &attaching, replay->source.memory) ==
                     ATTACH_REFUSED))
                free(runtime.own);
            else
                replay->runtimes[replay->runtime_count++] = runtime;
        }
    }
}

/* See "line_table" in SPEC.md. */
static void print_managed(const struct described *function, uint64_t offset, FILE *out)
{
    const struct description *description = &function->description;
    const struct stackring_row *row = description->rows.items, *end = row + description->rows.count;

    while (row < end && row->last < offset)
        row++;
    row = row < end ? row : description->rows.items;

    bool counts_up =
        (description->flags & STACKRING_LINE_TABLE_CONSECUTIVE) && row != description->rows.items;

    for (uint32_t number = row->scope; number;) {
        const struct stackring_scope *scope = interned_bytes(&description->scopes, number - 1);

        fprintf(out, "\t%s|%s|%s|%u", function->language,
                description_text(description, scope->function ?: description->name),
                description_text(description, scope->file),
                scope->line + (counts_up ? (uint32_t)offset - row[-1].last - 1 : 0));
        number = scope->caller;
    }
}

static void print_stack(const struct replay *replay, uint8_t end, FILE *out)
{
    const struct sr_walk *walk = &replay->host->walk;

    fputs(stackring_end_name(end), out);
    for (size_t i = 0; i < walk->words; i += walk->frames[i] & STACKRING_FRAME_WIDE ? 2 : 1) {
        uint64_t word = walk->frames[i];
        uint16_t module = (uint16_t)(word >> STACKRING_BIT_MODULE);

        if (!module)
            fprintf(out, "\t%s|||0", stackring_frame_kind_name(word >> STACKRING_BIT_KIND));
        else if (word >> STACKRING_BIT_KIND == STACKRING_FRAME_NATIVE)
            fprintf(out, "\tnative||%s|0", replay->recording->mappings.items[module - 1].path);
        else
            print_managed(&replay->functions.items[module - 1], word & STACKRING_FRAME_ADDRESS_MASK,
                          out);
    }
    fputc('\n', out);
}

void recording_walk(struct recording *recording, bool hides_native, FILE *out)
{
    struct sr_config config = {.hides_native = hides_native};
    struct replay replay = {{&recording->memory, &recording->memory, tables.items, tables.count, 1,
                             find_mapping, judge_sentinel, step_in_jit_code, describe, hand_over},
                            recording,
                            .answers =
                                calloc(SR_ANSWER_SETS + SR_SHORTCUT_SETS, sizeof *replay.answers)};

    sr_set_depth(&config, 2048);
    require(replay.answers && (replay.host = stackring_walk_new(&config, replay.answers)));
    attach_runtimes(&replay);
    stackring_walk_start(replay.host, &replay.source, &recording->thread);
    for (size_t i = 0; i < replay.runtime_count; i++) {
        const struct attached_runtime *runtime = &replay.runtimes[i];

        stackring_walk_add_runtime(replay.host, &runtime->shared, runtime->layout,
                                   plugin_of(&runtime->shared)->host_walker);
    }
    for (size_t i = 0; i < replay.runtime_count; i++) {
        if (replay.runtimes[i].shared.flags & SR_RUNTIME_HAS_LOCKS)
            stackring_walk_job(replay.host, i, SR_JOB_LOCK);
        if (replay.runtimes[i].shared.flags & SR_RUNTIME_HAS_LIST)
            stackring_walk_job(replay.host, i, SR_JOB_LIST);
    }
    print_stack(&replay, stackring_walk_frames(replay.host, 0), out);
    vector_for_each (function, &replay.functions)
        stackring_description_free(&function->description);
    for (size_t i = 0; i < replay.runtime_count; i++)
        free(replay.runtimes[i].own);
    vector_free(&replay.functions);
    free(replay.answers);
    free(replay.host);
}
