"""The compiled part, if there is one. Call `require` before anything touches `native`."""

import importlib
from typing import TYPE_CHECKING, Final

from ._errors import UnavailableError

_failure: ImportError | None = None

if TYPE_CHECKING:
    from . import _native as native
else:
    try:
        native = importlib.import_module("._native", __package__)
    except ImportError as error:
        native, _failure = None, error

COMPILED: Final = _failure is None
"""Whether the compiled part is there. Without it, the package only reads captures."""

__all__ = ["COMPILED", "native", "require"]


def require(feature: str) -> None:
    if _failure:
        raise UnavailableError(
            f"{feature} needs the compiled part of stackring, which is only for Linux "
            f"({_failure}); without it, captures can still be read with open() and load()"
        )
