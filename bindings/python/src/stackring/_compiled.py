"""A stream that the C library reads and names."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable

from ._digest import Digests
from ._extension import native
from ._format import decode
from ._input import Feed
from ._records import Record, Totals
from ._source import Source
from ._symbols import Shortfall


class CompiledSource(Source):
    def __init__(self, handle: native.Reader, feed: Feed | None = None) -> None:
        super().__init__(feed.input.fd if feed else native.reader_fd(handle))
        self._handle: native.Reader | None = handle
        self._feed = feed
        self._digests = Digests(self.decoder)
        self._last_shortfalls: list[Shortfall] = []

    @property
    def handle(self) -> native.Reader:
        if self._handle is None:
            raise ValueError("the reader is closed")
        return self._handle

    def fetch(self) -> bool:
        return self.advance(None, self.pending.append)

    def advance(
        self, taker: native.Taker | None, deliver: Callable[[Record], None] = lambda record: None
    ) -> bool:
        """Like `fetch`, but samples go to `taker`, and what that leaves goes to `deliver`."""
        self._digests.unpack(self.pending.append)  # left by an interrupted call
        has_read = native.advance(self.handle, taker, self._digests.queue)
        self._digests.unpack(deliver)
        finished, totals = native.progress(self.handle)
        self.totals, self.finished = Totals(*totals), finished
        return bool(has_read or finished or (self._feed and self._feed.pump()))

    def shortfalls(self) -> list[Shortfall]:
        if self._handle is None:
            return list(self._last_shortfalls)
        found = (native.shortfall(self.handle, index) for index in itertools.count())
        return [
            Shortfall(module=decode(module), build_id=id, unnamed=unnamed, message=decode(message))
            for module, id, unnamed, message in filter(None, itertools.takewhile(bool, found))
        ]

    def close(self) -> None:
        with contextlib.suppress(RuntimeError):  # in a forked child
            self._last_shortfalls = self.shortfalls()
        self._handle = None
        self._digests = Digests(self.decoder)
        if self._feed:
            self._feed.close()
