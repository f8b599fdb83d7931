"""Reads protobuf without a schema."""


def fields(message):
    """The number and value of each field: an integer for a varint, and otherwise bytes."""
    data = iter(message)

    def number(first):
        return first & 127 | (number(next(data)) << 7 if first & 128 else 0)

    for first in data:
        tag = number(first)
        size = number(next(data)) if tag & 7 in (0, 2) else {1: 8, 5: 4}[tag & 7]
        yield tag >> 3, bytes(next(data) for _ in range(size)) if tag & 7 else size
