"""Finds the lines of an address in a module's line tables. See "Line table" in SPEC.md."""

import bisect
from collections.abc import Iterator
from operator import attrgetter, itemgetter
from struct import Struct
from typing import NamedTuple

from ._constants import LINE, ROW, SCOPE, Framing, LineTableFlags
from ._format import U64, Attribute, Attributes


class _Table(NamedTuple):
    start: int
    end: int
    flags: int
    scopes: list[tuple[int, ...]]
    rows: list[tuple[int, ...]]  # each ends after the one before


def _elements(layout: Struct, data: bytes) -> Iterator[tuple[int, ...]]:
    return layout.iter_unpack(data[: len(data) - len(data) % layout.size])


class LineTables:
    def __init__(self) -> None:
        self._tables: list[_Table] = []  # sorted, and they never overlap

    def add(self, flags: int, start: int, end: int, attributes: Attributes) -> None:
        index = bisect.bisect_right(self._tables, start, key=attrgetter("end"))
        overlaps = index < len(self._tables) and self._tables[index].start < end
        if overlaps or not start < end <= U64:
            return
        rows: list[tuple[int, ...]] = []
        for row in _elements(ROW, attributes.get(Attribute.ROWS, b"")):
            # A row that ends no later than an earlier one is never the first to reach an offset.
            if not rows or row[0] > rows[-1][0]:
                rows.append(row)
        scopes = list(_elements(SCOPE, attributes.get(Attribute.SCOPES, b"")))
        self._tables.insert(index, _Table(start, end, flags, scopes, rows))

    def find(self, address: int) -> tuple[bytes, bool] | None:
        """The lines as a source record has them, and whether they are approximate."""
        index = bisect.bisect_right(self._tables, address, key=attrgetter("end"))
        if index == len(self._tables) or address < self._tables[index].start:
            return None
        start, _, flags, scopes, rows = self._tables[index]
        offset = address - start
        index = bisect.bisect_left(rows, offset, key=itemgetter(0))
        last, number = rows[index] if index < len(rows) else (0, 0)
        if not 0 < number <= len(scopes):
            return None
        lines, added = b"", offset if flags & LineTableFlags.CONSECUTIVE else 0
        while number:
            function, file, line, caller = scopes[number - 1]
            if caller >= number or len(lines) == Framing.MAX_LINES * LINE.size:
                return None
            lines += LINE.pack(function, file, (line + added) & 0xFFFFFFFF)
            number, added = caller, 0
        return lines, bool(flags & LineTableFlags.APPROXIMATE) and offset != last
