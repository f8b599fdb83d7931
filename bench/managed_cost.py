"""The rows of cost.py for language runtimes. All are at 99 Hz."""

import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from managed_work import MANAGED
from meters import QUIET, Figure, Row, stats_of, watch, watch_together
from workloads import ROOT, STACKRING

RELEASED = ROOT / "build/released/stackring"
REPEATS = 3


def against_release(name: str, work: str) -> Row:
    """The two rates differ a little, so that neither warms the caches for the other."""
    recorders = [f"{STACKRING} record -o 0 -F 99", f"{RELEASED} record -o 1 -F 97"]
    runs = [
        [
            (1e6 * bpf / count, 1e6 * own / count)
            for capture, (bpf, own) in enumerate(watch_together(recorders, work))
            for count in [stats_of(str(capture))["delivered"]]
        ]
        for _ in range(REPEATS)
    ]
    bpf, own = ([Figure(run[i][part] for run in runs) for i in (0, 1)] for part in (0, 1))
    detail = (
        f"{bpf[0].median:.0f} µs against {bpf[1].median:.0f}; "
        f"the sampler {own[0].median:.0f} against {own[1].median:.0f}"
    )
    measure = f"BPF time a sample on {name}, against the last release"
    return Row(measure, bpf[0] / bpf[1], ".2f", 0.25, detail)


def py_spy_seconds(work: str) -> float:
    """Its CPU time for a sample."""
    spy = f"{ROOT}/build/runtimes/py-spy/bin/py-spy record -f raw -o spied -r 99"
    target = subprocess.Popen(work.split(), stdout=QUIET)
    time.sleep(0.1)
    watcher = subprocess.Popen(f"{spy} -p {target.pid}".split(), stdout=QUIET)
    target.wait()
    usage = os.wait4(watcher.pid, 0)[2]
    count = sum(int(line.split()[-1]) for line in Path("spied").read_text().splitlines())
    return (usage.ru_utime + usage.ru_stime) / count


def against_py_spy() -> Row:
    def our_seconds() -> float:
        usage = watch(f"{STACKRING} record -o 0 -F 99", MANAGED["mypy"])
        return (usage.bpf + usage.own) / int(stats_of("0")["delivered"])

    rounds = [(our_seconds(), py_spy_seconds(MANAGED["mypy"])) for _ in range(REPEATS)]
    ours, theirs = map(Figure, zip(*rounds, strict=True))
    detail = f"{1e6 * ours.median:.0f} µs against {1e6 * theirs.median:,.0f}"
    return Row("all CPU a sample on mypy, against py-spy", ours / theirs, ".2f", 0.05, detail)


def javac_slowdown() -> Row:
    """BPF's time is among the work's, as it runs in the work's interrupts."""
    runs = [watch(f"{STACKRING} record -o 0 -F 99", MANAGED["javac"]) for _ in range(REPEATS)]
    bpf = Figure(run.bpf / run.work for run in runs).median
    own = Figure(run.own / run.work for run in runs).median
    return Row(
        "slowdown of `javac` at 99 Hz, in CPU time with the sampler's",
        Figure((run.work + run.own) / (run.work - run.bpf) for run in runs),
        ".3f",
        1.02,
        f"BPF {bpf:.2%}, the sampler {own:.2%}",
    )


def managed() -> Iterator[Row]:
    yield against_release("mypy", MANAGED["mypy"])
    yield against_release("Twig", MANAGED["twig"] + " 400")
    yield against_release("`javac`", MANAGED["javac"])
    yield against_py_spy()
    yield javac_slowdown()
