"""The rows of cost.py for alloc on a process that is running already, which takes uprobes."""

import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from meters import QUIET, Figure, Row, cpu_seconds, output_of, start_piped
from workloads import BENCH, STACKRING


def rounds(pid: int, work: Callable[[], object]) -> tuple[Figure, Figure]:
    """The CPU time that a process takes for some work while it is probed, and alone."""

    def seconds() -> float:
        before = cpu_seconds(pid)
        work()
        return cpu_seconds(pid) - before

    def probed() -> float:
        Path("ours").unlink(missing_ok=True)
        command = f"{STACKRING} record -o ours -e alloc -p {pid}".split()
        with subprocess.Popen(command, stderr=QUIET) as recorder:
            while not (Path("ours").exists() and Path("ours").stat().st_size):
                assert recorder.poll() is None
                time.sleep(0.01)
            taken = seconds()
            recorder.terminate()
        return taken

    watched, alone = zip(*((probed(), seconds()) for _ in range(5)), strict=True)
    return Figure(watched), Figure(alone)


def loop_row() -> Row:
    pairs = 200_000
    loop, orders, answers = start_piped([f"{BENCH}/bench_mallocs"])
    with loop:
        watched, alone = rounds(loop.pid, lambda: (orders.write(b"%d\n" % pairs), answers.read(1)))
    detail = (
        f"{1e9 * watched.median / pairs:,.0f} ns a pair against {1e9 * alone.median / pairs:.0f}"
    )
    measure = "slowdown by `alloc -p` of a loop of `malloc` and `free`"
    return Row(measure, watched / alone, ".0f", 20, detail)


def server_row() -> Row:
    requests = 30_000
    load = f"redis-benchmark -s redis.socket -q -n {requests // 3} -r 10000 -t set,get,hset"
    command = ["redis-server", "--port", "0", "--unixsocket", "redis.socket", "--save", ""]
    with subprocess.Popen(command, stdout=QUIET) as server:
        try:
            time.sleep(0.5)
            watched, alone = rounds(server.pid, lambda: output_of(load))
        finally:
            server.terminate()
    each = [1e6 * figure.median / requests for figure in (watched, alone)]
    detail = f"{each[0]:.1f} µs a request against {each[1]:.1f}"
    return Row("the same of Redis", watched / alone, ".1f", 1.1, detail)


def attach() -> Iterator[Row]:
    yield loop_row()
    yield server_row()
