# Code generated from the C headers by scripts/generate. DO NOT EDIT.
# fmt: off
# ruff: noqa: E501
from enum import IntEnum
from struct import Struct

VERSION = "1.1.0"
CAPTURE_MAGIC = b"\x89STKRNG\n"
FORMAT_VERSION = 0x1
LENGTH_BUSY = 0x80000000
LENGTH_DISCARD = 0x40000000
FRAME_ADDRESS_MASK = 0xffffffffff
FRAME_EXACT = 0x100000000000000
FRAME_GUESSED = 0x200000000000000
FRAME_WIDE = 0x400000000000000
MAX_MESSAGE = 0x2000
MAX_TAIL_CALLS = 0x20
NO_TAIL_CALLS = 0xffffffff

class Framing(IntEnum):
    FRAMING_SIZE = 8
    ALIGNMENT = 8
    MAX_RECORD = 1048576
    MAX_DEPTH = 16384
    MAX_LINES = 256
    MAX_LABELS = 32
    MAX_LABEL_BYTES = 2048
    CHECK_SEED = 1397902919

class RecordType(IntEnum):
    HEADER = 1
    EVENT = 2
    TARGET = 3
    PROCESS = 4
    CGROUP = 5
    MODULE = 6
    SYMBOL = 7
    WARNING = 8
    SAMPLE = 9
    COMPLETION = 10
    COUNTS = 11
    WATERMARK = 12
    RETIREMENT = 13
    FINISH = 14
    STRING = 15
    SOURCE = 16
    RELEASE = 17
    LINE_TABLE = 18
    EXIT = 19
    FUNCTION_RANGE = 20

class AttributeType(IntEnum):
    NAME = 1
    PATH = 2
    MESSAGE = 3
    HOST = 4
    KERNEL_RELEASE = 5
    BOOT_ID = 6
    CONTAINER_ID = 7
    GNU_BUILD_ID = 8
    GO_BUILD_ID = 9
    FILE_HASH = 10
    DEBUG_LINK = 11
    SEGMENTS = 12
    LOSSES = 13
    PAIR_KEY = 14
    DEMANGLED = 15
    LINES = 16
    COUNTERS = 17
    ADDRESS = 18
    COOKIE = 19
    TRACE_ID = 20
    SPAN_ID = 21
    LABELS = 22
    SINCE = 23
    IN_USE = 24
    APPROXIMATE = 25
    LANGUAGE = 26
    FRAME_TYPE = 27
    SCOPES = 28
    ROWS = 29
    TARGET = 30
    SCHEDULE = 31
    LABEL_TYPES = 32
    SERVICE = 33
    POD_UID = 34
    V1_CGROUP = 35
    START_LINES = 36
    PATTERN = 37
    STANDARD_LIBRARY = 38

class Unit(IntEnum):
    COUNT = 1
    NANOSECONDS = 2
    BYTES = 3

class TargetKind(IntEnum):
    PID = 1
    CGROUP = 2
    ALL = 3
    CGROUP_PATTERN = 4
    UNIT = 5
    EXECUTABLE = 6

class LabelType(IntEnum):
    TEXT = 0
    INTEGER = 1
    BOOLEAN = 2
    DOUBLE = 3

class ModuleKind(IntEnum):
    FILE = 1
    VDSO = 2
    KERNEL = 3
    KERNEL_MODULE = 4
    BPF = 5
    RUNTIME = 6

class ModuleFlags(IntEnum):
    OPAQUE = 1

class LineTableFlags(IntEnum):
    APPROXIMATE = 1
    CONSECUTIVE = 2

class WarningCode(IntEnum):
    MODULE_UNAVAILABLE = 1
    TABLE_BUDGET = 2
    DAMAGED_UNWIND_INFO = 3
    MAPPINGS_LOST = 4
    KERNEL_HIDDEN = 5
    PROCESS_LIMIT = 6
    DEPTH_UNREACHABLE = 7
    CPU_UNAVAILABLE = 8
    OUT_OF_MEMORY = 9
    DETACHED = 10
    EVENT_UNAVAILABLE = 11
    RUNTIME_UNKNOWN = 12
    HITS_MISSED = 13
    DEFINITIONS_DROPPED = 14
    FILE_FORBIDDEN = 15
    CONTEXT_UNAVAILABLE = 16

class End(IntEnum):
    COMPLETE = 0
    DEPTH_LIMIT = 1
    TAIL_CALL_LIMIT = 2
    NO_UNWIND_INFO = 3
    UNSUPPORTED_RULE = 4
    READ_FAULT = 5
    NO_PROGRESS = 6
    UNMAPPED = 7
    SNAPSHOT_LIMIT = 8
    TABLE_BUDGET = 9
    MODULE_UNAVAILABLE = 10
    RUNTIME_NOT_READY = 11
    MAPPINGS_LOST = 12
    TABLE_NOT_READY = 13
    UNSUPPORTED_ABI = 14
    KERNEL_DEPTH_LIMIT = 15
    BAD_RETURN_ADDRESS = 16
    BAD_RUNTIME_FRAME = 17
    STACK_SWITCH = 18

class SampleFlags(IntEnum):
    TRUNCATED = 1
    NO_USER_CONTEXT = 2
    LATE = 4
    OPEN = 8
    HELD = 16
    PREEMPTED = 32
    CARRIED = 64
    BETWEEN_TICKS = 128

class FrameKind(IntEnum):
    KERNEL = 1
    NATIVE = 2
    JIT = 3
    PHP = 4
    PYTHON = 5
    JAVA = 6
    SYNTHETIC = 7
    MANAGED = 8

class FrameBit(IntEnum):
    MODULE = 40
    EXACT = 56
    GUESSED = 57
    WIDE = 58
    KIND = 59

class Loss(IntEnum):
    RING_FULL = 0
    TOO_LARGE = 1
    RING_BUSY = 2
    BACKLOG = 3
    NO_SLOT = 4
    SKIPPED = 5
    NESTED = 6
    UNFOLLOWED = 7

class MessageType(IntEnum):
    REQUEST = 256
    REPLY = 257

class Operation(IntEnum):
    ATTACH = 1
    ADD_TARGET = 2
    REMOVE_TARGET = 3
    ENABLE_EVENT = 4
    DISABLE_EVENT = 5
    READ_COUNTERS = 6
    SET_NAMES = 7
    FLUSH = 8
    STOP = 9
    CONNECT = 10
    SET_TRACE_MAP = 11
    NEXT_TARGET = 12
    OPEN_FILE = 13
    RESUME = 14
    FORGET_RING = 15
    SCHEDULE_EVENT = 16
    DISABLE_TARGET_EVENT = 17

class SymbolizerFlags(IntEnum):
    MANGLED = 1
    NO_LINES = 2
    OFFLINE = 4

class LogLevel(IntEnum):
    DETAIL = 1
    WARNING = 2

class FramesMode(IntEnum):
    MIXED = 0
    MANAGED = 1
    NATIVE = 2

class SamplerFlags(IntEnum):
    UNSAFE_KERNEL = 2
    OWN_THREAD = 4
    NO_COMPILED_METHOD = 8

class TargetFlags(IntEnum):
    EXCLUDE = 1
    DESCENDANTS = 2
    AFTER_EXEC = 4
    PIDFD = 8
    UNTIL_DISCONNECT = 16
    EXITED = 32

class Names(IntEnum):
    FUNCTIONS = 0
    ALL = 1
    NONE = 2

class Health(IntEnum):
    OK = 0
    LIMITED = 1
    BROKEN = 2

class ReportFlags(IntEnum):
    GZIP = 1
    IN_USE = 2
    ABSOLUTE = 4
    SHARES = 8
    LINES = 16
    INSTRUCTIONS = 32
    COMPARISON = 64

class RankBy(IntEnum):
    FUNCTIONS = 0
    LINES = 1
    CALLERS = 2
    CALLEES = 3
    SOURCE = 4
    INSTRUCTIONS = 5

class RelayFlags(IntEnum):
    UNJOINED = 1
    SUMS = 2
    SPLIT_WAITS = 4

# Each gives the integers that its comment names, and skips the rest.
RECORD = Struct("<IIHH")  # length, check, type, head_size
ATTRIBUTE = Struct("<H2xI")  # type, size
HEADER = Struct("<12xHHQQII")  # version, machine, time_ns, wall_ns, clock, max_depth
EVENT = Struct("<12xHHQ")  # id, unit, period
TARGET = Struct("<12xIQII")  # id, tag, kind, pid
EXIT = Struct("<12xIQ")  # target, time_ns
PROCESS = Struct("<12xIQQIIH2xI")  # pid, key, start_ns, inner_pid, parent_pid, main_module, uid
CGROUP = Struct("<12xIQ")  # id, kernel_id
MODULE = Struct("<12xHBBQQ")  # id, kind, flags, size, mtime_ns
SEGMENT = Struct("<QQQ")  # address, offset, size
SYMBOL = Struct("<12xH2xQQQ")  # module, address, size, process
FUNCTION_RANGE = Struct("<12xH2xQQ")  # module, address, size
STRING = Struct("<12xH2xI4x")  # module, id
SOURCE = Struct("<12xH2xQ")  # module, address
LINE = Struct("<III4x")  # function, file, line
LINE_TABLE = Struct("<12xHHQQ")  # module, flags, address, size
SCOPE = Struct("<IIII")  # function, file, line, caller
ROW = Struct("<II")  # last, scope
WARNING = Struct("<12xHHQ")  # code, module, process
SAMPLE = Struct("<12xHBBQQQIIIHH")  # event, end, flags, time_ns, weight, process, tid, cgroup, target, cpu, frame_words
COMPLETION = Struct("<12xH2xQQQ")  # event, time_ns, weight, pair_key
RELEASE = Struct("<12xH2xQQ")  # event, time_ns, pair_key
COUNTS = Struct("<12xH2xQQQQQ")  # event, time_ns, taken, written, lost, throttled
WATERMARK = Struct("<16xQQ")  # time_ns, wall_ns
RETIREMENT = Struct("<12xH2xQ")  # type, id
FINISH = Struct("<16xQ")  # time_ns
REQUEST = Struct("<12xHHQIIII")  # version, operation, amount, id, kind, flags, frequency
REPLY = Struct("<12xIIIQ")  # error, id, page_size, data_size
TARGET_SUMMARY = Struct("<QIII4x")  # tag, kind, flags, pid
SCHEDULE = Struct("<II")  # target, duration_ms
COUNTER = Struct("<32xQ")  # value

HEADS: dict[int, Struct] = {
    RecordType.HEADER: HEADER,
    RecordType.EVENT: EVENT,
    RecordType.TARGET: TARGET,
    RecordType.PROCESS: PROCESS,
    RecordType.CGROUP: CGROUP,
    RecordType.MODULE: MODULE,
    RecordType.SYMBOL: SYMBOL,
    RecordType.WARNING: WARNING,
    RecordType.SAMPLE: SAMPLE,
    RecordType.COMPLETION: COMPLETION,
    RecordType.COUNTS: COUNTS,
    RecordType.WATERMARK: WATERMARK,
    RecordType.RETIREMENT: RETIREMENT,
    RecordType.FINISH: FINISH,
    RecordType.STRING: STRING,
    RecordType.SOURCE: SOURCE,
    RecordType.RELEASE: RELEASE,
    RecordType.LINE_TABLE: LINE_TABLE,
    RecordType.EXIT: EXIT,
    RecordType.FUNCTION_RANGE: FUNCTION_RANGE,
}
