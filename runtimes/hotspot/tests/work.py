"""javac on Commons Math, and async-profiler beside it."""

import json
import re
from collections import Counter
from pathlib import Path

from beside import compare, record, sh, stats
from workloads import ROOT, STACKRING

WORK = {
    "javac": f"javac -nowarn -encoding utf8 -d . @{ROOT}/build/javac/files",
}


def beside_async_profiler(name: str) -> None:
    """Both watch one run, as the JIT compiler makes no two alike."""
    agent = f"-J-agentpath:{ROOT}/build/javac/linux-x64/libasyncProfiler.so"
    options = "=start,event=cpu,interval=1100us,cstack=vm,collapsed,dot,ann,file=theirs"
    sh(f"{record('managed')} {WORK[name]} {agent}{options}")
    stacks = [line.rsplit(" ", 1) for line in Path("theirs").read_text().splitlines()]
    broken = re.compile(r"(^|;)\[?(unknown|break_|not_walkable|no_Java|skipped|GC_active|deopt)")
    whole = sum(int(count) for stack, count in stacks if not broken.search(stack))
    print(f"\nWhole: async-profiler {whole / sum(int(count) for _, count in stacks):.2%}, ", end="")
    print(f"stackring {stats()[1]:.2%}")

    theirs: Counter[str] = Counter()
    for stack, count in stacks:
        for method in re.findall(r"([^;]*)_\[[ij01]\]", stack)[-1:]:
            theirs[method] += int(count)
    ours: Counter[str] = Counter()
    for line in sh(f"{STACKRING} report capture --format jsonl").splitlines():
        ours.update([f["function"] for f in json.loads(line)["frames"] if f["kind"] == "java"][:1])
    compare(ours, theirs, "async-profiler")


COMPARISONS = {"javac": beside_async_profiler}
