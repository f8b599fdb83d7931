"""Readers on captures and on bare rings."""

import contextlib
import mmap
from typing import Any

from ._compiled import CompiledSource
from ._extension import COMPILED, native, require
from ._input import Feed, Input, Origin
from ._pure import PureSource
from ._reader import Reader
from ._source import Source
from ._symbols import Symbols, symbolizer_options


def open(capture: Origin, *, symbols: Symbols | None = None, partial: bool = False) -> Reader:
    """Reads a capture from a path, a descriptor or a binary file object, which may be a pipe.

    A descriptor or a file object stays the caller's, and must stay open. With `partial`, a capture
    that is cut short or damaged ends there without an exception, and `Reader.error` says why.
    """
    symbols = symbols or Symbols()
    if symbols.folders:
        require("looking for names in folders")
    input = Input(capture)
    return Reader(_compiled(input, symbols) if COMPILED else PureSource(input, symbols), partial)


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
    handle = native.open_ring(fd, page_size, data_size, symbolizer_options(symbols))
    return Reader(CompiledSource(handle))


def _compiled(input: Input, symbols: Symbols) -> Source:
    with contextlib.ExitStack() as undo:
        undo.callback(input.close)
        options = symbolizer_options(symbols)
        if (fd := input.rewind()) is not None:
            return CompiledSource(native.open_capture(fd, options))
        feed = Feed(input)
        undo.callback(feed.close)
        source = CompiledSource(native.open_capture(feed.outlet.fileno(), options), feed)
        undo.pop_all()
        return source
