/* Files, lines and inlined calls, from DWARF through libdw. */
#pragma once

#include "libring/symbolize/search.h"

#include <elfutils/libdw.h>
#include <stdio.h>

enum {
    BYTES_PER_UNIT = 512 /* that libdw keeps */
};

/* Text is NULL where it is unknown. */
struct source_line {
    const char *function; /* as the linker would see it */
    const char *folder;   /* what `file` is relative to, if it is */
    const char *file;
    uint32_t line;
    uint32_t start_line; /* of the function */
};

/* The file's whole path, which may be put together in `buffer`; or NULL. */
static inline const char *source_path(const struct source_line *line, char buffer[PATH_MAX])
{
    if (!line->folder)
        return line->file;
    snprintf(buffer, PATH_MAX, "%s/%s", line->folder, line->file);
    return buffer;
}

/* Innermost first: each but the last was inlined into the next. */
struct source_lines {
    struct source_line items[STACKRING_MAX_LINES];
    size_t count;
    bool is_approximate;
    bool is_final; /* the debug data has been read, so no other file would give more */
};

/* A file whose debug sections are in memory. It holds no descriptor. */
struct debug_file {
    struct elf_file elf;
    Dwarf *dwarf;
    VECTOR(char *) copies; /* of sections, which libdw reads in their place */
};

struct debug_info;

/*
 * Takes over `file`, whatever the result. An address in it, plus `bias`, is the module's. Gives
 * -E2BIG past the budget, -ENOENT if a part is missing, and -EBADMSG if libdw cannot read it.
 */
int stackring_debug_open(struct search *search, struct found_file *file, uint64_t bias,
                         struct budget *budget, struct debug_info **info);

/* Fills in `lines` as far as it can, and returns as above. The text lasts as long as `info`. */
int stackring_debug_find(struct debug_info *info, struct search *search, uint64_t address,
                         struct budget *budget, struct source_lines *lines);

void stackring_debug_close(struct debug_info *info);

/* debug_file.c. libdw would end the process when it lacks memory; this gives -ENOMEM instead. */
int stackring_debug_guard(int (*work)(void *context), void *context);

/* Starts libdw on an ELF handle, for `file`. Gives -ENOMEM, or -EBADMSG. */
int stackring_debug_file_begin(struct debug_file *file, Elf *elf);

/* Reads one file's debug sections. On success `file` has its ELF handle, but not its descriptor. */
int stackring_debug_file_open(struct found_file *found, struct budget *budget,
                              struct debug_file *file);

/* The same without libdw, for a package: before 0.191 it finds no debug data in one. */
int stackring_debug_file_read(struct found_file *found, struct budget *budget,
                              struct debug_file *file);
void stackring_debug_file_close(struct debug_file *file);

/*
 * split.c: units whose entries are in a .dwo file. libdw would look for that by itself, but not in
 * a container or the user's folders, and would wait for ever on a FIFO in its place.
 */
struct split_unit {
    struct debug_file file;
    Dwarf_Die die;
    struct cursor addresses, ranges; /* from this unit's base */
    uint64_t base_address;
    bool is_gnu; /* the extension to DWARF 4 */
};

/* A .dwp file: the .dwo files of a whole module. It is looked for when the first is needed. */
struct package {
    struct debug_file file;
    bool is_tried;
    int failure; /* as of stackring_debug_open(), but never -ENOENT */
};

int stackring_split_open(struct search *search, struct debug_file *main, struct package *package,
                         Dwarf_Die *skeleton, struct budget *budget, struct split_unit *split);

/*
 * package.c: gives libdw a unit's parts of a package as if they were a .dwo file, and leaves its
 * range lists in `split`. Gives -ENOENT if the package lacks the unit.
 */
int stackring_package_open_unit(struct debug_file *package, uint64_t id, struct split_unit *split);

/* As dwarf_ranges(). */
ptrdiff_t stackring_split_ranges(const struct split_unit *split, Dwarf_Die *die, ptrdiff_t offset,
                                 Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end);
