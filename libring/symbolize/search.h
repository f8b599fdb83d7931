/* Finds a module's binary and debug files. A path proves nothing: each candidate is verified. */
#pragma once

#include "base/map.h"
#include "libring/elf/elf.h"

#include <stackring/symbolizer.h>

#include <limits.h>

struct debuginfod;

/* Where to look. Lasts as long as its symbolizer. */
struct search_places {
    struct stackring_symbolizer_options options; /* its `folders` are not to be used */
    VECTOR(char *) folders;
    bool is_indexed;
    VECTOR(char *) files; /* all that are in the folders, */
    struct map index;     /* and by a hash of their build id or name, their position + 1 */
    struct debuginfod *debuginfod;
    bool lacks_client; /* the user has named servers, but libdebuginfod cannot be loaded */
};

struct found_file {
    struct elf_file elf; /* owns its descriptor */
    char path[PATH_MAX]; /* as its process, or else this one, would open it */
    bool is_inside;      /* only the process's own root leads to it */
};

/* One search for one module's files. Start it with the first five. */
struct search {
    struct search_places *places;
    const struct stackring_module *module;
    uint64_t process; /* one that has it mapped */
    uint32_t uid;
    size_t room; /* for what is read of each file */
    bool out_of_memory;
    bool is_forbidden;      /* this process may not open the module's own path */
    char refused[PATH_MAX]; /* the first file that had the right name, and was another build */
};

/* Each leaves `file` closed if it returns false. */
bool stackring_search_binary(struct search *search, struct found_file *file);

/* A debug file that has `section`. */
bool stackring_search_debug(struct search *search, const char *section, struct found_file *file);

/* How a debug file names the one that holds what it shares with others. */
struct alternate_link {
    const char *path;
    const void *id; /* that file's build id; or, in DWARF 5's standard form, a checksum */
    size_t id_size;
    bool is_standard;
};

/* Reads DWARF 5's link, or leaves `path` NULL. Returns whether the file is itself the shared one.
 */
bool stackring_read_debug_sup(struct elf_file *file, struct alternate_link *link);

bool stackring_search_alternate(struct search *search, struct found_file *owner,
                                const struct alternate_link *link, struct found_file *file);

/* The module's .dwp file. Each unit that is taken from it has an id to go by. */
bool stackring_search_package(struct search *search, struct found_file *file);

/* A unit's .dwo file. `is_right` may keep what it reads; it is not called again once it is true. */
bool stackring_search_split(struct search *search, const char *folder, const char *name,
                            bool (*is_right)(void *context, struct found_file *file), void *context,
                            struct found_file *file);

/* Whether the module's path leads to it from here, and so may later. */
bool stackring_search_is_reachable(const struct search *search);

/* Lets go of the descriptor. What has been read so far stays. */
void stackring_found_detach(struct found_file *file);
void stackring_found_close(struct found_file *file);

void stackring_search_places_free(struct search_places *places);

/* folders.c: the paths in the user's folders that may have this build id, name or file hash. */
const char *stackring_folders_find(struct search_places *places, const void *key, size_t size,
                                   unsigned nth);

/* debuginfod.c: a descriptor, or below 0 if there is none or the user has named no server. */
int stackring_debuginfod_fetch(struct search_places *places, const char *module, bool is_debug_file,
                               const void *build_id, size_t size);
void stackring_debuginfod_close(struct debuginfod *debuginfod);
