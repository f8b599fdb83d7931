"""How much CPU time and memory a profiler takes, in the kernel and outside it."""

import ctypes
import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from workloads import STACKRING

LIBBPF = ctypes.CDLL("libbpf.so.1")
QUIET = subprocess.DEVNULL


class Figure:
    """Repeats of one measure."""

    def __init__(self, values: Iterable[float]) -> None:
        self.values = list(values)
        self.median = statistics.median(self.values)

    def __truediv__(self, other: "Figure") -> "Figure":
        return Figure(a / b for a, b in zip(self.values, other.values, strict=True))

    def __format__(self, style: str) -> str:
        low, high = (format(pick(self.values), style) for pick in (min, max))
        return format(self.median, style) + f" ({low} to {high})" * (low != high)


class Row(NamedTuple):
    """Of the table of costs."""

    measure: str
    figure: Figure
    style: str
    most: float | None  # the target
    detail: str


def output_of(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, text=True, capture_output=True).stdout


def stats_of(capture: str) -> Any:
    return json.loads(output_of(f"{STACKRING} report {capture} --format stats"))


def seconds_of(command: str) -> tuple[float, float]:
    """Wall time and CPU time."""
    start = time.perf_counter()
    process = subprocess.Popen(command.split(), stdout=QUIET, stderr=QUIET)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime


def cpu_seconds(pid: int) -> float:
    """Of all its threads, and none of its children."""
    return time.clock_gettime(~pid << 3 | 2)


def numbers_in(paths: Iterable[Path], field: str) -> list[int]:
    texts = "".join(path.read_text() for path in paths)
    return [int(number) for number in re.findall(rf"^{field}:\s+(\d+)", texts, re.M)]


def map_bytes() -> dict[int, int]:
    return {m["id"]: m["bytes_memlock"] for m in json.loads(output_of("bpftool -j map"))}


def mapped_map_bytes(pid: int) -> int:
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return 1024 * sum(
        map(int, re.findall(r"anon_inode:bpf-map\n.*?^Rss: +(\d+)", smaps, re.M | re.S))
    )


@contextmanager
def bpf_statistics() -> Iterator[None]:
    fd = LIBBPF.bpf_enable_stats(0)
    assert fd >= 0, "cannot turn on BPF statistics; run as root"
    yield
    os.close(fd)


@dataclass
class Usage:
    """In seconds and bytes. The first three are for while the work ran."""

    wall: float
    bpf: float
    own: float
    work: float  # its CPU time
    own_in_all: float
    resident: int  # at its peak, without the maps that it has mapped
    maps: int


class Meter:
    """Reads the counters of a profiler that has loaded its programs."""

    def __init__(self, pid: int) -> None:
        self.pid, self.folder = pid, Path(f"/proc/{pid}")
        ids = set(numbers_in((self.folder / "fdinfo").iterdir(), "prog_id"))
        self.programs = [LIBBPF.bpf_prog_get_fd_by_id(id) for id in ids]

    def seconds(self) -> tuple[float, float]:
        """In BPF, and in its own threads."""
        infos = (Path(f"/proc/self/fdinfo/{fd}") for fd in self.programs)
        return sum(numbers_in(infos, "run_time_ns")) / 1e9, cpu_seconds(self.pid)

    def close(self) -> None:
        for fd in self.programs:
            os.close(fd)


def start_piped(command: list[str]) -> tuple[subprocess.Popen[bytes], IO[bytes], IO[bytes]]:
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=QUIET, bufsize=0)
    assert process.stdin and process.stdout
    return process, process.stdin, process.stdout


def gated(work: str, warm_up: str = ":") -> list[str]:
    """A shell that prints its pid, and waits for a line before the work and after it."""
    script = f"{{ {warm_up}\n}} >/dev/null; echo $$; read; {{ {work}\n}} >/dev/null; echo; read"
    return ["bash", "-c", script]


def family_seconds(pid: int) -> float:
    """The CPU time of a process, and of the children that it has waited for."""
    ticks = Path(f"/proc/{pid}/stat").read_text().split()[13:17]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def watch(profiler: str, work: str, warm_up: str = ":") -> Usage:
    """Runs a profiler on the work."""
    older = map_bytes()
    process, orders, answers = start_piped([*profiler.split(), "--", *gated(work, warm_up)])
    shell = int(answers.readline())
    time.sleep(0.5)  # for it to settle
    meter = Meter(process.pid)

    def clocks() -> list[float]:
        return [time.perf_counter(), *meter.seconds(), family_seconds(shell)]

    with bpf_statistics():
        before = clocks()
        orders.write(b"\n")
        answers.readline()
        wall, bpf, own, worked = (b - a for a, b in zip(before, clocks(), strict=True))
    resident = 1024 * numbers_in([meter.folder / "status"], "VmHWM")[0]
    resident -= mapped_map_bytes(process.pid)
    maps = sum(size for id, size in map_bytes().items() if id not in older)
    orders.write(b"\n")
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    usage = Usage(wall, bpf, own, worked, cpu_seconds(process.pid), resident, maps)
    meter.close()
    assert process.wait() == 0, profiler
    return usage


def watch_together(recorders: list[str], work: str) -> list[tuple[float, float]]:
    """Several builds of stackring on one run of the work. Returns the seconds of each."""
    shell, orders, answers = start_piped(gated(work))
    target = f"--descendants -p {int(answers.readline())}"
    processes = [subprocess.Popen(f"{each} {target}".split(), stderr=QUIET) for each in recorders]
    time.sleep(1)
    meters = [Meter(process.pid) for process in processes]
    with bpf_statistics():
        before = [meter.seconds() for meter in meters]
        orders.write(b"\n")
        answers.readline()
        after = [meter.seconds() for meter in meters]
    orders.write(b"\n")
    for meter in meters:
        meter.close()
    assert not any(process.wait() for process in (shell, *processes))
    return [(b[0] - a[0], b[1] - a[1]) for a, b in zip(before, after, strict=True)]
