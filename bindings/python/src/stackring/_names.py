"""Names frames by the symbols, strings and sources that a stream holds. It opens no file."""

import bisect
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ._constants import (
    FRAME_ADDRESS_MASK,
    FRAME_EXACT,
    FRAME_GUESSED,
    FRAME_WIDE,
    LINE,
    FrameBit,
    Framing,
)
from ._format import FRAME_KINDS, U64, Attribute, Attributes, Type
from ._line_tables import LineTables
from ._stack import Frame, Stack
from ._symbols import Symbols

_MAX_REMEMBERED = 4 << 20  # frames in stacks; a pipe has no end of distinct ones


class RawFrame(NamedTuple):
    address: int
    module: int
    kind: str | None
    exact: bool
    guessed: bool


def _words_in(data: bytes) -> Iterator[int]:
    return iter(struct.unpack(f"<{len(data) // 8}Q", data))


def _raw_frame(word: int, rest: Iterator[int]) -> RawFrame | None:
    """A wide frame takes its address from the rest of the words, which may lack it."""
    address = next(rest, None) if word & FRAME_WIDE else word & FRAME_ADDRESS_MASK
    if address is None:
        return None
    module, kind = word >> FrameBit.MODULE & 0xFFFF, FRAME_KINDS.get(word >> FrameBit.KIND)
    return RawFrame(address, module, kind, bool(word & FRAME_EXACT), bool(word & FRAME_GUESSED))


def split_frames(data: bytes) -> Iterator[RawFrame]:
    words = _words_in(data)
    return filter(None, (_raw_frame(word, words) for word in words))


class _Name(NamedTuple):
    shown: str | None = None
    linker: str | None = None


@dataclass(slots=True)
class _Ranges:
    """Symbols, or function ranges. They never overlap."""

    starts: list[int] = field(default_factory=list)
    rest: list[tuple[int, _Name]] = field(default_factory=list)  # the end and name of each

    def replace(self, start: int, end: int, name: _Name) -> bool:
        """Returns whether it has taken the place of any."""
        first, last = bisect.bisect_right(self.starts, start), bisect.bisect_left(self.starts, end)
        if first and self.rest[first - 1][0] > start:
            first -= 1
        self.starts[first:last] = [start]
        self.rest[first:last] = [(end, name)]
        return first < last

    def at(self, address: int) -> tuple[int, _Name]:
        """The start and name of the one that holds an address; 0 and no name if none does."""
        rank = bisect.bisect_right(self.starts, address)
        end, name = self.rest[rank - 1] if rank else (0, _Name())
        return (self.starts[rank - 1], name) if address < end else (0, _Name())


@dataclass(slots=True)
class _Owner:
    """The names of a module, or of a process's JIT code."""

    path: str | None = None
    language: str | None = None
    build_id: str | None = None
    go_build_id: str | None = None
    file_hash: str | None = None
    asked: list[int] = field(default_factory=list)
    """The addresses that have been looked up, in order."""
    has_lacked_string: bool = False
    symbols: _Ranges = field(default_factory=_Ranges)
    function_ranges: _Ranges = field(default_factory=_Ranges)
    strings: dict[int, _Name] = field(default_factory=dict)
    sources: dict[int, tuple[bytes, bool]] = field(default_factory=dict)
    """By address: the lines, and whether they are approximate."""
    tables: LineTables = field(default_factory=LineTables)

    def add(self, ranges: _Ranges, start: int, size: int, name: _Name) -> bool:
        """Returns whether that can change what an earlier look-up has found."""
        end = start + size
        return start < end <= U64 and (
            ranges.replace(start, end, name) or self.was_asked(start, end)
        )

    def was_asked(self, start: int, end: int) -> bool:
        return bisect.bisect_left(self.asked, start) < bisect.bisect_left(self.asked, end)

    def string(self, id: int) -> _Name:
        self.has_lacked_string |= id != 0 and id not in self.strings
        return self.strings.get(id, _Name())

    def function_at(self, address: int) -> tuple[int, _Name]:
        start, name = self.symbols.at(address)
        return (start, name) if name.linker else self.function_ranges.at(address)


class Namer:
    def __init__(self, symbols: Symbols) -> None:
        self._options = symbols
        self._modules: dict[int, _Owner] = {}
        self._processes: dict[int, _Owner] = {}
        # These hold until a name changes. A key has a process for the sake of its JIT code.
        self._stack_of: dict[tuple[bytes, int], Stack] = {}
        self._frames_of: dict[tuple[RawFrame, int], list[Frame]] = {}
        self._frames_of_word: dict[int, list[Frame]] = {}  # that alone says what the frame is
        # These outlast them, so that what is equal is also shared.
        self._stacks: dict[Stack, Stack] = {}
        self._frames: dict[Frame, Frame] = {}
        self._remembered = 0

    def note(self, kind: int, head: Sequence[int], attributes: Attributes) -> None:
        if self._define(kind, head, attributes):
            self._stack_of, self._frames_of, self._frames_of_word = {}, {}, {}

    def _define(self, kind: int, head: Sequence[int], attributes: Attributes) -> bool:
        """Returns whether frames that have been named may have other names now."""
        match kind, head:
            case Type.MODULE, [id, *_] if id:
                self._modules[id] = _Owner(
                    attributes.text(Attribute.PATH),
                    attributes.text(Attribute.LANGUAGE),
                    attributes.get(Attribute.GNU_BUILD_ID, b"").hex() or None,
                    attributes.text(Attribute.GO_BUILD_ID),
                    attributes.hex(Attribute.FILE_HASH, 16),
                )
                return True
            case Type.PROCESS, [_, key, *_] if key:
                self._processes.setdefault(key, _Owner())
            case Type.RETIREMENT, [Type.MODULE, id]:
                return bool(self._modules.pop(id, _Owner()).asked)
            case Type.RETIREMENT, [Type.PROCESS, key]:
                return bool(self._processes.pop(key, _Owner()).symbols.starts)
            case Type.SYMBOL, [module, address, size, process]:
                owner = self._modules.get(module) if module else self._processes.get(process)
                if owner:
                    return owner.add(owner.symbols, address, size, self._name(attributes))
            case Type.FUNCTION_RANGE, [module, start, size] if owner := self._modules.get(module):
                return owner.add(owner.function_ranges, start, size, _Name())
            case Type.STRING, [module, id] if id and (owner := self._modules.get(module)):
                owner.strings.setdefault(id, self._name(attributes))
                return owner.has_lacked_string
            case Type.SOURCE, [module, address] if owner := self._modules.get(module):
                lines = attributes.get(Attribute.LINES, b"")
                size = len(lines) - len(lines) % LINE.size
                fits = len(lines) <= Framing.MAX_LINES * LINE.size
                source = lines[:size] if fits else b"", bool(attributes.get(Attribute.APPROXIMATE))
                owner.sources.setdefault(address, source)
                return owner.was_asked(address, address + 1)
            case Type.LINE_TABLE, [module, flags, start, size] if owner := self._modules.get(
                module
            ):
                owner.tables.add(flags, start, start + size, attributes)
                return owner.was_asked(start, start + size)
        return False

    def stack(self, data: bytes, process: int) -> Stack:
        if (known := self._stack_of.get((data, process))) is not None:
            return known
        if self._remembered > _MAX_REMEMBERED:
            self._stack_of, self._frames_of, self._frames_of_word = {}, {}, {}
            self._stacks, self._frames, self._remembered = {}, {}, 0
            for owner in *self._modules.values(), *self._processes.values():
                owner.asked.clear()
        frames: list[Frame] = []
        words, frames_of_word = _words_in(data), self._frames_of_word.get
        for word in words:
            frames += frames_of_word(word) or self._name_frame(word, words, process)
        self._remembered += 1 + len(frames)
        stack = Stack(frames)
        stack = self._stack_of[data, process] = self._stacks.setdefault(stack, stack)
        return stack

    def _name_frame(self, word: int, rest: Iterator[int], process: int) -> list[Frame]:
        if (raw := _raw_frame(word, rest)) is None:
            return []
        key = raw, 0 if raw.module else process
        if (named := self._frames_of.get(key)) is None:
            named = [self._frames.setdefault(new, new) for new in self._locate(raw, process)]
            self._frames_of[key] = named
        if raw.module and not word & FRAME_WIDE:
            self._frames_of_word[word] = named
        return named

    def _name(self, attributes: Attributes) -> _Name:
        linker = attributes.text(Attribute.NAME) or None
        if self._options.mangled or not linker:
            return _Name(linker, linker)
        return _Name(attributes.text(Attribute.DEMANGLED) or linker, linker)

    def _locate(self, raw: RawFrame, process: int) -> Iterator[Frame]:
        """The calls that were inlined at a frame, innermost first, and then its function."""
        if raw.module or raw.kind != "jit":
            owner = self._modules.get(raw.module) or _Owner()
        else:
            owner = self._processes.get(process) or _Owner()
        address = raw.address if raw.exact else (raw.address - 1) & U64
        if not owner.was_asked(address, address + 1):
            bisect.insort(owner.asked, address)
        start, symbol = owner.function_at(address)
        found = (
            (owner.sources.get(address) or owner.tables.find(address))
            if self._options.lines
            else None
        )
        source, approximate = found or (b"", False)
        lines = list(LINE.iter_unpack(source)) if source else [(0, 0, 0)]
        for count, (function, file, line) in enumerate(lines, start=1):
            inlined = count < len(lines)
            name = symbol if symbol.linker and not inlined else owner.string(function)
            yield Frame(
                function=name.shown,
                linker_name=name.linker,
                file=owner.string(file).linker,
                line=line or None,
                module=owner.path,
                offset=raw.address,
                kind=owner.language or raw.kind,
                inlined=inlined,
                exact=raw.exact,
                guessed=raw.guessed,
                approximate=approximate,
                build_id=owner.build_id,
                go_build_id=owner.go_build_id,
                file_hash=owner.file_hash,
                function_address=None if inlined else start or None,
            )
