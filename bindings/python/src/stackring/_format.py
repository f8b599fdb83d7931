"""What all records share. SPEC.md is the reference."""

from enum import IntEnum
from typing import Final

from ._constants import ATTRIBUTE, HEADS, RECORD, End, FrameKind, Unit, WarningCode
from ._constants import AttributeType as Attribute
from ._constants import RecordType as Type

__all__ = ["Attribute", "Type"]

U64: Final = (1 << 64) - 1
_SAMPLE: Final = Type.SAMPLE.value


def names_of(codes: type[IntEnum]) -> dict[int, str]:
    return {code.value: code.name.lower() for code in codes}


UNITS, FRAME_KINDS, ENDS, WARNING_CODES = map(names_of, (Unit, FrameKind, End, WarningCode))


def decode(text: bytes) -> str:
    r"""Bytes that are not UTF-8 become \xNN, as in jsonl. Surrogates would break print()."""
    return text.decode(errors="backslashreplace")


class Attributes(dict[int, bytes]):
    """The first value of each type."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        """Reads from `at`. Raises ValueError unless the last one ends where `data` does."""
        while at + ATTRIBUTE.size <= len(data):
            kind, size = ATTRIBUTE.unpack_from(data, at)
            at += ATTRIBUTE.size
            self.setdefault(kind, data[at : at + size])
            at += size + -size % 8
        if at != len(data):
            raise ValueError("its frames or attributes run past its end")

    def text(self, kind: Attribute) -> str | None:
        value = self.get(kind, b"")
        return decode(value.partition(b"\0")[0]) if value.endswith(b"\0") else None

    def number(self, kind: Attribute) -> int | None:
        value = self.get(kind, b"")
        return int.from_bytes(value[:8], "little") if len(value) >= 8 else None

    def hex(self, kind: Attribute, size: int) -> str | None:
        value = self.get(kind, b"")
        return value[:size].hex() if len(value) >= size else None

    def labels(self) -> dict[str, str]:
        return labels_in(self.get(Attribute.LABELS, b""))


def labels_in(data: bytes) -> dict[str, str]:
    parts, labels = data.split(b"\0")[:-1], {}
    for key, value in zip(parts[::2], parts[1::2], strict=False):
        if not key:
            break
        labels[decode(key)] = decode(value)
    return labels


NO_ATTRIBUTES: Final = Attributes(b"")


def split(record: bytes) -> tuple[int, tuple[int, ...], bytes, Attributes]:
    """A record's type, head, frames and attributes. Raises ValueError if it is damaged."""
    _, _, kind, head_size = RECORD.unpack_from(record)
    if (layout := HEADS.get(kind)) is None:
        return kind, (), b"", NO_ATTRIBUTES
    if not layout.size <= head_size <= len(record) or head_size % 8:
        raise ValueError("its head has an impossible size")
    head = layout.unpack_from(record)
    end = head_size + 8 * head[-1] if kind == _SAMPLE else head_size
    attributes = NO_ATTRIBUTES if end == len(record) else Attributes(record, end)
    return kind, head, record[head_size:end], attributes
