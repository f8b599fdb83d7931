"""The Elixir compiler on Mix, with the runtime's own profilers beside it; and a web server."""

import re
from collections import Counter
from pathlib import Path

from beside import compare, record, remove_perf_maps, sh, stacks_of
from workloads import ROOT

HERE = Path(__file__).parent
SOURCES = ROOT / "build/elixir/lib/mix/lib"
ENVIRONMENT = f"env LANG=C.UTF-8 PATH={ROOT}/build/runtimes/erlang-28/bin:/usr/bin"
COMPILE = f"elixirc --ignore-module-conflict -o compiled {SOURCES} 2>/dev/null"
HTTP_PORT = 28474
NO_DELAY = "-kernel inet_default_listen_options [{nodelay,true}]"
SERVE = f"erlc {HERE}/server.erl && exec erl -noshell {NO_DELAY} -run server main {HTTP_PORT} 30"
WORK = {
    "elixirc": f"{ENVIRONMENT} sh -c 'exec {COMPILE}'",
    "inets": f"{ENVIRONMENT} sh -c '{SERVE}'",
}
LOADS = {
    "inets": f"""for _ in $(seq 100); do
        wrk -t 1 -c 16 -d 28 http://127.0.0.1:{HTTP_PORT}/ 2>&1 && break; sleep 0.1
    done"""
}


def beside_perf_map() -> None:
    """With +JPperf, the runtime names its code for perf."""
    perf = "perf record -q -e cpu-clock -F 997 -o theirs"
    sh(f"{record('mixed')} {perf} {ENVIRONMENT} ERL_FLAGS='+JPperf map' {COMPILE}")
    found = re.findall(r"\$(?!global::)(\S+:.*/\d+)", sh("perf script -i theirs -F ip,sym"))
    leaves = (frames[0] for frames in stacks_of("cpu") if frames)
    ours = Counter(leaf["function"] for leaf in leaves if leaf["kind"] == "erlang")
    compare(ours, Counter(name.replace("'", "") for name in found), "perf, with the runtime's map")
    remove_perf_maps()


def beside_eprof() -> None:
    """eprof traces each call, and gives the built-in functions, which are C, their own time."""
    source = SOURCES / "mix/compilers/elixir.ex"
    sh(f"{record('mixed')} {ENVIRONMENT} elixir {HERE}/traced.exs {source}")
    functions = (
        [f["function"] for f in frames if f["kind"] == "erlang"] for frames in stacks_of("cpu")
    )
    ours = Counter(names[0] for names in functions if names)
    times = re.findall(r"^(\S+:\S+/\d+) +\d+ +[\d.]+ +(\d+)", Path("theirs").read_text(), re.M)
    scale = ours.total() / sum(int(time) for _, time in times)
    theirs = Counter({name.replace("'", ""): round(int(time) * scale) for name, time in times})
    compare(ours, theirs, "eprof")


def beside_both(name: str) -> None:
    """Each watches the same runs as stackring."""
    beside_perf_map()
    beside_eprof()


COMPARISONS = {"elixirc": beside_both}
