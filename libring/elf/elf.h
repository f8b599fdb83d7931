/*
 * Reads an ELF file through libelf. It is read, never mapped, so that a file which shrinks
 * meanwhile gives an error and not SIGBUS.
 */
#pragma once

#include "libring/base/error.h"
#include "libring/base/pclntab.h"
#include "libring/base/vector.h"

#include <stackring/format.h>

#include <gelf.h>

typedef VECTOR(struct stackring_segment) segment_vector;

struct elf_file {
    Elf *elf;
    int fd; /* the caller's */
    GElf_Ehdr header;
    VECTOR(GElf_Phdr) segments;
    segment_vector code; /* the executable ones, by address and without overlap */
};

/* What tells one build of a file from another. Sizes are 0 and text is empty where it has none. */
struct elf_identity {
    uint8_t gnu_build_id[64];
    size_t gnu_build_id_size;
    char go_build_id[256];
    uint8_t debug_link[272]; /* as the section holds it */
    size_t debug_link_size;
    uint32_t linux_version; /* of a vDSO */
};

/* `name` is for messages. Call stackring_elf_close() even if this fails. */
int stackring_elf_open(struct elf_file *file, int fd, const char *name,
                       struct stackring_error *error);
void stackring_elf_close(struct elf_file *file);

void stackring_elf_identify(const struct elf_file *file, struct elf_identity *identity);

/* A section's contents, uncompressed and owned by the file. NULL if it has none. */
Elf_Data *stackring_elf_section(const struct elf_file *file, const char *name, uint64_t *address);

/* Lists the executable sections by address; without section headers, the executable segments. */
bool stackring_elf_text(const struct elf_file *file, segment_vector *text);

/* The first program header of a type; the PT_LOAD whose file contents hold an address. */
const GElf_Phdr *stackring_elf_segment(const struct elf_file *file, uint32_t type);
const GElf_Phdr *stackring_elf_load_at(const struct elf_file *file, uint64_t address);

/* The bytes from an address to the end of its segment, at most `limit`, owned by the file. */
Elf_Data *stackring_elf_bytes(const struct elf_file *file, uint64_t address, uint64_t limit);

/* Copies the same. Returns how many bytes there were. */
size_t stackring_elf_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size);

/* go.c. The file owns the table's bytes. */
struct pclntab stackring_elf_pclntab(const struct elf_file *file);

/* A descriptor for a copy of this process's vDSO, which all of its architecture share. */
int stackring_elf_open_vdso(void);
