"""The TypeScript compiler and an HTTP server, and V8's own profiler beside them."""

import json
import re
from collections import Counter
from pathlib import Path

from beside import compare, record, sh, under_load
from workloads import ROOT, STACKRING

HTTP_PORT = 28472
NODE = ROOT / "build/runtimes/nodejs-26"
TSC = ROOT / "build/runtimes/typescript-5.9/lib/node_modules/typescript/lib/tsc.js"
OUTSIDE_SCRIPTS = "CollectGarbage|node::profiler"
WORK = {
    "tsc": f"{NODE}/bin/node {TSC} --allowJs --checkJs --noEmit --maxNodeModuleJsDepth 9 "
    f"--target es2022 --module nodenext {NODE}/lib/node_modules/npm/lib/commands/*.js",
    "http": f"{NODE}/bin/node {ROOT}/runtimes/v8/tests/server.js {HTTP_PORT} 20",
}
# What drives a server, and is not sampled.
LOADS = {
    "http": f"""for _ in $(seq 100); do
        wrk -t 1 -c 16 -d 19 'http://127.0.0.1:{HTTP_PORT}/?rows=30' 2>&1 && break; sleep 0.1
    done"""
}


def beside_cpu_prof(name: str) -> None:
    """
    Both watch one run. V8 has no stack while it collects, and few builtins. It samples when its own
    thread gets a CPU and sends a signal, so stackring also takes a stack at each of those.
    """
    events = ["cpu", "tracepoint:signal:signal_deliver"]
    with under_load(LOADS.get(name, ":")):
        options = "/node --cpu-prof --cpu-prof-name theirs --cpu-prof-interval 1100 "
        work = WORK[name].replace("/node ", options, 1)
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


COMPARISONS = {"tsc": beside_cpu_prof, "http": beside_cpu_prof}
