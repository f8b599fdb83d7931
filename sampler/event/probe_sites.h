/* Reads a function's code for the places at which a uprobe sees what is wanted. */
#pragma once

#include "libring/elf/elf.h"

/*
 * Where each call of the function at `address` passes once, with the stack as it was at the entry.
 * A Go function first checks its stack, and starts over after it has grown that or been preempted.
 */
uint64_t stackring_entry_site(struct elf_file *file, uint64_t address);

/*
 * Where a probe sees each call and its first argument most cheaply. The kernel emulates a push or a
 * branch, but steps through other instructions, at the cost of a second and dearer trap.
 */
uint64_t stackring_cheap_site(struct elf_file *file, uint64_t address);

/* Where a function can end, through jumps to others too. */
struct exits {
    word_vector returns;
    word_vector jumps; /* that cannot be followed */
};

/* Appends them. False if there may be more: the code cannot be read, or memory has run out. */
bool stackring_find_exits(struct elf_file *file, uint64_t address, struct exits *exits);

/*
 * The calls by which sync.Mutex and sync.RWMutex put a goroutine to sleep, and what follows each.
 */
struct go_waits {
    struct {
        uint64_t call, end;
    } sites[8];
    size_t count;
};

struct go_waits stackring_go_waits(struct elf_file *file);

/* Where a function jumps to, if all that it does is to set some arguments first; else 0. */
uint64_t stackring_tail_callee(struct elf_file *file, uint64_t address);
