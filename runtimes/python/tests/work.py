"""mypy, as plain Python, beside py-spy; and an aiohttp server beside Python's own profiler."""

import json
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from beside import compare, leaves, record, sh, stacks_of, under_load
from workloads import ROOT, STACKRING

Stack = tuple[tuple[str, str], ...]  # files and functions, from the root

HTTP_PORT = 28476
SHOP = f"{Path(__file__).with_name('shop.py')} 20 {HTTP_PORT}"
WORK = {
    "mypy": f"{ROOT}/build/mypy/bin/python -m mypy --cache-dir=/dev/null --strict "
    f"{ROOT}/bindings/python/src/stackring",
    "aiohttp": f"{ROOT}/build/aiohttp/bin/python -B {SHOP}",
}
LOADS = {
    "aiohttp": f"""for _ in $(seq 100); do
        wrk -t 1 -c 16 -d 18 http://127.0.0.1:{HTTP_PORT}/search 2>&1 && break; sleep 0.1
    done"""
}


def beside_py_spy(name: str) -> None:
    """
    Both watch one run. At a higher rate py-spy falls behind, and catches up in bursts. It knows no
    qualified names.
    """
    spy = f"{ROOT}/build/runtimes/py-spy/bin/py-spy record -f raw -o spied"
    sh(f"{record('managed')} {spy} -r 199 -- {WORK[name]}")
    theirs = re.sub(r" \((?:[^;\n]*/)?([^;/:\n]*)[^;\n]*\)", r" \1", Path("spied").read_text())
    samples = map(json.loads, sh(f"{STACKRING} report capture --format jsonl").splitlines())
    ours = Counter(
        f"{leaf['function'].split('.')[-1]} {Path(leaf['file']).name}"
        for leaf in (sample["frames"][0] for sample in samples if sample["frames"])
        if leaf["kind"] == "python"
    )
    compare(ours, leaves(theirs), "py-spy")


def beside_tachyon(name: str) -> None:
    """
    The sampling profiler of Python 3.15 follows awaiting tasks too, and sees nothing outside tasks.
    Both watch one run. Samples count by their leaf, and then by the shop's own functions above it.
    """
    profiler = "-m profiling.sampling run --async-aware --blocking --collapsed -o theirs"
    with under_load(LOADS[name]):
        sh(f"{record('managed')} {WORK[name].replace(SHOP, f'{profiler} {SHOP}')}")
    ours = Counter(
        tuple((Path(frame["file"]).name, frame["function"]) for frame in reversed(frames))
        for frames in stacks_of("cpu")
        if any(frame["function"] == "RequestHandler.start" for frame in frames)
    )
    theirs: Counter[Stack] = Counter()
    for line in Path("theirs").read_text().splitlines():
        if "RequestHandler.start" in line:
            theirs[tuple(re.findall(r";([^:;]*):([^:;]*)", line))] += int(line.split()[-1])
    for key in leaf_of, path_in_shop:
        compare(count_by(key, ours), count_by(key, theirs), "profiling.sampling")


def leaf_of(stack: Stack) -> str:
    return next(name for file, name in reversed(stack) if file not in ("<task>", "~"))


def path_in_shop(stack: Stack) -> str:
    names = [name for file, name in stack if file == "shop.py" and "<" not in name]
    return " > ".join(names) or "outside the handler"


def count_by(key: Callable[[Stack], str], stacks: Counter[Stack]) -> Counter[str]:
    return Counter(map(key, stacks.elements()))


COMPARISONS = {"mypy": beside_py_spy, "aiohttp": beside_tachyon}
