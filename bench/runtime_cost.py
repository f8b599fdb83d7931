"""Real work in each language runtime: how whole its stacks are, and who agrees."""

import bisect
import importlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from beside import record, sh, stats, under_load
from managed_work import COMPARISONS, LOADS, MANAGED
from meters import watch
from workloads import STACKRING

ANSWER_NS = 10_000_000  # for which a function counts as new


def read_capture() -> Any:
    return importlib.import_module("stream").Stream(Path("capture").read_bytes())


def once_warm() -> tuple[float, float]:
    """Of the second half of the samples, the share that is deferred; and that without new code."""
    stream = read_capture()
    starts = {m.path: [start for start, _, _ in m.symbols] for m in stream.modules if m.language}
    samples = sorted(stream.samples, key=lambda sample: sample.time)
    first_seen: dict[tuple[str, int], int] = {}
    deferred = without_new = 0
    for index, sample in enumerate(samples):
        # A managed function counts as code, and of native code a whole file.
        code = [(f.module, bisect.bisect(starts.get(f.module, []), f.address)) for f in sample.user]
        newest = max((first_seen.setdefault(each, sample.time) for each in code), default=0)
        if sample.late and index >= len(samples) / 2:
            deferred += 1
            without_new += sample.time - newest > ANSWER_NS
    return 2 * deferred / len(samples), 2 * without_new / len(samples)


def measure(name: str, work: str, frames: str) -> None:
    with under_load(LOADS.get(name, ":")):
        sh(f"{record(frames)} {work}")
    count, complete, deferred = stats()
    warm, without_new = once_warm()
    guessed = sum(any(f.guessed for f in s.user) for s in read_capture().samples) / count
    with under_load(LOADS.get(name, ":")):
        usage = watch(f"{STACKRING} record -o capture --frames {frames} -F 99", work)
    print(
        f"| {name} | {frames} | {count:,} | {complete:.2%} | {guessed:.2%} | {deferred:.0%} "
        f"| {warm:.1%} | {without_new:.1%} | {usage.bpf / usage.work:.2%} |",
        flush=True,
    )


def main() -> None:
    chosen = {name: work for name, work in MANAGED.items() if name in (sys.argv[1:] or MANAGED)}
    heading = ["work", "frames", "samples", "complete", "guessed", "deferred", "once warm"]
    heading += ["without new code", "BPF at 99 Hz"]
    print(f"| {' | '.join(heading)} |\n" + "| --- " * len(heading) + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, work in chosen.items():
            for frames in "mixed", "managed":
                measure(name, work, frames)
        for name in filter(COMPARISONS.get, chosen):
            COMPARISONS[name](name)


if __name__ == "__main__":
    main()
