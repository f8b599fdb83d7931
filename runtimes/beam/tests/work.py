"""The Elixir compiler on Mix, with the runtime's own profilers beside it."""

import json
import re
from collections import Counter
from pathlib import Path

from beside import compare, record, sh
from workloads import ROOT, STACKRING

SOURCES = ROOT / "build/elixir/lib/mix/lib"
ENVIRONMENT = f"env LANG=C.UTF-8 PATH={ROOT}/build/runtimes/erlang-28/bin:/usr/bin"
COMPILE = f"elixirc --ignore-module-conflict -o compiled {SOURCES} 2>/dev/null"
WORK = {"elixirc": f"{ENVIRONMENT} sh -c 'exec {COMPILE}'"}

# eprof's own measure, call_time, of every function that is loaded once a first run is over.
TRACED = """
compile = fn -> Code.compile_file(hd(System.argv())) end
compile.()
:eprof.profile(fn -> File.touch("started"); for _ <- 1..4, do: compile.() end)
File.touch("stopped")
:eprof.log(~c"theirs")
:eprof.analyze(:total)
"""


def samples() -> list[dict[str, list[dict[str, str]]]]:
    return list(map(json.loads, sh(f"{STACKRING} report capture --format jsonl").splitlines()))


def unquoted(name: str) -> str:
    return name.replace("'", "")


def beside_perf_map() -> None:
    """With +JPperf, the runtime names its code for perf, which is how its manual says to profile."""
    perf = "perf record -q -e cpu-clock -F 997 -o theirs"
    sh(f"{record('mixed')} {perf} {ENVIRONMENT} ERL_FLAGS='+JPperf map' {COMPILE}")
    found = re.findall(r"\$(?!global::)(\S+:.*/\d+)", sh("perf script -i theirs -F ip,sym"))
    leaves = (sample["frames"][0] for sample in samples() if sample["frames"])
    ours = Counter(leaf["function"] for leaf in leaves if leaf["kind"] == "erlang")
    compare(ours, Counter(map(unquoted, found)), "perf, with the runtime's map")
    for pid in set(sh("perf script -i theirs -F pid").split()):
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


def beside_both(name: str) -> None:
    """Each watches the same runs as stackring."""
    beside_perf_map()


COMPARISONS = {"elixirc": beside_both}
