"""Reads the samples of the runtime's own profiler: version 4 of PerfView's NetTraceFormat.md."""

import bisect
import io
import re
import struct

SAMPLE, METHOD = (
    ("Microsoft-DotNETCore-SampleProfiler", 0),
    ("Microsoft-Windows-DotNETRuntimeRundown", 144),
)
IN_MANAGED_CODE = struct.pack("<i", 2)


def take(data, layout):
    return struct.unpack(f"<{layout}", data.read(struct.calcsize(f"<{layout}")))


def varint(data):
    (byte,) = data.read(1)
    return byte if byte < 128 else byte - 128 + 128 * varint(data)


def text(data):
    return b"".join(iter(lambda: data.read(2), b"\0\0")).decode("utf-16-le")


def blocks(path):
    data = io.BytesIO(path.read_bytes())
    data.seek(len("Nettrace....!FastSerialization.1"))
    while data.read(1) == b"\5":
        (length,) = take(data, "10xi")
        name = data.read(length + 1)[:-1].decode()
        (size,) = (48,) if name == "Trace" else take(data, "i")
        data.read(0 if name == "Trace" else -data.tell() % 4)
        yield name, io.BytesIO(data.read(size + 1)[:-1])


def events(block):
    """The metadata id, the stack id and the payload of each. A field that is left out repeats."""
    block.seek(*take(block, "H"))
    kind = stack = size = 0
    for (flags,) in iter(lambda: block.read(1), b""):
        kind = varint(block) if flags & 1 else kind
        for _ in range(3 * bool(flags & 2) + bool(flags & 4)):
            varint(block)
        stack = varint(block) if flags & 8 else stack
        varint(block)
        block.read(16 * (bool(flags & 16) + bool(flags & 32)))
        size = varint(block) if flags & 128 else size
        yield kind, stack, io.BytesIO(block.read(size))


def managed_stacks(path):
    """The names in each sample of a thread that was running managed code, from the leaf."""
    kinds, stacks, samples, methods = {}, {0: ()}, [], []
    for name, block in blocks(path):
        if name == "StackBlock":
            first, count = take(block, "ii")
            for number in range(first, first + count):
                stacks[number] = take(block, f"{take(block, 'i')[0] // 8}Q")
        for kind, stack, payload in (
            events(block) if name in ("MetadataBlock", "EventBlock") else ()
        ):
            if name == "MetadataBlock":
                (number,) = take(payload, "i")
                kinds[number] = text(payload), *take(payload, "i")
            elif kinds[kind] == SAMPLE and payload.read() == IN_MANAGED_CODE:
                samples.append(stacks[stack])
            elif kinds[kind] == METHOD:
                start, size = take(payload, "16xQI8x")
                owner = re.sub(r"\[.*", "", text(payload)).replace("+", ".")
                methods.append((start, start + size, f"{owner}.{text(payload)}"))
    methods.sort()

    def name_of(address):
        _, end, name = methods[bisect.bisect(methods, (address + 1,)) - 1]
        return name if address <= end else None

    return [list(filter(None, map(name_of, stack))) for stack in samples]
