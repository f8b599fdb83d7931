"""Paths, and small captures that are written by the specification."""

import os
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

BINDING = Path(__file__).resolve().parents[1]
ROOT = BINDING.parents[1]
COMMAND = ROOT / "build/stackring"
PROGRAMS = ROOT / "build/tests/programs"
DEEP_STACK = "main;descend;down2;descend;down1;descend;leaf"  # of `deep 3`; `descend` is inlined


def cannot_run(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def python(code, *arguments):
    """A command that runs `code` in another interpreter."""
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def output_of(*command):
    run = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60)
    return run.stdout


def first_in_leaf(samples):
    return next(sample for sample in samples if str(sample.frames).endswith(DEEP_STACK))


def framed(body):
    check = 0x53524E47 + len(body) + sum(memoryview(body).cast("I"))
    return struct.pack("<II", len(body), check & 0xFFFFFFFF) + body


def record(kind, head, rest=b""):
    return framed(struct.pack("<HH", kind, 12 + len(head)) + head + rest)


def text(value, kind=1):
    return struct.pack("<H2xI", kind, len(value) + 1) + value + bytes(8 - len(value) % 8)


def module(path):
    return record(6, struct.pack("<HBB16x", 1, 1, 0), text(path, kind=2))


def symbol(address, name):
    return record(7, struct.pack("<H2xQQ8x", 1, address, 16), text(name))


def sample(*addresses, weight=1, comm=None):
    head = struct.pack("<HBBQQQIIIHH", 1, 0, 0, 2000, weight, 1, 42, 0, 0, 0, len(addresses))
    words = (2 << 59 | 1 << 56 | 1 << 40 | address for address in addresses)
    return record(
        9, head, struct.pack(f"<{len(addresses)}Q", *words) + (text(comm) if comm else b"")
    )


START = b"".join(
    [
        b"\x89STKRNG\n",
        record(1, struct.pack("<HHQQII", 1, 62, 1000, 5000, 1, 2048)),
        record(2, struct.pack("<HHQ", 1, 2, 1), text(b"cpu")),
        module(b"/no/app"),
        record(4, struct.pack("<IQ24x", 42, 1), text(b"app")),
        symbol(0, b"work"),
    ]
)
RETIRE_MODULE = record(13, struct.pack("<H2xQ", 6, 1))
FINISH = record(14, bytes(12))
