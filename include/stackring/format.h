/* The stream's wire layout, shared with the BPF programs. SPEC.md is the reference. */
#ifndef STACKRING_FORMAT_H
#define STACKRING_FORMAT_H

#include <stdint.h>

#define STACKRING_FORMAT_VERSION 1

/* The first eight bytes of a capture. */
#define STACKRING_CAPTURE_MAGIC "\x89STKRNG\n"

enum stackring_framing {
    STACKRING_FRAMING_SIZE = 8,        /* `length` and `check` */
    STACKRING_ALIGNMENT = 8,           /* of every record, head and attribute */
    STACKRING_MAX_RECORD = 1 << 20,    /* bytes, framing included */
    STACKRING_MAX_DEPTH = 16384,       /* user frames in a sample */
    STACKRING_MAX_LINES = 256,         /* a frame's function and the calls inlined into it */
    STACKRING_MAX_LABELS = 32,         /* of a target */
    STACKRING_MAX_LABEL_BYTES = 2048,  /* of a target's labels, each with a terminator */
    STACKRING_CHECK_SEED = 0x53524e47, /* starts the sum in a capture's `check` */
};

#define STACKRING_LENGTH_BUSY 0x80000000u
#define STACKRING_LENGTH_DISCARD 0x40000000u

enum stackring_record_type {
    STACKRING_RECORD_HEADER = 1,
    STACKRING_RECORD_EVENT = 2,
    STACKRING_RECORD_TARGET = 3,
    STACKRING_RECORD_PROCESS = 4,
    STACKRING_RECORD_CGROUP = 5,
    STACKRING_RECORD_MODULE = 6,
    STACKRING_RECORD_SYMBOL = 7,
    STACKRING_RECORD_WARNING = 8,
    STACKRING_RECORD_SAMPLE = 9,
    STACKRING_RECORD_COMPLETION = 10,
    STACKRING_RECORD_COUNTS = 11,
    STACKRING_RECORD_WATERMARK = 12,
    STACKRING_RECORD_RETIREMENT = 13,
    STACKRING_RECORD_FINISH = 14,
    STACKRING_RECORD_STRING = 15,
    STACKRING_RECORD_SOURCE = 16,
    STACKRING_RECORD_RELEASE = 17,
    STACKRING_RECORD_LINE_TABLE = 18,
    STACKRING_RECORD_EXIT = 19,
    STACKRING_RECORD_FUNCTION_RANGE = 20,
};

/* Starts every record. The head is the fixed part; attributes fill the rest. */
struct stackring_record {
    uint32_t length; /* bytes after `check` */
    uint32_t check;  /* a checksum in a capture; meaningless in a ring */
    uint16_t type;
    uint16_t head_size; /* bytes from the start of the record to the end of its head */
};

enum stackring_attribute_type {
    STACKRING_ATTRIBUTE_NAME = 1,
    STACKRING_ATTRIBUTE_PATH = 2,
    STACKRING_ATTRIBUTE_MESSAGE = 3,
    STACKRING_ATTRIBUTE_HOST = 4,
    STACKRING_ATTRIBUTE_KERNEL_RELEASE = 5,
    STACKRING_ATTRIBUTE_BOOT_ID = 6,
    STACKRING_ATTRIBUTE_CONTAINER_ID = 7,
    STACKRING_ATTRIBUTE_GNU_BUILD_ID = 8,
    STACKRING_ATTRIBUTE_GO_BUILD_ID = 9,
    STACKRING_ATTRIBUTE_FILE_HASH = 10,
    STACKRING_ATTRIBUTE_DEBUG_LINK = 11,
    STACKRING_ATTRIBUTE_SEGMENTS = 12,
    STACKRING_ATTRIBUTE_LOSSES = 13,
    STACKRING_ATTRIBUTE_PAIR_KEY = 14,
    STACKRING_ATTRIBUTE_DEMANGLED = 15,
    STACKRING_ATTRIBUTE_LINES = 16,
    STACKRING_ATTRIBUTE_COUNTERS = 17,
    STACKRING_ATTRIBUTE_ADDRESS = 18,
    STACKRING_ATTRIBUTE_COOKIE = 19,
    STACKRING_ATTRIBUTE_TRACE_ID = 20,
    STACKRING_ATTRIBUTE_SPAN_ID = 21,
    STACKRING_ATTRIBUTE_LABELS = 22,
    STACKRING_ATTRIBUTE_SINCE = 23,
    STACKRING_ATTRIBUTE_IN_USE = 24,
    STACKRING_ATTRIBUTE_APPROXIMATE = 25,
    STACKRING_ATTRIBUTE_LANGUAGE = 26,
    STACKRING_ATTRIBUTE_FRAME_TYPE = 27,
    STACKRING_ATTRIBUTE_SCOPES = 28,
    STACKRING_ATTRIBUTE_ROWS = 29,
    STACKRING_ATTRIBUTE_TARGET = 30,
    STACKRING_ATTRIBUTE_SCHEDULE = 31,
    STACKRING_ATTRIBUTE_LABEL_TYPES = 32,
    STACKRING_ATTRIBUTE_SERVICE = 33,
    STACKRING_ATTRIBUTE_POD_UID = 34,
    STACKRING_ATTRIBUTE_V1_CGROUP = 35,
    STACKRING_ATTRIBUTE_START_LINES = 36,
    STACKRING_ATTRIBUTE_PATTERN = 37,
    STACKRING_ATTRIBUTE_STANDARD_LIBRARY = 38,
};

/* Followed by `size` bytes and padding. Text ends with a zero byte, which `size` counts. */
struct stackring_attribute {
    uint16_t type;
    uint16_t reserved;
    uint32_t size;
};

struct stackring_header {
    struct stackring_record record;
    uint16_t version;
    uint16_t machine; /* ELF e_machine */
    uint64_t time_ns; /* the stream's clock when it began */
    uint64_t wall_ns; /* the same instant, since the Unix epoch */
    uint32_t clock;   /* a Linux clock id */
    uint32_t max_depth;
};

/* The unit of an event's weights. */
enum stackring_unit {
    /* Occurrences. */
    STACKRING_UNIT_COUNT = 1,
    /* Time. */
    STACKRING_UNIT_NANOSECONDS = 2,
    /* Memory. */
    STACKRING_UNIT_BYTES = 3,
};

struct stackring_event {
    struct stackring_record record;
    uint16_t id;
    uint16_t unit;
    uint64_t period; /* mean units between samples; 0 while the event is off */
};

/* What a target selects threads by. */
enum stackring_target_kind {
    /* A process. */
    STACKRING_TARGET_PID = 1,
    /* A cgroup, with all below it. */
    STACKRING_TARGET_CGROUP = 2,
    /* Everything on the machine. */
    STACKRING_TARGET_ALL = 3,
    /* The cgroups whose paths match a pattern, with all below them. */
    STACKRING_TARGET_CGROUP_PATTERN = 4,
    /* The systemd units whose names match a pattern. */
    STACKRING_TARGET_UNIT = 5,
    /* The processes whose executables match a pattern. */
    STACKRING_TARGET_EXECUTABLE = 6,
};

struct stackring_target {
    struct stackring_record record;
    uint32_t id;
    uint64_t tag;
    uint32_t kind;
    uint32_t pid;
};

/* The process of a pid target has exited. All of that process's samples precede this record. */
struct stackring_exit {
    struct stackring_record record;
    uint32_t target;
    uint64_t time_ns; /* when the sampler learnt of it */
};

/* One program image of one process: `exec` starts another. */
struct stackring_process {
    struct stackring_record record;
    uint32_t pid; /* in the sampler's pid namespace */
    uint64_t key;
    uint64_t start_ns;
    uint32_t inner_pid; /* in the process's own pid namespace */
    uint32_t parent_pid;
    uint16_t main_module;
    uint16_t reserved;
    uint32_t uid; /* the real one, in the initial user namespace */
};

/* An element of STACKRING_ATTRIBUTE_LABEL_TYPES: what the text of a process's label stands for. */
enum stackring_label_type {
    /* Itself. */
    STACKRING_LABEL_TEXT = 0,
    /* A signed number of 64 bits, in decimal. */
    STACKRING_LABEL_INTEGER = 1,
    /* It is "true" or "false". */
    STACKRING_LABEL_BOOLEAN = 2,
    /* A floating-point number, in decimal. */
    STACKRING_LABEL_DOUBLE = 3,
};

struct stackring_cgroup {
    struct stackring_record record;
    uint32_t id;
    uint64_t kernel_id;
};

/* What a module is, and so what its frames' addresses count from. */
enum stackring_module_kind {
    /* An ELF file; addresses are as in its symbol table. */
    STACKRING_MODULE_FILE = 1,
    /* The vDSO; addresses are as for a file. */
    STACKRING_MODULE_VDSO = 2,
    /* The kernel; addresses count from `_stext`. */
    STACKRING_MODULE_KERNEL = 3,
    /* A kernel module; addresses count from its own in `/proc/modules`. */
    STACKRING_MODULE_KERNEL_MODULE = 4,
    /* One function of a BPF program; addresses count from its start. */
    STACKRING_MODULE_BPF = 5,
    /* A language runtime's functions; an address only numbers a function and a line. */
    STACKRING_MODULE_RUNTIME = 6,
};

enum stackring_module_flags {
    /* The module could not be inspected, so no symbol table fits its frames' addresses. */
    STACKRING_MODULE_OPAQUE = 1,
};

struct stackring_module {
    struct stackring_record record;
    uint16_t id;
    uint8_t kind;
    uint8_t flags;
    uint64_t size;     /* of the file */
    uint64_t mtime_ns; /* of the file, since the Unix epoch */
};

/* An element of STACKRING_ATTRIBUTE_SEGMENTS: an executable PT_LOAD. */
struct stackring_segment {
    uint64_t address;
    uint64_t offset;
    uint64_t size;
};

struct stackring_symbol {
    struct stackring_record record;
    uint16_t module;
    uint16_t reserved;
    uint64_t address;
    uint64_t size;
    uint64_t process; /* whose absolute addresses these are, if `module` is 0 */
};

/* The addresses of a function that has no name, as the module's unwind data gives them. */
struct stackring_function_range {
    struct stackring_record record;
    uint16_t module;
    uint16_t reserved;
    uint64_t address;
    uint64_t size;
};

/* A function's or a file's name, for a module's source records. */
struct stackring_string {
    struct stackring_record record;
    uint16_t module;
    uint16_t reserved;
    uint32_t id;
    uint32_t reserved2;
};

/* The source code of one address. */
struct stackring_source {
    struct stackring_record record;
    uint16_t module;
    uint16_t reserved;
    uint64_t address;
};

/* An element of STACKRING_ATTRIBUTE_LINES. Each but the last is a call that was inlined. */
struct stackring_line {
    uint32_t function; /* a string's id, or 0 */
    uint32_t file;     /* the same */
    uint32_t line;
    uint32_t reserved;
};

enum stackring_line_table_flags {
    /* Only the last address of each row is certain. The row's other addresses are approximate. */
    STACKRING_LINE_TABLE_APPROXIMATE = 1,
    /* Each address is a line: add its offset in the table to the line of its innermost scope. */
    STACKRING_LINE_TABLE_CONSECUTIVE = 2,
};

/* The source code of a range of addresses. It stands in for a source record for each of them. */
struct stackring_line_table {
    struct stackring_record record;
    uint16_t module;
    uint16_t flags;
    uint64_t address;
    uint64_t size;
};

/* An element of STACKRING_ATTRIBUTE_SCOPES: a line of a function, which may have been inlined. */
struct stackring_scope {
    uint32_t function; /* a string's id, or 0 */
    uint32_t file;     /* the same */
    uint32_t line;
    uint32_t caller; /* the earlier scope that it is inlined into, counted from 1; or 0 */
};

/* An element of STACKRING_ATTRIBUTE_ROWS. It starts after the row before it, or at the start. */
struct stackring_row {
    uint32_t last;  /* the offset of its last address in the table */
    uint32_t scope; /* counted from 1; 0 if these addresses have no source */
};

/* What a warning is about. */
enum stackring_warning_code {
    /* A mapped file could not be opened or read. */
    STACKRING_WARNING_MODULE_UNAVAILABLE = 1,
    /* A module's unwind table does not fit. */
    STACKRING_WARNING_TABLE_BUDGET = 2,
    /* Part of a module's unwind data is unusable. */
    STACKRING_WARNING_DAMAGED_UNWIND_INFO = 3,
    /* Changes of mappings went unrecorded; sent once. */
    STACKRING_WARNING_MAPPINGS_LOST = 4,
    /* The kernel hides its addresses, so its frames have no names. */
    STACKRING_WARNING_KERNEL_HIDDEN = 5,
    /* There are more processes than the sampler was sized for. */
    STACKRING_WARNING_PROCESS_LIMIT = 6,
    /* The tail calls allowed do not reach `max_depth`. */
    STACKRING_WARNING_DEPTH_UNREACHABLE = 7,
    /* A CPU came online and is not sampled. */
    STACKRING_WARNING_CPU_UNAVAILABLE = 8,
    /* An allocation failed in the sampler; any sample that it cost is counted. */
    STACKRING_WARNING_OUT_OF_MEMORY = 9,
    /* The server is ending this stream, whose reader fell too far behind. */
    STACKRING_WARNING_DETACHED = 10,
    /* An event could not be attached to a new target. */
    STACKRING_WARNING_EVENT_UNAVAILABLE = 11,
    /* A language runtime is of a version that cannot be walked. */
    STACKRING_WARNING_RUNTIME_UNKNOWN = 12,
    /* An event has missed hits or been throttled, at a cost to targets that is not known. */
    STACKRING_WARNING_HITS_MISSED = 13,
    /* A reader is at its memory cap, and drops names or definitions. */
    STACKRING_WARNING_DEFINITIONS_DROPPED = 14,
    /* A reader may not open a module's file, so its frames have no lines. */
    STACKRING_WARNING_FILE_FORBIDDEN = 15,
    /* What a process says of itself, or of its threads' traces, cannot be read or used. */
    STACKRING_WARNING_CONTEXT_UNAVAILABLE = 16,
};

struct stackring_warning {
    struct stackring_record record;
    uint16_t code;
    uint16_t module;
    uint64_t process;
};

/* How the walk of a stack ended. */
enum stackring_end {
    /* It reached a real root, such as a program's or a thread's entry. */
    STACKRING_END_COMPLETE = 0,
    /* There are more than `max_depth` user frames; these are the innermost. */
    STACKRING_END_DEPTH_LIMIT = 1,
    /* The kernel ran out of tail calls. */
    STACKRING_END_TAIL_CALL_LIMIT = 2,
    /* Nothing describes the last frame's code. */
    STACKRING_END_NO_UNWIND_INFO = 3,
    /* Its unwind data is damaged, or needs a register that has been lost. */
    STACKRING_END_UNSUPPORTED_RULE = 4,
    /* The stack could not be read there. */
    STACKRING_END_READ_FAULT = 5,
    /* The rule leads to a caller below its callee. */
    STACKRING_END_NO_PROGRESS = 6,
    /* The next address is not in executable memory. */
    STACKRING_END_UNMAPPED = 7,
    /* A deferred sample needs more of the stack than was copied. */
    STACKRING_END_SNAPSHOT_LIMIT = 8,
    /* The last frame's unwind table does not fit the budget. */
    STACKRING_END_TABLE_BUDGET = 9,
    /* The last frame's file could not be opened, or is not the one that was mapped. */
    STACKRING_END_MODULE_UNAVAILABLE = 10,
    /* A language runtime had not been recognized yet. */
    STACKRING_END_RUNTIME_NOT_READY = 11,
    /* It is not known what was mapped at the next address. */
    STACKRING_END_MAPPINGS_LOST = 12,
    /* The table was still being built, and too many samples were waiting. */
    STACKRING_END_TABLE_NOT_READY = 13,
    /* A 32-bit process: kernel frames only. */
    STACKRING_END_UNSUPPORTED_ABI = 14,
    /* The user frames are whole, but the outer kernel frames may be missing. */
    STACKRING_END_KERNEL_DEPTH_LIMIT = 15,
    /* The next return address is one that no call leaves. */
    STACKRING_END_BAD_RETURN_ADDRESS = 16,
    /* What a language runtime links to as a frame is not one. */
    STACKRING_END_BAD_RUNTIME_FRAME = 17,
    /* The thread was half way to another stack, or to an exception's handler. */
    STACKRING_END_STACK_SWITCH = 18,
};

enum stackring_sample_flags {
    STACKRING_SAMPLE_TRUNCATED = 1,
    STACKRING_SAMPLE_NO_USER_CONTEXT = 2,
    STACKRING_SAMPLE_LATE = 4,
    STACKRING_SAMPLE_OPEN = 8,
    STACKRING_SAMPLE_HELD = 16,
    STACKRING_SAMPLE_PREEMPTED = 32,
    STACKRING_SAMPLE_CARRIED = 64, /* taken before this stream began, and still open or held */
    /* Time on a CPU that no tick of wall's clock has met. The sample has no stack. */
    STACKRING_SAMPLE_BETWEEN_TICKS = 128,
};

/* The head is followed by `frame_words` words of frames, leaf first, and then by attributes. */
struct stackring_sample {
    struct stackring_record record;
    uint16_t event;
    uint8_t end;
    uint8_t flags;
    uint64_t time_ns;
    uint64_t weight;
    uint64_t process;
    uint32_t tid;
    uint32_t cgroup;
    uint32_t target;
    uint16_t cpu;
    uint16_t frame_words;
};

/* What sort of code a frame is in. */
enum stackring_frame_kind {
    /* The kernel's. */
    STACKRING_FRAME_KERNEL = 1,
    /* A program's or a library's. */
    STACKRING_FRAME_NATIVE = 2,
    /* Code that no ELF file holds. Without a module, the address is absolute. */
    STACKRING_FRAME_JIT = 3,
    /* A PHP function. */
    STACKRING_FRAME_PHP = 4,
    /* A Python function. */
    STACKRING_FRAME_PYTHON = 5,
    /* A Java method. */
    STACKRING_FRAME_JAVA = 6,
    /* No code, but what its caller works on, such as the class of an allocation. */
    STACKRING_FRAME_SYNTHETIC = 7,
    /* A function of any other language, which its module names. */
    STACKRING_FRAME_MANAGED = 8,
};

/* Bit positions in a frame's first word. The address takes the bits below the module. */
enum stackring_frame_bit {
    STACKRING_BIT_MODULE = 40,
    STACKRING_BIT_EXACT = 56,
    STACKRING_BIT_GUESSED = 57,
    STACKRING_BIT_WIDE = 58,
    STACKRING_BIT_KIND = 59,
};

#define STACKRING_FRAME_ADDRESS_MASK ((1ULL << STACKRING_BIT_MODULE) - 1)
#define STACKRING_FRAME_EXACT (1ULL << STACKRING_BIT_EXACT)
#define STACKRING_FRAME_GUESSED (1ULL << STACKRING_BIT_GUESSED)
#define STACKRING_FRAME_WIDE (1ULL << STACKRING_BIT_WIDE)

/* A frame's first word, without its address and flags. */
#define STACKRING_FRAME_OF(kind, module)                                                           \
    ((uint64_t)(kind) << STACKRING_BIT_KIND | (uint64_t)(module) << STACKRING_BIT_MODULE)

/* Gives the sample that has STACKRING_SAMPLE_OPEN and the same event and pair key its weight. */
struct stackring_completion {
    struct stackring_record record;
    uint16_t event;
    uint16_t reserved;
    uint64_t time_ns;
    uint64_t weight;
    uint64_t pair_key;
};

/* What the sample that has STACKRING_SAMPLE_HELD and the same event and pair key took is free. */
struct stackring_release {
    struct stackring_record record;
    uint16_t event;
    uint16_t reserved;
    uint64_t time_ns;
    uint64_t pair_key;
};

/* Why a sample was lost. These index the attribute that has an event's losses. */
enum stackring_loss {
    /* The reader was too slow. */
    STACKRING_LOSS_RING_FULL = 0,
    /* The sample would not fit even an empty ring. */
    STACKRING_LOSS_TOO_LARGE = 1,
    /* Another writer held the ring's lock, or took the last room. */
    STACKRING_LOSS_RING_BUSY = 2,
    /* The sampler was too slow to finish a deferred sample. */
    STACKRING_LOSS_BACKLOG = 3,
    /* Too many walks were under way at once on one CPU, or too many threads are followed. */
    STACKRING_LOSS_NO_SLOT = 4,
    /* The kernel ran no program at this tick, as the CPU was in a call on a BPF map. */
    STACKRING_LOSS_SKIPPED = 5,
    /* A probe was hit in the middle of a sample. The hit may not have been a target's. */
    STACKRING_LOSS_NESTED = 6,
    /* There are too many processes to tell which target this one descends from. */
    STACKRING_LOSS_UNFOLLOWED = 7,
};

/* One event's totals since the stream began. */
struct stackring_counts {
    struct stackring_record record;
    uint16_t event;
    uint16_t reserved;
    uint64_t time_ns;
    uint64_t taken;
    uint64_t written; /* put into the ring */
    uint64_t lost;
    uint64_t throttled; /* times that the kernel paused the event; not part of `taken` */
};

struct stackring_watermark {
    struct stackring_record record;
    uint32_t reserved;
    uint64_t time_ns; /* every earlier sample is delivered or counted */
    uint64_t wall_ns; /* the same instant, since the Unix epoch */
};

struct stackring_retirement {
    struct stackring_record record;
    uint16_t type; /* of the definition */
    uint16_t reserved;
    uint64_t id;
};

struct stackring_finish {
    struct stackring_record record;
    uint32_t reserved;
    uint64_t time_ns;
};

#endif
