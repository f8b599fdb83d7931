"""
stackring push beside the OpenTelemetry eBPF profiler. Both sample a whole guest, whose clock
advances a nanosecond with each instruction. So all times are counts of instructions.
"""

import gzip
import importlib
import io
import itertools
import re
import shlex
import struct
import sys
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from managed_work import MANAGED
from meters import Figure, output_of
from workloads import REGEX, ROOT

RATE = 99
# QEMU counts each step of a string instruction. Without ERMS, a copy takes a word in each.
HARDWARE = "-cpu max,erms=off -smp 1 -m 4096 -icount shift=0,sleep=off"
BUILD = ROOT / "build"
JDK = Path(output_of("realpath $(command -v javac)").strip()).parents[1]
CC1PLUS = output_of("g++ -print-prog-name=cc1plus").strip()
AGENTS = {
    "stackring": f"{BUILD}/peer/stackring push --otlp http://127.0.0.1:4317 -a --exclude-pid 0 "
    f"-F {RATE} --interval 5",
    "peer": f"{BUILD}/peer/agent -collection-agent 127.0.0.1:4317 -disable-tls "
    f"-samples-per-second {RATE} -send-error-frames",
}


class Work(NamedTuple):
    command: str
    program: str  # the name of its process
    language: str  # of which a stack must have a frame to count as the first whole one
    files: list[Path | str]


WORK = {
    "chain": Work(f"{BUILD}/bench/chain", "chain", "native", [BUILD / "bench/chain"]),
    "g++": Work(
        f"{CC1PLUS} -quiet -O2 -fpreprocessed {BUILD}/peer/regex.ii -o /dev/null",
        "cc1plus",
        "native",
        [CC1PLUS, BUILD / "peer/regex.ii"],
    ),
    "mypy": Work(
        MANAGED["mypy"],
        "python",
        "python",
        [BUILD / "mypy", "/usr/lib/python3.11", ROOT / "bindings/python/src"],
    ),
    "twig": Work(
        MANAGED["twig"] + " 9999",
        "php",
        "php",
        [
            "/usr/bin/php",
            "/etc/php",
            "/usr/lib/php",
            "/usr/share/php",
            ROOT / "runtimes/php/tests/twig.php",
        ],
    ),
    "javac": Work(
        f"{JDK}/bin/{MANAGED['javac']}",
        "javac",
        "java|jvm",
        [JDK, BUILD / "javac"],
    ),
}


class Note(NamedTuple):
    """The counters at one time, in nanoseconds and bytes."""

    wall: int
    monotonic: int
    agent: int
    work: int
    memory: int
    bpf: int


class Stack(NamedTuple):
    count_: int
    depth: int
    is_whole: bool
    languages: set[str]
    times: list[int]


class Result(NamedTuple):
    bpf: float  # instructions a sample, once warm
    own: float  # the same of the agent's process, with its idle cost
    memory: int
    whole: float
    depth: float
    first_whole: float | None  # in seconds


def message(encoded: bytes) -> defaultdict[int, list[Any]]:
    found = defaultdict(list)
    for number, value in importlib.import_module("protobuf_fields").fields(encoded):
        found[number].append(value)
    return found


def one(parent: defaultdict[int, list[Any]], number: int) -> Any:
    return parent[number][0] if parent[number] else 0


def packed(values: list[Any]) -> Iterator[int]:
    for value in values:
        if isinstance(value, int):
            yield value
            continue
        for varint in re.findall(rb"[\x80-\xff]*[\0-\x7f]", value):
            yield sum((byte & 127) << 7 * i for i, byte in enumerate(varint))


def stacks_in(export: bytes, program: str) -> Iterator[Stack]:
    """The field numbers are those of libring/report/otlp/otlp.proto; 5 is a sample's times."""
    request = message(gzip.decompress(export))
    tables = message(one(request, 2) or b"")
    strings = [text.decode(errors="replace") for text in tables[5]]
    attributes = [
        (strings[one(each, 1)], one(message(one(each, 2) or b""), 1))
        for each in map(message, tables[6])
    ]

    def attributes_of(indices: list[Any]) -> dict[str, Any]:
        return dict(attributes[index] for index in packed(indices))

    def kind_of(location: defaultdict[int, list[Any]]) -> str:
        functions = [message(tables[3][one(message(line), 1)]) for line in location[3]]
        if any(strings[one(each, 1)].startswith("[truncated") for each in functions):
            return "abort-marker"
        return str(attributes_of(location[4]).get("profile.frame.type", b"").decode())

    kinds = [kind_of(message(location)) for location in tables[2]]
    for resource in map(message, request[1]):
        pairs = map(message, message(one(resource, 1) or b"")[1])
        shared = {one(pair, 1).decode(): one(message(one(pair, 2)), 1) for pair in pairs}
        profiles = (profile for scope in resource[2] for profile in message(scope)[2])
        for sample in (message(each) for profile in profiles for each in message(profile)[2]):
            name = (shared | attributes_of(sample[2])).get("process.executable.name") or b""
            if not name.decode().startswith(program):
                continue
            frames = [kinds[i] for i in packed(message(tables[7][one(sample, 1)])[1])]
            times = [time for (time,) in struct.iter_unpack("<Q", b"".join(sample[5]))]
            count = len(times) or round(sum(packed(sample[4])) * RATE / 1e9)
            is_whole = not any(re.search("abort|error", kind) for kind in frames)
            depth = sum(kind not in ("kernel", "abort-marker") for kind in frames)
            yield Stack(count, depth, is_whole, set(frames), times)


def read_note(text: bytes) -> Note:
    wall, monotonic, agent, work, memory, *bpf = map(int, re.findall(rb"\d+", text))
    return Note(wall, monotonic, 1000 * agent, 1000 * work, memory, sum(bpf))


def first_whole(name: str, notes: dict[str, bytes], stacks: list[Stack]) -> float | None:
    """Seconds from the start of the work to its first whole stack that has its language."""
    language = re.compile(WORK[name].language)
    if f"{name}.capture" in notes:
        start = int(notes[f"{name}.start"].split()[1])
        times = [
            sample.time
            for sample in importlib.import_module("stream").Stream(notes[f"{name}.capture"]).samples
            if sample.end == "complete"
            and sample.comm.startswith(WORK[name].program)
            and any(language.search(frame.kind) for frame in sample.frames)
        ]
    else:
        start = read_note(notes[f"{name}.0"]).wall
        wanted = [s for s in stacks if s.is_whole and any(map(language.search, s.languages))]
        times = [time for stack in wanted for time in stack.times]
    return (min(times) - start) / 1e9 if times else None


def result_of(name: str, notes: dict[str, bytes]) -> Result:
    """The peer exports nothing for a process that it has yet to learn, so CPU time is counted."""
    cold, warm, end = (read_note(notes[f"{name}.{i}"]) for i in range(3))
    exports = (text for path, text in notes.items() if path.startswith(f"{name}/"))
    stacks = [stack for export in exports for stack in stacks_in(export, WORK[name].program)]
    samples = (end.work - warm.work) * RATE / 1e9
    return Result(
        (end.bpf - warm.bpf) / samples,
        (end.agent - warm.agent) / samples,
        end.memory,
        sum(s.count_ for s in stacks if s.is_whole) / ((end.work - cold.work) * RATE / 1e9),
        sum(s.count_ * s.depth for s in stacks) / max(sum(s.count_ for s in stacks), 1),
        first_whole(name, notes, stacks),
    )


def idle_rate(notes: dict[str, bytes]) -> float:
    """The agent's instructions a second. It samples itself, so some windows build a table."""
    idle = [read_note(text) for name, text in sorted(notes.items()) if name.startswith("idle.")]
    return Figure(
        1e9 * (b.agent - a.agent) / (b.monotonic - a.monotonic) for a, b in itertools.pairwise(idle)
    ).median


def run_guest(agent: str, chosen: list[str]) -> dict[str, bytes]:
    """Returns the files that peer.sh has noted."""
    calls = [f"start_agent {shlex.quote(AGENTS[agent])}"]
    calls += [f"measure {name} {shlex.quote(WORK[name].command)}" for name in chosen]
    calls += ["stop_all_in agent"]
    if agent == "stackring":
        calls += [f"record_start {name} {shlex.quote(WORK[name].command)}" for name in chosen]
    files: list[Path | str] = [BUILD / "peer" / name for name in ("agent", "receiver", "stackring")]
    files.append("/usr/sbin/bpftool")
    files += Path("/usr/lib").glob("*/libcurl.so.4")
    files += [ROOT / "bench/peer.sh", *(file for name in chosen for file in WORK[name].files)]
    with tempfile.TemporaryDirectory() as folder:
        guest = importlib.import_module("guest").Guest("6.12", Path(folder), files, HARDWARE, 3600)
        try:
            guest.boot()
            guest.sh("\n".join([f"PATH=$PATH:{BUILD}/peer", f". {ROOT}/bench/peer.sh", *calls]))
            archive = guest.run("cd /tmp/notes; tar c *")[1]
        finally:
            guest.stop()
    (BUILD / f"peer/{agent}.tar").write_bytes(archive)  # for a closer look
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        return {each.name: file.read() for each in tar if (file := tar.extractfile(each))}


def print_tables(chosen: list[str], runs: list[dict[str, bytes]]) -> None:
    def against(ours: float, theirs: float, unit: float) -> str:
        return f"{ours / theirs:.2f} ({ours / unit:,.1f} to {theirs / unit:,.1f})"

    def delay(seconds: float | None) -> str:
        return "never" if seconds is None else f"{1000 * seconds:,.0f} ms"

    heading = "work|BPF, thousands|the agent, thousands|memory, MB|whole|depth|first whole stack"
    print(f"| {heading.replace('|', ' | ')} |\n" + "| --- " * 7 + "|")
    for name in chosen:
        ours, theirs = (result_of(name, notes) for notes in runs)
        print(
            f"| {name} | {against(ours.bpf, theirs.bpf, 1e3)} "
            f"| {against(ours.own, theirs.own, 1e3)} | {against(ours.memory, theirs.memory, 1e6)} "
            f"| {ours.whole:.1%} to {theirs.whole:.1%} | {ours.depth:.0f} to {theirs.depth:.0f} "
            f"| {delay(ours.first_whole)} to {delay(theirs.first_whole)} |"
        )
    ours_idle, theirs_idle = map(idle_rate, runs)
    print(f"\nIdle, millions of instructions a second: {against(ours_idle, theirs_idle, 1e6)}")
    print("The targets are 0.25 for both counts of instructions, and 0.5 for memory.")


def main() -> None:
    chosen = sys.argv[1:] or list(WORK)
    if not set(chosen) <= WORK.keys():
        raise SystemExit(f"the kinds of work are: {' '.join(WORK)}")
    (BUILD / "peer/regex.cc").write_text(REGEX)
    output_of(f"cd {BUILD}/peer && g++ -E regex.cc -o regex.ii")
    with ThreadPoolExecutor() as pool:
        print_tables(chosen, list(pool.map(lambda agent: run_guest(agent, chosen), AGENTS)))


if __name__ == "__main__":
    main()
