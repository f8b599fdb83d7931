#include "libring/symbolize/search.h"
#include "base/remote.h"

#include "base/access.h"
#include "base/file.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#define SYSTEM_FOLDER "/usr/lib/debug"

enum verdict {
    RIGHT,
    OTHER_BUILD,
    USELESS,
};

struct bytes {
    const void *start;
    size_t size;
};

/* One file that is wanted. */
struct quest {
    struct search *search;
    struct found_file *file;
    enum verdict (*judge)(struct quest *quest);
    struct bytes build_id;
    const char *section; /* that it must have */
    bool (*is_right)(void *context, struct found_file *file);
    void *context;
    int root; /* where paths start: the process's root, or AT_FDCWD */
    bool
        is_for_process; /* it may have made up the path, and may not use us to read what it can't */
    bool is_a_copy;     /* that the user has supplied, so its time says nothing */
    bool is_a_guess;    /* so that it is not worth a warning if the file is another one */
};

static struct bytes attribute(const struct search *search, uint16_t type)
{
    struct bytes value;

    value.start = stackring_record_attribute(&search->module->record, type, &value.size);
    return value;
}

static const char *module_path(const struct search *search)
{
    return stackring_record_text(&search->module->record, STACKRING_ATTRIBUTE_PATH) ?: "";
}

static int folder_length(const char *path)
{
    return (int)(basename(path) - path);
}

static bool equal(struct bytes wanted, const void *bytes, size_t size)
{
    return wanted.size == size && memcmp(wanted.start, bytes, size) == 0;
}

void stackring_found_detach(struct found_file *file)
{
    elf_cntl(file->elf.elf, ELF_C_FDDONE);
    close_fd(&file->elf.fd);
}

void stackring_found_close(struct found_file *file)
{
    if (!file->elf.elf)
        return;
    stackring_elf_close(&file->elf);
    close_fd(&file->elf.fd);
}

static bool try_descriptor(struct quest *quest, int fd)
{
    struct found_file *file = quest->file;
    GElf_Shdr header;

    if (fd < 0)
        return false;
    stackring_elf_open(&file->elf, fd, quest->search->room, "", NULL);

    enum verdict verdict = file->elf.elf ? quest->judge(quest) : USELESS;

    quest->search->out_of_memory |= file->elf.budget.failure == -ENOMEM;
    if (verdict == RIGHT &&
        (!quest->section || stackring_elf_find_section(&file->elf, quest->section, &header)))
        return true;
    if (verdict == OTHER_BUILD && !quest->is_a_guess && !quest->search->refused[0])
        memcpy(quest->search->refused, file->path, sizeof file->path);
    stackring_elf_close(&file->elf);
    file->elf.budget.failure = 0;
    close_fd(&fd);
    return false;
}

static bool is_also_here(int handle, const char *path)
{
    int ours = stackring_find_file(AT_FDCWD, path, 0);
    struct stat there, here;
    bool is_same = stackring_file_status(handle, &there) == 0 &&
                   stackring_file_status(ours, &here) == 0 && is_same_file(&there, &here);

    close_fd(&ours);
    return is_same;
}

static int open_path(const struct quest *quest, const char *path)
{
    int handle = stackring_find_file(quest->root, path, 0);

    if (handle >= 0 && quest->is_for_process &&
        !stackring_user_may_read(quest->root, handle, quest->search->uid))
        close_fd(&handle);
    quest->file->is_inside = handle >= 0 && quest->root != AT_FDCWD && !is_also_here(handle, path);
    return stackring_open_found(handle);
}

__attribute__((format(printf, 2, 3))) static bool try_path(struct quest *quest, const char *format,
                                                           ...)
{
    char *path = quest->file->path;
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length < PATH_MAX && try_descriptor(quest, open_path(quest, path));
}

static bool try_build_id(struct quest *quest, const char *folder, const char *suffix)
{
    char hex[2 * MAX_BUILD_ID + 1];

    if (quest->build_id.size < 2 || quest->build_id.size > MAX_BUILD_ID)
        return false;
    stackring_text_hex(quest->build_id.start, quest->build_id.size, hex);
    return try_path(quest, "%s/.build-id/%.2s/%s%s", folder, hex, hex + 2, suffix);
}

static bool try_indexed(struct quest *quest, struct bytes key)
{
    const char *path;

    for (unsigned nth = 0;
         (path = stackring_folders_find(quest->search->places, key.start, key.size, nth)); nth++)
        if (try_path(quest, "%s", path))
            return true;
    return false;
}

/* The usual layout is tried first, as it needs no index. */
static bool try_folders(struct quest *quest, const char *suffix, struct bytes key, const char *name)
{
    bool found = false;

    quest->is_a_copy = true;
    vector_for_each (folder, &quest->search->places->folders)
        found = found || try_build_id(quest, *folder, suffix);
    found = found || try_indexed(quest, quest->build_id) || try_indexed(quest, key) ||
            try_indexed(quest, (struct bytes){name, strlen(name)});
    quest->is_a_copy = false;
    return found;
}

/*
 * Runs `try` on what the process could have read. Our root stands in for its own once that is out
 * of reach, but on a live stream only if its program is here, and so in no container.
 */
static bool try_as_process(struct quest *quest, bool (*try)(struct quest *quest, const char *path),
                           const char *path)
{
    const struct stackring_symbolizer_options *options = &quest->search->places->options;
    int root =
        options->open_root ? options->open_root(options->context, quest->search->process) : -1;

    if (root < 0 && options->open_root && !stackring_search_is_reachable(quest->search))
        return false;
    quest->root = root < 0 ? AT_FDCWD : root;
    quest->is_for_process = true;

    bool found = try(quest, path);

    close_fd(&root);
    quest->root = AT_FDCWD;
    quest->is_for_process = false;
    return found;
}

static bool try_exactly(struct quest *quest, const char *path)
{
    return try_path(quest, "%s", path);
}

static bool try_debuginfod(struct quest *quest, bool is_debug_file)
{
    quest->file->is_inside = false;
    snprintf(quest->file->path, PATH_MAX, "the file from debuginfod");
    return try_descriptor(quest, stackring_debuginfod_fetch(
                                     quest->search->places, module_path(quest->search),
                                     is_debug_file, quest->build_id.start, quest->build_id.size));
}

static enum verdict judge_by_build_id(struct quest *quest)
{
    struct elf_identity identity;

    stackring_elf_identify(&quest->file->elf, &identity);
    return equal(quest->build_id, identity.gnu_build_id, identity.gnu_build_id_size) ? RIGHT
                                                                                     : OTHER_BUILD;
}

static bool has_size_and_time(const struct stackring_module *module, const struct stat *status)
{
    return (uint64_t)status->st_size == module->size &&
           timespec_ns(status->st_mtim) == module->mtime_ns;
}

static bool is_same_without_build_id(struct quest *quest)
{
    const struct stackring_module *module = quest->search->module;
    const char *go = stackring_record_text(&module->record, STACKRING_ATTRIBUTE_GO_BUILD_ID);
    struct bytes sampled = attribute(quest->search, STACKRING_ATTRIBUTE_FILE_HASH);
    uint8_t hash[FILE_HASH_SIZE];
    struct elf_identity identity;
    struct stat status;
    int fd = quest->file->elf.fd;

    stackring_elf_identify(&quest->file->elf, &identity);
    if (go)
        return strcmp(go, identity.go_build_id) == 0;
    /* The hash leaves out the middle of the file. */
    return stackring_file_status(fd, &status) == 0 &&
           (quest->is_a_copy ? (uint64_t)status.st_size == module->size
                             : has_size_and_time(module, &status)) &&
           (sampled.size ? stackring_file_hash(fd, hash) && equal(sampled, hash, sizeof hash)
                         : !quest->is_a_copy);
}

static enum verdict judge_binary(struct quest *quest)
{
    if (quest->build_id.size ? judge_by_build_id(quest) != RIGHT : !is_same_without_build_id(quest))
        return OTHER_BUILD;
    /* Its debug file has the same build id, and no code. */
    return quest->file->elf.code.count ? RIGHT : USELESS;
}

static struct quest quest_for(struct search *search, struct found_file *file,
                              enum verdict (*judge)(struct quest *quest))
{
    file->elf = (struct elf_file){0};
    file->path[0] = '\0';
    file->is_inside = false;
    return (struct quest){search, file, judge, attribute(search, STACKRING_ATTRIBUTE_GNU_BUILD_ID),
                          .root = AT_FDCWD};
}

/* A handle for the module's path here, if that seems to hold the very file that was sampled. */
static int find_sampled_file(const struct search *search)
{
    int handle = stackring_find_file(AT_FDCWD, module_path(search), O_NOFOLLOW);
    struct stat status;

    if (handle >= 0 && !(stackring_file_status(handle, &status) == 0 &&
                         has_size_and_time(search->module, &status) &&
                         stackring_is_at(handle, module_path(search))))
        close_fd(&handle);
    return handle;
}

/* Whatever its mode: a server may have given up the right to read its own program. */
static bool try_own_path(struct quest *quest)
{
    bool is_vdso = quest->search->module->kind == STACKRING_MODULE_VDSO;

    quest->is_a_guess = is_vdso;

    int fd = is_vdso ? stackring_elf_open_vdso()
                     : stackring_open_found(find_sampled_file(quest->search));
    bool found = try_descriptor(quest, fd);

    quest->search->is_forbidden = fd == -EACCES;
    quest->is_a_guess = false;
    return found;
}

bool stackring_search_is_reachable(const struct search *search)
{
    int handle = find_sampled_file(search);
    bool is_here = handle >= 0;

    close_fd(&handle);
    return is_here || search->module->kind == STACKRING_MODULE_VDSO;
}

bool stackring_search_binary(struct search *search, struct found_file *file)
{
    const struct stackring_symbolizer_options *options = &search->places->options;
    struct quest quest = quest_for(search, file, judge_binary);
    const char *path = module_path(search);

    snprintf(file->path, PATH_MAX, "%s", path);
    return (options->open_module &&
            try_descriptor(&quest, options->open_module(options->context, search->module->id))) ||
           try_own_path(&quest) ||
           try_folders(&quest, "", attribute(search, STACKRING_ATTRIBUTE_FILE_HASH),
                       basename(path)) ||
           try_as_process(&quest, try_exactly, path) || try_debuginfod(&quest, false);
}

/* The name in .gnu_debuglink, or "". It may not lead out of the folders that gdb would try. */
static const char *linked_name(const struct search *search, uint32_t *crc)
{
    struct bytes link = attribute(search, STACKRING_ATTRIBUTE_DEBUG_LINK);
    struct cursor cursor = cursor_over(link.start, link.size);
    const char *name = cursor_string(&cursor);

    cursor_seek(&cursor, (cursor.at + 3) & ~3UL);
    *crc = (uint32_t)cursor_unsigned(&cursor, 4);
    return cursor.failed || strchr(name, '/') ? "" : name;
}

static enum verdict judge_debug(struct quest *quest)
{
    uint32_t crc;

    if (quest->build_id.size)
        return judge_by_build_id(quest);
    return *linked_name(quest->search, &crc) && stackring_file_has_crc(quest->file->elf.fd, crc)
               ? RIGHT
               : OTHER_BUILD;
}

static bool try_system_folder(struct quest *quest, const char *path)
{
    uint32_t crc;
    const char *name = linked_name(quest->search, &crc);

    return try_build_id(quest, SYSTEM_FOLDER, ".debug") ||
           (*name && !strstr(path, "/../") &&
            try_path(quest, SYSTEM_FOLDER "%.*s%s", folder_length(path), path, name));
}

static bool try_debug_paths(struct quest *quest, const char *path)
{
    uint32_t crc;
    const char *name = linked_name(quest->search, &crc);
    int length = folder_length(path);

    return (*name &&
            ((strcmp(name, path + length) != 0 && try_path(quest, "%.*s%s", length, path, name)) ||
             try_path(quest, "%.*s.debug/%s", length, path, name))) ||
           (quest->root != AT_FDCWD && try_system_folder(quest, path));
}

bool stackring_search_debug(struct search *search, const char *section, struct found_file *file)
{
    struct quest quest = quest_for(search, file, judge_debug);
    uint32_t crc;

    quest.section = section;
    return try_folders(&quest, ".debug", (struct bytes){0}, linked_name(search, &crc)) ||
           try_system_folder(&quest, module_path(search)) ||
           try_as_process(&quest, try_debug_paths, module_path(search)) ||
           try_debuginfod(&quest, true);
}

static bool try_alternate_paths(struct quest *quest, const char *path)
{
    return try_exactly(quest, path) || try_build_id(quest, SYSTEM_FOLDER, ".debug");
}

/* DWARF 5, section 7.3.6. */
bool stackring_read_debug_sup(struct elf_file *file, struct alternate_link *link)
{
    const Elf_Data *data = stackring_elf_section(file, ".debug_sup", NULL);
    struct cursor cursor = data ? cursor_over(data->d_buf, data->d_size) : cursor_over("", 0);

    cursor_take(&cursor, 2); /* the version */

    bool is_shared = cursor_byte(&cursor);

    *link = (struct alternate_link){cursor_string(&cursor), .is_standard = true};
    link->id_size = cursor_uleb(&cursor);
    link->id = cursor_take(&cursor, link->id_size);
    if (cursor.failed)
        link->path = NULL;
    return is_shared && !cursor.failed;
}

static enum verdict judge_by_checksum(struct quest *quest)
{
    struct alternate_link own;

    return stackring_read_debug_sup(&quest->file->elf, &own) &&
                   equal(quest->build_id, own.id, own.id_size)
               ? RIGHT
               : OTHER_BUILD;
}

bool stackring_search_alternate(struct search *search, struct found_file *owner,
                                const struct alternate_link *link, struct found_file *file)
{
    struct quest quest =
        quest_for(search, file, link->is_standard ? judge_by_checksum : judge_by_build_id);
    const char *path = link->path;
    char owner_path[PATH_MAX], whole[2 * PATH_MAX];

    /* A relative path starts where the file really is, and a .build-id folder holds only links. */
    if (owner->is_inside || !stackring_real_path(owner->path, owner_path))
        memcpy(owner_path, owner->path, sizeof owner_path);
    snprintf(whole, sizeof whole, "%.*s%s", *path == '/' ? 0 : folder_length(owner_path),
             owner_path, path);
    quest.build_id = (struct bytes){link->id, link->id_size};
    return try_folders(&quest, ".debug", (struct bytes){0},
                       link->is_standard ? basename(path) : "") ||
           (stackring_real_path(whole, owner_path) &&
            strncmp(owner_path, SYSTEM_FOLDER "/", strlen(SYSTEM_FOLDER "/")) == 0 &&
            try_exactly(&quest, owner_path)) ||
           try_build_id(&quest, SYSTEM_FOLDER, ".debug") ||
           try_as_process(&quest, try_alternate_paths, whole) || try_debuginfod(&quest, true);
}

static enum verdict judge_split(struct quest *quest)
{
    return quest->is_right(quest->context, quest->file) ? RIGHT : OTHER_BUILD;
}

static bool try_split_paths(struct quest *quest, const char *path)
{
    const char *binary = module_path(quest->search);

    return try_exactly(quest, path) ||
           try_path(quest, "%.*s%s", folder_length(binary), binary, basename(path));
}

bool stackring_search_split(struct search *search, const char *folder, const char *name,
                            bool (*is_right)(void *context, struct found_file *file), void *context,
                            struct found_file *file)
{
    struct quest quest = quest_for(search, file, judge_split);
    char path[PATH_MAX];

    quest.build_id = (struct bytes){0};
    quest.is_right = is_right;
    quest.context = context;
    snprintf(path, sizeof path, "%s/%s", *name == '/' ? "" : folder, name);
    return try_as_process(&quest, try_split_paths, path) ||
           try_folders(&quest, "", (struct bytes){0}, basename(name));
}

static enum verdict judge_package(struct quest *quest)
{
    return RIGHT;
}

bool stackring_search_package(struct search *search, struct found_file *file)
{
    struct quest quest = quest_for(search, file, judge_package);
    char path[PATH_MAX];

    quest.build_id = (struct bytes){0};
    quest.section = ".debug_cu_index";
    snprintf(path, sizeof path, "%s.dwp", module_path(search));
    return try_folders(&quest, "", (struct bytes){0}, basename(path)) ||
           try_as_process(&quest, try_exactly, path) ||
           (!strstr(path, "/../") && try_path(&quest, SYSTEM_FOLDER "%s", path));
}

void stackring_search_places_free(struct search_places *places)
{
    vector_for_each (folder, &places->folders)
        free(*folder);
    vector_free(&places->folders);
    vector_for_each (path, &places->files)
        free(*path);
    vector_free(&places->files);
    stackring_map_free(&places->index, NULL);
    stackring_debuginfod_close(places->debuginfod);
}
