"""Makes the public objects from checked records."""

from collections import deque
from collections.abc import Sequence

from ._constants import TargetKind
from ._format import ENDS, U64, UNITS, WARNING_CODES, Attribute, Attributes, Type
from ._names import Namer
from ._options import pattern_of
from ._records import (
    Exit,
    Header,
    Process,
    Record,
    Release,
    Retirement,
    Sample,
    SampleFlags,
    StreamWarning,
    Target,
    Watermark,
)
from ._stack import Stack
from ._symbols import Symbols

_FLAGS = [SampleFlags(bits) for bits in range(256)]
_UNDEFINED = None, None
_OF_CGROUP = Attribute.PATH, Attribute.CONTAINER_ID, Attribute.POD_UID, Attribute.SERVICE
_NO_CGROUP = (None,) * len(_OF_CGROUP)


class Decoder:
    """The definitions that are live, and the records that they give a meaning to."""

    def __init__(self, symbols: Symbols) -> None:
        self.namer = Namer(symbols)
        self.header: Header | None = None
        self.warnings: deque[StreamWarning] = deque(maxlen=1000)
        self._wall_less_time = 0
        self._events: dict[int, tuple[str | None, str | None]] = {}
        self._targets: dict[int, Target] = {}
        self._processes: dict[int, Process] = {}
        self._cgroups: dict[int, tuple[str | None, ...]] = {}
        self._modules: dict[int, str | None] = {}

    def sample(self, head: Sequence[int], attributes: Attributes, frames: Stack) -> Sample:
        event_id, end, flags, time_ns, weight, key, tid, cgroup_id, target_id, cpu, _ = head
        event, unit = self._events.get(event_id, _UNDEFINED)
        cgroup, container_id, pod_uid, service = self._cgroups.get(cgroup_id, _NO_CGROUP)
        process, target = self._processes.get(key), self._targets.get(target_id)
        sample = Sample(
            time_ns,
            (time_ns + self._wall_less_time) & U64,
            event,
            unit,
            weight,
            process,
            tid,
            (process and process.name) or "",
            cpu,
            cgroup,
            container_id,
            target.tag if target else None,
            ENDS.get(end, "unknown"),
            _FLAGS[flags],
            frames,
            {},
        )
        sample.target, sample.pod_uid, sample.systemd_service = target, pod_uid, service
        if attributes:
            _add_attributes(sample, attributes)
        return sample

    def other(self, kind: int, head: Sequence[int], attributes: Attributes) -> Record | None:
        """Takes note of a record that is not a sample, and returns it if it is for the user."""
        self.namer.note(kind, head, attributes)
        match kind:
            case Type.HEADER:
                self._begin(head, attributes)
            case Type.WATERMARK:
                time_ns, wall_ns = head
                self._wall_less_time = wall_ns - time_ns
                return Watermark(time_ns=time_ns, wall_ns=wall_ns)
            case Type.WARNING:
                return self._warn(head, attributes)
            case Type.RELEASE:
                event, time_ns, pair_key = head
                name, _ = self._events.get(event, _UNDEFINED)
                return Release(time_ns=time_ns, event=name, pair_key=pair_key)
            case Type.EXIT if head[0] in self._targets:
                return Exit(target=self._targets[head[0]], time_ns=head[1])
            case Type.RETIREMENT:
                return self._retire(*head)
            case Type.PROCESS:
                self._define_process(head, attributes)
            # An id of 0 stands for nothing, and cannot be defined.
            case Type.EVENT if head[0]:
                self._events[head[0]] = attributes.text(Attribute.NAME), UNITS.get(head[1])
            case Type.TARGET if head[0]:
                id, tag, selector, pid = head
                self._targets[id] = Target(
                    id=id,
                    tag=tag,
                    pid=pid if selector == TargetKind.PID else None,
                    cgroup=attributes.text(Attribute.PATH),
                    labels=attributes.labels(),
                    **pattern_of(selector, attributes.text(Attribute.PATTERN)),
                )
            case Type.CGROUP if head[0]:
                self._cgroups[head[0]] = tuple(map(attributes.text, _OF_CGROUP))
            case Type.MODULE if head[0]:
                self._modules[head[0]] = attributes.text(Attribute.PATH)
        return None

    def _begin(self, head: Sequence[int], attributes: Attributes) -> None:
        _, machine, time_ns, wall_ns, _, max_depth = head
        self._wall_less_time = wall_ns - time_ns
        self.header = Header(
            time_ns=time_ns,
            wall_ns=wall_ns,
            host=attributes.text(Attribute.HOST),
            kernel_release=attributes.text(Attribute.KERNEL_RELEASE),
            boot_id=attributes.text(Attribute.BOOT_ID),
            machine=machine,
            max_depth=max_depth,
        )

    def _define_process(self, head: Sequence[int], attributes: Attributes) -> None:
        pid, key, start_ns, inner_pid, parent_pid, main_module, uid = head
        if key:
            self._processes[key] = Process(
                key=key,
                pid=pid,
                name=attributes.text(Attribute.NAME),
                program=self._modules.get(main_module),
                inner_pid=inner_pid,
                parent_pid=parent_pid,
                uid=uid,
                start_ns=start_ns,
                labels=attributes.labels(),
            )

    def _warn(self, head: Sequence[int], attributes: Attributes) -> StreamWarning:
        code, module, process = head
        warning = StreamWarning(
            code=WARNING_CODES.get(code, "unknown"),
            message=attributes.text(Attribute.MESSAGE),
            module=self._modules.get(module),
            process=self._processes.get(process),
        )
        self.warnings.append(warning)
        return warning

    def _retire(self, kind: int, id: int) -> Retirement | None:
        match kind:
            case Type.TARGET:
                self._targets.pop(id, None)
            case Type.CGROUP:
                self._cgroups.pop(id, None)
            case Type.MODULE:
                self._modules.pop(id, None)
            case Type.PROCESS if id in self._processes:
                return Retirement(process=self._processes.pop(id))
        return None


def _add_attributes(sample: Sample, attributes: Attributes) -> None:
    if (comm := attributes.text(Attribute.NAME)) is not None:
        sample.comm = comm
        # The usual case: a thread with a name of its own.
        if len(attributes) == 1:
            return
    sample.labels = attributes.labels()
    sample.pair_key = attributes.number(Attribute.PAIR_KEY)
    sample.address = attributes.number(Attribute.ADDRESS)
    sample.cookie = attributes.number(Attribute.COOKIE)
    sample.since_ns = attributes.number(Attribute.SINCE)
    sample.in_use = attributes.number(Attribute.IN_USE)
    sample.trace_id = attributes.hex(Attribute.TRACE_ID, 16)
    sample.span_id = attributes.hex(Attribute.SPAN_ID, 8)
