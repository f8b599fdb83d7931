"""The C library, and its conventions. Importing this fails where the package has no library."""

import ctypes as c
import os
from collections.abc import Sequence
from typing import Any, TypeVar

from . import _declarations as types
from ._errors import from_library

__all__ = ["Handle", "array", "c", "call", "callback", "options", "types"]

_Struct = TypeVar("_Struct", bound=c.Structure)

try:
    _library = c.CDLL(os.path.join(os.path.dirname(__file__), "libstackring.so"))
except OSError as cause:
    raise ImportError(str(cause)) from None

for _name, (_result, *_parameters) in types.FUNCTIONS.items():
    _function = getattr(_library, f"stackring_{_name}")
    _function.restype, _function.argtypes = _result, _parameters


def _exact(given: Any, kind: Any) -> Any:
    """ctypes cuts off a number that is too large, and text at a zero byte, without a word."""
    if isinstance(given, str):
        given = os.fsencode(given)
    if isinstance(given, int) and kind(given).value != given:
        raise OverflowError(f"{given} is out of range")
    if isinstance(given, bytes) and b"\0" in given:
        raise ValueError(f"{given!r} holds a zero byte")
    return given.address() if isinstance(given, Handle) else given


def call(name: str, *arguments: Any) -> Any:
    """Calls stackring_NAME without the GIL. If it takes an error, this adds and raises that."""
    function, error = getattr(_library, f"stackring_{name}"), types.Error()
    values = list(map(_exact, arguments, function.argtypes))
    can_fail = len(values) < len(function.argtypes)
    result = function(*values, *[error] * can_fail)
    if can_fail and result < 0:
        raise from_library(-result, error.message)
    return result


def options(kind: type[_Struct], /, **fields: Any) -> _Struct:
    """A struct that starts with its size. None selects a field's default."""
    kinds = {field[0]: field[1] for field in kind._fields_}
    given = {
        name: _exact(value, kinds[name]) for name, value in fields.items() if value is not None
    }
    return kind(c.sizeof(kind), **given)


def array(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*(_exact(value, kind) for value in values))


def callback(name: str, kind: Any) -> Any:
    """stackring_NAME as a function pointer of that kind. Without a name, a null one."""
    return c.cast(getattr(_library, f"stackring_{name}"), kind) if name else kind()


class Handle:
    """An object of the library. It is closed with its last reference, so never during a call."""

    def __init__(self, kind: str, *needs: object) -> None:
        self.out = c.c_void_p()
        """For the call that opens it."""
        self._kind, self._pid, self._getpid = kind, os.getpid(), os.getpid
        self._needs = needs  # what it points to
        self._close = getattr(_library, f"stackring_{kind}_close")

    def open(self, name: str, *arguments: Any) -> "Handle":
        call(name, *arguments, c.byref(self.out))
        return self

    def address(self) -> int | None:
        if self._pid != os.getpid():
            raise RuntimeError(
                f"this {self._kind} belongs to the process that forked this one; open another"
            )
        return self.out.value

    def __del__(self) -> None:
        if self._pid == self._getpid():
            self._close(self.out, *[None] * (len(self._close.argtypes) - 1))
