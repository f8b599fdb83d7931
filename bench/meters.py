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


def output_of(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, text=True, capture_output=True).stdout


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
    resident: int  # at its peak, without the rings, which are among the maps
    maps: int


def watch(profiler: str, work: str) -> Usage:
    """Runs a profiler on a shell that waits for us before the work, and after it."""
    older = map_bytes()
    script = f"echo $$; read; {{ {work}\n}} >/dev/null; echo; read"
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [*profiler.split(), "--", "bash", "-c", script],
        stdin=pipe,
        stdout=pipe,
        stderr=QUIET,
        bufsize=0,
    )
    assert process.stdin and process.stdout
    shell, folder = int(process.stdout.readline()), Path(f"/proc/{process.pid}")
    time.sleep(0.5)  # for it to settle
    ids = set(numbers_in((folder / "fdinfo").iterdir(), "prog_id"))
    programs = [Path(f"/proc/self/fdinfo/{LIBBPF.bpf_prog_get_fd_by_id(id)}") for id in ids]
    rings = mapped_map_bytes(process.pid)

    def clocks() -> list[float]:
        bpf = sum(numbers_in(programs, "run_time_ns")) / 1e9
        ticks = Path(f"/proc/{shell}/stat").read_text().split()[13:17]
        work = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return [time.perf_counter(), bpf, cpu_seconds(process.pid), work]

    with bpf_statistics():
        before = clocks()
        process.stdin.write(b"\n")
        process.stdout.readline()
        wall, bpf, own, worked = (b - a for a, b in zip(before, clocks(), strict=True))
    resident = 1024 * numbers_in([folder / "status"], "VmHWM")[0] - rings
    maps = sum(size for id, size in map_bytes().items() if id not in older)
    process.stdin.write(b"\n")
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    usage = Usage(wall, bpf, own, worked, cpu_seconds(process.pid), resident, maps)
    for program in programs:
        os.close(int(program.name))
    assert process.wait() == 0, profiler
    return usage
