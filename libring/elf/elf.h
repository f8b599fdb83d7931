/*
 * Reads an ELF file through libelf. It is read, never mapped, so that a file which shrinks
 * meanwhile gives an error and not SIGBUS. All that is read stays in memory until it is closed, and
 * comes out of its budget. Past that, it seems to have nothing more: check `budget.failure`.
 */
#pragma once

#include "base/budget.h"
#include "base/error.h"
#include "base/map.h"
#include "base/pclntab.h"
#include "base/ranges.h"
#include "base/vector.h"

#include <stackring/format.h>

#include <gelf.h>

enum {
    MAX_BUILD_ID = 64,
    FILE_HASH_SIZE = 16,
    LEAST_ELF_ROOM = 1 << 20, /* enough for the headers and the identity of any real file */
    MAX_ELF_ROOM = 1 << 30,
};

#define NO_ANSWER "the mount that holds %s does not answer; check its server"
#define OTHER_ARCHITECTURE "%s is for another architecture; stackring walks x86-64 and arm64"

typedef VECTOR(struct stackring_segment) segment_vector;

struct elf_file {
    Elf *elf;
    int fd;         /* the caller's */
    bool is_remote; /* see remote.h. If it stalls, the budget's failure is -ETIMEDOUT. */
    char *copy;     /* of a remote one, as far as it has been read */
    uint64_t size;
    struct budget budget;
    struct map contents;    /* of the sections that have been read, by index */
    VECTOR(void *) buffers; /* that stand in for libelf's own */
    const Elf_Data *section_names;
    GElf_Ehdr header;
    VECTOR(GElf_Phdr) segments;
    segment_vector code; /* the executable ones, by address and without overlap */
};

/* libelf does not tell a lack of memory from damage, but malloc() does. */
#define FROM_LIBELF(file, call)                                                                    \
    ({                                                                                             \
        errno = 0;                                                                                 \
        __auto_type result_ = (call);                                                              \
        budget_check(&(file)->budget, result_ || errno != ENOMEM);                                 \
        result_;                                                                                   \
    })

/* What tells one build of a file from another. Sizes are 0 and text is empty where it has none. */
struct elf_identity {
    uint8_t gnu_build_id[MAX_BUILD_ID];
    size_t gnu_build_id_size;
    char go_build_id[256];
    uint8_t debug_link[272]; /* as the section holds it */
    size_t debug_link_size;
    uint32_t linux_version; /* of a vDSO */
};

/*
 * `room` is its budget, and `name` is for messages. Call stackring_elf_close() even if this fails.
 * A file without segments, as debug files may be, gives -ENOEXEC, but `elf` is open all the same.
 */
int stackring_elf_open(struct elf_file *file, int fd, size_t room, const char *name,
                       struct stackring_error *error);
void stackring_elf_close(struct elf_file *file);

/* Frees the sections early. Only stackring_elf_read() works afterwards. */
void stackring_elf_release(struct elf_file *file);

/* identity.c */
void stackring_elf_identify(struct elf_file *file, struct elf_identity *identity);

/* The first section of a name that has contents in the file, or NULL. Reads none of them. */
Elf_Scn *stackring_elf_find_section(const struct elf_file *file, const char *name,
                                    GElf_Shdr *header);

/* The name of a section; "" if it has none. */
const char *stackring_elf_section_name(const struct elf_file *file, const GElf_Shdr *header);

/* A section's contents, uncompressed and owned by the file. NULL if it has none. */
Elf_Data *stackring_elf_section(struct elf_file *file, const char *name, uint64_t *address);
Elf_Data *stackring_elf_contents(struct elf_file *file, Elf_Scn *section);

/* compressed.c: leaves libelf with the section's plain contents. False if it cannot. */
bool stackring_elf_decompress(struct elf_file *file, Elf_Scn *section, GElf_Shdr *header);

/* The size of those; or 0 if the section is not compressed. */
uint64_t stackring_elf_plain_size(struct elf_file *file, const GElf_Shdr *header);

/* Makes libelf, and so libdw, see these bytes as a section's. They must last as long as the file.
 */
bool stackring_elf_substitute(Elf_Scn *section, void *bytes, size_t size);

/* As stackring_elf_contents(), for any part of the file. Each call takes room anew. */
Elf_Data *stackring_elf_chunk(struct elf_file *file, uint64_t offset, uint64_t size, Elf_Type type);

/* Lists the executable sections by address; without section headers, the executable segments. */
bool stackring_elf_text(const struct elf_file *file, segment_vector *text);

/* The first program header of a type; the PT_LOAD whose file contents hold an address. */
const GElf_Phdr *stackring_elf_segment(const struct elf_file *file, uint32_t type);
const GElf_Phdr *stackring_elf_load_at(const struct elf_file *file, uint64_t address);

/* The bytes from an address to the end of its segment, at most `limit`, owned by the file. */
Elf_Data *stackring_elf_bytes(struct elf_file *file, uint64_t address, uint64_t limit);

/* Copy the same, or from an offset in the file. They return how many bytes there were. */
size_t stackring_elf_read(struct elf_file *file, uint64_t address, void *buffer, size_t size);
size_t stackring_elf_read_at(struct elf_file *file, uint64_t offset, void *buffer, size_t size);

/* symbols.c. Either is NULL if it cannot be read, as it is for a NULL section. */
struct elf_symbols {
    Elf_Data *entries, *names;
};

struct elf_symbols stackring_elf_symbol_table(struct elf_file *file, Elf_Scn *section);

/* NULL unless a whole string is there. `strings` may be NULL. */
const char *stackring_elf_string(struct elf_file *file, const Elf_Data *strings, uint64_t offset);

typedef void symbol_visitor(void *context, const char *name, const GElf_Sym *symbol);

/* Visit what .dynsym and .symtab define: all of it, or the functions. */
void stackring_elf_symbols(struct elf_file *file, symbol_visitor *visit, void *context);
void stackring_elf_functions(struct elf_file *file, symbol_visitor *visit, void *context);

/* The first of those functions that holds an address. Its size is 0 if none does. */
struct range stackring_elf_function_at(struct elf_file *file, uint64_t address);

/* A symbol that the file exports; or that it defines, if it is a static program. */
bool stackring_elf_symbol(struct elf_file *file, const char *name, GElf_Sym *symbol);

bool stackring_elf_imports(struct elf_file *file, const char *name);

/* exports.c: false if that is sure to find nothing. It is much cheaper. */
bool stackring_elf_may_export(struct elf_file *file, const char *name);

/* go.c. The file owns the table's bytes. */
struct pclntab stackring_elf_pclntab(struct elf_file *file);

/* The pointers at the start of the runtime's moduledata; zeros if it cannot be found. */
enum {
    GO_MODULE_WORDS = 48
};
void stackring_elf_go_module(struct elf_file *file, const struct pclntab *table,
                             uint64_t words[GO_MODULE_WORDS]);

/* hash.c: OpenTelemetry's process.executable.build_id.htlhash. */
bool stackring_file_hash(int fd, uint8_t hash[FILE_HASH_SIZE]);

/* The checksum that .gnu_debuglink holds. A file of over 2 GiB has none. */
bool stackring_file_has_crc(int fd, uint32_t wanted);

/* minidebug.c: a descriptor for the ELF file that .gnu_debugdata holds compressed, or -1. */
int stackring_elf_open_minidebug(struct elf_file *file);

/* vdso.c: a descriptor for a copy of this process's vDSO, which all of its architecture share. */
int stackring_elf_open_vdso(void);
