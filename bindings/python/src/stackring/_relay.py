"""A stream that the C library reads, joins and names, and then relays to Python's decoder."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Callable
from typing import NamedTuple

from ._constants import RECORD, Framing, Names, RelayFlags, SymbolizerFlags
from ._extension import native
from ._format import Type, decode, split
from ._input import Feed
from ._options import flags_of
from ._records import Record, Sample, Totals
from ._source import Source
from ._symbols import Shortfall, Symbols


class Handles(NamedTuple):
    reader: native.Handle
    symbolizer: native.Handle
    relay: native.Handle


class RelaySource(Source):
    def __init__(
        self,
        reader: native.Handle,
        symbols: Symbols | None,
        *,
        feed: Feed | None = None,
        sampler: native.Handle | None = None,
    ) -> None:
        symbols = symbols or Symbols()
        super().__init__(feed.input.fd if feed else native.call("reader_fd", reader), symbols)
        symbolizer = _open_symbolizer(reader, symbols, sampler)
        names = Names.ALL if symbols.lines else Names.FUNCTIONS
        relay = native.Handle("relay", symbolizer).open("relay_open", reader, symbolizer, names)
        self._handles: Handles | None = Handles(reader, symbolizer, relay)
        self._feed = feed
        self._turn = native.options(native.types.RelayTurn)
        self._data, self._at = b"", 0
        self._deliver: Callable[[Record], None] = self.pending.append
        self._summed: list[Record] = []
        # What is still asked for once it is closed.
        self._last_shortfalls: list[Shortfall] = []
        self._last_sums: list[tuple[Sample, int, int]] = []

    @property
    def handles(self) -> Handles:
        if self._handles is None:
            raise ValueError("the reader is closed")
        return self._handles

    def fetch(self) -> bool:
        return self._advance(0, self.pending.append)

    def feed(self, function: str, taker: native.Handle, flags: int = 0) -> bool:
        """Like `fetch`, but the records go to the library's `function`, with `taker`."""
        return self._advance(flags, lambda record: None, function, taker)

    def add_up(self) -> bool:
        """Like `fetch`, but for `take_sums`."""
        return self._advance(RelayFlags.SUMS, self._summed.append)

    def take_sums(self) -> list[tuple[Sample, int, int]]:
        """The first of the samples that were alike, how many they were, and their weight."""
        if self._handles is None:
            return self._last_sums
        self._decode()
        firsts = [record for record in self._summed if type(record) is Sample]
        self._summed.clear()
        sums = native.c.POINTER(native.types.Sum)()
        count = native.call("relay_sums", self.handles.relay, native.c.byref(sums))
        return [
            (sample, sum.samples, sum.weight_carries << 64 | sum.weight)
            for sample, sum in zip(firsts, sums[:count], strict=True)
        ]

    def commit(self) -> None:
        self._decode()
        if any(type(record) is Sample for record in (*self.pending, *self._summed)):
            raise BlockingIOError("a loop has left samples behind; take them before the commit")
        native.call("reader_commit", self.handles.reader)

    def _advance(
        self,
        flags: int,
        deliver: Callable[[Record], None],
        function: str = "",
        taker: native.Handle | None = None,
    ) -> bool:
        self._decode()  # what an interrupted call has left
        turn, self._deliver = self._turn, deliver
        turn.flags, turn.context = flags, taker and taker.address()
        turn.take = native.callback(function, type(turn.take))
        try:
            has_read = native.call("relay_read", self.handles.relay, turn)
        finally:
            self._decode()
        totals = native.options(native.types.Totals)
        native.call("reader_totals", self.handles.reader, totals)
        self.totals = Totals(*(getattr(totals, name) for name in Totals.__match_args__))
        self.finished = native.call("reader_finished", self.handles.reader)
        return bool(has_read or self.finished or (self._feed and self._feed.pump()))

    def _decode(self) -> None:
        """A signal's handler may raise at any call, so each step is recorded as it is made."""
        if self._turn.records_size:
            data = native.c.string_at(self._turn.records, self._turn.records_size)
            self._data, self._at, self._turn.records_size = data, 0, 0
        data, decoder, deliver = self._data, self.decoder, self._deliver
        framing, sample = Framing.FRAMING_SIZE.value, Type.SAMPLE.value
        while self._at < len(data):
            end = self._at + framing + RECORD.unpack_from(data, self._at)[0]
            kind, head, words, attributes = split(data[self._at : end])
            record = (
                decoder.sample(head, attributes, decoder.namer.stack(words, head[5]))
                if kind == sample
                else decoder.other(kind, head, attributes)
            )
            self._at = end
            if record is not None:
                deliver(record)

    def shortfalls(self) -> list[Shortfall]:
        if self._handles is None:
            return list(self._last_shortfalls)
        symbolizer = self._handles.symbolizer
        found = (native.call("symbolizer_shortfall", symbolizer, i) for i in itertools.count())
        return [
            Shortfall(
                module=decode(one.module or b""),
                build_id=one.build_id and decode(one.build_id),
                unnamed=one.unnamed,
                message=decode(one.message),
            )
            for one in (pointer.contents for pointer in itertools.takewhile(bool, found))
        ]

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # in a forked child
            self._last_shortfalls, self._last_sums = self.shortfalls(), self.take_sums()
        self._handles = None
        if self._feed:
            self._feed.close()


def _open_symbolizer(
    reader: native.Handle, symbols: Symbols, sampler: native.Handle | None
) -> native.Handle:
    options = native.options(
        native.types.SymbolizerOptions,
        flags=flags_of(
            SymbolizerFlags,
            mangled=symbols.mangled,
            no_lines=not symbols.lines,
            offline=symbols.offline,
        ),
        max_files=symbols.max_files,
        max_memory=symbols.max_memory,
        folders=native.array(native.c.c_char_p, [os.fsencode(one) for one in symbols.folders]),
        folder_count=len(symbols.folders),
    )
    if sampler:
        native.call("sampler_supply_files", sampler, options)
    return native.Handle("symbolizer", reader).open("symbolizer_open", reader, options)
