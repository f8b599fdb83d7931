"""The exceptions. Any other failure is a plain `OSError`, such as `PermissionError`."""

import errno
from typing import ClassVar


class StreamError(OSError):
    """The stream cannot be read any further. All that came before the fault has been delivered."""

    _code: ClassVar[int]


class DamagedError(StreamError):
    """A record is damaged, or the input is not a capture."""

    _code = errno.EBADMSG


class CutShortError(StreamError):
    """The stream stops before its finish record: its writer or its server has died."""

    _code = getattr(errno, "ENODATA", errno.EIO)  # FreeBSD has none


class VersionError(StreamError):
    """The stream is of a format version that this package does not know."""

    _code = errno.EPROTONOSUPPORT


class OptionError(OSError, ValueError):
    """The library refused an argument."""


class UnavailableError(NotImplementedError):
    """This needs the compiled part, which this installation lacks."""


def stream_error(kind: type[StreamError], message: str) -> StreamError:
    return kind(kind._code, message)


def from_library(code: int, message: bytes) -> OSError:
    """The exception for a `struct stackring_error`."""
    kinds: dict[int, type[OSError]] = {
        kind._code: kind for kind in (DamagedError, CutShortError, VersionError)
    }
    kinds[errno.EINVAL] = kinds[errno.ERANGE] = OptionError
    return kinds.get(code, OSError)(code, message.decode(errors="backslashreplace"))
