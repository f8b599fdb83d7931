"""A capture that is read without the compiled part. Nothing in the input is trusted."""

import struct

from ._constants import CAPTURE_MAGIC, FORMAT_VERSION, Framing
from ._errors import CutShortError, DamagedError, StreamError, VersionError, stream_error
from ._format import Attributes, Type, split
from ._input import Input
from ._join import Joiner, RawSample
from ._records import SampleFlags, Totals
from ._source import Source
from ._symbols import Symbols

_FRAMING = struct.Struct("<II")  # length, check


class CaptureSource(Source):
    def __init__(self, input: Input, symbols: Symbols) -> None:
        super().__init__(input.fd, symbols)
        self._input = input
        self._data, self._at = b"", 0
        self._data_offset = len(CAPTURE_MAGIC)
        self._joiner = Joiner(self._deliver)
        self._counts: dict[int, tuple[int, int, int]] = {}
        self._taken = self._lost = self._throttled = 0
        self._delivered = self._complete = self._late = 0

    def fetch(self) -> bool:
        try:
            return self._take_records() or self._fill()
        except StreamError:
            # The next call meets the same error, when the user has had all that precedes it.
            if self._joiner.end() or self.pending:
                return True
            raise
        finally:
            self.totals = Totals(
                # Samples are read before the counts that include them.
                max(self._taken, self._delivered + self._lost),
                self._delivered,
                self._lost,
                self._complete,
                self._late,
                self._throttled,
            )

    def close(self) -> None:
        self._input.close()

    def _fill(self) -> bool:
        data = self._input.read()
        if data is None:
            return False
        if not data:
            raise stream_error(
                CutShortError,
                f"the capture is cut short at offset {self._data_offset + self._at}, and all "
                "before that was read; let 'stackring record' finish, or stop it with SIGINT",
            )
        rest = self._data[self._at :] + data
        self._data, self._at, self._data_offset = rest, 0, self._data_offset + self._at
        return True

    def _damaged(self, fault: str) -> StreamError:
        return stream_error(
            DamagedError,
            f"the record at offset {self._data_offset + self._at} of the capture is damaged "
            f"({fault}); all before it was read, and nothing after it can be",
        )

    def _take_records(self) -> bool:
        start = self._at
        while not self.finished and (record := self._peek()):
            self._take(record)
            self._at += len(record)
        return self._at > start

    def _peek(self) -> bytes | None:
        """The next record, if all of it is here."""
        if len(self._data) - self._at < _FRAMING.size:
            return None
        length, check = _FRAMING.unpack_from(self._data, self._at)
        size = _FRAMING.size + length
        if size > Framing.MAX_RECORD:
            raise self._damaged("its length or checksum is wrong")
        if size > len(self._data) - self._at:
            return None
        words = struct.unpack_from(f"<{length // 4}I", self._data, self._at + _FRAMING.size)
        if check != (Framing.CHECK_SEED + length + sum(words)) & 0xFFFFFFFF:
            raise self._damaged("its length or checksum is wrong")
        if length == 0 or length % 8:
            raise self._damaged("its length is impossible")
        return self._data[self._at : self._at + size]

    def _take(self, record: bytes) -> None:
        try:
            kind, head, words, attributes = split(record)
        except ValueError as fault:
            raise self._damaged(str(fault)) from None
        if kind == Type.SAMPLE:
            self._take_sample(head, attributes, words, len(record))
        else:
            self._take_other(kind, head, attributes)

    def _take_sample(
        self, head: tuple[int, ...], attributes: Attributes, words: bytes, size: int
    ) -> None:
        _, end, flags, _, _, process, *_ = head
        stack = self.decoder.namer.stack(words, process)
        self._joiner.sample(RawSample(list(head), attributes, words, stack, size))
        self._delivered += 1
        self._complete += end == 0
        self._late += bool(flags & SampleFlags.LATE.value)

    def _take_other(self, kind: int, head: tuple[int, ...], attributes: Attributes) -> None:
        if kind == Type.HEADER and head[0] != FORMAT_VERSION:
            raise stream_error(
                VersionError,
                f"the stream has format version {head[0]}, and this reader knows {FORMAT_VERSION}; "
                "upgrade stackring",
            )
        if kind == Type.COUNTS:
            self._count(head)
        # The joiner goes first: a sample that it lets go needs what is about to be retired.
        self._joiner.note(kind, head)
        if record := self.decoder.other(kind, head, attributes):
            self.pending.append(record)
        self.finished = kind == Type.FINISH

    def _count(self, head: tuple[int, ...]) -> None:
        event, _, taken, _, lost, throttled = head
        before = self._counts.get(event, (0, 0, 0))
        self._counts[event] = taken, lost, throttled
        self._taken += taken - before[0]
        self._lost += lost - before[1]
        self._throttled += throttled - before[2]

    def _deliver(self, raw: RawSample) -> None:
        self.pending.append(self.decoder.sample(raw.head, raw.attributes, raw.stack))
