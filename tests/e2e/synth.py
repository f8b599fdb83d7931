"""Writes captures that no sampler need have taken, from SPEC.md."""

import re
import struct
import subprocess
from pathlib import Path

import stream


def attribute(kind, value):
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape") + b"\0"
    return struct.pack("<H2xI", kind, len(value)) + value + bytes(-len(value) % 8)


def record(kind, layout, *fields, tail=b""):
    head = struct.pack("<" + layout, *fields)
    body = struct.pack("<HH", kind, 12 + len(head)) + head + tail
    check = (0x53524E47 + len(body) + sum(memoryview(body).cast("I"))) % 2**32
    return struct.pack("<II", len(body), check) + body


def frame(module, address, kind=2):
    return kind << 59 | 1 << 56 | module << 40 | address


class Capture:
    def __init__(self, start=0, event="cpu"):
        """`start` moves the header by as many nanoseconds, to tell one recording from another."""
        self.samples, self.modules, self.processes = 0, 0, {}
        self.parts = [
            stream.MAGIC,
            record(
                stream.HEADER,
                "HHQQII",
                1,
                62,
                10**9 + start,
                1_700_000_000 * 10**9 + start,
                1,
                2048,
            ),
            record(stream.EVENT, "HHQ", 1, 2, 10**6, tail=attribute(stream.NAME, event)),
        ]

    def module(self, path, names=(), kind=1):
        """Function i of `names` is at address 16 * (i + 1)."""
        self.modules += 1
        tail, size, time = attribute(stream.PATH, str(path)), 0, 0
        if not names:
            notes = subprocess.run(["readelf", "-n", path], capture_output=True, text=True).stdout
            tail += attribute(8, bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1]))
            size, time = Path(path).stat().st_size, Path(path).stat().st_mtime_ns
        self.parts.append(
            record(stream.MODULE, "HBBQQ", self.modules, kind, 0, size, time, tail=tail)
        )
        for i, name in enumerate(names):
            fields = self.modules, 16 * (i + 1), 16, 0
            self.parts.append(record(stream.SYMBOL, "H2xQQQ", *fields, tail=attribute(1, name)))
        return self.modules

    def sample(self, frames, pid=1, thread="main", container="", end=0, time=1.0):
        if pid not in self.processes:
            key = self.processes[pid] = len(self.processes) + 1
            tail = attribute(stream.PATH, "/" + container)
            tail += attribute(stream.CONTAINER_ID, container) if container else b""
            self.parts.append(record(stream.CGROUP, "IQ", key, key, tail=tail))
            fields = pid, key, 0, pid, 0, 0, 0
            self.parts.append(
                record(stream.PROCESS, "IQQIIH2xI", *fields, tail=attribute(1, "main"))
            )
        key = self.processes[pid]
        tail = struct.pack(f"<{len(frames)}Q", *frames) + attribute(stream.NAME, thread)
        fields = 1, end, end != 0, int((1 + time) * 1e9), 10**6, key, pid, key, 0, 0, len(frames)
        self.parts.append(record(stream.SAMPLE, "HBBQQQIIIHH", *fields, tail=tail))
        self.samples += 1

    def exit(self):
        """The process of a target has run to its end."""
        self.parts.append(record(19, "IQ", 1, 0))

    def save(self, path, lost=0):
        counts = 1, 0, self.samples + lost, self.samples, lost, 0
        losses = attribute(stream.LOSSES, struct.pack("<Q", lost))
        ending = record(stream.COUNTS, "H2xQQQQQ", *counts, tail=losses)
        Path(path).write_bytes(b"".join(self.parts) + ending + record(stream.FINISH, "4xQ", 0))
        return path


HOSTILE = '</script>"; x'
ODD_NAMES = [
    HOSTILE,
    "<!--<script>",
    "a\nb\x1b[31m",
    "caf\udce9 \u2028",
    "<img src=x onerror=hit=1>",
]


def hostile_capture(path):
    """Six samples and two losses. Each odd name is a function and a thread; one stack is cut."""
    capture = Capture()
    module = capture.module(f"/no such/{HOSTILE}", ["main", *ODD_NAMES])
    for i, name in enumerate(ODD_NAMES):
        capture.sample([frame(module, 16 * (i + 2)), frame(module, 16)], pid=7, thread=name)
    capture.sample([frame(module, 16)], pid=8, container="ab" * 32, end=1)
    return capture.save(path, lost=2)
