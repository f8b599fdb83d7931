"""Turns Python's arguments into the library's."""

import math
from collections.abc import Mapping
from enum import IntEnum

from ._constants import TargetKind
from ._format import names_of

PATTERN_KINDS = TargetKind.CGROUP_PATTERN, TargetKind.UNIT, TargetKind.EXECUTABLE


def code_of(codes: type[IntEnum], option: str, name: str) -> int:
    known = {text: code for code, text in names_of(codes).items()}
    if name not in known:
        raise ValueError(f"{option} is {name!r}; use one of {', '.join(known)}")
    return known[name]


def flags_of(codes: type[IntEnum], **wanted: bool) -> int:
    return sum(codes[name.upper()] for name, is_set in wanted.items() if is_set)


def pairs_of(labels: Mapping[str, str] | None) -> list[str]:
    """Labels or attributes as the library takes them."""
    for key in labels or ():
        if "=" in key:
            raise ValueError(f"the key {key!r} holds '='; choose another")
    return [f"{key}={value}" for key, value in (labels or {}).items()]


def milliseconds(seconds: float | None) -> int | None:
    """Rounds up, because 0 selects a default."""
    return None if seconds is None else max(1, math.ceil(seconds * 1000))


def pattern_of(kind: int, pattern: str | None) -> dict[str, str | None]:
    """The fields of a `Target` that may hold its pattern."""
    return {own.name.lower(): pattern if own == kind else None for own in PATTERN_KINDS}
