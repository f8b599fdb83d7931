"""Writes first inputs for each fuzz target, and the findings. Usage: seeds.py FOLDER TARGET..."""

import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/e2e"), str(ROOT / "tests"), str(ROOT / "bench")]

from conformance.check import CASES, stream_of  # noqa: E402
from forge import Elf  # noqa: E402
from synth import attribute, record  # noqa: E402

CODE, FRAMES, SEARCH_TABLE, STACK = 0x1000, 0x20000, 0x18000, 0x7000
# push %rbp; mov %rsp,%rbp; sub $16,%rsp; call; jne; leave; ret; padding; a signal's return
X86_64 = bytes.fromhex("554889e54883ec10e8000000007501c9c3cc0f1f0048c7c00f0000000f05ff2500000000")
# stp x29,x30,[sp,-16]!; mov x29,sp; bl; ldp x29,x30,[sp],16; ret; a signal's return
ARM64 = bytes.fromhex("fd7bbfa9fd03009100000094fd7bc1a8c0035fd6681180d2010000d4")
INSTRUCTIONS = [
    "41 0e10 8602 43 0d06 0a 45 0c0708 41 0b",  # a frame pointer, and remembered state
    "41 0e10 9d02 9e01 2d 42 de dd 0e00",  # the same on arm64
    "0f0b 7708 8000 3f1a 3b2a 3324 22",  # a PLT
    "0f03 767806 1006 027600 41 0710",  # a realigned stack, and a root
    "0f06 7708 12 22 33 25 1610 04 7700 9404 0903 05",  # expressions for the sampler
]


def part(data):
    return struct.pack("<H", len(data)) + data


def frames(is_arm64, is_debug_frame, instructions):
    def entry(id, body):
        return struct.pack("<Ii", len(body) + 4, id) + body

    rules = "04 78 1e 01 00 0c1f00" if is_arm64 else "01 78 10 01 00 0c0708 9001"
    cie = entry(-is_debug_frame, b"\1zR\0" + bytes.fromhex(rules))
    body = struct.pack("<QQB", CODE + 64, 64, 0) + bytes.fromhex(instructions)
    return cie + entry(0 if is_debug_frame else len(cie) + 4, body), len(cie)


def cfi():
    for flags in range(4):
        for instructions in INSTRUCTIONS:
            data, fde = frames(flags & 1, flags >> 1, instructions)
            table = struct.pack("<4B4I", 1, 3, 3, 3, FRAMES, 1, CODE + 64, FRAMES + fde)
            yield (
                bytes([flags, 40]) + part(data) + part(table) + part(ARM64 if flags & 1 else X86_64)
            )


def step():
    stack = struct.pack(
        "<32Q", *(CODE + 66 + i if i % 2 else STACK + 8 * i + 16 for i in range(32))
    )
    for flags in range(4):
        for instructions in INSTRUCTIONS:
            data = frames(flags & 1, True, instructions)[0]
            yield bytes([flags]) + part(data) + part(stack) + bytes([68]) + bytes(32)


def go():
    for is_arm64 in 0, 1:
        for flags in range(8):
            names, values = b"main.f\0", bytes([0, 2, 4, 32, 8, 31, 4, 0])
            function = struct.pack("<IIQI20xBB2x", 0, 0, 0, 1, 3 * (flags == 0), flags)
            offsets = 72, 0, 0, 72 + len(names), 72 + len(names) + len(values)
            head = struct.pack("<IHBB8Q", 0xFFFFFFF1, 0, 1 + 3 * is_arm64, 8, 1, 0, CODE, *offsets)
            table = head + names + values + struct.pack("<III", 0, 12, 64) + function
            yield bytes([is_arm64]) + part(table) + part(ARM64 if is_arm64 else X86_64)


def streams():
    found = (stream_of(case) for case in CASES if not case.name.startswith("ring-"))
    return [data for _, data in found if len(data) < 4096]


def records():
    return (bytes([flags, 250, 255]) + data[8:] for data in streams() for flags in (248, 9))


def capture():
    return (
        bytes([flags]) + data for data in streams() for flags in (*range(10), 16, 21, 64, 65, 66)
    )


def handshake():
    text = attribute(1, "cpu") + attribute(2, "/a")
    for operation in range(1, 12):
        for flags in 0, 2, 12:
            yield bytes([flags]) + part(record(256, "HHQIIII", 1, operation, *[1] * 5, tail=text))
    ring, counters = (4096, 8192), attribute(17, struct.pack("<32sQ", b"taken", 1))
    for error in 0, 1:
        reply = part(record(257, "IIIQ", error, 1, *ring, tail=counters + attribute(3, "no")))
        yield bytes([9]) + reply + reply


def context():
    def field(number, value):
        return bytes([number << 3 | 2, len(value)]) + value

    def pair(number, key, value):
        return field(number, field(1, key) + field(2, value))

    values = field(1, b"text"), b"\x10\x01", b"\x18\xff\x01", b"\x21" + bytes(8), field(5, b"")
    yield (
        field(1, b"".join(pair(1, bytes([97 + i]), value) for i, value in enumerate(values)))
        + pair(2, b"threadlocal.schema_version", field(1, b"tls_v1"))
        + pair(2, b"threadlocal.attribute_key_map", field(5, field(1, field(1, b"route"))))
    )
    yield b"service.name=a, zone = b%2Cc ,,zone=d"


def maps():
    lines = [
        "00001000-00009000 r-xp 00002000 fe:01 12    /a b\\012c (deleted)",
        "00009000-0000a000 rw-p 00000000 00:00 0 ",
        "00010000-00020000 rwxp 00000000 00:00 0 ",
        "00020000-00021000 r-xp 00000000 00:00 0     [vdso]",
        "00021000-00022000 --xp 00000000 00:00 0     [uprobes]",
        "00030000-00040000 r-xs 00000000 00:01 7     /dev/zero (deleted)",
    ]
    yield part("\n".join(lines).encode()) + bytes([1, 2, 3, 0, 4, 1, 6, 0, 0, 3, 0, 0, 5, 8, 30])


def perf_map():
    for flags in 0, 2, 128:
        yield bytes([flags]) + part(b"1000 20 a\n0x1010 40 b c\r\n10") + part(b"00 8 d\nx\n")


def walker():
    chance = random.Random(1)
    for recording in range(64):
        changes = (struct.pack("<HxBH", *map(chance.getrandbits, (11, 8, 11))) for _ in range(8))
        yield bytes([recording, recording // 2])
        yield bytes([recording, recording // 2]) + b"".join(changes)


def findings_in(elf):
    """Strings that run to the end of their sections."""
    for name in ".debug_str", ".debug_line_str":
        elf.data[elf[name]["offset"] + elf[name]["size"] - 1] = ord("x")
    yield bytes(elf.data)


def elf():
    source = """
        #include <string.h>
        int zend_execute_ex, execute_ex, executor_globals, PyEval_EvalFrameEx, _PyRuntime;
        const long Py_Version = 0x030b0000, gHotSpotVMStructs = 1;
        const char build[] = "API20220829,NTS";
        static inline int inner(char *a) { return strlen(a) > 3; }
        int _PyEval_EvalFrameDefault(char *a) { return inner(a) + inner(a + 1); }
    """
    small = "-shared -nostdlib -fPIC -O2 -Wl,--build-id,-z,max-page-size=16,-z,noseparate-code"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.c").write_text(source)
        for flags in "-g", "-gdwarf-4 -gz", "-gsplit-dwarf -g", "-s -fcf-protection":
            subprocess.run(f"cc {small} {flags} a.c -o a".split(), cwd=folder, check=True)
            yield Path(folder, "a").read_bytes()
            if flags == "-g":
                yield from findings_in(Elf(Path(folder, "a")))


TARGETS = [capture, cfi, context, elf, go, handshake, maps, perf_map, records, step, walker]

if __name__ == "__main__":
    by_name = {target.__name__: target for target in TARGETS}
    for name in sys.argv[2:]:
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        for i, seed in enumerate(by_name[name.split("-")[0]]()):
            (folder / f"seed-{i}").write_bytes(seed)
