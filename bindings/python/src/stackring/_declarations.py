# Code generated from the C headers by scripts/generate. DO NOT EDIT.
# fmt: off
# ruff: noqa: E501
import ctypes as c
from typing import Any


class Asker(c.Structure):
    _fields_ = [
        ("pid_tgid", c.c_uint64),
        ("cpu", c.c_uint64),
    ]

class Asked(c.Structure):
    _fields_ = [
        ("cookie", c.c_uint64),
        ("weight", c.c_uint64),
    ]

class Trace(c.Structure):
    _fields_ = [
        ("trace_id", c.c_uint8 * 16),
        ("span_id", c.c_uint8 * 8),
    ]

class Record(c.Structure):
    _fields_ = [
        ("length", c.c_uint32),
        ("check", c.c_uint32),
        ("type", c.c_uint16),
        ("head_size", c.c_uint16),
    ]

class Attribute(c.Structure):
    _fields_ = [
        ("type", c.c_uint16),
        ("reserved", c.c_uint16),
        ("size", c.c_uint32),
    ]

class Header(c.Structure):
    _fields_ = [
        ("record", Record),
        ("version", c.c_uint16),
        ("machine", c.c_uint16),
        ("time_ns", c.c_uint64),
        ("wall_ns", c.c_uint64),
        ("clock", c.c_uint32),
        ("max_depth", c.c_uint32),
    ]

class Event(c.Structure):
    _fields_ = [
        ("record", Record),
        ("id", c.c_uint16),
        ("unit", c.c_uint16),
        ("period", c.c_uint64),
    ]

class Target(c.Structure):
    _fields_ = [
        ("record", Record),
        ("id", c.c_uint32),
        ("tag", c.c_uint64),
        ("kind", c.c_uint32),
        ("pid", c.c_uint32),
    ]

class Exit(c.Structure):
    _fields_ = [
        ("record", Record),
        ("target", c.c_uint32),
        ("time_ns", c.c_uint64),
    ]

class Process(c.Structure):
    _fields_ = [
        ("record", Record),
        ("pid", c.c_uint32),
        ("key", c.c_uint64),
        ("start_ns", c.c_uint64),
        ("inner_pid", c.c_uint32),
        ("parent_pid", c.c_uint32),
        ("main_module", c.c_uint16),
        ("reserved", c.c_uint16),
        ("uid", c.c_uint32),
    ]

class Cgroup(c.Structure):
    _fields_ = [
        ("record", Record),
        ("id", c.c_uint32),
        ("kernel_id", c.c_uint64),
    ]

class Module(c.Structure):
    _fields_ = [
        ("record", Record),
        ("id", c.c_uint16),
        ("kind", c.c_uint8),
        ("flags", c.c_uint8),
        ("size", c.c_uint64),
        ("mtime_ns", c.c_uint64),
    ]

class Segment(c.Structure):
    _fields_ = [
        ("address", c.c_uint64),
        ("offset", c.c_uint64),
        ("size", c.c_uint64),
    ]

class Symbol(c.Structure):
    _fields_ = [
        ("record", Record),
        ("module", c.c_uint16),
        ("reserved", c.c_uint16),
        ("address", c.c_uint64),
        ("size", c.c_uint64),
        ("process", c.c_uint64),
    ]

class FunctionRange(c.Structure):
    _fields_ = [
        ("record", Record),
        ("module", c.c_uint16),
        ("reserved", c.c_uint16),
        ("address", c.c_uint64),
        ("size", c.c_uint64),
    ]

class String(c.Structure):
    _fields_ = [
        ("record", Record),
        ("module", c.c_uint16),
        ("reserved", c.c_uint16),
        ("id", c.c_uint32),
        ("reserved2", c.c_uint32),
    ]

class Source(c.Structure):
    _fields_ = [
        ("record", Record),
        ("module", c.c_uint16),
        ("reserved", c.c_uint16),
        ("address", c.c_uint64),
    ]

class Line(c.Structure):
    _fields_ = [
        ("function", c.c_uint32),
        ("file", c.c_uint32),
        ("line", c.c_uint32),
        ("reserved", c.c_uint32),
    ]

class LineTable(c.Structure):
    _fields_ = [
        ("record", Record),
        ("module", c.c_uint16),
        ("flags", c.c_uint16),
        ("address", c.c_uint64),
        ("size", c.c_uint64),
    ]

class Scope(c.Structure):
    _fields_ = [
        ("function", c.c_uint32),
        ("file", c.c_uint32),
        ("line", c.c_uint32),
        ("caller", c.c_uint32),
    ]

class Row(c.Structure):
    _fields_ = [
        ("last", c.c_uint32),
        ("scope", c.c_uint32),
    ]

class Warning(c.Structure):
    _fields_ = [
        ("record", Record),
        ("code", c.c_uint16),
        ("module", c.c_uint16),
        ("process", c.c_uint64),
    ]

class Sample(c.Structure):
    _fields_ = [
        ("record", Record),
        ("event", c.c_uint16),
        ("end", c.c_uint8),
        ("flags", c.c_uint8),
        ("time_ns", c.c_uint64),
        ("weight", c.c_uint64),
        ("process", c.c_uint64),
        ("tid", c.c_uint32),
        ("cgroup", c.c_uint32),
        ("target", c.c_uint32),
        ("cpu", c.c_uint16),
        ("frame_words", c.c_uint16),
    ]

class Completion(c.Structure):
    _fields_ = [
        ("record", Record),
        ("event", c.c_uint16),
        ("reserved", c.c_uint16),
        ("time_ns", c.c_uint64),
        ("weight", c.c_uint64),
        ("pair_key", c.c_uint64),
    ]

class Release(c.Structure):
    _fields_ = [
        ("record", Record),
        ("event", c.c_uint16),
        ("reserved", c.c_uint16),
        ("time_ns", c.c_uint64),
        ("pair_key", c.c_uint64),
    ]

class Counts(c.Structure):
    _fields_ = [
        ("record", Record),
        ("event", c.c_uint16),
        ("reserved", c.c_uint16),
        ("time_ns", c.c_uint64),
        ("taken", c.c_uint64),
        ("written", c.c_uint64),
        ("lost", c.c_uint64),
        ("throttled", c.c_uint64),
    ]

class Watermark(c.Structure):
    _fields_ = [
        ("record", Record),
        ("reserved", c.c_uint32),
        ("time_ns", c.c_uint64),
        ("wall_ns", c.c_uint64),
    ]

class Retirement(c.Structure):
    _fields_ = [
        ("record", Record),
        ("type", c.c_uint16),
        ("reserved", c.c_uint16),
        ("id", c.c_uint64),
    ]

class Finish(c.Structure):
    _fields_ = [
        ("record", Record),
        ("reserved", c.c_uint32),
        ("time_ns", c.c_uint64),
    ]

class Request(c.Structure):
    _fields_ = [
        ("record", Record),
        ("version", c.c_uint16),
        ("operation", c.c_uint16),
        ("amount", c.c_uint64),
        ("id", c.c_uint32),
        ("kind", c.c_uint32),
        ("flags", c.c_uint32),
        ("frequency", c.c_uint32),
    ]

class Reply(c.Structure):
    _fields_ = [
        ("record", Record),
        ("error", c.c_uint32),
        ("id", c.c_uint32),
        ("page_size", c.c_uint32),
        ("data_size", c.c_uint64),
    ]

class TargetSummary(c.Structure):
    _fields_ = [
        ("tag", c.c_uint64),
        ("kind", c.c_uint32),
        ("flags", c.c_uint32),
        ("pid", c.c_uint32),
        ("reserved", c.c_uint32),
    ]

class Schedule(c.Structure):
    _fields_ = [
        ("target", c.c_uint32),
        ("duration_ms", c.c_uint32),
    ]

class Counter(c.Structure):
    _fields_ = [
        ("name", c.c_char * 32),
        ("value", c.c_uint64),
    ]

class Error(c.Structure):
    _fields_ = [
        ("code", c.c_int),
        ("message", c.c_char * 508),
    ]

class Ring(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("fd", c.c_int),
        ("page_size", c.c_uint32),
        ("data_size", c.c_uint64),
    ]

class Totals(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("taken", c.c_uint64),
        ("lost", c.c_uint64),
        ("throttled", c.c_uint64),
        ("delivered", c.c_uint64),
        ("complete", c.c_uint64),
        ("late", c.c_uint64),
        ("open", c.c_uint64),
        ("dropped", c.c_uint64),
    ]

class Frame(c.Structure):
    _fields_ = [
        ("address", c.c_uint64),
        ("module", c.c_uint16),
        ("kind", c.c_uint8),
        ("exact", c.c_bool),
        ("guessed", c.c_bool),
    ]

class Frames(c.Structure):
    _fields_ = [
        ("next", c.POINTER(c.c_uint64)),
        ("end", c.POINTER(c.c_uint64)),
    ]

class Labels(c.Structure):
    _fields_ = [
        ("next", c.c_char_p),
        ("end", c.c_char_p),
    ]

class SymbolizerOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("flags", c.c_uint32),
        ("max_files", c.c_uint32),
        ("max_memory", c.c_uint64),
        ("folders", c.POINTER(c.c_char_p)),
        ("folder_count", c.c_size_t),
        ("open_module", c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_uint16)),
        ("open_root", c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_uint64)),
        ("context", c.c_void_p),
        ("download_progress", c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_uint64, c.c_uint64, c.c_bool)),
    ]

class Location(c.Structure):
    _fields_ = [
        ("id", c.c_uint64),
        ("frame", Frame),
        ("module", c.c_char_p),
        ("function", c.c_char_p),
        ("linker_name", c.c_char_p),
        ("file", c.c_char_p),
        ("function_address", c.c_uint64),
        ("line", c.c_uint32),
        ("inlined", c.c_bool),
        ("approximate", c.c_bool),
        ("language", c.c_char_p),
        ("build_id", c.c_char_p),
        ("go_build_id", c.c_char_p),
        ("file_hash", c.c_char_p),
        ("start_line", c.c_uint32),
    ]

class Stack(c.Structure):
    _fields_ = [
        ("sample", c.POINTER(Sample)),
        ("locations", c.POINTER(c.POINTER(Location))),
        ("depth", c.c_size_t),
    ]

class Shortfall(c.Structure):
    _fields_ = [
        ("module", c.c_char_p),
        ("build_id", c.c_char_p),
        ("unnamed", c.c_uint64),
        ("message", c.c_char_p),
        ("samples", c.c_uint64),
        ("all_samples", c.c_uint64),
        ("is_stripped_here", c.c_bool),
    ]

class SamplerOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("max_memory", c.c_uint64),
        ("ring_size", c.c_uint64),
        ("table_budget", c.c_uint64),
        ("max_depth", c.c_uint32),
        ("max_tail_calls", c.c_uint32),
        ("snapshot_size", c.c_uint32),
        ("latency_ms", c.c_uint32),
        ("max_processes", c.c_uint32),
        ("max_files", c.c_uint32),
        ("flags", c.c_uint64),
        ("frames", c.c_uint64),
        ("burst_size", c.c_uint64),
        ("log", c.CFUNCTYPE(None, c.c_void_p, c.c_uint32, c.c_char_p)),
        ("log_context", c.c_void_p),
        ("timeout_ms", c.c_uint64),
        ("variables", c.POINTER(c.c_char_p)),
        ("variable_count", c.c_size_t),
    ]

class EventOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("name", c.c_char_p),
        ("frequency", c.c_uint32),
        ("period", c.c_uint64),
        ("target", c.c_uint32),
        ("duration_ms", c.c_uint32),
    ]

class Connection(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("name", c.c_char_p),
        ("unit", c.c_uint32),
        ("program_fd", c.c_int),
        ("asked_fd", c.c_int),
        ("walker_fd", c.c_int),
        ("attach_type", c.c_uint32),
    ]

class TargetOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("kind", c.c_uint32),
        ("flags", c.c_uint32),
        ("pid", c.c_int32),
        ("cgroup", c.c_char_p),
        ("tag", c.c_uint64),
        ("program", c.c_char_p),
        ("labels", c.POINTER(c.c_char_p)),
        ("label_count", c.c_size_t),
        ("pattern", c.c_char_p),
    ]

class TargetInfo(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("tag", c.c_uint64),
        ("id", c.c_uint32),
        ("kind", c.c_uint32),
        ("flags", c.c_uint32),
        ("pid", c.c_uint32),
        ("cgroup", c.c_char * 4096),
        ("labels", c.c_char * 2048),
        ("labels_size", c.c_uint64),
        ("pattern", c.c_char * 4096),
    ]

class Change(c.Structure):
    _fields_ = [
        ("growth", c.c_double),
        ("noise", c.c_double),
    ]

class WriterOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("names", c.c_uint32),
        ("symbolizer", c.c_void_p),
        ("max_memory", c.c_uint64),
    ]

class Finding(c.Structure):
    _fields_ = [
        ("name", c.c_char_p),
        ("health", c.c_uint32),
        ("detail", c.c_char_p),
        ("remedy", c.c_char_p),
    ]

class ReportOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("format", c.c_char_p),
        ("limit", c.c_uint32),
        ("flags", c.c_uint32),
        ("symbolizer", c.c_void_p),
        ("title", c.c_char_p),
        ("attributes", c.POINTER(c.c_char_p)),
        ("attribute_count", c.c_size_t),
        ("pids", c.POINTER(c.c_uint32)),
        ("pid_count", c.c_size_t),
        ("container", c.c_char_p),
        ("thread", c.c_char_p),
        ("event", c.c_char_p),
        ("from_ns", c.c_uint64),
        ("until_ns", c.c_uint64),
        ("tags", c.POINTER(c.c_uint64)),
        ("tag_count", c.c_size_t),
        ("labels", c.POINTER(c.c_char_p)),
        ("label_count", c.c_size_t),
        ("cgroup", c.c_char_p),
        ("split_by", c.c_char_p),
        ("max_memory", c.c_uint64),
        ("service", c.c_char_p),
        ("max_request_size", c.c_uint64),
        ("baseline_title", c.c_char_p),
        ("focus", c.POINTER(c.c_char_p)),
        ("focus_count", c.c_size_t),
        ("ignore", c.POINTER(c.c_char_p)),
        ("ignore_count", c.c_size_t),
        ("callers_of", c.c_char_p),
        ("callees_of", c.c_char_p),
    ]

class ReportPart(c.Structure):
    _fields_ = [
        ("value", c.c_char_p),
        ("bytes", c.c_void_p),
        ("size", c.c_size_t),
        ("samples", c.c_uint64),
        ("start_ns", c.c_uint64),
        ("request_size", c.c_size_t),
        ("profiles", c.c_size_t),
    ]

class RankingOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("by", c.c_uint32),
        ("event", c.c_uint32),
        ("function", c.c_char_p),
        ("depth", c.c_uint32),
    ]

class Ranking(c.Structure):
    _fields_ = [
        ("event", c.c_char_p),
        ("unit", c.c_uint32),
        ("blames_callers", c.c_bool),
        ("is_absolute", c.c_bool),
        ("weight", c.c_uint64),
        ("samples", c.c_uint64),
        ("function", c.c_char_p),
        ("function_self", c.c_uint64),
        ("function_total", c.c_uint64),
        ("baseline_weight", c.c_uint64),
        ("baseline_samples", c.c_uint64),
        ("change", Change),
        ("has_overflowed", c.c_bool),
    ]

class Rank(c.Structure):
    _fields_ = [
        ("function", c.c_char_p),
        ("module", c.c_char_p),
        ("build_id", c.c_char_p),
        ("file", c.c_char_p),
        ("line", c.c_uint32),
        ("start_line", c.c_uint32),
        ("address", c.c_uint64),
        ("depth", c.c_uint32),
        ("is_named", c.c_bool),
        ("self", c.c_uint64),
        ("total", c.c_uint64),
        ("call", c.c_char_p),
        ("call_weight", c.c_uint64),
        ("baseline_self", c.c_uint64),
        ("baseline_total", c.c_uint64),
        ("self_change", Change),
        ("total_change", Change),
    ]

class RelayTurn(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("flags", c.c_uint64),
        ("take", c.CFUNCTYPE(c.c_int, c.c_void_p, c.POINTER(c.POINTER(Record)), c.c_size_t, c.POINTER(Error))),
        ("context", c.c_void_p),
        ("records", c.c_void_p),
        ("records_size", c.c_size_t),
    ]

class Sum(c.Structure):
    _fields_ = [
        ("samples", c.c_uint64),
        ("weight", c.c_uint64),
        ("weight_carries", c.c_uint64),
    ]

class ServerOptions(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("socket_path", c.c_char_p),
        ("owner", c.c_char_p),
        ("group", c.c_char_p),
        ("names", c.c_uint32),
    ]

class TableStats(c.Structure):
    _fields_ = [
        ("size", c.c_size_t),
        ("rows", c.c_uint64),
        ("merged_rows", c.c_uint64),
        ("rules", c.c_uint64),
        ("bytes", c.c_uint64),
        ("unsupported_rows", c.c_uint64),
        ("sampler_rows", c.c_uint64),
        ("inferred_rows", c.c_uint64),
        ("damaged_entries", c.c_uint64),
    ]

# Each function's result, and then its parameters.
FUNCTIONS: dict[str, list[Any]] = {
    "version": [c.c_char_p],
    "reader_open_ring": [c.c_int, c.POINTER(Ring), c.POINTER(c.c_void_p), c.POINTER(Error)],
    "reader_open_path": [c.c_int, c.c_char_p, c.POINTER(c.c_void_p), c.POINTER(Error)],
    "reader_open_fd": [c.c_int, c.c_int, c.POINTER(c.c_void_p), c.POINTER(Error)],
    "reader_close": [None, c.c_void_p],
    "reader_set_max_memory": [None, c.c_void_p, c.c_uint64],
    "reader_fd": [c.c_int, c.c_void_p],
    "reader_wait": [c.c_bool, c.c_void_p, c.c_int],
    "reader_read": [c.c_int, c.c_void_p, c.POINTER(c.POINTER(Record)), c.c_size_t, c.POINTER(Error)],
    "reader_read_joined": [c.c_int, c.c_void_p, c.POINTER(c.POINTER(Record)), c.c_size_t, c.POINTER(Error)],
    "reader_split_waits": [c.c_int, c.c_void_p, c.POINTER(c.POINTER(c.POINTER(Record))), c.POINTER(Error)],
    "reader_has_more": [c.c_bool, c.c_void_p],
    "reader_commit": [c.c_int, c.c_void_p, c.POINTER(Error)],
    "reader_finished": [c.c_bool, c.c_void_p],
    "reader_header": [c.POINTER(Header), c.c_void_p],
    "reader_event": [c.POINTER(Event), c.c_void_p, c.c_uint16],
    "reader_target": [c.POINTER(Target), c.c_void_p, c.c_uint32],
    "reader_process": [c.POINTER(Process), c.c_void_p, c.c_uint64],
    "reader_cgroup": [c.POINTER(Cgroup), c.c_void_p, c.c_uint32],
    "reader_module": [c.POINTER(Module), c.c_void_p, c.c_uint16],
    "reader_thread_name": [c.c_char_p, c.c_void_p, c.POINTER(Sample)],
    "reader_service": [c.c_char_p, c.c_void_p, c.POINTER(Sample)],
    "reader_warning": [c.POINTER(Warning), c.c_void_p, c.c_size_t],
    "reader_watermark": [c.c_uint64, c.c_void_p],
    "reader_wall_time": [c.c_uint64, c.c_void_p, c.c_uint64],
    "reader_totals": [None, c.c_void_p, c.POINTER(Totals)],
    "record_attribute": [c.c_void_p, c.POINTER(Record), c.c_uint16, c.POINTER(c.c_size_t)],
    "record_text": [c.c_char_p, c.POINTER(Record), c.c_uint16],
    "end_name": [c.c_char_p, c.c_uint],
    "loss_name": [c.c_char_p, c.c_uint],
    "unit_name": [c.c_char_p, c.c_uint],
    "frame_kind_name": [c.c_char_p, c.c_uint],
    "sample_labels": [Labels, c.POINTER(Sample)],
    "labels_next": [c.c_bool, c.POINTER(Labels), c.POINTER(c.c_char_p), c.POINTER(c.c_char_p)],
    "target_labels": [Labels, c.POINTER(Target)],
    "process_labels": [Labels, c.POINTER(Process)],
    "reader_language": [c.c_char_p, c.c_void_p, c.POINTER(Frame)],
    "reader_symbol": [c.POINTER(Symbol), c.c_void_p, c.POINTER(Sample), c.POINTER(Frame)],
    "reader_function_range": [c.POINTER(FunctionRange), c.c_void_p, c.POINTER(Frame)],
    "reader_source": [c.POINTER(Source), c.c_void_p, c.POINTER(Frame)],
    "reader_string": [c.POINTER(String), c.c_void_p, c.c_uint16, c.c_uint32],
    "escape": [c.c_char_p, c.c_char_p, c.c_char_p, c.c_size_t],
    "symbolizer_open": [c.c_int, c.c_void_p, c.POINTER(SymbolizerOptions), c.POINTER(c.c_void_p), c.POINTER(Error)],
    "symbolizer_close": [None, c.c_void_p],
    "symbolize": [c.c_int, c.c_void_p, c.POINTER(c.POINTER(Record)), c.c_size_t, c.POINTER(c.POINTER(Stack)), c.POINTER(Error)],
    "symbolizer_locate": [c.c_int, c.c_void_p, c.c_uint16, c.c_uint64, c.POINTER(c.POINTER(c.POINTER(Location))), c.POINTER(Error)],
    "symbolizer_bounds": [c.c_int, c.c_void_p, c.c_uint16, c.c_uint64, c.POINTER(c.c_uint64), c.POINTER(c.c_uint64), c.POINTER(Error)],
    "symbolizer_code": [c.c_int, c.c_void_p, c.c_uint16, c.c_uint64, c.c_void_p, c.c_size_t, c.POINTER(Error)],
    "symbolizer_shortfall": [c.POINTER(Shortfall), c.c_void_p, c.c_size_t],
    "sampler_open": [c.c_int, c.POINTER(SamplerOptions), c.POINTER(c.c_void_p), c.POINTER(Error)],
    "sampler_close": [None, c.c_void_p],
    "sampler_ring": [None, c.c_void_p, c.POINTER(Ring)],
    "sampler_enable_event": [c.c_int, c.c_void_p, c.POINTER(EventOptions), c.POINTER(Error)],
    "sampler_disable_event": [c.c_int, c.c_void_p, c.c_int, c.POINTER(Error)],
    "sampler_disable_target_event": [c.c_int, c.c_void_p, c.c_int, c.c_int, c.POINTER(Error)],
    "shim_write": [c.c_int, c.c_int, c.c_uint64, c.POINTER(Error)],
    "sampler_connect": [c.c_int, c.c_void_p, c.POINTER(Connection), c.POINTER(Error)],
    "sampler_set_trace_map": [c.c_int, c.c_void_p, c.c_int, c.POINTER(Error)],
    "sampler_add_target": [c.c_int, c.c_void_p, c.POINTER(TargetOptions), c.POINTER(Error)],
    "sampler_remove_target": [c.c_int, c.c_void_p, c.c_int, c.POINTER(Error)],
    "sampler_next_target": [c.c_int, c.c_void_p, c.c_int, c.POINTER(TargetInfo), c.POINTER(Error)],
    "sampler_begin_target": [c.c_int, c.c_void_p, c.POINTER(TargetOptions), c.POINTER(c.POINTER(Change)), c.POINTER(Error)],
    "sampler_begin_event": [c.c_int, c.c_void_p, c.POINTER(EventOptions), c.POINTER(c.POINTER(Change)), c.POINTER(Error)],
    "sampler_begin_connection": [c.c_int, c.c_void_p, c.POINTER(Connection), c.POINTER(c.POINTER(Change)), c.POINTER(Error)],
    "change_fd": [c.c_int, c.POINTER(Change), c.POINTER(Error)],
    "change_wait": [c.c_int, c.POINTER(Change), c.c_int, c.POINTER(Error)],
    "change_close": [None, c.POINTER(Change)],
    "sampler_fd": [c.c_int, c.c_void_p],
    "sampler_poll": [c.c_int, c.c_void_p, c.c_int, c.POINTER(Error)],
    "sampler_flush": [None, c.c_void_p],
    "sampler_stop": [None, c.c_void_p],
    "sampler_counter": [c.c_char_p, c.c_void_p, c.c_uint, c.POINTER(c.c_uint64)],
    "sampler_open_module": [c.c_int, c.c_void_p, c.c_uint16, c.POINTER(Error)],
    "sampler_open_file": [c.c_int, c.c_void_p, c.c_char_p, c.POINTER(Error)],
    "sampler_open_root": [c.c_int, c.c_void_p, c.c_uint64, c.POINTER(Error)],
    "sampler_supply_files": [None, c.c_void_p, c.POINTER(SymbolizerOptions)],
    "writer_open": [c.c_int, c.c_int, c.c_void_p, c.POINTER(WriterOptions), c.POINTER(c.c_void_p), c.POINTER(Error)],
    "writer_write": [c.c_int, c.c_void_p, c.POINTER(c.POINTER(Record)), c.c_size_t, c.POINTER(Error)],
    "writer_size": [c.c_uint64, c.c_void_p],
    "writer_finish": [c.c_int, c.c_void_p, c.POINTER(Error)],
    "writer_close": [c.c_int, c.c_void_p, c.POINTER(Error)],
    "symbolize_capture": [c.c_int, c.c_void_p, c.c_void_p, c.c_int, c.POINTER(Error)],
    "client_open": [c.c_int, c.c_char_p, c.POINTER(c.c_void_p), c.POINTER(Error)],
    "client_open_with_timeout": [c.c_int, c.c_char_p, c.c_uint32, c.POINTER(c.c_void_p), c.POINTER(Error)],
    "client_close": [None, c.c_void_p],
    "client_attach": [c.c_int, c.c_void_p, c.c_uint64, c.POINTER(c.c_void_p), c.POINTER(Error)],
    "client_resume": [c.c_int, c.c_void_p, c.c_char_p, c.c_uint64, c.POINTER(c.c_void_p), c.POINTER(Error)],
    "client_forget_ring": [c.c_int, c.c_void_p, c.c_char_p, c.POINTER(Error)],
    "client_add_target": [c.c_int, c.c_void_p, c.POINTER(TargetOptions), c.POINTER(Error)],
    "client_remove_target": [c.c_int, c.c_void_p, c.c_int, c.POINTER(Error)],
    "client_next_target": [c.c_int, c.c_void_p, c.c_int, c.POINTER(TargetInfo), c.POINTER(Error)],
    "client_enable_event": [c.c_int, c.c_void_p, c.POINTER(EventOptions), c.POINTER(Error)],
    "client_disable_event": [c.c_int, c.c_void_p, c.c_int, c.POINTER(Error)],
    "client_disable_target_event": [c.c_int, c.c_void_p, c.c_int, c.c_int, c.POINTER(Error)],
    "client_connect": [c.c_int, c.c_void_p, c.POINTER(Connection), c.POINTER(Error)],
    "client_set_trace_map": [c.c_int, c.c_void_p, c.c_int, c.POINTER(Error)],
    "client_open_file": [c.c_int, c.c_void_p, c.c_char_p, c.POINTER(Error)],
    "client_flush": [c.c_int, c.c_void_p, c.POINTER(Error)],
    "client_stop": [c.c_int, c.c_void_p, c.POINTER(Error)],
    "client_counters": [c.c_int, c.c_void_p, c.POINTER(c.POINTER(Counter)), c.POINTER(Error)],
    "client_set_names": [c.c_int, c.c_void_p, c.c_uint32, c.POINTER(Error)],
    "doctor": [c.c_int, c.POINTER(SamplerOptions), c.CFUNCTYPE(None, c.c_void_p, c.POINTER(Finding)), c.c_void_p, c.POINTER(Error)],
    "report_format": [c.c_char_p, c.c_uint],
    "report_open": [c.c_int, c.c_void_p, c.c_void_p, c.POINTER(ReportOptions), c.POINTER(c.c_void_p), c.POINTER(Error)],
    "report_add": [c.c_int, c.c_void_p, c.POINTER(c.POINTER(Record)), c.c_size_t, c.POINTER(Error)],
    "report_read": [c.c_int, c.c_void_p, c.c_void_p, c.c_uint32, c.POINTER(Error)],
    "report_continue": [c.c_int, c.c_void_p, c.c_void_p, c.c_void_p, c.POINTER(Error)],
    "report_compare": [c.c_int, c.c_void_p, c.c_void_p, c.c_void_p, c.POINTER(Error)],
    "report_samples": [c.c_uint64, c.c_void_p],
    "report_finish": [c.c_int, c.c_void_p, c.POINTER(Error)],
    "report_stream_totals": [None, c.c_void_p, c.POINTER(Totals)],
    "report_warning": [c.c_char_p, c.c_void_p, c.c_size_t],
    "report_output": [c.c_void_p, c.c_void_p, c.POINTER(c.c_size_t)],
    "report_part": [c.POINTER(ReportPart), c.c_void_p, c.c_size_t],
    "report_profile_samples": [c.c_uint64, c.c_void_p, c.c_size_t],
    "report_close": [None, c.c_void_p],
    "report_capture": [c.c_int, c.c_void_p, c.c_int, c.POINTER(ReportOptions), c.POINTER(Error)],
    "report_rank": [c.c_int, c.c_void_p, c.POINTER(RankingOptions), c.POINTER(c.POINTER(Ranking)), c.POINTER(Error)],
    "ranking_row": [c.POINTER(Rank), c.POINTER(Ranking), c.c_size_t],
    "function_text": [c.c_char_p, c.c_char_p, c.c_char_p, c.c_size_t],
    "weight_text": [c.c_char_p, c.c_uint64, c.c_uint32, c.c_char_p, c.c_size_t],
    "relay_open": [c.c_int, c.c_void_p, c.c_void_p, c.c_uint32, c.POINTER(c.c_void_p), c.POINTER(Error)],
    "relay_close": [None, c.c_void_p],
    "relay_read": [c.c_int, c.c_void_p, c.POINTER(RelayTurn), c.POINTER(Error)],
    "relay_sums": [c.c_size_t, c.c_void_p, c.POINTER(c.POINTER(Sum))],
    "server_open": [c.c_int, c.POINTER(ServerOptions), c.POINTER(c.c_void_p), c.POINTER(Error)],
    "server_start": [None, c.c_void_p, c.c_void_p, c.c_void_p],
    "server_fd": [c.c_int, c.c_void_p],
    "server_poll": [None, c.c_void_p],
    "server_write": [None, c.c_void_p, c.POINTER(c.POINTER(Record)), c.c_size_t],
    "server_close": [None, c.c_void_p],
    "table_open": [c.c_int, c.c_char_p, c.POINTER(c.c_void_p), c.POINTER(Error)],
    "table_close": [None, c.c_void_p],
    "table_stats": [None, c.c_void_p, c.POINTER(TableStats)],
    "table_print": [None, c.c_void_p, c.c_void_p],
}
