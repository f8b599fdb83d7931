"""The bytes of a capture, from a path, a descriptor or a file object."""

import io
import os
import select
import socket
import stat
from typing import Protocol, TypeAlias

from ._constants import CAPTURE_MAGIC as MAGIC
from ._errors import DamagedError, stream_error
from ._symbols import StrPath
from ._waiting import wait_readable

_CHUNK = 64 << 10


class Readable(Protocol):
    def read(self, size: int, /) -> bytes | None: ...


Origin: TypeAlias = StrPath | int | Readable


class Input:
    """What follows a capture's magic. It never waits on a pipe or a socket."""

    def __init__(self, origin: Origin) -> None:
        self._owned: io.FileIO | None = None
        self._name = "the input"
        if isinstance(origin, io.TextIOBase):
            raise TypeError("a capture is binary; open it with 'rb', or pass sys.stdin.buffer")
        if isinstance(origin, int):
            origin = self._owned = io.FileIO(origin, closefd=False)
        elif isinstance(origin, str | bytes | os.PathLike):
            self._name = os.fsdecode(origin)
            origin = self._owned = io.FileIO(origin)
        self._read = getattr(origin, "read1", origin.read)
        self.fd = _descriptor_to_poll(origin)
        self._ahead = b""
        self._has_magic = False
        try:
            if self.fd is None:
                self._find_magic()
            elif isinstance(origin, io.BufferedReader):
                self._ahead = _take_buffered(origin)
        except BaseException:
            self.close()
            raise

    def rewind(self) -> int | None:
        """If this opened a regular file by its path: the descriptor, back at the magic."""
        if self._owned and self._owned.closefd and _is_regular(self._owned.fileno()):
            self._owned.seek(0)
            return self._owned.fileno()
        return None

    def read(self) -> bytes | None:
        """Some bytes; None if there are none for now, and empty at the end."""
        if not self._find_magic():
            return None
        data, self._ahead = self._ahead, b""
        return data or self._read_some()

    def close(self) -> None:
        if self._owned:
            self._owned.close()

    def _read_some(self) -> bytes | None:
        return self._read(_CHUNK) if self.fd is None or wait_readable(self.fd, 0) else None

    def _find_magic(self) -> bool:
        while not self._has_magic:
            if self._ahead.startswith(MAGIC):
                self._ahead, self._has_magic = self._ahead[len(MAGIC) :], True
            elif len(self._ahead) >= len(MAGIC) or (data := self._read_some()) == b"":
                message = f"{self._name} is not a capture; give a file from 'stackring record'"
                raise stream_error(DamagedError, message)
            elif data is None:
                return False
            else:
                self._ahead += data
        return True


class Feed:
    """Passes an input to the library, which takes only descriptors, through a pipe of its own.

    The user's descriptor would not do: it may have a buffer or a decompressor in front of it, and
    the library would block on it.
    """

    def __init__(self, input: Input) -> None:
        self.input = input
        reading, writing = os.pipe()
        os.set_blocking(reading, False)
        os.set_blocking(writing, False)
        self.outlet, self._inlet = io.FileIO(reading), io.FileIO(writing, "w")
        # The library wants this at once. The input checks its own when it comes.
        self._inlet.write(MAGIC)
        self._backlog = memoryview(b"")

    def pump(self) -> bool:
        """Returns whether the library has anything new to see."""
        if not self._backlog:
            data = self.input.read()
            if data is None:
                return False
            self._backlog = memoryview(data)
        if self._backlog:
            self._backlog = self._backlog[self._inlet.write(self._backlog) or 0 :]
        else:
            self._inlet.close()
        return True

    def close(self) -> None:
        self.outlet.close()
        self._inlet.close()
        self.input.close()


def _is_regular(fd: int) -> bool:
    return stat.S_ISREG(os.fstat(fd).st_mode)


def _descriptor_to_poll(file: object) -> int | None:
    """Having `fileno` is not enough: a GzipFile gives that of the compressed bytes."""
    raw = file.raw if isinstance(file, io.BufferedReader) else file
    if hasattr(select, "poll") and isinstance(raw, io.FileIO | socket.SocketIO):
        return None if _is_regular(raw.fileno()) else raw.fileno()
    return None


def _take_buffered(file: io.BufferedReader) -> bytes:
    """Empties the buffer, which poll() cannot see into. Later calls of read1() leave it empty."""
    was_blocking = os.get_blocking(file.fileno())
    os.set_blocking(file.fileno(), False)
    try:
        return file.read1()
    finally:
        os.set_blocking(file.fileno(), was_blocking)
