"""The C# compiler on Json.NET, with the runtime's own profilers beside it; and a web server."""

import re
from collections import Counter
from pathlib import Path

from beside import compare, record, remove_perf_maps, sh, stacks_of
from workloads import ROOT

from runtimes.dotnet.tests.nettrace import managed_stacks

SDK, WITH_WEB = (ROOT / f"build/runtimes/dotnet-{v}/lib/dotnet" for v in ("10", "10.0.100"))
COMPILE = f"""{SDK}/dotnet {SDK}/sdk/*/Roslyn/bincore/csc.dll -nologo -noconfig -target:library \
    $(printf -- "-r:%s " {SDK}/packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll) \
    -optimize -debug:portable -warn:0 -out:json.dll @{ROOT}/build/json.net/files"""
HTTP_PORT = 28473
WORK = {
    "csc": f"sh -c 'exec {COMPILE}'",
    "kestrel": f"{WITH_WEB}/dotnet {ROOT}/build/kestrel/Server.dll {HTTP_PORT} 40",
}
LOADS = {
    "kestrel": f"""for _ in $(seq 100); do
        wrk -t 1 -c 16 -d 38 'http://127.0.0.1:{HTTP_PORT}/rows/30' 2>&1 && break; sleep 0.1
    done"""
}


def in_managed_code() -> list[list[str]]:
    """The methods in each sample that was running managed code, from the leaf."""
    stacks = ([f for f in frames if f["kind"] != "jit"] for frames in stacks_of("cpu"))
    return [[f["function"] for f in s] for s in stacks if s and s[0]["kind"] == "dotnet"]


def in_compiler(stacks: list[list[str]]) -> Counter[str]:
    """Counts each stack for the innermost of the compiler's own methods."""
    own = ([name for name in stack if (name or "").startswith("Microsoft.")] for stack in stacks)
    return Counter(names[0] for names in own if names)


def beside_event_pipe() -> None:
    """
    EventPipe stops each thread at a safepoint, so its samples do not follow CPU time. stackring
    also takes a stack at each stop of the compiler's one thread, outside the JIT compiler.
    """
    environment = "DOTNET_EnableEventPipe=1 DOTNET_EventPipeOutputPath=theirs "
    environment += "DOTNET_EventPipeConfig=Microsoft-DotNETCore-SampleProfiler:0:5"
    futex = "tracepoint:syscalls:sys_enter_futex"
    options = f"--ring-size 64M --burst-size 64M -e cpu -e {futex}"
    sh(f"{record('mixed', options)} env {environment} {COMPILE} -parallel-")
    stops = [
        [f["function"] for f in frames]
        for frames in stacks_of(futex)
        if "cond_wait" in repr(frames) and "libclrjit" not in repr(frames)
    ]
    theirs = in_compiler(managed_stacks(Path("theirs")))
    compare(in_compiler(in_managed_code()), theirs, "EventPipe, against cpu")
    compare(in_compiler(stops), theirs, "EventPipe, against the stops")


def beside_perf_map() -> None:
    """The runtime lists for perf only the code that it compiles, and only in anonymous memory."""
    environment = "DOTNET_PerfMapEnabled=3 DOTNET_ReadyToRun=0 DOTNET_EnableWriteXorExecute=0"
    perf = "perf record -q -e cpu-clock -F 997 -o theirs"
    sh(f"{record('mixed')} {perf} env {environment} {COMPILE}")
    theirs: Counter[str] = Counter()
    for line in sh("perf script -i theirs -F ip,sym").splitlines():
        # Such as "bool [Assembly] Outer+Inner`1[int32]::Method(int32)[QuickJitted]".
        if found := re.search(r"\] ([^ \[]+?)(?:\[\S*\])?::([^(]+)\(", line):
            theirs[f"{found[1].replace('+', '.')}.{found[2]}"] += 1
    compare(
        Counter(stack[0] for stack in in_managed_code()), theirs, "perf, with the runtime's map"
    )
    remove_perf_maps()


def beside_both(name: str) -> None:
    """Each watches the same runs as stackring."""
    beside_event_pipe()
    beside_perf_map()


COMPARISONS = {"csc": beside_both}
