"""Readers on captures and on bare rings."""

import contextlib
import mmap
from typing import Any

from ._capture import CaptureSource
from ._extension import COMPILED, native, require
from ._input import Feed, Input, Origin
from ._reader import Reader
from ._relay import RelaySource
from ._source import Source
from ._symbols import Symbols


def open(capture: Origin, *, symbols: Symbols | None = None, partial: bool = False) -> Reader:
    """Reads a capture from a path, a descriptor or a binary file object, which may be a pipe.

    A descriptor or a file object stays the caller's, and must stay open. With `partial`, a capture
    that is cut short or damaged ends there without an exception, and `Reader.error` says why.
    """
    symbols = symbols or Symbols()
    if symbols.folders:
        require("looking for names in folders")
    input = Input(capture)
    return Reader((_relayed if COMPILED else CaptureSource)(input, symbols), partial)


def load(
    capture: Origin, *, symbols: Symbols | None = None, partial: bool = False
) -> dict[str, list[Any]]:
    """A whole capture as columns: `pandas.DataFrame(stackring.load(path))`."""
    with open(capture, symbols=symbols, partial=partial) as reader:
        return reader.columns()


def open_ring(
    fd: int, data_size: int, *, page_size: int = mmap.PAGESIZE, symbols: Symbols | None = None
) -> Reader:
    """Becomes the one reader of a ring that another program has handed over. `fd` is duplicated."""
    require("reading a ring")
    ring = native.options(native.types.Ring, fd=fd, page_size=page_size, data_size=data_size)
    return Reader(RelaySource(native.Handle("reader").open("reader_open_ring", ring), symbols))


def _relayed(input: Input, symbols: Symbols) -> Source:
    with contextlib.ExitStack() as undo:
        undo.callback(input.close)
        if (fd := input.rewind()) is not None:
            return RelaySource(native.Handle("reader").open("reader_open_fd", fd), symbols)
        feed = Feed(input)
        undo.callback(feed.close)
        reader = native.Handle("reader").open("reader_open_fd", feed.outlet.fileno())
        source = RelaySource(reader, symbols, feed=feed)
        undo.pop_all()
        return source
