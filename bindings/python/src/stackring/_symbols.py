"""How frames get their names."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

StrPath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

Names: TypeAlias = Literal["functions", "all", "none"]
"""Which names go into a stream. "all" adds files, lines and inlined calls to "functions"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Symbols:
    """Options for naming frames. None selects the library's default."""

    folders: Sequence[StrPath] = ()
    """With copies of binaries and debug files, searched before the system's."""
    lines: bool = True
    """Give files, lines and inlined calls as well as functions."""
    mangled: bool = False
    """Leave C++ and Rust names as the linker sees them."""
    offline: bool = False
    """Ignore DEBUGINFOD_URLS; a download can take minutes."""
    max_memory: int | None = None
    """Bytes for tables and results. A module that does not fit gets a shortfall."""
    max_files: int | None = None
    """Descriptors held on the maps that JIT compilers write."""

    def __post_init__(self) -> None:
        if isinstance(self.folders, str | bytes | os.PathLike):
            raise TypeError("folders takes a list of paths, not one path")


@dataclass(frozen=True, slots=True, kw_only=True)
class Shortfall:
    """A module whose names fall short."""

    module: str
    build_id: str | None
    unnamed: int
    """Distinct addresses without a function; 0 if only lines are missing."""
    message: str
    """The cause, then the remedy."""
