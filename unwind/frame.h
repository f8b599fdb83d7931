/* The state of a walk: the registers of the frame that it has reached, and its thread. */
#pragma once

#include "unwind/rule.h"

enum unwind_status {
    UNWIND_OK,
    UNWIND_ROOT,
    UNWIND_NO_RULE,
    UNWIND_UNSUPPORTED,
    UNWIND_READ_FAULT,
    UNWIND_NO_PROGRESS,
    UNWIND_SWITCHING,
    UNWIND_UNKNOWN_REGISTER, /* the rule needs a register that earlier steps did not recover */
    UNWIND_NO_EVALUATOR,     /* the rule needs a DWARF expression, and this is the kernel */
};

struct unwind_registers {
    uint64_t value[UNWIND_REGISTERS];
    uint64_t known; /* a bit for each */
};

/* What the kernel knows of the sampled thread. */
struct unwind_thread {
    uint64_t initial_sp;     /* the stack pointer with which the program started */
    uint64_t thread_pointer; /* 0 in the thread that ran exec */
    uint64_t signal_stack, signal_stack_size;
    uint64_t mmap_base;    /* where the kernel starts to place mappings; 0 if unknown */
    uint64_t address_mask; /* strips a pointer authentication code */
    uint64_t goroutine; /* that Go's runtime is working for; UNWIND_NO_GOROUTINE; or 0 if unknown */
};

enum {
    UNWIND_NO_GOROUTINE = 1
};

struct unwind_frame {
    struct unwind_registers registers;
    bool exact;              /* the pc is an interrupted instruction, not a return address */
    bool interrupted;        /* the registers were captured, not recovered across a call */
    bool guessed;            /* reached through a frame pointer */
    bool is_above_scheduler; /* a callee has had UNWIND_LEAVES_GOROUTINE */
};

struct unwind_state {
    struct unwind_frame frame;
    struct unwind_thread thread;
    struct unwind_registers before; /* scratch: too large for the BPF stack */
};
