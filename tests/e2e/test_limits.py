"""Each limit in docs/limits.md that input can reach, tried under a cap on memory and CPU time."""

import json
import os
import re
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest
import stream
from forge import Elf, build_with_rows
from machines import BUILD, ROOT
from oracle import assert_one_line, below_main, deep_stack
from synth import Capture, attribute, frame, record

from conftest import cannot_run

CAPPED = "prlimit --as=1500000000 --cpu=20"
GIB = 1 << 30
# Version 1, no augmentation, and a frame address.
CIE = struct.pack("<II", 12, 0) + bytes.fromhex("0100017810 0c0708")


def fde(elf, instructions):
    body = struct.pack("<IQQ", len(CIE) + 4, elf[".text"]["address"], 64) + instructions
    return CIE + struct.pack("<I", len(body)) + body


def many_sections(elf):
    elf.headers[0]["size"] = 1 << 28
    return 0


def long_names(elf):
    """Each of 200,000 functions has the same name of 4 MB."""
    index = elf.headers.index(elf[".text"])
    symbol = struct.pack("<IBBHQQ", 1, 0x12, 0, index, elf[".text"]["address"], 1)
    elf.replace(".symtab", symbol * 200_000)
    elf.replace(".strtab", b"\0$plt" + b"x" * 4_000_000 + b"\0")


def endless_name(elf):
    long_names(elf)
    elf.replace(".strtab", b"x" * 4_000_000)


def overlapping_entries(elf):
    """The search table points 100,000 times into one number that does not end."""
    cie = struct.pack("<II", 13, 0) + bytes.fromhex("017a5200017810 0101")
    body = struct.pack("<I", len(cie) + 4) + b"\x80" * 4_000_000
    elf.replace(".eh_frame", cie + struct.pack("<I", len(body)) + body)


def long_line_program(elf):
    """Each of 200 million bytes is a row."""
    program = elf.contents(".debug_line")
    head = program[4 : 12 + struct.unpack_from("<I", program, 8)[0]]
    elf.replace(".debug_line", struct.pack("<I", len(head) + 2 * 10**8) + head + b" " * 2 * 10**8)


FORGERIES = {
    "sections": many_sections,
    "section names": lambda elf: elf.claim(".shstrtab", 32 * GIB),
    "unwind data": lambda elf: elf.claim(".eh_frame", 32 * GIB),
    "a compressed size": lambda elf: elf.compress(".eh_frame", b"x", 1, claimed=32 * GIB),
    "rows": lambda elf: elf.replace(".eh_frame", fde(elf, b"\x0a" * 10**6 + b"\x0b" * 10**6)),
    "entries": overlapping_entries,
    "symbols": lambda elf: elf.claim(".symtab", 24 * GIB),
    "dynamic symbols": lambda elf: elf.claim(".dynsym", 24 * GIB),
    "strings": lambda elf: elf.claim(".strtab", 32 * GIB),
    "dynamic strings": lambda elf: elf.claim(".dynstr", 32 * GIB),
    "relocations": lambda elf: elf.claim(".rela.plt", 24 * GIB),
    "notes": lambda elf: elf.claim(".note.gnu.build-id", 32 * GIB),
    "long names": long_names,
    "an endless name": endless_name,
    "debug data": lambda elf: elf.claim(".debug_info", 32 * GIB),
    "compressed debug data": lambda elf: elf.compress(".debug_str", b"x", 1, claimed=32 * GIB),
    "a line program": long_line_program,
}


@pytest.mark.parametrize("what", FORGERIES)
def test_a_forged_file_costs_only_its_own_stacks_and_names(host, what):
    host.sh(f"cc -O2 -g {ROOT}/tests/programs/deep.c -o app")
    elf = Elf(host.folder / "app")
    elf.save(host.folder / "app", FORGERIES[what](elf))
    table = host.sh(f"{CAPPED} stackring table app", check=False)
    if table.returncode:
        assert_one_line(table, "too")
    host.sh(f"{CAPPED} stackring record -o out -- sh -c './app 3 0.1; deep 9 0.1'")
    host.sh(f"{CAPPED} stackring report out; rm app")
    stream = host.stream()
    forged = [sample for sample in stream.samples if sample.comm == "app" and sample.user]
    assert len(forged) > 50 and all(
        s.end != "complete" or len(s.user) > 6 or "leaf" not in s.names for s in forged
    )
    honest = [sample for sample in stream.where("leaf") if sample.comm == "deep"]
    assert len(honest) > 50 and all(below_main(sample) == deep_stack(9) for sample in honest)


def test_endless_rows_are_refused(shell):
    """34 million of them, which merge into one."""
    shell.sh(f"""echo '.text; .skip 40000000; .section .note.GNU-stack' >skip.s
        cc -O2 skip.s {ROOT}/tests/programs/deep.c -o app""")
    elf = Elf(shell.folder / "app")
    body = (
        struct.pack("<IQQ", len(CIE) + 4, elf[".text"]["address"], 39_000_000) + b"A" * 34_000_000
    )
    elf.replace(".eh_frame", CIE + struct.pack("<I", len(body)) + body)
    elf.save(shell.folder / "app")
    assert_one_line(shell.sh(f"{CAPPED} stackring table app", check=False), "too large")


def test_compressed_symbols_that_do_not_end_are_left_out(shell):
    shell.sh("""head -c 300M /dev/zero | xz -0 >bomb
        objcopy --add-section .gnu_debugdata=bomb $PROGRAMS/deep app""")
    capture = Capture()
    main = int(shell.sh("nm app | grep -w main$").stdout.split()[0], 16)
    capture.sample([frame(capture.module(shell.folder / "app"), main)])
    capture.save(shell.folder / "out")
    result = shell.sh(f"{CAPPED} stackring report out --format folded")
    assert result.stdout == "main 1\n" and "--symbol-memory" in result.stderr


@pytest.mark.parametrize(
    "plant", ["truncate -s 1T", "truncate -s 900M", "yes 1000 1 x | head -n 3M >"]
)
def test_an_enormous_perf_map_is_refused(host, plant):
    script = f"cp $(command -v generated) .; mount -t tmpfs none /tmp; {plant} /tmp/perf-1.map"
    work = f"unshare -mpf sh -c '{script}; exec ./generated 0.3 private'"
    host.sh(f"{CAPPED} stackring record -o out --symbol-memory 64M -- {work}")
    jit = [s for s in host.stream().samples if any(f.kind == "jit" for f in s.user)]
    assert len(jit) > 100 and not any(stream_symbols(host))


def stream_symbols(host):
    """The symbol records that belong to no module."""
    found = stream.split_records(host.fetch("out"))
    return [r for r in found if struct.unpack_from("<H2xH", r, 8) == (stream.SYMBOL, 0)]


def inlined_deeply(capture):
    module = capture.module("/no/lib", ["f"])
    lines = attribute(stream.LINES, struct.pack("<4I", 0, 0, 1, 0) * 256)
    capture.parts.append(record(stream.SOURCE, "H2xQ", module, 16, tail=lines))
    capture.sample([frame(module, 16)] * 65535)


def many_events(capture):
    capture.sample([])
    for event in range(2, 3000):
        capture.parts.append(record(stream.EVENT, "HHQ", event, event, 1))
        capture.parts.append(record(stream.SAMPLE, "HBBQQQIIIHH", event, *[0] * 10))


@pytest.mark.parametrize(
    "forge, word",
    [
        (lambda capture: capture.parts.append(struct.pack("<II", GIB - 8, 0)), "damaged"),
        (inlined_deeply, "262144 frames"),
        (many_events, "1024 events"),
    ],
)
def test_a_forged_capture_is_refused(shell, forge, word):
    capture = Capture()
    forge(capture)
    capture.save(shell.folder / "out")
    report = f"{CAPPED} stackring report out -q --format pprof -o profile"
    assert_one_line(shell.sh(report, check=False), word)


def test_the_largest_sample_and_name_are_reported(shell):
    capture = Capture()
    module = capture.module("/no/lib", ["f", "g" * 100_000])
    capture.sample([frame(module, 32), *[frame(module, 16)] * 65534])
    capture.save(shell.folder / "out")
    frames = json.loads(shell.sh(f"{CAPPED} stackring report out --format jsonl").stdout)["frames"]
    assert len(frames) == 65535 and frames[0]["function"] == "g" * 65536


@pytest.mark.parametrize(
    "options, word",
    [
        ("--max-memory 10M", "--max-memory"),
        ("--max-memory 128M --ring-size 128M", "rings and maps need"),
        ("--max-memory 128M --burst-size 128M", "rings and maps need"),
        ("--max-memory 128M --table-budget 1G", "table budget"),
        ("--max-memory 128M --symbol-memory 100M", "--symbol-memory"),
        ("--max-memory 96M --max-depth 16384 -e lock -e alloc", "event's maps"),
    ],
)
def test_sizes_that_do_not_fit_the_cap_are_refused(host, options, word):
    assert_one_line(host.sh(f"stackring record -o out {options} -- true", check=False), word)


@contextmanager
def memory_cgroup(limit):
    """Gives the file to join it by. On leaving, checks that the kernel has killed nobody in it."""
    mounts = Path("/proc/mounts").read_text()
    old = re.search(r"(\S+) cgroup \S*\bmemory\b", mounts)
    found = old or re.search(r"(\S+) cgroup2 ", mounts)
    if not found:
        cannot_run("no cgroup hierarchy is mounted")
    folder = Path(found[1], f"stackring-test-{os.getpid()}")
    folder.mkdir()
    try:
        (folder / ("memory.limit_in_bytes" if old else "memory.max")).write_text(limit)
        yield folder / "cgroup.procs"
        assert (
            "oom_kill 0"
            in (folder / ("memory.oom_control" if old else "memory.events")).read_text()
        )
    finally:
        folder.rmdir()


def record_within(host, limit, work):
    """Only the recorder is in the cgroup, and it has nothing but its own option to go by."""
    with memory_cgroup(limit) as procs:
        host.sh(f"""mkfifo go; (read <go; {work}) &
            target=$!; (until [ -s out ]; do sleep 0.1; done; echo >go) &
            (echo $BASHPID >{procs}
                exec stackring record -o out --max-memory {limit} -p $target --descendants)""")
    return host.stream()


@pytest.mark.long
def test_the_memory_cap_holds_while_large_binaries_come_and_go(host):
    build_with_rows(host, "large", 8000)
    image, table = bytearray(host.fetch("large")), Elf(host.folder / "large")[".eh_frame"]
    for i in range(40):
        # One frame's size differs, so that no two tables are shared.
        image[image.index(b"\x41\x0e\x10\x41\x0e\x08", table["offset"] + 9000 * i + 9000) + 2] = 24
        (host.folder / f"large{i}").write_bytes(image)
    build_with_rows(host, "huge", 30000)
    found = record_within(
        host,
        "128M",
        """chmod +x large*; clang++ -O2 -include regex -c -x c++ /dev/null -o null.o &
        ./huge 9 1 & for i in $(seq 0 2 39); do ./large$i 9 0.15 & ./large$((i + 1)) 9 0.15; done
        wait; sleep 0.3; deep 9 0.3""",
    )
    ends = {}
    for sample in found.samples:
        ends.setdefault(sample.comm, []).append(sample.end)
        if sample.names[:1] == ["leaf"] and sample.end == "complete":
            assert below_main(sample) == deep_stack(9)
    reasons = {"complete", "table_budget", "table_not_ready", "snapshot_limit"}
    assert all(set(ends[name]) <= reasons for name in ends if name.startswith("large"))
    assert sum("complete" in ends[f"large{i}"][-20:] for i in range(40)) > 30
    assert set(ends["huge"][100:-10]) == {"table_budget"} and set(ends["deep"]) == {"complete"}
    assert any("huge" in warning and "memory cap" in warning for warning in found.warnings)


def test_a_hoard_of_mappings_stays_within_the_cap(host):
    """300 MB of paths, in processes that are no targets."""
    folder = "/".join(["d" * 250] * 15)
    host.sh(f"mkdir -p {folder}; cp {BUILD}/tests/programs/crowd {folder}")
    hoard = f"{folder}/crowd mappings 4000 slowly"
    with memory_cgroup("96M") as procs:
        host.sh(f"""deep 9 60 & target=$!
            (echo $BASHPID >{procs}; exec stackring record -o out --max-memory 96M -p $target) &
            recorder=$!; until [ -s out ]; do sleep 0.1; done
            for i in $(seq 20); do {hoard} & sleep 0.25; done; kill $recorder; wait $recorder""")
    found = host.stream()
    assert any("outgrow" in warning for warning in found.warnings)
    assert sum(sample.end == "complete" for sample in found.samples) > 0.99 * len(found.samples)
