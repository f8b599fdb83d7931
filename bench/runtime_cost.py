"""Real work in each language runtime: how whole its stacks are, and who agrees."""

import bisect
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from meters import stats_of, watch
from workloads import LOADS, MANAGED, ROOT, STACKRING

ANSWER_NS = 10_000_000  # for which a function counts as new
OUTSIDE_SCRIPTS = "CollectGarbage|node::profiler"


def sh(command: str) -> str:
    return subprocess.run(["bash", "-c", command], text=True, capture_output=True).stdout


def record(frames: str, events: str = "") -> str:
    return f"{STACKRING} record -o capture --frames {frames} -F 999 {events} --"


def under_load(name: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(["bash", "-c", LOADS.get(name, ":")], stdout=subprocess.DEVNULL)


def read_capture() -> Any:
    sys.path.append(str(ROOT / "tests/e2e"))
    return importlib.import_module("stream").Stream(Path("capture").read_bytes())


def stats() -> tuple[int, float, float]:
    """The samples, and the shares of them that are complete and deferred."""
    found = stats_of("capture")
    count = found["delivered"]
    return count, found["ends"]["complete"] / count, found["late"] / count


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
    with under_load(name):
        sh(f"{record(frames)} {work}")
    count, complete, deferred = stats()
    warm, without_new = once_warm()
    guessed = sum(any(f.guessed for f in s.user) for s in read_capture().samples) / count
    with under_load(name):
        usage = watch(f"{STACKRING} record -o capture --frames {frames} -F 99", work)
    print(
        f"| {name} | {frames} | {count:,} | {complete:.2%} | {guessed:.2%} | {deferred:.0%} "
        f"| {warm:.1%} | {without_new:.1%} | {usage.bpf / usage.work:.2%} |",
        flush=True,
    )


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


def beside_py_spy(work: str) -> None:
    """
    Both watch one run. At a higher rate py-spy falls behind, and catches up in bursts. It knows no
    qualified names.
    """
    spy = f"{ROOT}/build/runtimes/py-spy/bin/py-spy record -f raw -o spied"
    sh(f"{record('managed')} {spy} -r 199 -- {work}")
    theirs = re.sub(r" \((?:[^;\n]*/)?([^;/:\n]*)[^;\n]*\)", r" \1", Path("spied").read_text())
    samples = map(json.loads, sh(f"{STACKRING} report capture --format jsonl").splitlines())
    ours = Counter(
        f"{leaf['function'].split('.')[-1]} {Path(leaf['file']).name}"
        for leaf in (sample["frames"][0] for sample in samples if sample["frames"])
        if leaf["kind"] == "python"
    )
    compare(ours, leaves(theirs), "py-spy")


def beside_async_profiler(work: str) -> None:
    """Both watch one run, as the JIT compiler makes no two alike."""
    agent = f"-J-agentpath:{ROOT}/build/javac/linux-x64/libasyncProfiler.so"
    options = "=start,event=cpu,interval=1100us,cstack=vm,collapsed,dot,ann,file=theirs"
    sh(f"{record('managed')} {work} {agent}{options}")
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


def beside_cpu_prof(name: str) -> None:
    """
    Both watch one run. V8 has no stack while it collects, and few builtins. It samples when its own
    thread gets a CPU and sends a signal, so stackring also takes a stack at each of those.
    """
    events = ["cpu", "tracepoint:signal:signal_deliver"]
    with under_load(name):
        options = "/node --cpu-prof --cpu-prof-name theirs --cpu-prof-interval 1100 "
        work = MANAGED[name].replace("/node ", options, 1)
        sh(f"{record('mixed', ' '.join(f'-e {event}' for event in events))} {work}")
    profile = json.loads(Path("theirs").read_text())
    nodes = {node["id"]: node["callFrame"] for node in profile["nodes"]}
    callers = {child: node["id"] for node in profile["nodes"] for child in node.get("children", [])}

    def key(function: str, file: str) -> str:
        return f"{function.split('.')[-1] or '(anonymous)'} {Path(file).name}"

    theirs: Counter[str] = Counter()
    for node in profile["samples"]:
        while node in callers and not nodes[node]["url"]:
            node = callers[node]
        if nodes[node]["url"]:
            theirs[key(nodes[node]["functionName"], nodes[node]["url"])] += 1
    for event in events:
        ours: Counter[str] = Counter()
        for line in sh(f"{STACKRING} report capture -e {event} --format jsonl").splitlines():
            frames = json.loads(line)["frames"]
            if not any(re.search(OUTSIDE_SCRIPTS, f["function"] or "") for f in frames):
                scripts = [f for f in frames if f["kind"] == "javascript" and f["file"]]
                ours.update(key(f["function"], f["file"]) for f in scripts[:1])
        compare(ours, theirs, f"--cpu-prof on {name}, against {event}")


def beside_rbspy(work: str) -> None:
    """Both watch one run. In this build of Ruby, rbspy knows no classes and no C functions."""
    spy = f"{ROOT}/build/runtimes/rbspy/bin/rbspy record --silent --nonblocking --rate 499"
    sh(f"{record('managed')} {spy} --format collapsed --file theirs --raw-file raw -- {work}")
    stacks = re.sub(r";[^;\n]*\[c function\] - \(unknown\)", "", Path("theirs").read_text())
    theirs = leaves(re.sub(r" - (?:[^;\n]*/)?([^;/:\n]*):\d+", r" \1", stacks))
    ours: Counter[str] = Counter()
    for line in sh(f"{STACKRING} report capture --format jsonl").splitlines():
        for leaf in [f for f in json.loads(line)["frames"] if f["kind"] == "ruby" and f["file"]][
            :1
        ]:
            method = re.sub(r"(^| in )[A-Z][\w:]*[#.]", r"\1", leaf["function"])
            ours[f"{method} {Path(leaf['file']).name}"] += 1
    compare(ours, theirs, "rbspy")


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
        if "mypy" in chosen:
            beside_py_spy(MANAGED["mypy"])
        if "javac" in chosen:
            beside_async_profiler(MANAGED["javac"])
        for name in sorted({"tsc", "http"} & {*chosen}):
            beside_cpu_prof(name)
        if "rubocop" in chosen:
            beside_rbspy(MANAGED["rubocop"])


if __name__ == "__main__":
    main()
