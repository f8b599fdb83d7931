"""A second reader of captures, from SPEC.md. It asserts the stream's rules as it goes."""

import bisect
import struct
from collections import Counter, namedtuple
from operator import attrgetter, itemgetter

MAGIC = b"\x89STKRNG\n"
HEADER, EVENT, TARGET, PROCESS, CGROUP, MODULE, SYMBOL = range(1, 8)
WARNING, SAMPLE, COMPLETION, COUNTS, WATERMARK, RETIREMENT, FINISH = range(8, 15)
STRING, SOURCE, RELEASE, LINE_TABLE, FUNCTION_RANGE = 15, 16, 17, 18, 20
PAIR_KEY, COOKIE, SINCE, APPROXIMATE, LANGUAGE = 14, 19, 23, 25, 26
TRACE_ID, SPAN_ID, LABELS = 20, 21, 22
NAME, PATH, MESSAGE, CONTAINER_ID, LOSSES, LINES = 1, 2, 3, 7, 13, 16
KINDS = {1: "kernel", 2: "native", 3: "jit", 4: "php", 5: "python", 6: "java", 7: "synthetic"}
ENDS = """complete depth_limit tail_call_limit no_unwind_info unsupported_rule read_fault
    no_progress unmapped snapshot_limit table_budget module_unavailable runtime_not_ready
    mappings_lost table_not_ready unsupported_abi kernel_depth_limit bad_return_address
    bad_runtime_frame stack_switch""".split()
CAUSES = "ring_full too_large ring_busy backlog no_slot skipped nested unfollowed".split()

Frame = namedtuple(
    "Frame",
    "kind module address exact guessed function file line inlined approximate function_address",
)
Process = namedtuple("Process", "key pid inner_pid parent_pid name main_module labels")
Cgroup = namedtuple("Cgroup", "path container_id")


class Module:
    def __init__(self, attributes, size, mtime):
        self.attributes, self.size, self.mtime = attributes, size, mtime
        self.path = text(attributes, PATH)
        self.language = text(attributes, LANGUAGE)
        self.symbols = []  # the start, end and name of each, sorted
        self.function_ranges = []  # sorted
        self.strings = {0: None}
        self.sources, self.approximate = {}, set()
        self.frames = {}

    def add_symbol(self, start, size, name):
        first = bisect.bisect_right(self.symbols, start, key=itemgetter(1))
        last = bisect.bisect_left(self.symbols, start + size, key=itemgetter(0))
        # A runtime's symbols precede their frames, and are too many to start afresh at each.
        if first < last or not self.language:
            self.frames.clear()
        self.symbols[first:last] = [(start, start + size, name)]

    def add_function_range(self, added):
        index = bisect.bisect_right(self.function_ranges, added.start, key=attrgetter("stop"))
        following = self.function_ranges[index : index + 1]
        assert all(added.stop <= other.start for other in following), "each is sent once"
        self.function_ranges.insert(index, added)

    def function_address(self, address):
        index = bisect.bisect_right(self.function_ranges, address, key=attrgetter("stop"))
        return next(
            (r.start for r in self.function_ranges[index : index + 1] if address in r), None
        )

    def name(self, address):
        index = bisect.bisect_right(self.symbols, address, key=itemgetter(1))
        return next(
            (n for start, _, n in self.symbols[index : index + 1] if start <= address), None
        )


class Labels(dict):
    def __init__(self, attributes):
        texts = bytes(attributes.get(LABELS, b"")).decode(errors="surrogateescape").split("\0")
        super().__init__(zip(texts[:-1:2], texts[1::2], strict=True))

    def __hash__(self):
        return hash(tuple(self.items()))


class Sample:
    @property
    def labels(self):
        return Labels(self.attributes)

    @property
    def trace(self):
        ids = [self.attributes.get(kind) for kind in (TRACE_ID, SPAN_ID)]
        return tuple(own.hex() for own in ids) if any(ids) else None

    @property
    def user(self):
        return [frame for frame in self.frames if frame.kind != "kernel"]

    @property
    def kernel(self):
        return [frame for frame in self.frames if frame.kind == "kernel"]

    @property
    def names(self):
        return [frame.function for frame in self.user]

    def __repr__(self):
        frames = [f.function or f"{f.module}+{f.address:#x}" for f in self.frames[:40]]
        return f"<{self.comm} {self.end}{' late' * self.late} {' '.join(frames)}>"


def text(attributes, kind):
    if kind not in attributes:
        return None
    assert attributes[kind].endswith(b"\0")
    return attributes[kind].split(b"\0")[0].decode(errors="surrogateescape")


def read_attributes(record, at):
    found = {}
    while at < len(record):
        kind, size = struct.unpack_from("<H2xI", record, at)
        found.setdefault(kind, record[at + 8 : at + 8 + size])
        at += 8 + (size + 7) // 8 * 8
    assert at == len(record)
    return found


def split_records(data):
    assert data[:8] == MAGIC
    at = 8
    while at < len(data):
        length, check = struct.unpack_from("<II", data, at)
        record = data[at : at + 8 + length]
        assert length % 8 == 0 and len(record) == 8 + length
        assert check == (0x53524E47 + length + sum(memoryview(record)[8:].cast("I"))) % 2**32
        yield record
        at += len(record)


def are_stray_ticks(lost, taken):
    """A machine may run tracing programs of its own, and the kernel skips a tick inside one."""
    return lost <= 2 + taken / 200


class Stream:
    def __init__(self, data):
        self.live = {kind: {} for kind in (EVENT, TARGET, PROCESS, CGROUP, MODULE)}
        self.samples, self.warnings, self.watermarks, self.modules = [], [], [0], []
        self.types, self.retired = Counter(), Counter()
        self.counts, self.pairs, self.completions, self.throttled = {}, {}, {}, {}
        for record in split_records(data):
            kind, head = struct.unpack_from("<HH", record, 8)
            assert (kind == HEADER) == (not self.types), "the header comes first, once"
            assert not self.types[FINISH], "nothing follows the finish record"
            assert kind != LINE_TABLE, "captures and served rings have sources instead"
            self.types[kind] += 1
            if kind == SAMPLE:
                self.add_sample(record, head)
            else:
                self.add_other(kind, record, read_attributes(record, head))
        assert self.types[FINISH]
        delivered = Counter(sample.event_id for sample in self.samples)
        assert delivered.keys() <= self.counts.keys()
        for event, (taken, written, lost, _) in self.counts.items():
            assert written == delivered[event] and taken == written + lost
        self.taken, self.lost = (sum(counts[i] for counts in self.counts.values()) for i in (0, 2))
        self.losses = tuple(map(sum, zip(*(c[3] for c in self.counts.values()), strict=False)))
        self.lost_as = Counter(dict(zip(CAUSES, self.losses, strict=False)))
        for pair in self.pairs.keys() & self.completions.keys():
            self.pairs[pair].weight = self.completions[pair]

    def lost_but(self, cause):
        return self.lost - self.lost_as[cause]

    @property
    def is_lossless(self):
        return self.lost_but("skipped") == 0 and are_stray_ticks(self.lost, self.taken)

    def define(self, kind, key, value):
        assert key and key not in self.live[kind], "an id is retired before it is used again"
        self.live[kind][key] = value

    def add_other(self, kind, record, attributes):
        def fields(layout):
            return struct.unpack_from("<" + layout, record, 12)

        if kind == HEADER:
            self.start, self.wall_start = fields("4xQQ")
        elif kind == EVENT:
            self.live[EVENT][fields("H")[0]] = text(attributes, NAME)
        elif kind == TARGET:
            self.define(TARGET, *fields("IQ"))
        elif kind == PROCESS:
            pid, key, _, inner, parent, main = fields("IQQIIH")
            path = self.live[MODULE][main].path if main else None
            own = text(attributes, NAME), path, Labels(attributes)
            self.live[PROCESS][key] = Process(key, pid, inner, parent, *own)
        elif kind == CGROUP:
            cgroup = Cgroup(text(attributes, PATH), text(attributes, CONTAINER_ID))
            self.define(CGROUP, fields("I")[0], cgroup)
        elif kind == MODULE:
            self.modules.append(Module(attributes, *fields("4xQQ")))
            self.define(MODULE, fields("H")[0], self.modules[-1])
        elif kind == SYMBOL:
            module, start, size, process = fields("H2xQQQ")
            assert module or process in self.live[PROCESS]
            if module:
                self.live[MODULE][module].add_symbol(start, size, text(attributes, NAME))
        elif kind == FUNCTION_RANGE:
            module, start, size = fields("H2xQQ")
            self.live[MODULE][module].add_function_range(range(start, start + size))
        elif kind == STRING:
            module, key = fields("H2xI")
            assert key not in self.live[MODULE][module].strings
            self.live[MODULE][module].strings[key] = text(attributes, NAME)
        elif kind == SOURCE:
            module = self.live[MODULE][fields("H")[0]]
            module.sources[fields("4xQ")[0]] = [
                (module.strings[function], module.strings[file], line or None)
                for function, file, line in struct.iter_unpack("<III4x", attributes[LINES])
            ]
            if APPROXIMATE in attributes:
                module.approximate.add(fields("4xQ")[0])
        elif kind == WARNING:
            self.warnings.append(text(attributes, MESSAGE))
        elif kind == COUNTS:
            event, taken, written, lost = fields("H10xQQQ")
            losses = tuple(memoryview(attributes[LOSSES]).cast("Q"))
            assert event in self.live[EVENT] and sum(losses) == lost <= taken - written
            self.throttled[self.live[EVENT][event]] = fields("36xQ")[0]
            self.counts[event] = taken, written, lost, losses
        elif kind == COMPLETION:
            event, weight, key = fields("H10xQQ")
            assert event in self.live[EVENT] and (event, key) not in self.completions
            self.completions[event, key] = weight
        elif kind == WATERMARK:
            assert fields("4xQ")[0] >= self.watermarks[-1]
            self.watermarks.append(fields("4xQ")[0])
        elif kind == RETIREMENT:
            what, key = fields("H2xQ")
            del self.live[what][key]
            self.retired[what] += 1

    def decode_frame(self, word, second):
        module = self.live[MODULE][word >> 40 & 0xFFFF] if word >> 40 & 0xFFFF else None
        cache = module.frames if module else {}
        if (word, second) not in cache:
            address = word & (1 << 40) - 1 if second is None else second
            exact = bool(word >> 56 & 1)
            name = module and module.name(address - (not exact))
            path = module and module.path
            *inlined, own = module and module.sources.get(address - (not exact)) or [(None,) * 3]
            head = (
                (module and module.language) or KINDS[word >> 59],
                path,
                address,
                exact,
                bool(word >> 57 & 1),
            )
            is_approximate = bool(module) and address in module.approximate
            start = module and module.function_address(address - (not exact))
            frame = Frame(*head, name, *own[1:], tuple(inlined), is_approximate, start)
            cache[word, second] = frame
        return cache[word, second]

    def add_sample(self, record, head):
        sample = Sample()
        fields = struct.unpack_from("<HBBQQQIIIHH", record, 12)
        event, end, flags, sample.time, sample.weight, process, sample.tid = fields[:7]
        cgroup, target, sample.cpu, count = fields[7:]
        assert sample.time >= self.watermarks[-1], "a watermark was broken"
        assert bool(flags & 1) == (end != 0)
        sample.end, sample.has_user_context, sample.late = ENDS[end], not flags & 2, bool(flags & 4)
        sample.event = self.live[EVENT][event]
        sample.process = self.live[PROCESS][process]
        sample.cgroup = self.live[CGROUP][cgroup]
        sample.tag = self.live[TARGET][target] if target else None
        sample.event_id, sample.is_preempted = event, bool(flags & 32)
        sample.is_between_ticks = bool(flags & 128)
        sample.attributes = read_attributes(record, head + 8 * count)
        sample.since = int.from_bytes(sample.attributes.get(SINCE, b""), "little") or sample.time
        if PAIR_KEY in sample.attributes:
            pair = event, int.from_bytes(sample.attributes[PAIR_KEY], "little")
            assert self.pairs.setdefault(pair, sample) is sample, "a pair key is not reused"
        name = text(sample.attributes, NAME)
        sample.comm = sample.process.name if name is None else name
        words = iter(struct.unpack_from(f"<{count}Q", record, head))
        sample.frames = [self.decode_frame(w, next(words) if w >> 58 & 1 else None) for w in words]
        assert sample.frames == sample.kernel + sample.user, "kernel frames come first"
        self.samples.append(sample)

    def under(self, function):
        """The samples that have this function anywhere in their stack. There must be some."""
        found = [sample for sample in self.samples if function in sample.names]
        assert found, f"no sample under {function}: {self.samples[-5:]}"
        return found

    def where(self, leaf):
        """The samples whose innermost user frame is in this function. There must be some."""
        found = [s for s in self.samples if s.user and s.user[0].function == leaf]
        assert found, f"no sample in {leaf}: {self.samples[-5:]}"
        return found
