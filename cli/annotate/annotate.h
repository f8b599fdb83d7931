/* The parts of stackring annotate. */
#pragma once

#include "cli/analysis.h"

#include <stackring/ranking.h>

/* A source file that has been asked for. It has no lines if it could not be read. */
struct source_file {
    struct source_file *next;
    char *path, *text;
    char **lines;
    size_t line_count;
};

struct annotation {
    struct analysis analysis;
    const char *function; /* as the user has typed it */
    bool shows_instructions;
    const char *folders[16]; /* in which to look for source files */
    size_t folder_count;
    struct source_file *files;
    size_t file_count, file_bytes;
    FILE *out;
};

/* files.c: the text of a line, or NULL. It says once of each file why it cannot be shown. */
const char *source_line(struct annotation *annotation, const char *path, uint32_t line);
void source_files_free(struct annotation *annotation);

/* listing.c: the columns that start each row. They are blank for weights of 0. */
#define WEIGHTS_HEADING "   self   total    weight"
void print_weights(FILE *out, const struct stackring_ranking *ranking, uint64_t self,
                   uint64_t total);

/* Prints untrusted text, with its tabs as spaces. */
void print_safely(FILE *out, const char *text);

/* Prints a ranking by STACKRING_RANK_SOURCE among the function's other lines. */
void print_source(struct annotation *annotation, const struct stackring_ranking *ranking);

/* instructions.c: the same by STACKRING_RANK_INSTRUCTIONS. Says what went wrong. */
bool print_instructions(struct annotation *annotation, const struct stackring_ranking *ranking);

struct instruction {
    uint64_t address;
    char text[120];
};

struct disassembly {
    struct instruction *instructions;
    size_t count;
};

/* objdump.c: `machine` is as ELF's e_machine. Says what went wrong. The caller frees the array. */
bool disassemble(const void *code, size_t size, uint64_t address, uint16_t machine,
                 struct disassembly *result);
