"""Frames and stacks. They are immutable, and the samples of a reader share them."""

from dataclasses import dataclass
from functools import cached_property

_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(0x20), ord(";"), *range(0x7F, 0xA0))}


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame:
    """A function that was running. An inlined call is a frame too. What is not known is None."""

    function: str | None
    linker_name: str | None
    """The function, not demangled."""
    file: str | None
    line: int | None
    module: str | None
    """A path, as the process saw it."""
    offset: int
    """The ELF address in the module; without a module, the absolute address."""
    kind: str | None
    """One of "kernel", "native" and "jit", or a runtime's language, such as "python"."""
    inlined: bool
    """It was inlined into the next frame."""
    exact: bool
    """`offset` is an interrupted instruction; otherwise it is a return address."""
    guessed: bool
    """It was found through a frame pointer, so callers of the previous frame may be missing."""
    approximate: bool = False
    """Its line and the calls inlined at its address are those of an instruction nearby."""
    build_id: str | None = None
    """The GNU build id of its module, in hexadecimal."""
    go_build_id: str | None = None
    file_hash: str | None = None
    """OpenTelemetry's `htlhash` of its module, in hexadecimal."""
    function_address: int | None = None
    """Where its function starts, counted as `offset` is, even without a name; None if inlined."""

    def __hash__(self) -> int:
        return hash(self.offset)

    def __lt__(self, other: "Frame") -> bool:
        """By name. pandas sorts what it groups by."""
        if not isinstance(other, Frame):
            return NotImplemented
        return (self.function or "", self.offset) < (other.function or "", other.offset)

    def __str__(self) -> str:
        """The function, or else `MODULE+0xOFFSET` of its start, or of the frame if that is unknown.

        It is safe to print on a terminal.
        """
        module = self.module.rpartition("/")[2] if self.module else f"[{self.kind or 'unknown'}]"
        offset = self.function_address or self.offset
        return (self.function or f"{module}+{offset:#x}").translate(_ESCAPES)


class Stack(tuple[Frame, ...]):
    """A tuple of frames, leaf first. It remembers its hash, so it is a cheap key."""

    _hash: int | None = None

    @cached_property
    def _folded(self) -> str:
        return ";".join(map(str, reversed(self)))

    def __hash__(self) -> int:
        if self._hash is None:
            # The same as the tuple's own, without a Python call for each frame.
            self._hash = hash(tuple([frame.offset for frame in self]))
        return self._hash

    def __str__(self) -> str:
        """`root;caller;leaf`."""
        return self._folded

    def __reduce__(self) -> tuple[type["Stack"], tuple[tuple[Frame, ...]]]:
        # Another process hashes strings differently.
        return Stack, (tuple(self),)
