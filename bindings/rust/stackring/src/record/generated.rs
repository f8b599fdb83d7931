// Code generated from the C headers by scripts/generate. DO NOT EDIT.

codes! {
    /// How the walk of a stack ended.
    End(u8) {
        /// It reached a real root, such as a program's or a thread's entry.
        COMPLETE = STACKRING_END_COMPLETE,
        /// There are more than `max_depth` user frames; these are the innermost.
        DEPTH_LIMIT = STACKRING_END_DEPTH_LIMIT,
        /// The kernel ran out of tail calls.
        TAIL_CALL_LIMIT = STACKRING_END_TAIL_CALL_LIMIT,
        /// Nothing describes the last frame's code.
        NO_UNWIND_INFO = STACKRING_END_NO_UNWIND_INFO,
        /// Its unwind data is damaged, or needs a register that has been lost.
        UNSUPPORTED_RULE = STACKRING_END_UNSUPPORTED_RULE,
        /// The stack could not be read there.
        READ_FAULT = STACKRING_END_READ_FAULT,
        /// The rule leads to a caller below its callee.
        NO_PROGRESS = STACKRING_END_NO_PROGRESS,
        /// The next address is not in executable memory.
        UNMAPPED = STACKRING_END_UNMAPPED,
        /// A deferred sample needs more of the stack than was copied.
        SNAPSHOT_LIMIT = STACKRING_END_SNAPSHOT_LIMIT,
        /// The last frame's unwind table does not fit the budget.
        TABLE_BUDGET = STACKRING_END_TABLE_BUDGET,
        /// The last frame's file could not be opened, or is not the one that was mapped.
        MODULE_UNAVAILABLE = STACKRING_END_MODULE_UNAVAILABLE,
        /// A language runtime had not been recognized yet.
        RUNTIME_NOT_READY = STACKRING_END_RUNTIME_NOT_READY,
        /// It is not known what was mapped at the next address.
        MAPPINGS_LOST = STACKRING_END_MAPPINGS_LOST,
        /// The table was still being built, and too many samples were waiting.
        TABLE_NOT_READY = STACKRING_END_TABLE_NOT_READY,
        /// A 32-bit process: kernel frames only.
        UNSUPPORTED_ABI = STACKRING_END_UNSUPPORTED_ABI,
        /// The user frames are whole, but the outer kernel frames may be missing.
        KERNEL_DEPTH_LIMIT = STACKRING_END_KERNEL_DEPTH_LIMIT,
        /// The next return address is one that no call leaves.
        BAD_RETURN_ADDRESS = STACKRING_END_BAD_RETURN_ADDRESS,
        /// What a language runtime links to as a frame is not one.
        BAD_RUNTIME_FRAME = STACKRING_END_BAD_RUNTIME_FRAME,
        /// The thread was half way to another stack, or to an exception's handler.
        STACK_SWITCH = STACKRING_END_STACK_SWITCH,
    }
}

codes! {
    /// What sort of code a frame is in.
    FrameKind(u8) {
        /// The kernel's.
        KERNEL = STACKRING_FRAME_KERNEL,
        /// A program's or a library's.
        NATIVE = STACKRING_FRAME_NATIVE,
        /// Code that no ELF file holds. Without a module, the address is absolute.
        JIT = STACKRING_FRAME_JIT,
        /// A PHP function.
        PHP = STACKRING_FRAME_PHP,
        /// A Python function.
        PYTHON = STACKRING_FRAME_PYTHON,
        /// A Java method.
        JAVA = STACKRING_FRAME_JAVA,
        /// No code, but what its caller works on, such as the class of an allocation.
        SYNTHETIC = STACKRING_FRAME_SYNTHETIC,
        /// A function of any other language, which its module names.
        MANAGED = STACKRING_FRAME_MANAGED,
    }
}

codes! {
    /// Why a sample was lost. These index the attribute that has an event's losses.
    Loss(u32) {
        /// The reader was too slow.
        RING_FULL = STACKRING_LOSS_RING_FULL,
        /// The sample would not fit even an empty ring.
        TOO_LARGE = STACKRING_LOSS_TOO_LARGE,
        /// Another writer held the ring's lock, or took the last room.
        RING_BUSY = STACKRING_LOSS_RING_BUSY,
        /// The sampler was too slow to finish a deferred sample.
        BACKLOG = STACKRING_LOSS_BACKLOG,
        /// Too many walks were under way at once on one CPU, or too many threads are followed.
        NO_SLOT = STACKRING_LOSS_NO_SLOT,
        /// The kernel ran no program at this tick, as the CPU was in a call on a BPF map.
        SKIPPED = STACKRING_LOSS_SKIPPED,
        /// A probe was hit in the middle of a sample. The hit may not have been a target's.
        NESTED = STACKRING_LOSS_NESTED,
        /// There are too many processes to tell which target this one descends from.
        UNFOLLOWED = STACKRING_LOSS_UNFOLLOWED,
    }
}

codes! {
    /// What a module is, and so what its frames' addresses count from.
    ModuleKind(u8) {
        /// An ELF file; addresses are as in its symbol table.
        FILE = STACKRING_MODULE_FILE,
        /// The vDSO; addresses are as for a file.
        VDSO = STACKRING_MODULE_VDSO,
        /// The kernel; addresses count from `_stext`.
        KERNEL = STACKRING_MODULE_KERNEL,
        /// A kernel module; addresses count from its own in `/proc/modules`.
        KERNEL_MODULE = STACKRING_MODULE_KERNEL_MODULE,
        /// One function of a BPF program; addresses count from its start.
        BPF = STACKRING_MODULE_BPF,
        /// A language runtime's functions; an address only numbers a function and a line.
        RUNTIME = STACKRING_MODULE_RUNTIME,
    }
}

codes! {
    /// What a target selects threads by.
    TargetKind(u32) {
        /// A process.
        PID = STACKRING_TARGET_PID,
        /// A cgroup, with all below it.
        CGROUP = STACKRING_TARGET_CGROUP,
        /// Everything on the machine.
        ALL = STACKRING_TARGET_ALL,
        /// The cgroups whose paths match a pattern, with all below them.
        CGROUP_PATTERN = STACKRING_TARGET_CGROUP_PATTERN,
        /// The systemd units whose names match a pattern.
        UNIT = STACKRING_TARGET_UNIT,
        /// The processes whose executables match a pattern.
        EXECUTABLE = STACKRING_TARGET_EXECUTABLE,
    }
}

codes! {
    /// The unit of an event's weights.
    Unit(u16) {
        /// Occurrences.
        COUNT = STACKRING_UNIT_COUNT,
        /// Time.
        NANOSECONDS = STACKRING_UNIT_NANOSECONDS,
        /// Memory.
        BYTES = STACKRING_UNIT_BYTES,
    }
}

codes! {
    /// What a warning is about.
    WarningCode(u16) {
        /// A mapped file could not be opened or read.
        MODULE_UNAVAILABLE = STACKRING_WARNING_MODULE_UNAVAILABLE,
        /// A module's unwind table does not fit.
        TABLE_BUDGET = STACKRING_WARNING_TABLE_BUDGET,
        /// Part of a module's unwind data is unusable.
        DAMAGED_UNWIND_INFO = STACKRING_WARNING_DAMAGED_UNWIND_INFO,
        /// Changes of mappings went unrecorded; sent once.
        MAPPINGS_LOST = STACKRING_WARNING_MAPPINGS_LOST,
        /// The kernel hides its addresses, so its frames have no names.
        KERNEL_HIDDEN = STACKRING_WARNING_KERNEL_HIDDEN,
        /// There are more processes than the sampler was sized for.
        PROCESS_LIMIT = STACKRING_WARNING_PROCESS_LIMIT,
        /// The tail calls allowed do not reach `max_depth`.
        DEPTH_UNREACHABLE = STACKRING_WARNING_DEPTH_UNREACHABLE,
        /// A CPU came online and is not sampled.
        CPU_UNAVAILABLE = STACKRING_WARNING_CPU_UNAVAILABLE,
        /// An allocation failed in the sampler; any sample that it cost is counted.
        OUT_OF_MEMORY = STACKRING_WARNING_OUT_OF_MEMORY,
        /// The server is ending this stream, whose reader fell too far behind.
        DETACHED = STACKRING_WARNING_DETACHED,
        /// An event could not be attached to a new target.
        EVENT_UNAVAILABLE = STACKRING_WARNING_EVENT_UNAVAILABLE,
        /// A language runtime is of a version that cannot be walked.
        RUNTIME_UNKNOWN = STACKRING_WARNING_RUNTIME_UNKNOWN,
        /// An event has missed hits or been throttled, at a cost to targets that is not known.
        HITS_MISSED = STACKRING_WARNING_HITS_MISSED,
        /// A reader is at its memory cap, and drops names or definitions.
        DEFINITIONS_DROPPED = STACKRING_WARNING_DEFINITIONS_DROPPED,
        /// A reader may not open a module's file, so its frames have no lines.
        FILE_FORBIDDEN = STACKRING_WARNING_FILE_FORBIDDEN,
        /// What a process says of itself, or of its threads' traces, cannot be read or used.
        CONTEXT_UNAVAILABLE = STACKRING_WARNING_CONTEXT_UNAVAILABLE,
    }
}
