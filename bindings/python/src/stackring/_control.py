"""Samplers in this process, and clients of one that is served. Both take the same requests."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, ClassVar, Literal, TypeVar

from . import _constants
from ._constants import FramesMode, LogLevel, SamplerFlags, TargetFlags, TargetKind, Unit
from ._extension import native, require
from ._format import decode, labels_in, names_of
from ._options import code_of, flags_of, milliseconds, pairs_of, pattern_of
from ._reader import Reader
from ._records import TargetInfo
from ._relay import RelaySource
from ._symbols import Names, StrPath, Symbols
from ._waiting import interruptibly

_T = TypeVar("_T")
_Self = TypeVar("_Self", bound="_Controller")


class _Controller(ABC):
    _kind: ClassVar[str]
    _handle: native.Handle | None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def counters(self) -> dict[str, int]:
        """The sampler's own statistics, by name."""

    @property
    def closed(self) -> bool:
        return self._handle is None

    def add_target(
        self,
        *,
        pid: int | None = None,
        cgroup: StrPath | None = None,
        all: bool = False,
        exclude: bool = False,
        descendants: bool = False,
        after_exec: bool = False,
        tag: int = 0,
        labels: Mapping[str, str] | None = None,
        pidfd: int | None = None,
        until_disconnect: bool = False,
        cgroup_pattern: str | None = None,
        unit: str | None = None,
        executable: str | None = None,
    ) -> int:
        """Samples a process, a cgroup v2 directory or the whole machine. Returns the target's id.

        The narrowest target decides for a thread, and with `exclude` it is not sampled. A pid may
        take in its `descendants`, present and future, or start only `after_exec`. `tag` and
        `labels` come back in `Sample.target`, and the labels reach every export. A client's target
        may last only `until_disconnect`. Adding the same target again returns the same id.

        `cgroup_pattern`, `unit` and `executable` are shell patterns for a cgroup's path, a systemd
        unit's name, and an executable's name or path. Whatever matches is followed, now and later.
        """
        selectors = {
            TargetKind.PID: pidfd if pid is None else pid,
            TargetKind.CGROUP: cgroup,
            TargetKind.ALL: all or None,
            TargetKind.CGROUP_PATTERN: cgroup_pattern,
            TargetKind.UNIT: unit,
            TargetKind.EXECUTABLE: executable,
        }
        kinds = [kind for kind, value in selectors.items() if value is not None]
        if len(kinds) != 1 or None not in (pid, pidfd):
            raise TypeError("give exactly one of pid, pidfd, cgroup, all and the three patterns")
        options = native.options(
            native.types.TargetOptions,
            kind=kinds[0],
            pattern=cgroup_pattern or unit or executable,
            flags=flags_of(
                TargetFlags,
                exclude=exclude,
                descendants=descendants,
                after_exec=after_exec,
                pidfd=pidfd is not None,
                until_disconnect=until_disconnect,
            ),
            pid=pid or pidfd,
            cgroup=None if cgroup is None else os.path.abspath(os.fsencode(cgroup)),
            tag=tag,
            labels=native.array(native.c.c_char_p, pairs_of(labels)),
            label_count=len(labels or ()),
        )
        return self._ask("add_target", options)

    def remove_target(self, id: int) -> None:
        self._ask("remove_target", id)

    def targets(self) -> list[TargetInfo]:
        """The sampler's targets, whoever has added them."""
        found, info = [], native.options(native.types.TargetInfo)
        while self._ask("next_target", info.id, info):
            labels = bytes(info)[native.types.TargetInfo.labels.offset :][: info.labels_size]
            found.append(
                TargetInfo(
                    id=info.id,
                    tag=info.tag,
                    pid=info.pid if info.kind == TargetKind.PID else None,
                    cgroup=os.fsdecode(info.cgroup) or None,
                    labels=labels_in(labels),
                    **pattern_of(info.kind, decode(info.pattern)),
                    exclude=bool(info.flags & TargetFlags.EXCLUDE),
                    descendants=bool(info.flags & TargetFlags.DESCENDANTS),
                    until_disconnect=bool(info.flags & TargetFlags.UNTIL_DISCONNECT),
                    exited=bool(info.flags & TargetFlags.EXITED),
                )
            )
        return found

    def enable_event(
        self,
        name: str = "cpu",
        *,
        frequency: int | None = None,
        period: int | None = None,
        target: int | None = None,
        duration: float | None = None,
    ) -> int:
        """Turns an event on, or changes its rate. Returns its id.

        `frequency` is samples a second on each CPU, 99 by default. An event that does not follow
        the clock takes a `period` instead: its units between samples. With the id of a `target`,
        the setting is for that alone. With a `duration`, it ends after so many seconds.
        """
        options = native.options(
            native.types.EventOptions,
            name=name,
            frequency=frequency,
            period=period,
            target=target,
            duration_ms=milliseconds(duration),
        )
        return self._ask("enable_event", options)

    def disable_event(self, id: int, *, target: int | None = None) -> None:
        """Turns an event off for all targets, or ends the setting that one `target` has."""
        if target is None:
            self._ask("disable_event", id)
        else:
            self._ask("disable_target_event", id, target)

    def open_file(self, id: str) -> BinaryIO:
        """A sampled module's file, by a frame's `build_id` or `file_hash`, for upload."""
        return io.BufferedReader(io.FileIO(self._ask("open_file", id)))

    def connect(
        self,
        name: str,
        *,
        program_fd: int,
        asked_fd: int,
        walker_fd: int,
        unit: Literal["count", "nanoseconds", "bytes"] = "count",
        attach_type: int = 0,
    ) -> int:
        """Lets a BPF program of your own ask for stacks, as the event `name`. Returns its id.

        The maps are `stackring_asked` and `stackring_walker` of stackring/bpf.h; keep them open.
        `unit` is that of its weights, and `attach_type` the one that it was loaded with, if any.
        """
        options = native.options(
            native.types.Connection,
            name=name,
            unit=code_of(Unit, "unit", unit),
            program_fd=program_fd,
            asked_fd=asked_fd,
            walker_fd=walker_fd,
            attach_type=attach_type,
        )
        return self._ask("connect", options)

    def set_trace_map(self, fd: int | None) -> None:
        """Has samples carry the trace that this BPF map has for their thread. None ends that.

        It is a HASH or LRU_HASH without flags, from the kernel's own 4-byte thread id to 16 bytes
        of trace id and 8 of span id.
        """
        self._ask("set_trace_map", -1 if fd is None else fd)

    def flush(self) -> None:
        """Asks for a watermark later than now."""
        self._ask("flush")

    def stop(self) -> None:
        """Stops sampling for good. Readers get the rest of their streams, and then finish."""
        self._ask("stop")

    @property
    def _live(self) -> native.Handle:
        if (handle := self._handle) is None:
            raise ValueError(f"the {self._kind} is closed")
        return handle

    def _ask(self, request: str, *arguments: Any) -> int:
        """Makes the call that a sampler and a client both have under this name."""
        name = f"{self._kind}_{request}"
        return self._in_turn(lambda: native.call(name, self._live, *arguments) or 0)

    def _in_turn(self, job: Callable[[], _T]) -> _T:
        return job()


class Sampler(_Controller):
    """Takes samples in this process, which needs root, or CAP_BPF and CAP_PERFMON.

    Nothing is sampled until there is a target and an event. Any thread or signal handler may make
    requests. The options are those of sampler.h, and None selects the default; sizes are bytes.

    A request waits for up to `timeout` seconds. `log` gets "detail" or "warning", and a message of
    the library's. The sampler's threads call it, so it must not make requests.
    """

    _kind = "sampler"

    def __init__(
        self,
        *,
        symbols: Symbols | None = None,
        max_memory: int | None = None,
        ring_size: int | None = None,
        table_budget: int | None = None,
        max_depth: int | None = None,
        max_tail_calls: int | None = None,
        snapshot_size: int | None = None,
        burst_size: int | None = None,
        latency_ms: int | None = None,
        max_processes: int | None = None,
        max_files: int | None = None,
        unsafe_kernel: bool = False,
        frames: Literal["mixed", "managed", "native"] = "mixed",
        compiled_method: bool = True,
        timeout: float | None = None,
        log: Callable[[str, str], object] | None = None,
        variables: Sequence[str] = (),
    ) -> None:
        require("sampling")
        if isinstance(variables, str):
            raise TypeError("variables is one string; give a list of names")
        options = native.options(
            native.types.SamplerOptions,
            max_memory=max_memory,
            ring_size=ring_size,
            table_budget=table_budget,
            max_depth=max_depth,
            max_tail_calls=_constants.NO_TAIL_CALLS if max_tail_calls == 0 else max_tail_calls,
            snapshot_size=snapshot_size,
            burst_size=burst_size,
            latency_ms=latency_ms,
            max_processes=max_processes,
            max_files=max_files,
            flags=flags_of(
                SamplerFlags, unsafe_kernel=unsafe_kernel, no_compiled_method=not compiled_method
            ),
            frames=code_of(FramesMode, "frames", frames),
            timeout_ms=milliseconds(timeout),
            variables=native.array(native.c.c_char_p, variables),
            variable_count=len(variables),
        )
        if log:
            levels = names_of(LogLevel)
            options.log = type(options.log)(lambda _, level, text: log(levels[level], decode(text)))
        self._handle = sampler = native.Handle("sampler", options).open("sampler_open", options)
        ring = native.options(native.types.Ring)
        native.call("sampler_ring", sampler, ring)
        reader = native.Handle("reader", sampler).open("reader_open_ring", ring)
        self._reader = Reader(RelaySource(reader, symbols, sampler=sampler))

    @property
    def reader(self) -> Reader:
        """The ring's one reader."""
        return self._reader

    def counters(self) -> dict[str, int]:
        value = native.c.c_uint64()
        names = (native.call("sampler_counter", self._live, i, value) for i in itertools.count())
        return {decode(name): value.value for name in itertools.takewhile(bool, names)}

    def close(self) -> None:
        """Detaches everything, and closes the reader. To have the last samples, `stop` first."""
        # A call in another thread can keep the handle alive a little longer, but not sampling.
        with contextlib.suppress(ValueError, RuntimeError):  # closed already, or in a forked child
            self.stop()
        self._handle = None
        self._reader.close()


class Client(_Controller):
    """A connection to `stackring serve`. Anyone that it admits may attach; the rest is its owner's.

    Targets and events last until they are removed, whatever becomes of the connection, unless a
    target is added `until_disconnect`. Each request waits for up to `timeout` seconds; 30.
    """

    _kind = "client"

    def __init__(self, socket: StrPath, *, timeout: float | None = None) -> None:
        require("talking to a server")
        self._lock = threading.Lock()
        arguments = "client_open_with_timeout", os.fsencode(socket), milliseconds(timeout) or 0
        self._handle = interruptibly(lambda: native.Handle("client").open(*arguments))

    def attach(self, *, ring_size: int | None = None, symbols: Symbols | None = None) -> Reader:
        """Opens a reader on a new ring of its own. It outlives the client."""
        return self._open_reader(symbols, "attach", ring_size or 0)

    def resume(
        self, name: str, *, ring_size: int | None = None, symbols: Symbols | None = None
    ) -> Reader:
        """Opens a reader on a ring that has a name, and outlives its reader.

        If this user has had one of that name, the stream goes on from its last `Reader.commit`:
        each sample since then is delivered again, or counted as lost.
        """
        return self._open_reader(symbols, "resume", name, ring_size or 0)

    def forget_ring(self, name: str) -> None:
        """Ends the ring of that name, and frees what the server keeps for it."""
        self._ask("forget_ring", name)

    def set_names(self, names: Names) -> None:
        """Chooses the names that go into every client's stream."""
        self._ask("set_names", code_of(_constants.Names, "names", names))

    def counters(self) -> dict[str, int]:
        def read() -> dict[str, int]:
            client, rows = self._live, native.c.POINTER(native.types.Counter)()
            count = native.call("client_counters", client, native.c.byref(rows))
            return {decode(row.name): row.value for row in rows[:count]}

        return self._in_turn(read)

    def close(self) -> None:
        self._handle = None

    def _open_reader(self, symbols: Symbols | None, *request: Any) -> Reader:
        handle = native.Handle("reader")
        is_resumed = bool(self._ask(*request, native.c.byref(handle.out)))
        reader = Reader(RelaySource(handle, symbols))
        reader.resumed = is_resumed
        return reader

    def _in_turn(self, job: Callable[[], _T]) -> _T:
        def locked() -> _T:
            with self._lock:
                return job()

        return interruptibly(locked)


def attach(
    socket: StrPath, *, ring_size: int | None = None, symbols: Symbols | None = None
) -> Reader:
    """Reads the stream that `stackring serve` offers at a Unix socket. Needs no privilege."""
    with Client(socket) as client:
        return client.attach(ring_size=ring_size, symbols=symbols)
