/* Language runtimes. Each has one file here, and its other half in bpf/runtime/. */
#pragma once

#include "bpf/shared.h"
#include "libring/elf/elf.h"
#include "sampler/runtime/memory.h"

struct stackring_sampler;
struct process;
struct mapping;

/* A runtime as its file has it: addresses are the module's. */
struct runtime_file {
    const struct runtime *runtime;
    struct sr_runtime plan;
    char unknown[64]; /* the version, if it is one that cannot be walked */
};

struct process_runtime {
    struct module *module; /* held; NULL if it has none */
    struct sr_runtime shared;
};

struct runtime {
    const char *name;
    uint8_t kind;        /* of its frames */
    const char *library; /* how the name of its shared library starts */

    /* False if the file is not this runtime. */
    bool (*recognize)(const struct elf_file *file, struct runtime_file *found);
    /* Changes how a walk treats code that no file holds. May be NULL. */
    void (*describe_code)(const struct stackring_sampler *sampler, const struct process *process,
                          const struct mapping *mapping, union sr_mapping *described);
    /* Returns what stackring_place_define() does, or 0 if the place cannot be named. */
    uint64_t (*name_place)(struct stackring_sampler *sampler, const struct sr_runtime *runtime,
                           const struct sr_place *place, struct memory *memory);
};

extern const struct runtime stackring_runtime_php, stackring_runtime_python;

/* runtime.c */
const struct runtime *stackring_runtime_of_kind(uint64_t kind);

/* Takes note of the runtime that a new module's file holds, if any. */
void stackring_runtime_recognize(struct stackring_sampler *sampler, struct module *module,
                                 const struct elf_file *file);

/* Looks for a runtime in a process that has none yet. */
void stackring_runtime_attach(struct stackring_sampler *sampler, struct process *process);

/* loops.c: lists a function's code, with the parts that the compiler has moved elsewhere. */
void stackring_find_loops(const struct elf_file *file, const GElf_Sym *function,
                          struct sr_range loops[SR_LOOPS]);

/* python_lines.c: the line of the instruction at an offset; 0 if it has none. */
uint32_t stackring_python_line(unsigned minor, const void *table, size_t size, int64_t first_line,
                               int64_t offset);
