// Code generated from the C headers by scripts/generate. DO NOT EDIT.

use std::ffi::{c_char, c_int, c_uint, c_void};

pub const STACKRING_VERSION: &str = "1.1.0";
pub const STACKRING_CAPTURE_MAGIC: &[u8; 8] = b"\x89STKRNG\n";
pub const STACKRING_FORMAT_VERSION: u16 = 0x1;
pub const STACKRING_LENGTH_BUSY: u32 = 0x80000000;
pub const STACKRING_LENGTH_DISCARD: u32 = 0x40000000;
pub const STACKRING_FRAME_ADDRESS_MASK: u64 = 0xffffffffff;
pub const STACKRING_FRAME_EXACT: u64 = 0x100000000000000;
pub const STACKRING_FRAME_GUESSED: u64 = 0x200000000000000;
pub const STACKRING_FRAME_WIDE: u64 = 0x400000000000000;
pub const STACKRING_MAX_MESSAGE: usize = 0x2000;
pub const STACKRING_MAX_TAIL_CALLS: u32 = 0x20;
pub const STACKRING_NO_TAIL_CALLS: u32 = 0xffffffff;

// enum stackring_framing
pub const STACKRING_FRAMING_SIZE: u32 = 8;
pub const STACKRING_ALIGNMENT: u32 = 8;
pub const STACKRING_MAX_RECORD: u32 = 1048576;
pub const STACKRING_MAX_DEPTH: u32 = 16384;
pub const STACKRING_MAX_LINES: u32 = 256;
pub const STACKRING_MAX_LABELS: u32 = 32;
pub const STACKRING_MAX_LABEL_BYTES: u32 = 2048;
pub const STACKRING_CHECK_SEED: u32 = 1397902919;

// enum stackring_record_type
pub const STACKRING_RECORD_HEADER: u16 = 1;
pub const STACKRING_RECORD_EVENT: u16 = 2;
pub const STACKRING_RECORD_TARGET: u16 = 3;
pub const STACKRING_RECORD_PROCESS: u16 = 4;
pub const STACKRING_RECORD_CGROUP: u16 = 5;
pub const STACKRING_RECORD_MODULE: u16 = 6;
pub const STACKRING_RECORD_SYMBOL: u16 = 7;
pub const STACKRING_RECORD_WARNING: u16 = 8;
pub const STACKRING_RECORD_SAMPLE: u16 = 9;
pub const STACKRING_RECORD_COMPLETION: u16 = 10;
pub const STACKRING_RECORD_COUNTS: u16 = 11;
pub const STACKRING_RECORD_WATERMARK: u16 = 12;
pub const STACKRING_RECORD_RETIREMENT: u16 = 13;
pub const STACKRING_RECORD_FINISH: u16 = 14;
pub const STACKRING_RECORD_STRING: u16 = 15;
pub const STACKRING_RECORD_SOURCE: u16 = 16;
pub const STACKRING_RECORD_RELEASE: u16 = 17;
pub const STACKRING_RECORD_LINE_TABLE: u16 = 18;
pub const STACKRING_RECORD_EXIT: u16 = 19;
pub const STACKRING_RECORD_FUNCTION_RANGE: u16 = 20;

// enum stackring_attribute_type
pub const STACKRING_ATTRIBUTE_NAME: u16 = 1;
pub const STACKRING_ATTRIBUTE_PATH: u16 = 2;
pub const STACKRING_ATTRIBUTE_MESSAGE: u16 = 3;
pub const STACKRING_ATTRIBUTE_HOST: u16 = 4;
pub const STACKRING_ATTRIBUTE_KERNEL_RELEASE: u16 = 5;
pub const STACKRING_ATTRIBUTE_BOOT_ID: u16 = 6;
pub const STACKRING_ATTRIBUTE_CONTAINER_ID: u16 = 7;
pub const STACKRING_ATTRIBUTE_GNU_BUILD_ID: u16 = 8;
pub const STACKRING_ATTRIBUTE_GO_BUILD_ID: u16 = 9;
pub const STACKRING_ATTRIBUTE_FILE_HASH: u16 = 10;
pub const STACKRING_ATTRIBUTE_DEBUG_LINK: u16 = 11;
pub const STACKRING_ATTRIBUTE_SEGMENTS: u16 = 12;
pub const STACKRING_ATTRIBUTE_LOSSES: u16 = 13;
pub const STACKRING_ATTRIBUTE_PAIR_KEY: u16 = 14;
pub const STACKRING_ATTRIBUTE_DEMANGLED: u16 = 15;
pub const STACKRING_ATTRIBUTE_LINES: u16 = 16;
pub const STACKRING_ATTRIBUTE_COUNTERS: u16 = 17;
pub const STACKRING_ATTRIBUTE_ADDRESS: u16 = 18;
pub const STACKRING_ATTRIBUTE_COOKIE: u16 = 19;
pub const STACKRING_ATTRIBUTE_TRACE_ID: u16 = 20;
pub const STACKRING_ATTRIBUTE_SPAN_ID: u16 = 21;
pub const STACKRING_ATTRIBUTE_LABELS: u16 = 22;
pub const STACKRING_ATTRIBUTE_SINCE: u16 = 23;
pub const STACKRING_ATTRIBUTE_IN_USE: u16 = 24;
pub const STACKRING_ATTRIBUTE_APPROXIMATE: u16 = 25;
pub const STACKRING_ATTRIBUTE_LANGUAGE: u16 = 26;
pub const STACKRING_ATTRIBUTE_FRAME_TYPE: u16 = 27;
pub const STACKRING_ATTRIBUTE_SCOPES: u16 = 28;
pub const STACKRING_ATTRIBUTE_ROWS: u16 = 29;
pub const STACKRING_ATTRIBUTE_TARGET: u16 = 30;
pub const STACKRING_ATTRIBUTE_SCHEDULE: u16 = 31;
pub const STACKRING_ATTRIBUTE_LABEL_TYPES: u16 = 32;
pub const STACKRING_ATTRIBUTE_SERVICE: u16 = 33;
pub const STACKRING_ATTRIBUTE_POD_UID: u16 = 34;
pub const STACKRING_ATTRIBUTE_V1_CGROUP: u16 = 35;
pub const STACKRING_ATTRIBUTE_START_LINES: u16 = 36;
pub const STACKRING_ATTRIBUTE_PATTERN: u16 = 37;
pub const STACKRING_ATTRIBUTE_STANDARD_LIBRARY: u16 = 38;

// enum stackring_unit
pub const STACKRING_UNIT_COUNT: u16 = 1;
pub const STACKRING_UNIT_NANOSECONDS: u16 = 2;
pub const STACKRING_UNIT_BYTES: u16 = 3;

// enum stackring_target_kind
pub const STACKRING_TARGET_PID: u32 = 1;
pub const STACKRING_TARGET_CGROUP: u32 = 2;
pub const STACKRING_TARGET_ALL: u32 = 3;
pub const STACKRING_TARGET_CGROUP_PATTERN: u32 = 4;
pub const STACKRING_TARGET_UNIT: u32 = 5;
pub const STACKRING_TARGET_EXECUTABLE: u32 = 6;

// enum stackring_label_type
pub const STACKRING_LABEL_TEXT: u8 = 0;
pub const STACKRING_LABEL_INTEGER: u8 = 1;
pub const STACKRING_LABEL_BOOLEAN: u8 = 2;
pub const STACKRING_LABEL_DOUBLE: u8 = 3;

// enum stackring_module_kind
pub const STACKRING_MODULE_FILE: u8 = 1;
pub const STACKRING_MODULE_VDSO: u8 = 2;
pub const STACKRING_MODULE_KERNEL: u8 = 3;
pub const STACKRING_MODULE_KERNEL_MODULE: u8 = 4;
pub const STACKRING_MODULE_BPF: u8 = 5;
pub const STACKRING_MODULE_RUNTIME: u8 = 6;

// enum stackring_module_flags
pub const STACKRING_MODULE_OPAQUE: u8 = 1;

// enum stackring_line_table_flags
pub const STACKRING_LINE_TABLE_APPROXIMATE: u16 = 1;
pub const STACKRING_LINE_TABLE_CONSECUTIVE: u16 = 2;

// enum stackring_warning_code
pub const STACKRING_WARNING_MODULE_UNAVAILABLE: u16 = 1;
pub const STACKRING_WARNING_TABLE_BUDGET: u16 = 2;
pub const STACKRING_WARNING_DAMAGED_UNWIND_INFO: u16 = 3;
pub const STACKRING_WARNING_MAPPINGS_LOST: u16 = 4;
pub const STACKRING_WARNING_KERNEL_HIDDEN: u16 = 5;
pub const STACKRING_WARNING_PROCESS_LIMIT: u16 = 6;
pub const STACKRING_WARNING_DEPTH_UNREACHABLE: u16 = 7;
pub const STACKRING_WARNING_CPU_UNAVAILABLE: u16 = 8;
pub const STACKRING_WARNING_OUT_OF_MEMORY: u16 = 9;
pub const STACKRING_WARNING_DETACHED: u16 = 10;
pub const STACKRING_WARNING_EVENT_UNAVAILABLE: u16 = 11;
pub const STACKRING_WARNING_RUNTIME_UNKNOWN: u16 = 12;
pub const STACKRING_WARNING_HITS_MISSED: u16 = 13;
pub const STACKRING_WARNING_DEFINITIONS_DROPPED: u16 = 14;
pub const STACKRING_WARNING_FILE_FORBIDDEN: u16 = 15;
pub const STACKRING_WARNING_CONTEXT_UNAVAILABLE: u16 = 16;

// enum stackring_end
pub const STACKRING_END_COMPLETE: u8 = 0;
pub const STACKRING_END_DEPTH_LIMIT: u8 = 1;
pub const STACKRING_END_TAIL_CALL_LIMIT: u8 = 2;
pub const STACKRING_END_NO_UNWIND_INFO: u8 = 3;
pub const STACKRING_END_UNSUPPORTED_RULE: u8 = 4;
pub const STACKRING_END_READ_FAULT: u8 = 5;
pub const STACKRING_END_NO_PROGRESS: u8 = 6;
pub const STACKRING_END_UNMAPPED: u8 = 7;
pub const STACKRING_END_SNAPSHOT_LIMIT: u8 = 8;
pub const STACKRING_END_TABLE_BUDGET: u8 = 9;
pub const STACKRING_END_MODULE_UNAVAILABLE: u8 = 10;
pub const STACKRING_END_RUNTIME_NOT_READY: u8 = 11;
pub const STACKRING_END_MAPPINGS_LOST: u8 = 12;
pub const STACKRING_END_TABLE_NOT_READY: u8 = 13;
pub const STACKRING_END_UNSUPPORTED_ABI: u8 = 14;
pub const STACKRING_END_KERNEL_DEPTH_LIMIT: u8 = 15;
pub const STACKRING_END_BAD_RETURN_ADDRESS: u8 = 16;
pub const STACKRING_END_BAD_RUNTIME_FRAME: u8 = 17;
pub const STACKRING_END_STACK_SWITCH: u8 = 18;

// enum stackring_sample_flags
pub const STACKRING_SAMPLE_TRUNCATED: u8 = 1;
pub const STACKRING_SAMPLE_NO_USER_CONTEXT: u8 = 2;
pub const STACKRING_SAMPLE_LATE: u8 = 4;
pub const STACKRING_SAMPLE_OPEN: u8 = 8;
pub const STACKRING_SAMPLE_HELD: u8 = 16;
pub const STACKRING_SAMPLE_PREEMPTED: u8 = 32;
pub const STACKRING_SAMPLE_CARRIED: u8 = 64;
pub const STACKRING_SAMPLE_BETWEEN_TICKS: u8 = 128;

// enum stackring_frame_kind
pub const STACKRING_FRAME_KERNEL: u8 = 1;
pub const STACKRING_FRAME_NATIVE: u8 = 2;
pub const STACKRING_FRAME_JIT: u8 = 3;
pub const STACKRING_FRAME_PHP: u8 = 4;
pub const STACKRING_FRAME_PYTHON: u8 = 5;
pub const STACKRING_FRAME_JAVA: u8 = 6;
pub const STACKRING_FRAME_SYNTHETIC: u8 = 7;
pub const STACKRING_FRAME_MANAGED: u8 = 8;

// enum stackring_frame_bit
pub const STACKRING_BIT_MODULE: u32 = 40;
pub const STACKRING_BIT_EXACT: u32 = 56;
pub const STACKRING_BIT_GUESSED: u32 = 57;
pub const STACKRING_BIT_WIDE: u32 = 58;
pub const STACKRING_BIT_KIND: u32 = 59;

// enum stackring_loss
pub const STACKRING_LOSS_RING_FULL: u32 = 0;
pub const STACKRING_LOSS_TOO_LARGE: u32 = 1;
pub const STACKRING_LOSS_RING_BUSY: u32 = 2;
pub const STACKRING_LOSS_BACKLOG: u32 = 3;
pub const STACKRING_LOSS_NO_SLOT: u32 = 4;
pub const STACKRING_LOSS_SKIPPED: u32 = 5;
pub const STACKRING_LOSS_NESTED: u32 = 6;
pub const STACKRING_LOSS_UNFOLLOWED: u32 = 7;

// enum stackring_message_type
pub const STACKRING_MESSAGE_REQUEST: u16 = 256;
pub const STACKRING_MESSAGE_REPLY: u16 = 257;

// enum stackring_operation
pub const STACKRING_OPERATION_ATTACH: u16 = 1;
pub const STACKRING_OPERATION_ADD_TARGET: u16 = 2;
pub const STACKRING_OPERATION_REMOVE_TARGET: u16 = 3;
pub const STACKRING_OPERATION_ENABLE_EVENT: u16 = 4;
pub const STACKRING_OPERATION_DISABLE_EVENT: u16 = 5;
pub const STACKRING_OPERATION_READ_COUNTERS: u16 = 6;
pub const STACKRING_OPERATION_SET_NAMES: u16 = 7;
pub const STACKRING_OPERATION_FLUSH: u16 = 8;
pub const STACKRING_OPERATION_STOP: u16 = 9;
pub const STACKRING_OPERATION_CONNECT: u16 = 10;
pub const STACKRING_OPERATION_SET_TRACE_MAP: u16 = 11;
pub const STACKRING_OPERATION_NEXT_TARGET: u16 = 12;
pub const STACKRING_OPERATION_OPEN_FILE: u16 = 13;
pub const STACKRING_OPERATION_RESUME: u16 = 14;
pub const STACKRING_OPERATION_FORGET_RING: u16 = 15;
pub const STACKRING_OPERATION_SCHEDULE_EVENT: u16 = 16;
pub const STACKRING_OPERATION_DISABLE_TARGET_EVENT: u16 = 17;

// enum stackring_symbolizer_flags
pub const STACKRING_SYMBOLIZER_MANGLED: u32 = 1;
pub const STACKRING_SYMBOLIZER_NO_LINES: u32 = 2;
pub const STACKRING_SYMBOLIZER_OFFLINE: u32 = 4;

// enum stackring_log_level
pub const STACKRING_LOG_DETAIL: u32 = 1;
pub const STACKRING_LOG_WARNING: u32 = 2;

// enum stackring_frames_mode
pub const STACKRING_FRAMES_MIXED: u64 = 0;
pub const STACKRING_FRAMES_MANAGED: u64 = 1;
pub const STACKRING_FRAMES_NATIVE: u64 = 2;

// enum stackring_sampler_flags
pub const STACKRING_SAMPLER_UNSAFE_KERNEL: u64 = 2;
pub const STACKRING_SAMPLER_OWN_THREAD: u64 = 4;
pub const STACKRING_SAMPLER_NO_COMPILED_METHOD: u64 = 8;

// enum stackring_target_flags
pub const STACKRING_TARGET_EXCLUDE: u32 = 1;
pub const STACKRING_TARGET_DESCENDANTS: u32 = 2;
pub const STACKRING_TARGET_AFTER_EXEC: u32 = 4;
pub const STACKRING_TARGET_PIDFD: u32 = 8;
pub const STACKRING_TARGET_UNTIL_DISCONNECT: u32 = 16;
pub const STACKRING_TARGET_EXITED: u32 = 32;

// enum stackring_names
pub const STACKRING_NAMES_FUNCTIONS: u32 = 0;
pub const STACKRING_NAMES_ALL: u32 = 1;
pub const STACKRING_NAMES_NONE: u32 = 2;

// enum stackring_health
pub const STACKRING_HEALTH_OK: u32 = 0;
pub const STACKRING_HEALTH_LIMITED: u32 = 1;
pub const STACKRING_HEALTH_BROKEN: u32 = 2;

// enum stackring_report_flags
pub const STACKRING_REPORT_GZIP: u32 = 1;
pub const STACKRING_REPORT_IN_USE: u32 = 2;
pub const STACKRING_REPORT_ABSOLUTE: u32 = 4;
pub const STACKRING_REPORT_SHARES: u32 = 8;
pub const STACKRING_REPORT_LINES: u32 = 16;
pub const STACKRING_REPORT_INSTRUCTIONS: u32 = 32;
pub const STACKRING_REPORT_COMPARISON: u32 = 64;

// enum stackring_rank_by
pub const STACKRING_RANK_FUNCTIONS: u32 = 0;
pub const STACKRING_RANK_LINES: u32 = 1;
pub const STACKRING_RANK_CALLERS: u32 = 2;
pub const STACKRING_RANK_CALLEES: u32 = 3;
pub const STACKRING_RANK_SOURCE: u32 = 4;
pub const STACKRING_RANK_INSTRUCTIONS: u32 = 5;

// enum stackring_relay_flags
pub const STACKRING_RELAY_UNJOINED: u64 = 1;
pub const STACKRING_RELAY_SUMS: u64 = 2;
pub const STACKRING_RELAY_SPLIT_WAITS: u64 = 4;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_asker {
    pub pid_tgid: u64,
    pub cpu: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_asked {
    pub cookie: u64,
    pub weight: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_trace {
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_record {
    pub length: u32,
    pub check: u32,
    pub r#type: u16,
    pub head_size: u16,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_attribute {
    pub r#type: u16,
    pub reserved: u16,
    pub size: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_header {
    pub record: stackring_record,
    pub version: u16,
    pub machine: u16,
    pub time_ns: u64,
    pub wall_ns: u64,
    pub clock: u32,
    pub max_depth: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_event {
    pub record: stackring_record,
    pub id: u16,
    pub unit: u16,
    pub period: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_target {
    pub record: stackring_record,
    pub id: u32,
    pub tag: u64,
    pub kind: u32,
    pub pid: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_exit {
    pub record: stackring_record,
    pub target: u32,
    pub time_ns: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_process {
    pub record: stackring_record,
    pub pid: u32,
    pub key: u64,
    pub start_ns: u64,
    pub inner_pid: u32,
    pub parent_pid: u32,
    pub main_module: u16,
    pub reserved: u16,
    pub uid: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_cgroup {
    pub record: stackring_record,
    pub id: u32,
    pub kernel_id: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_module {
    pub record: stackring_record,
    pub id: u16,
    pub kind: u8,
    pub flags: u8,
    pub size: u64,
    pub mtime_ns: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_segment {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_symbol {
    pub record: stackring_record,
    pub module: u16,
    pub reserved: u16,
    pub address: u64,
    pub size: u64,
    pub process: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_function_range {
    pub record: stackring_record,
    pub module: u16,
    pub reserved: u16,
    pub address: u64,
    pub size: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_string {
    pub record: stackring_record,
    pub module: u16,
    pub reserved: u16,
    pub id: u32,
    pub reserved2: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_source {
    pub record: stackring_record,
    pub module: u16,
    pub reserved: u16,
    pub address: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_line {
    pub function: u32,
    pub file: u32,
    pub line: u32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_line_table {
    pub record: stackring_record,
    pub module: u16,
    pub flags: u16,
    pub address: u64,
    pub size: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_scope {
    pub function: u32,
    pub file: u32,
    pub line: u32,
    pub caller: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_row {
    pub last: u32,
    pub scope: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_warning {
    pub record: stackring_record,
    pub code: u16,
    pub module: u16,
    pub process: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_sample {
    pub record: stackring_record,
    pub event: u16,
    pub end: u8,
    pub flags: u8,
    pub time_ns: u64,
    pub weight: u64,
    pub process: u64,
    pub tid: u32,
    pub cgroup: u32,
    pub target: u32,
    pub cpu: u16,
    pub frame_words: u16,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_completion {
    pub record: stackring_record,
    pub event: u16,
    pub reserved: u16,
    pub time_ns: u64,
    pub weight: u64,
    pub pair_key: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_release {
    pub record: stackring_record,
    pub event: u16,
    pub reserved: u16,
    pub time_ns: u64,
    pub pair_key: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_counts {
    pub record: stackring_record,
    pub event: u16,
    pub reserved: u16,
    pub time_ns: u64,
    pub taken: u64,
    pub written: u64,
    pub lost: u64,
    pub throttled: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_watermark {
    pub record: stackring_record,
    pub reserved: u32,
    pub time_ns: u64,
    pub wall_ns: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_retirement {
    pub record: stackring_record,
    pub r#type: u16,
    pub reserved: u16,
    pub id: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_finish {
    pub record: stackring_record,
    pub reserved: u32,
    pub time_ns: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_request {
    pub record: stackring_record,
    pub version: u16,
    pub operation: u16,
    pub amount: u64,
    pub id: u32,
    pub kind: u32,
    pub flags: u32,
    pub frequency: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_reply {
    pub record: stackring_record,
    pub error: u32,
    pub id: u32,
    pub page_size: u32,
    pub data_size: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_target_summary {
    pub tag: u64,
    pub kind: u32,
    pub flags: u32,
    pub pid: u32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_schedule {
    pub target: u32,
    pub duration_ms: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_counter {
    pub name: [c_char; 32],
    pub value: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_error {
    pub code: c_int,
    pub message: [c_char; 508],
}

opaque!(stackring_reader);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_ring {
    pub size: usize,
    pub fd: c_int,
    pub page_size: u32,
    pub data_size: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_totals {
    pub size: usize,
    pub taken: u64,
    pub lost: u64,
    pub throttled: u64,
    pub delivered: u64,
    pub complete: u64,
    pub late: u64,
    pub open: u64,
    pub dropped: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_frame {
    pub address: u64,
    pub module: u16,
    pub kind: u8,
    pub exact: bool,
    pub guessed: bool,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_frames {
    pub next: *const u64,
    pub end: *const u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_labels {
    pub next: *const c_char,
    pub end: *const c_char,
}

opaque!(stackring_symbolizer);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_symbolizer_options {
    pub size: usize,
    pub flags: u32,
    pub max_files: u32,
    pub max_memory: u64,
    pub folders: *const *const c_char,
    pub folder_count: usize,
    pub open_module: Option<unsafe extern "C" fn(*mut c_void, u16) -> c_int>,
    pub open_root: Option<unsafe extern "C" fn(*mut c_void, u64) -> c_int>,
    pub context: *mut c_void,
    pub download_progress: Option<unsafe extern "C" fn(*mut c_void, *const c_char, u64, u64, bool)>,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_location {
    pub id: u64,
    pub frame: stackring_frame,
    pub module: *const c_char,
    pub function: *const c_char,
    pub linker_name: *const c_char,
    pub file: *const c_char,
    pub function_address: u64,
    pub line: u32,
    pub inlined: bool,
    pub approximate: bool,
    pub language: *const c_char,
    pub build_id: *const c_char,
    pub go_build_id: *const c_char,
    pub file_hash: *const c_char,
    pub start_line: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_stack {
    pub sample: *const stackring_sample,
    pub locations: *const *const stackring_location,
    pub depth: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_shortfall {
    pub module: *const c_char,
    pub build_id: *const c_char,
    pub unnamed: u64,
    pub message: *const c_char,
    pub samples: u64,
    pub all_samples: u64,
    pub is_stripped_here: bool,
}

opaque!(stackring_sampler);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_sampler_options {
    pub size: usize,
    pub max_memory: u64,
    pub ring_size: u64,
    pub table_budget: u64,
    pub max_depth: u32,
    pub max_tail_calls: u32,
    pub snapshot_size: u32,
    pub latency_ms: u32,
    pub max_processes: u32,
    pub max_files: u32,
    pub flags: u64,
    pub frames: u64,
    pub burst_size: u64,
    pub log: Option<unsafe extern "C" fn(*mut c_void, u32, *const c_char)>,
    pub log_context: *mut c_void,
    pub timeout_ms: u64,
    pub variables: *const *const c_char,
    pub variable_count: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_event_options {
    pub size: usize,
    pub name: *const c_char,
    pub frequency: u32,
    pub period: u64,
    pub target: u32,
    pub duration_ms: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_connection {
    pub size: usize,
    pub name: *const c_char,
    pub unit: u32,
    pub program_fd: c_int,
    pub asked_fd: c_int,
    pub walker_fd: c_int,
    pub attach_type: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_target_options {
    pub size: usize,
    pub kind: u32,
    pub flags: u32,
    pub pid: i32,
    pub cgroup: *const c_char,
    pub tag: u64,
    pub program: *const c_char,
    pub labels: *const *const c_char,
    pub label_count: usize,
    pub pattern: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_target_info {
    pub size: usize,
    pub tag: u64,
    pub id: u32,
    pub kind: u32,
    pub flags: u32,
    pub pid: u32,
    pub cgroup: [c_char; 4096],
    pub labels: [c_char; 2048],
    pub labels_size: u64,
    pub pattern: [c_char; 4096],
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_change {
    pub growth: f64,
    pub noise: f64,
}

opaque!(stackring_writer);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_writer_options {
    pub size: usize,
    pub names: u32,
    pub symbolizer: *mut stackring_symbolizer,
    pub max_memory: u64,
}

opaque!(stackring_client);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_finding {
    pub name: *const c_char,
    pub health: u32,
    pub detail: *const c_char,
    pub remedy: *const c_char,
}

opaque!(stackring_report);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_report_options {
    pub size: usize,
    pub format: *const c_char,
    pub limit: u32,
    pub flags: u32,
    pub symbolizer: *mut stackring_symbolizer,
    pub title: *const c_char,
    pub attributes: *const *const c_char,
    pub attribute_count: usize,
    pub pids: *const u32,
    pub pid_count: usize,
    pub container: *const c_char,
    pub thread: *const c_char,
    pub event: *const c_char,
    pub from_ns: u64,
    pub until_ns: u64,
    pub tags: *const u64,
    pub tag_count: usize,
    pub labels: *const *const c_char,
    pub label_count: usize,
    pub cgroup: *const c_char,
    pub split_by: *const c_char,
    pub max_memory: u64,
    pub service: *const c_char,
    pub max_request_size: u64,
    pub baseline_title: *const c_char,
    pub focus: *const *const c_char,
    pub focus_count: usize,
    pub ignore: *const *const c_char,
    pub ignore_count: usize,
    pub callers_of: *const c_char,
    pub callees_of: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_report_part {
    pub value: *const c_char,
    pub bytes: *const c_void,
    pub size: usize,
    pub samples: u64,
    pub start_ns: u64,
    pub request_size: usize,
    pub profiles: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_ranking_options {
    pub size: usize,
    pub by: u32,
    pub event: u32,
    pub function: *const c_char,
    pub depth: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_ranking {
    pub event: *const c_char,
    pub unit: u32,
    pub blames_callers: bool,
    pub is_absolute: bool,
    pub weight: u64,
    pub samples: u64,
    pub function: *const c_char,
    pub function_self: u64,
    pub function_total: u64,
    pub baseline_weight: u64,
    pub baseline_samples: u64,
    pub change: stackring_change,
    pub has_overflowed: bool,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_rank {
    pub function: *const c_char,
    pub module: *const c_char,
    pub build_id: *const c_char,
    pub file: *const c_char,
    pub line: u32,
    pub start_line: u32,
    pub address: u64,
    pub depth: u32,
    pub is_named: bool,
    pub self_: u64,
    pub total: u64,
    pub call: *const c_char,
    pub call_weight: u64,
    pub baseline_self: u64,
    pub baseline_total: u64,
    pub self_change: stackring_change,
    pub total_change: stackring_change,
}

opaque!(stackring_relay);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_relay_turn {
    pub size: usize,
    pub flags: u64,
    pub take: Option<unsafe extern "C" fn(*mut c_void, *const *const stackring_record, usize, *mut stackring_error) -> c_int>,
    pub context: *mut c_void,
    pub records: *const c_void,
    pub records_size: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_sum {
    pub samples: u64,
    pub weight: u64,
    pub weight_carries: u64,
}

opaque!(stackring_server);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_server_options {
    pub size: usize,
    pub socket_path: *const c_char,
    pub owner: *const c_char,
    pub group: *const c_char,
    pub names: u32,
}

opaque!(stackring_table);

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_table_stats {
    pub size: usize,
    pub rows: u64,
    pub merged_rows: u64,
    pub rules: u64,
    pub bytes: u64,
    pub unsupported_rows: u64,
    pub sampler_rows: u64,
    pub inferred_rows: u64,
    pub damaged_entries: u64,
}

extern "C" {
    pub fn stackring_version() -> *const c_char;
    pub fn stackring_reader_open_ring(ring: *const stackring_ring, reader: *mut *mut stackring_reader, error: *mut stackring_error) -> c_int;
    pub fn stackring_reader_open_path(path: *const c_char, reader: *mut *mut stackring_reader, error: *mut stackring_error) -> c_int;
    pub fn stackring_reader_open_fd(fd: c_int, reader: *mut *mut stackring_reader, error: *mut stackring_error) -> c_int;
    pub fn stackring_reader_close(reader: *mut stackring_reader);
    pub fn stackring_reader_set_max_memory(reader: *mut stackring_reader, bytes: u64);
    pub fn stackring_reader_fd(reader: *const stackring_reader) -> c_int;
    pub fn stackring_reader_wait(reader: *const stackring_reader, timeout_ms: c_int) -> bool;
    pub fn stackring_reader_read(reader: *mut stackring_reader, records: *mut *const stackring_record, capacity: usize, error: *mut stackring_error) -> c_int;
    pub fn stackring_reader_read_joined(reader: *mut stackring_reader, records: *mut *const stackring_record, capacity: usize, error: *mut stackring_error) -> c_int;
    pub fn stackring_reader_split_waits(reader: *mut stackring_reader, records: *mut *const *const stackring_record, error: *mut stackring_error) -> c_int;
    pub fn stackring_reader_has_more(reader: *const stackring_reader) -> bool;
    pub fn stackring_reader_commit(reader: *mut stackring_reader, error: *mut stackring_error) -> c_int;
    pub fn stackring_reader_finished(reader: *const stackring_reader) -> bool;
    pub fn stackring_reader_header(reader: *const stackring_reader) -> *const stackring_header;
    pub fn stackring_reader_event(reader: *const stackring_reader, id: u16) -> *const stackring_event;
    pub fn stackring_reader_target(reader: *const stackring_reader, id: u32) -> *const stackring_target;
    pub fn stackring_reader_process(reader: *const stackring_reader, key: u64) -> *const stackring_process;
    pub fn stackring_reader_cgroup(reader: *const stackring_reader, id: u32) -> *const stackring_cgroup;
    pub fn stackring_reader_module(reader: *const stackring_reader, id: u16) -> *const stackring_module;
    pub fn stackring_reader_thread_name(reader: *const stackring_reader, sample: *const stackring_sample) -> *const c_char;
    pub fn stackring_reader_service(reader: *const stackring_reader, sample: *const stackring_sample) -> *const c_char;
    pub fn stackring_reader_warning(reader: *const stackring_reader, index: usize) -> *const stackring_warning;
    pub fn stackring_reader_watermark(reader: *const stackring_reader) -> u64;
    pub fn stackring_reader_wall_time(reader: *const stackring_reader, time_ns: u64) -> u64;
    pub fn stackring_reader_totals(reader: *const stackring_reader, totals: *mut stackring_totals);
    pub fn stackring_record_attribute(record: *const stackring_record, r#type: u16, size: *mut usize) -> *const c_void;
    pub fn stackring_record_text(record: *const stackring_record, r#type: u16) -> *const c_char;
    pub fn stackring_end_name(end: c_uint) -> *const c_char;
    pub fn stackring_loss_name(cause: c_uint) -> *const c_char;
    pub fn stackring_unit_name(unit: c_uint) -> *const c_char;
    pub fn stackring_frame_kind_name(kind: c_uint) -> *const c_char;
    pub fn stackring_sample_labels(sample: *const stackring_sample) -> stackring_labels;
    pub fn stackring_labels_next(labels: *mut stackring_labels, key: *mut *const c_char, value: *mut *const c_char) -> bool;
    pub fn stackring_target_labels(target: *const stackring_target) -> stackring_labels;
    pub fn stackring_process_labels(process: *const stackring_process) -> stackring_labels;
    pub fn stackring_reader_language(reader: *const stackring_reader, frame: *const stackring_frame) -> *const c_char;
    pub fn stackring_reader_symbol(reader: *const stackring_reader, sample: *const stackring_sample, frame: *const stackring_frame) -> *const stackring_symbol;
    pub fn stackring_reader_function_range(reader: *const stackring_reader, frame: *const stackring_frame) -> *const stackring_function_range;
    pub fn stackring_reader_source(reader: *const stackring_reader, frame: *const stackring_frame) -> *const stackring_source;
    pub fn stackring_reader_string(reader: *const stackring_reader, module: u16, id: u32) -> *const stackring_string;
    pub fn stackring_escape(text: *const c_char, buffer: *mut c_char, size: usize) -> *mut c_char;
    pub fn stackring_symbolizer_open(reader: *const stackring_reader, options: *const stackring_symbolizer_options, symbolizer: *mut *mut stackring_symbolizer, error: *mut stackring_error) -> c_int;
    pub fn stackring_symbolizer_close(symbolizer: *mut stackring_symbolizer);
    pub fn stackring_symbolize(symbolizer: *mut stackring_symbolizer, records: *const *const stackring_record, count: usize, stacks: *mut *const stackring_stack, error: *mut stackring_error) -> c_int;
    pub fn stackring_symbolizer_locate(symbolizer: *mut stackring_symbolizer, module: u16, address: u64, locations: *mut *const *const stackring_location, error: *mut stackring_error) -> c_int;
    pub fn stackring_symbolizer_bounds(symbolizer: *mut stackring_symbolizer, module: u16, address: u64, start: *mut u64, end: *mut u64, error: *mut stackring_error) -> c_int;
    pub fn stackring_symbolizer_code(symbolizer: *mut stackring_symbolizer, module: u16, address: u64, bytes: *mut c_void, size: usize, error: *mut stackring_error) -> c_int;
    pub fn stackring_symbolizer_shortfall(symbolizer: *const stackring_symbolizer, index: usize) -> *const stackring_shortfall;
    pub fn stackring_sampler_open(options: *const stackring_sampler_options, sampler: *mut *mut stackring_sampler, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_close(sampler: *mut stackring_sampler);
    pub fn stackring_sampler_ring(sampler: *const stackring_sampler, ring: *mut stackring_ring);
    pub fn stackring_sampler_enable_event(sampler: *mut stackring_sampler, options: *const stackring_event_options, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_disable_event(sampler: *mut stackring_sampler, id: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_disable_target_event(sampler: *mut stackring_sampler, id: c_int, target: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_shim_write(fd: c_int, period: u64, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_connect(sampler: *mut stackring_sampler, connection: *const stackring_connection, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_set_trace_map(sampler: *mut stackring_sampler, map_fd: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_add_target(sampler: *mut stackring_sampler, options: *const stackring_target_options, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_remove_target(sampler: *mut stackring_sampler, id: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_next_target(sampler: *mut stackring_sampler, after: c_int, info: *mut stackring_target_info, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_begin_target(sampler: *mut stackring_sampler, options: *const stackring_target_options, change: *mut *mut stackring_change, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_begin_event(sampler: *mut stackring_sampler, options: *const stackring_event_options, change: *mut *mut stackring_change, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_begin_connection(sampler: *mut stackring_sampler, connection: *const stackring_connection, change: *mut *mut stackring_change, error: *mut stackring_error) -> c_int;
    pub fn stackring_change_fd(change: *mut stackring_change, error: *mut stackring_error) -> c_int;
    pub fn stackring_change_wait(change: *mut stackring_change, timeout_ms: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_change_close(change: *mut stackring_change);
    pub fn stackring_sampler_fd(sampler: *const stackring_sampler) -> c_int;
    pub fn stackring_sampler_poll(sampler: *mut stackring_sampler, timeout_ms: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_flush(sampler: *mut stackring_sampler);
    pub fn stackring_sampler_stop(sampler: *mut stackring_sampler);
    pub fn stackring_sampler_counter(sampler: *mut stackring_sampler, index: c_uint, value: *mut u64) -> *const c_char;
    pub fn stackring_sampler_open_module(sampler: *mut stackring_sampler, id: u16, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_open_file(sampler: *mut stackring_sampler, id: *const c_char, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_open_root(sampler: *mut stackring_sampler, process: u64, error: *mut stackring_error) -> c_int;
    pub fn stackring_sampler_supply_files(sampler: *mut stackring_sampler, options: *mut stackring_symbolizer_options);
    pub fn stackring_writer_open(fd: c_int, reader: *const stackring_reader, options: *const stackring_writer_options, writer: *mut *mut stackring_writer, error: *mut stackring_error) -> c_int;
    pub fn stackring_writer_write(writer: *mut stackring_writer, records: *const *const stackring_record, count: usize, error: *mut stackring_error) -> c_int;
    pub fn stackring_writer_size(writer: *const stackring_writer) -> u64;
    pub fn stackring_writer_finish(writer: *mut stackring_writer, error: *mut stackring_error) -> c_int;
    pub fn stackring_writer_close(writer: *mut stackring_writer, error: *mut stackring_error) -> c_int;
    pub fn stackring_symbolize_capture(reader: *mut stackring_reader, symbolizer: *mut stackring_symbolizer, fd: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_open(socket_path: *const c_char, client: *mut *mut stackring_client, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_open_with_timeout(socket_path: *const c_char, timeout_ms: u32, client: *mut *mut stackring_client, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_close(client: *mut stackring_client);
    pub fn stackring_client_attach(client: *mut stackring_client, ring_size: u64, reader: *mut *mut stackring_reader, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_resume(client: *mut stackring_client, name: *const c_char, ring_size: u64, reader: *mut *mut stackring_reader, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_forget_ring(client: *mut stackring_client, name: *const c_char, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_add_target(client: *mut stackring_client, options: *const stackring_target_options, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_remove_target(client: *mut stackring_client, id: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_next_target(client: *mut stackring_client, after: c_int, info: *mut stackring_target_info, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_enable_event(client: *mut stackring_client, options: *const stackring_event_options, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_disable_event(client: *mut stackring_client, id: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_disable_target_event(client: *mut stackring_client, id: c_int, target: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_connect(client: *mut stackring_client, connection: *const stackring_connection, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_set_trace_map(client: *mut stackring_client, map_fd: c_int, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_open_file(client: *mut stackring_client, id: *const c_char, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_flush(client: *mut stackring_client, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_stop(client: *mut stackring_client, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_counters(client: *mut stackring_client, counters: *mut *const stackring_counter, error: *mut stackring_error) -> c_int;
    pub fn stackring_client_set_names(client: *mut stackring_client, names: u32, error: *mut stackring_error) -> c_int;
    pub fn stackring_doctor(options: *const stackring_sampler_options, report: Option<unsafe extern "C" fn(*mut c_void, *const stackring_finding)>, context: *mut c_void, error: *mut stackring_error) -> c_int;
    pub fn stackring_report_format(index: c_uint) -> *const c_char;
    pub fn stackring_report_open(reader: *const stackring_reader, out: *mut libc::FILE, options: *const stackring_report_options, report: *mut *mut stackring_report, error: *mut stackring_error) -> c_int;
    pub fn stackring_report_add(report: *mut stackring_report, records: *const *const stackring_record, count: usize, error: *mut stackring_error) -> c_int;
    pub fn stackring_report_read(report: *mut stackring_report, reader: *mut stackring_reader, duration_ms: u32, error: *mut stackring_error) -> c_int;
    pub fn stackring_report_continue(report: *mut stackring_report, reader: *const stackring_reader, symbolizer: *mut stackring_symbolizer, error: *mut stackring_error) -> c_int;
    pub fn stackring_report_compare(report: *mut stackring_report, reader: *const stackring_reader, symbolizer: *mut stackring_symbolizer, error: *mut stackring_error) -> c_int;
    pub fn stackring_report_samples(report: *const stackring_report) -> u64;
    pub fn stackring_report_finish(report: *mut stackring_report, error: *mut stackring_error) -> c_int;
    pub fn stackring_report_stream_totals(report: *const stackring_report, totals: *mut stackring_totals);
    pub fn stackring_report_warning(report: *const stackring_report, index: usize) -> *const c_char;
    pub fn stackring_report_output(report: *mut stackring_report, size: *mut usize) -> *const c_void;
    pub fn stackring_report_part(report: *const stackring_report, index: usize) -> *const stackring_report_part;
    pub fn stackring_report_profile_samples(report: *const stackring_report, index: usize) -> u64;
    pub fn stackring_report_close(report: *mut stackring_report);
    pub fn stackring_report_capture(reader: *mut stackring_reader, fd: c_int, options: *const stackring_report_options, error: *mut stackring_error) -> c_int;
    pub fn stackring_report_rank(report: *mut stackring_report, options: *const stackring_ranking_options, ranking: *mut *const stackring_ranking, error: *mut stackring_error) -> c_int;
    pub fn stackring_ranking_row(ranking: *const stackring_ranking, index: usize) -> *const stackring_rank;
    pub fn stackring_function_text(function: *const c_char, buffer: *mut c_char, size: usize) -> *mut c_char;
    pub fn stackring_weight_text(weight: u64, unit: u32, buffer: *mut c_char, size: usize) -> *mut c_char;
    pub fn stackring_relay_open(reader: *mut stackring_reader, symbolizer: *mut stackring_symbolizer, names: u32, relay: *mut *mut stackring_relay, error: *mut stackring_error) -> c_int;
    pub fn stackring_relay_close(relay: *mut stackring_relay);
    pub fn stackring_relay_read(relay: *mut stackring_relay, turn: *mut stackring_relay_turn, error: *mut stackring_error) -> c_int;
    pub fn stackring_relay_sums(relay: *mut stackring_relay, sums: *mut *const stackring_sum) -> usize;
    pub fn stackring_server_open(options: *const stackring_server_options, server: *mut *mut stackring_server, error: *mut stackring_error) -> c_int;
    pub fn stackring_server_start(server: *mut stackring_server, sampler: *mut stackring_sampler, symbolizer: *mut stackring_symbolizer);
    pub fn stackring_server_fd(server: *const stackring_server) -> c_int;
    pub fn stackring_server_poll(server: *mut stackring_server);
    pub fn stackring_server_write(server: *mut stackring_server, records: *const *const stackring_record, count: usize);
    pub fn stackring_server_close(server: *mut stackring_server);
    pub fn stackring_table_open(path: *const c_char, table: *mut *mut stackring_table, error: *mut stackring_error) -> c_int;
    pub fn stackring_table_close(table: *mut stackring_table);
    pub fn stackring_table_stats(table: *const stackring_table, stats: *mut stackring_table_stats);
    pub fn stackring_table_print(table: *const stackring_table, out: *mut libc::FILE);
}
