"""Times `report --format folded` and `perf script` on recordings of the same work."""

import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import COMMANDS, FILES, ROOT

STACKRING = f"{ROOT}/build/stackring"
REPEATS = 3
PATIENCE = 60  # seconds
SAMPLE = 9


def measure(command: str) -> tuple[float, float]:
    """Seconds, and peak resident MiB."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    timed = f"/usr/bin/time -q -o peak -f %M timeout -k 1 {PATIENCE} {command}"
    status = subprocess.run(timed.split(), stdout=quiet, stderr=quiet).returncode
    assert status == 0 or time.perf_counter() - start > PATIENCE, command
    return time.perf_counter() - start, int(Path("peak").read_text()) / 1024


def medians(*commands: str) -> list[tuple[float, float]]:
    rounds = [[measure(command) for command in commands]]
    while len(rounds) < REPEATS and max(rounds[0])[0] < PATIENCE:
        rounds.append([measure(command) for command in commands])
    return [
        (statistics.median(run[0] for run in runs), max(run[1] for run in runs))
        for runs in zip(*rounds, strict=True)
    ]


def repeat_samples(source: Path, target: Path, times: int) -> int:
    """Copies a capture with each sample repeated. Returns how many the source has."""
    data, at, samples = source.read_bytes(), 8, 0
    with target.open("wb") as out:
        out.write(data[:at])
        while at < len(data):
            length, kind = struct.unpack_from("<I4xH", data, at)
            out.write(data[at : at + 8 + length] * (times if kind == SAMPLE else 1))
            samples += kind == SAMPLE
            at += 8 + length
    return samples


def folded(capture: str, options: str = "") -> str:
    return f"{STACKRING} report {capture} --format folded {options}"


def compare(program: str) -> None:
    work = f"sh -c 'for i in 1 2 3 4; do {COMMANDS[program]}; done'"
    for recorder in (
        f"{STACKRING} record -o ours",
        "perf record -q -N -F 999 -e cpu-clock -m 4096 --call-graph dwarf,65528 -o theirs",
    ):
        subprocess.run(f"{recorder} -- {work}", shell=True, check=True, stderr=subprocess.DEVNULL)
    samples = repeat_samples(Path("ours"), Path("x10"), 10)
    repeat_samples(Path("ours"), Path("x100"), 100)
    for label, option in ("with inlined calls", ""), ("without", "--no-inline"):
        ours, theirs = medians(folded("ours", option), f"perf script -i theirs {option}")
        over = "over " * (theirs[0] > PATIENCE)
        print(
            f"| {program}, {samples:,} samples | {label} | {ours[0]:.2f} s, {ours[1]:.0f} MiB "
            f"| {over}{theirs[0]:.2f} s | {over}{theirs[0] / ours[0]:.1f} |",
            flush=True,
        )
    scaled = medians(folded("ours"), folded("x10"), folded("x100"))
    print(f"{program}, samples x1, x10, x100:", *(f"{s:.2f} s, {m:.0f} MiB;" for s, m in scaled))


def main() -> None:
    os.environ.pop("DEBUGINFOD_URLS", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("count.rs").write_text(FILES["count.rs"])
        print(
            "| work | | stackring | perf script | times faster |\n| --- | --- | --- | --- | --- |"
        )
        for program in sys.argv[1:] or ["clang", "rustc"]:
            compare(program)


if __name__ == "__main__":
    main()
