"""What a stream holds. Each object owns its data, and outlives its reader.

Later versions may add fields and kinds of record. Times are nanoseconds of CLOCK_MONOTONIC, unless
they are called `wall_ns`: those count from the Unix epoch.
"""

from dataclasses import dataclass, field
from enum import IntFlag
from typing import TypeAlias

from . import _constants
from ._stack import Stack


@dataclass(frozen=True, slots=True, kw_only=True)
class Header:
    """Where and when a stream began."""

    time_ns: int
    wall_ns: int
    host: str | None
    kernel_release: str | None
    boot_id: str | None
    machine: int
    """As ELF's `e_machine`."""
    max_depth: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Process:
    """One program image of one process: after `exec` the same pid has a new key."""

    key: int
    pid: int
    name: str | None
    program: str | None
    """The path of its main module."""
    inner_pid: int
    """In its own pid namespace."""
    parent_pid: int
    uid: int
    start_ns: int
    labels: dict[str, str] = field(default_factory=dict, hash=False)
    """What it says of itself: OpenTelemetry's resource attributes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """What the sampler's owner has asked to have sampled. Without a selector, everything."""

    id: int
    tag: int
    pid: int | None
    cgroup: str | None
    labels: dict[str, str] = field(hash=False)
    cgroup_pattern: str | None = None
    unit: str | None = None
    executable: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetInfo(Target):
    """A target in the list that a sampler has."""

    exclude: bool
    descendants: bool
    until_disconnect: bool
    exited: bool
    """The process of its pid has gone."""


class SampleFlags(IntFlag):
    """SPEC.md gives their meanings."""

    TRUNCATED = _constants.SampleFlags.TRUNCATED.value
    NO_USER_CONTEXT = _constants.SampleFlags.NO_USER_CONTEXT.value
    LATE = _constants.SampleFlags.LATE.value
    OPEN = _constants.SampleFlags.OPEN.value
    HELD = _constants.SampleFlags.HELD.value
    PREEMPTED = _constants.SampleFlags.PREEMPTED.value
    CARRIED = _constants.SampleFlags.CARRIED.value


# Not frozen: that would make it several times as slow to create.
@dataclass(slots=True)
class Sample:
    """One stack of one thread. What is not known is None."""

    time_ns: int
    wall_ns: int
    event: str | None
    unit: str | None
    """Of `weight`: such as "count", "nanoseconds" or "bytes"."""
    weight: int
    process: Process | None
    tid: int
    comm: str
    """The thread's name."""
    cpu: int
    cgroup: str | None
    container_id: str | None
    tag: int | None
    """Of the target that selected it."""
    end: str
    """How the walk ended: "complete", or the reason why the stack is not whole."""
    flags: SampleFlags
    frames: Stack
    labels: dict[str, str]
    pair_key: int | None = None
    address: int | None = None
    cookie: int | None = None
    trace_id: str | None = None
    span_id: str | None = None
    since_ns: int | None = None
    """When a wait began, if not at `time_ns`."""
    in_use: int | None = None
    """The bytes in use that a held sample stands for, if not `weight`."""
    target: Target | None = None
    """That selected it. It has the labels that the sampler's owner has given."""
    pod_uid: str | None = None
    """Of Kubernetes."""
    systemd_service: str | None = None
    """Without its instance and its suffix."""

    @property
    def resource(self) -> dict[str, str]:
        """Its process's labels."""
        return self.process.labels if self.process else {}

    @property
    def service(self) -> str:
        """Its "service.name", or else its systemd service, its executable or its process's name."""
        given = self.target.labels if self.target else {}
        labels = given.get("service.name"), self.resource.get("service.name")
        program, name = (self.process.program, self.process.name) if self.process else (None, None)
        names = *labels, self.systemd_service, (program or "").rpartition("/")[2], name
        return next(filter(None, names), "")

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process else None

    @property
    def late(self) -> bool:
        """The sampler finished the walk, not the kernel."""
        return SampleFlags.LATE in self.flags

    @property
    def user_context(self) -> bool:
        """False for a kernel thread, and during `exec` and exit."""
        return SampleFlags.NO_USER_CONTEXT not in self.flags


@dataclass(frozen=True, slots=True, kw_only=True)
class Watermark:
    """Every older sample has been delivered or counted as lost, unless it waits for its weight."""

    time_ns: int
    wall_ns: int


@dataclass(frozen=True, slots=True, kw_only=True)
class StreamWarning:
    """Something that a person should know. The code is stable; the message is not."""

    code: str
    message: str | None
    module: str | None
    process: Process | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Release:
    """The memory of the `HELD` sample with the same event and pair key is free."""

    time_ns: int
    event: str | None
    pair_key: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Retirement:
    """No later record is of this process. What it still held was never freed."""

    process: Process


@dataclass(frozen=True, slots=True, kw_only=True)
class Exit:
    """The process of a pid target has exited. The target stays until it is removed."""

    target: Target
    time_ns: int


Record: TypeAlias = Sample | Watermark | StreamWarning | Release | Retirement | Exit


@dataclass(frozen=True, slots=True)
class Totals:
    """Counts of samples so far. `taken >= delivered + lost`, and at the end they are equal."""

    taken: int = 0
    delivered: int = 0
    lost: int = 0
    complete: int = 0
    """Of the delivered ones, those whose stacks are whole."""
    late: int = 0
    throttled: int = 0
    """Times that the kernel paused an event."""
