"""The one way to take samples from a stream, whatever carries it."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any

from . import _constants, _output, _report, _tables
from ._constants import RelayFlags
from ._errors import CutShortError, DamagedError, StreamError
from ._extension import native, require
from ._options import code_of
from ._records import Header, Record, Sample, StreamWarning, Totals
from ._relay import RelaySource
from ._source import Source
from ._symbols import Names, Shortfall
from ._waiting import Deadline, interruptibly, until_readable, wait_readable

_LISTING_FORMATS = "jsonl", "perf-script", "stats"  # the others add weights up


class Reader:
    """A stream of samples. Get one from `open`, `attach` or `Sampler.reader`.

    Each call goes on from where the last one stopped. One that takes a `duration` returns after
    that many seconds, or else at the end of the stream. Threads and tasks may share a reader, and
    each record goes to one of them. Closing it ends the calls that are under way, and makes later
    ones raise ValueError; the properties stay readable.
    """

    def __init__(self, source: Source, partial: bool = False) -> None:
        self._source = source
        self._partial = partial
        self._lock = threading.Lock()
        self._closed = False
        self._error: StreamError | None = None
        self._is_saving: bool | None = None
        self.resumed = False
        """Whether `Client.resume` has found the ring, and not made a new one."""

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Never waits for another call, so any thread or signal handler may use it."""
        self._closed = True
        # If a call has the lock, it comes here when it lets go.
        if self._lock.acquire(blocking=False):
            try:
                self._source.close()
            finally:
                self._lock.release()

    @property
    def closed(self) -> bool:
        return self._closed

    @property
    def finished(self) -> bool:
        """Whether the stream has ended in good order, and all of it has been taken."""
        return self._source.finished and not self._source.pending

    @property
    def error(self) -> StreamError | None:
        """The fault that ended a capture which was opened with `partial=True`."""
        return self._error

    @property
    def header(self) -> Header | None:
        """None until reading has begun."""
        return self._source.decoder.header

    @property
    def totals(self) -> Totals:
        return self._source.totals

    @property
    def warnings(self) -> list[StreamWarning]:
        """The latest thousand, whichever call read them."""
        return list(self._source.decoder.warnings)

    @property
    def shortfalls(self) -> list[Shortfall]:
        """The modules met so far whose names fall short. Only the compiled part finds any."""
        with self._held():
            return self._source.shortfalls()

    def __iter__(self) -> Iterator[Sample]:
        return self.samples()

    def samples(self, *, duration: float | None = None) -> Iterator[Sample]:
        """Yields each sample as it comes, and skips other records."""
        self._begin()
        yield from self._pending_samples()
        for _ in self._turns(self._source.fetch, duration):
            yield from self._pending_samples()

    def read(self, timeout: float | None = None) -> list[Record]:
        """Waits for records of any kind. Empty at the end of the stream, or after `timeout`."""
        self._begin()
        deadline = Deadline(timeout)
        while not (records := list(self._pending())) and not self._is_over:
            if not self._turn(self._source.fetch):
                if not deadline.left:
                    break
                wait_readable(self._source.fd, deadline.left)
        return records

    async def __aiter__(self) -> AsyncIterator[Sample]:
        self._begin()
        while await self._await_pending():
            for sample in self._pending_samples():
                yield sample

    async def aread(self) -> list[Record]:
        """`read` for asyncio. Cancelling it loses nothing."""
        self._begin()
        while await self._await_pending():
            if records := list(self._pending()):
                return records
        return []

    def columns(self, *, duration: float | None = None) -> dict[str, list[Any]]:
        """A row for each sample, in the form that `pandas.DataFrame` takes."""
        return _tables.columns(self.samples(duration=duration))

    def aggregate(self, *, duration: float | None = None) -> list[_tables.Tally]:
        """Sums the samples that are alike, heaviest first. Far faster than a loop over them."""
        if not isinstance(source := self._source, RelaySource):
            return _tables.tally((one, 1, one.weight) for one in self.samples(duration=duration))
        self._begin()
        for _ in self._turns(source.add_up, duration):
            pass
        with self._held():
            rows = source.take_sums()
        return _tables.tally([*((one, 1, one.weight) for one in self._pending_samples()), *rows])

    def export(
        self,
        out: _output.Destination,
        format: str = "top",
        *,
        duration: float | None = None,
        pids: Iterable[int] | None = None,
        service: str | None = None,
        container: str | None = None,
        thread: str | bytes | None = None,
        event: str | None = None,
        from_ns: int | None = None,
        until_ns: int | None = None,
        limit: int | None = None,
        title: str | None = None,
        attributes: Mapping[str, str] | None = None,
        gzip: bool = False,
        in_use: bool = False,
        tags: Iterable[int] | None = None,
        labels: Mapping[str, str] | None = None,
        cgroup: str | None = None,
        max_memory: int | None = None,
    ) -> int:
        """Writes a report to a path or a binary file, and returns how many samples are in it.

        `format` is one of `formats()`. A sample counts if it passes each filter that is given: any
        of `pids`; any of `tags`; all of `labels`; this `cgroup` or one below it; a `container` id
        that starts so; a `service` or `thread` name that matches this shell pattern; this `event`;
        and a time from `from_ns` up to `until_ns`, both counted from the header.

        `limit` is the number of functions in "top", and `title` that of a "flamegraph".
        `attributes` describe the resources in "otlp" and are labels in "pprof", and `gzip`
        compresses "otlp". With `in_use`, a format that adds samples up shows only the allocations
        that were not freed. `max_memory` caps the bytes for its stacks.

        If the stream has a fault, all before it is reported, and then the error is raised. Samples
        that an abandoned `for` loop has read ahead are left for the next loop.
        """
        # fmt: off
        report = self._open_report(
            format=format, pids=pids, container=container, thread=thread, event=event,
            from_ns=from_ns, until_ns=until_ns, limit=limit, title=title, attributes=attributes,
            gzip=gzip, in_use=in_use, tags=tags, labels=labels, cgroup=cgroup,
            max_memory=max_memory, service=service,
        )
        # fmt: on
        with _output.opened(out, 0o666, self._source.fd, only_whole=True) as file:
            fault = self._fill(
                report,
                duration,
                format not in _LISTING_FORMATS,
                lambda: _output.write_through(file, _report.take_output(report)),
            )
        if fault:
            raise fault
        return int(native.call("report_samples", report))

    def profiles(
        self, label: str, format: str = "pprof", *, duration: float | None = None, **options: Any
    ) -> list[_report.Profile]:
        """A report for each value of a label, such as "service". The options are those of `export`.

        If the stream has a fault, this returns all before it, and the next call raises the error.
        """
        report = self._open_report(format=format, split_by=label, **options)
        fault = self._fill(report, duration, True, lambda: None)
        parts = list(_report.parts_of(report))
        if fault and not parts:
            raise fault
        return parts

    def commit(self) -> None:
        """Tells the server that all which has been read is safely stored: see `Client.resume`."""
        with self._held():
            self._relayed("committing").commit()

    def _open_report(self, **options: Any) -> native.Handle:
        source = self._relayed("exporting")
        self._begin()
        with self._held():
            return _report.open_report(source.handles, **options)

    def _fill(
        self,
        report: native.Handle,
        duration: float | None,
        adds_up: bool,
        drain: Callable[[], None],
    ) -> StreamError | None:
        """Feeds a report and finishes it. Returns the stream's fault, if it has met one."""
        source, fault = self._relayed("exporting"), None

        def finish() -> None:
            with self._held():
                # A wait that goes on counts here for the part of it that has passed.
                if adds_up and not (fault or self._is_over):
                    source.feed("report_add", report, RelayFlags.SPLIT_WAITS)
                native.call("report_finish", report)

        try:
            for _ in self._turns(lambda: source.feed("report_add", report), duration):
                drain()
        except StreamError as error:
            fault = error
        interruptibly(finish)
        drain()
        return fault

    def save(
        self, out: _output.Destination, *, names: Names = "functions", duration: float | None = None
    ) -> None:
        """Writes a capture to a path or a binary file. With `names="all"` it needs no other file.

        The capture is finished in good order, also after Ctrl-C, unless the stream has a fault.
        Calls in a row rotate captures: no sample is lost or counted twice. A reader that saves
        cannot give samples in any other way.
        """
        source, code = self._relayed("writing a capture"), code_of(_constants.Names, "names", names)
        self._begin(is_saving=True)
        cancelled = threading.Event()

        def write(fd: int) -> None:
            with self._held():
                reader, symbolizer, _ = source.handles
                options = native.options(
                    native.types.WriterOptions, names=code, symbolizer=symbolizer
                )
                writer = native.Handle("writer", symbolizer).open(
                    "writer_open", fd, reader, options
                )
            try:
                step = functools.partial(source.feed, "writer_write", writer, RelayFlags.UNJOINED)
                for _ in self._turns(step, duration):
                    if cancelled.is_set():
                        break
                if not self._error:
                    with self._held():
                        native.call("writer_finish", writer)
            finally:
                # Dropping the handle would not say that the last writes have failed.
                address, writer.out.value = writer.out.value, None
                native.call("writer_close", address)

        def job() -> None:
            # Stacks tell much about a program, so a capture is for its owner alone.
            with _output.opened(out, 0o600, source.fd) as file, _output.descriptor_of(file) as fd:
                write(fd)

        interruptibly(job, cancelled.set)

    def _relayed(self, feature: str) -> RelaySource:
        require(feature)
        assert isinstance(self._source, RelaySource)
        return self._source

    def _begin(self, is_saving: bool = False) -> None:
        if self._closed:
            raise ValueError("the reader is closed")
        # The library holds samples back to join them, and a capture would then lack those.
        if self._is_saving not in (None, is_saving):
            raise ValueError(
                "a reader either saves or gives samples; open another, or read the capture"
            )
        self._is_saving = is_saving

    @property
    def _is_over(self) -> bool:
        return self._closed or self._source.finished or self._error is not None

    @contextlib.contextmanager
    def _held(self) -> Iterator[None]:
        """Exclusive use of the source. It is not held while waiting for the stream."""
        try:
            with self._lock:
                yield
        finally:
            if self._closed:
                self.close()

    def _turn(self, step: Callable[[], bool]) -> bool:
        """Takes one step. False means that there is nothing to do but wait."""
        with self._held():
            try:
                return self._is_over or step()
            except (CutShortError, DamagedError) as error:
                if not self._partial or self.header is None:
                    raise
                self._error = error
                return True

    def _turns(self, step: Callable[[], bool], duration: float | None) -> Iterator[None]:
        """Yields after each step, until the stream or the time is over."""
        deadline = Deadline(duration)
        while not self._is_over:
            has_moved = self._turn(step)
            yield
            if not deadline.left:
                return
            if not has_moved:
                wait_readable(self._source.fd, deadline.left)

    async def _await_pending(self) -> bool:
        import asyncio

        while not self._source.pending and not self._is_over:
            # Naming a module's first frame can take seconds, which the loop does not have.
            if not await asyncio.to_thread(self._turn, self._source.fetch):
                await until_readable(self._source.fd)
        return bool(self._source.pending) and not self._closed

    def _pending(self) -> Iterator[Record]:
        # One at a time, so that a loop which is left early takes no more than it has seen.
        with contextlib.suppress(IndexError):
            while not self._closed:
                yield self._source.pending.popleft()

    def _pending_samples(self) -> Iterator[Sample]:
        return (record for record in self._pending() if type(record) is Sample)
