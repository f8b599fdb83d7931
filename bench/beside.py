"""What the runtimes use to watch one run of their real work beside another profiler."""

import json
import subprocess
from collections import Counter
from pathlib import Path

from meters import stats_of
from workloads import STACKRING


def sh(command: str) -> str:
    return subprocess.run(["bash", "-c", command], text=True, capture_output=True).stdout


def record(frames: str, events: str = "") -> str:
    return f"{STACKRING} record -o capture --frames {frames} -F 999 {events} --"


def under_load(load: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(["bash", "-c", load], stdout=subprocess.DEVNULL)


def stats() -> tuple[int, float, float]:
    """The samples, and the shares of them that are complete and deferred."""
    found = stats_of("capture")
    count = found["delivered"]
    return count, found["ends"]["complete"] / count, found["late"] / count


def stacks_of(event: str) -> list[list[dict[str, str]]]:
    lines = sh(f"{STACKRING} report capture -e {event} --format jsonl").splitlines()
    return [json.loads(line)["frames"] for line in lines]


def remove_perf_maps() -> None:
    """Those of the processes that perf has recorded to the file `theirs`."""
    for pid in set(sh("perf script -i theirs -F pid").split()):
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def leaves(folded: str) -> Counter[str]:
    found: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, count = line.rsplit(" ", 1)
        found[stack.split(";")[-1]] += int(count)
    return found


def compare(ours: Counter[str], theirs: Counter[str], other: str) -> None:
    """A difference is given in standard errors."""
    print(f"\n| hottest | stackring | {other} | difference |\n" + "| --- " * 4 + "|")
    for name, _ in (ours + theirs).most_common(20):
        a, b = ours[name] / ours.total(), theirs[name] / theirs.total()
        error = (a * (1 - a) / ours.total() + b * (1 - b) / theirs.total()) ** 0.5
        print(f"| `{name}` | {a:.2%} | {b:.2%} | {(a - b) / error:+.1f} |")
