"""CoreCLR's frames, against what the runtime itself says."""

import itertools
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from guest import Guest
from machines import ROOT
from managed import calls, checked_turns, managed, names, replay, share
from oracle import X86_ONLY

from runtimes.dotnet.tests.commands import SDKS, compiler, dotnet, major, run

pytestmark = X86_ONLY
HERE = Path(__file__).parent
TIERS = {
    "tiered": "",
    "optimized": "DOTNET_TieredCompilation=0",
    "compiled": "DOTNET_ReadyToRun=0 DOTNET_EnableWriteXorExecute=0 DOTNET_EnableDiagnostics=0",
}
LEAF = "Sights.Tour.Leaf"
WITH_HANDLERS = "Sights.Tour.Handlers", "Sights.Tour.Fault"
FILTER, DISPATCH = "Sights.Tour.Filter", "System.Runtime.EH."


class Account:
    """The stacks that the tour has printed."""

    def __init__(self, machine, sdk):
        def call(name, file, line, _):
            return name, file or None, int(line) or None

        lines = machine.fetch("oracle").decode().splitlines()
        stacks = [[text.rsplit("|", 3) for text in line.split("\t")] for line in lines]
        self.sdk = sdk
        self.externs = {call[0] for stack in stacks for call in stack if call[3] == "True"}
        self.stacks = [self.comparable([call(*each) for each in stack]) for stack in stacks]

    def comparable(self, stack):
        """
        The leaf's own line moves. In a handler, the runtime gives the line that the method has
        left. It also lists an extern method that has no frame, even twice, and leaves out its
        own search for a handler. And .NET 8 gives no lines under a dynamic method.
        """
        if major(self.sdk) == 8 and stack[1][0] == "Emitted":
            return tuple(name for name, _, _ in stack)
        return tuple(
            call[:2] if call[0] in (LEAF, FILTER, *WITH_HANDLERS) else call
            for call in stack
            if call[0] not in self.externs and not call[0].startswith(DISPATCH)
        )


def in_leaf(samples):
    return [sample for sample in samples if names(sample)[:1] == [LEAF]]


def check_tour(machine, sdk, stream):
    account, samples = Account(machine, sdk), in_leaf(stream.samples)
    assert [len(stack) for stack in account.stacks[:2]] == [10, 2000]
    assert {account.comparable(calls(sample)) for sample in samples} == set(account.stacks)
    assert {sample.end for sample in samples} == {"complete"}
    assert not stream.warnings
    return samples


def check_handlers(samples):
    """Each call in a handler has its own line."""
    source = (HERE / "Tour.cs").read_text().splitlines()
    lines = {calls(s)[1][2] for s in samples if names(s)[1] in WITH_HANDLERS}
    assert [source[line - 1].strip() for line in lines] == ["sink = Leaf();"] * 4


@pytest.mark.parametrize(
    "tier, frames", [("tiered", "mixed"), ("optimized", "managed"), ("compiled", "mixed")]
)
@pytest.mark.parametrize("sdk", SDKS)
def test_stacks_are_the_runtimes_own(host, sdk, tier, frames):
    tour = f"env {TIERS[tier]} {run(sdk)} Tour 0.04 10 2000"
    stream = host.record(f"--frames {frames} --ring-size 64M -- {tour} >oracle")
    samples = check_tour(host, sdk, stream)
    check_handlers(samples)
    assert any(line and file.endswith(".fs") for s in samples for _, file, line in calls(s))
    assert share(samples, lambda sample: sample.late) < 0.5 and stream.is_lossless
    for sample in samples:
        assert not any(frame.guessed for frame in sample.user)
        if frames == "managed":
            assert sample.frames == managed(sample)
        elif "Programs.Main" in sample.names:
            assert "coreclr_execute_assembly" in sample.names[sample.names.index("Programs.Main") :]
        if frames == "mixed" and "Sights.Tour.Sort" in sample.names:
            between = sample.names[2 : sample.names.index("Sights.Tour.Sort")]
            assert {"qsort", "qsort_r"} & {*between}, sample


@pytest.mark.parametrize("sdk", SDKS)
def test_so_they_are_in_a_replay(shell, sdk):
    samples = replay(shell, f"{run(sdk, 'debug')} Tour 0.1 10 2000 >oracle", "mixed")
    account = Account(shell, sdk)
    stacks = [(s.end, [call[1:] for call in s.frames if call.kind == "dotnet"]) for s in samples]
    stacks = {(end, account.comparable(s)) for end, s in stacks if s and s[0][0] == LEAF}
    assert stacks == {("complete", stack) for stack in account.stacks}


@pytest.mark.long
def test_so_they_are_on_the_oldest_kernel(shell):
    shell.sh(f"{ROOT}/scripts/install-deps vm; {ROOT}/scripts/fetch-guests 5.10")
    command, root = run(SDKS[0]), dotnet(SDKS[0]).parent
    libraries = [root.parent / name for name in ("libstdc++.so.6", "libgcc_s.so.1")]
    files = [root / "dotnet", root / "host", root / "shared", Path(command.split()[1]).parent]
    guest = Guest("5.10", shell.folder, [*files, *libraries], "-smp 3 -m 3072")
    guest.begin_test()
    try:
        check_tour(
            guest, SDKS[0], guest.record(f"--burst-size 64M -- {command} Tour 1 10 2000 >oracle")
        )
    finally:
        guest.stop()


@pytest.mark.parametrize("sdk", SDKS)
def test_faults_and_foreign_and_huge_code_have_their_true_frames(host, sdk):
    stream = host.record(f"-- env {TIERS['optimized']} {run(sdk)} Edges 0.15")
    samples = [s for s in stream.samples if "Edges.Run" in s.names]
    source = (HERE / "Edges.cs").read_text().splitlines()

    def line_of(text):
        return next(number for number, line in enumerate(source, 1) if text in line)

    def callers(sample, callee):
        return names(sample)[names(sample).index(callee) + 1 :]

    for method, text in ("Edges.AtOnce", "int AtOnce"), ("Edges.Later", "// faults"):
        lines = Counter(line for s in samples for name, _, line in calls(s) if name == method)
        assert lines.most_common(1)[0][0] == line_of(text) and lines[line_of(text)] > 30

    unknown = [s for s in samples if any(f.kind == "jit" and not f.function for f in s.user)]
    foreign = [s for s in samples if any("<Foreign>" in (name or "") for name in s.names)]
    assert len(foreign) > 50 and all(sample in foreign for sample in unknown)
    assert share(foreign, lambda s: s.names[0] is None and "<Foreign>" in s.names[1]) > 0.9

    spinning = [sample for sample in samples if sample.names[0] == "Edges.Spin"]
    assert {tuple(callers(s, "Edges.Spin")) for s in spinning} == {
        ("Huge", "Edges.Run", "Programs.Main")
    }


@pytest.mark.parametrize("sdk", SDKS)
def test_a_debug_build_has_lines_unless_hot_reload_may_change_it(host, sdk):
    for setting, has_lines in ("none", True), ("debug", False):
        command = f"env DOTNET_MODIFIABLE_ASSEMBLIES={setting} {run(sdk, 'debug')} Tiny 0.1"
        samples = host.record(f"-- {command}").samples
        own = [line for s in samples for name, _, line in calls(s) if name == "Tiny.Outer"]
        assert len(own) > 30 and set(map(bool, own)) == {has_lines}


# What each method of Tiny.cs calls. The callee of a tail call has the caller's caller.
TINY = {
    "Programs.Main": "Tiny.Run",
    "Tiny.Run": "Tiny.Outer",
    "Tiny.Outer": r"Tiny\.(Jumping|Allocating|Finishing|\w+\.Sides|Bare)",
    "Tiny.Jumping": r"Tiny\.(Bare|Frameless|Saving|\w+\.Sides)",
    "Tiny.Saving": r"Tiny\.(Bare|Frameless|abs)",
    "Tiny.Allocating": r"Tiny\.Bare",
    "Tiny.Finishing": r"Tiny\.Bare",
    "Tiny.Frameless": r"Tiny\.Bare",
    "Tiny.Line.Sides": r"Tiny\.Bare",
    "Tiny.Square.Sides": r"Tiny\.Bare",
}


@pytest.mark.parametrize("collector", ["", "collecting"])
@pytest.mark.parametrize("sdk", SDKS)
def test_tiny_methods_keep_their_callers(host, sdk, collector):
    stream = host.record(f"-F 4999 -- {run(sdk)} Tiny 1 {collector}")
    times = [s.time for s in stream.samples if "Tiny.Outer" in s.names]
    samples = [
        s for s in stream.samples if s.tid == s.process.pid and min(times) < s.time < max(times)
    ]
    whole = [sample for sample in samples if sample.end == "complete"]
    # A thread that is stopped, for a collection or a new tier, briefly lacks a return address.
    assert len(whole) >= (0.98 if collector else 0.998) * len(samples) > 1000
    for sample in whole:
        own = [
            name for name in names(sample) if name and not name.startswith(("System", "Interop"))
        ]
        assert own[-1] == "Programs.Main" and not any(f.guessed for f in sample.user), sample
        for callee, caller in itertools.pairwise(own):
            assert re.fullmatch(TINY[caller], callee), sample
    assert {"dotnet_stub", "Tiny.Frameless"} <= {s.user[0].function for s in whole}
    assert {sample.end for sample in samples} <= {"complete", "stack_switch"}


@pytest.mark.parametrize("sdk", SDKS)
def test_a_thread_that_is_stopped_for_a_collection_keeps_its_stack(host, sdk):
    stream = host.record(f"-e offcpu -- env {TIERS['optimized']} {run(sdk)} Tiny 0.5 collecting")
    waits = [s for s in stream.samples if s.tid == s.process.pid]
    assert sum(names(s)[-3:] == ["Tiny.Outer", "Tiny.Run", "Programs.Main"] for s in waits) > 100
    assert share(waits, lambda sample: sample.end == "complete") > 0.98


@pytest.mark.parametrize("code", ["assembly", "dynamic", "emitted"])
@pytest.mark.parametrize("sdk", SDKS)
def test_unloaded_code_lends_its_name_to_none(host, sdk, code):
    samples = checked_turns(host.record(f"--frames managed -- {run(sdk)} Churn 1.2 {code}"))
    spinning = [sample for sample in samples if names(sample)[:1] == ["Churn.Spin"]]

    def wanted(sample):
        if code == "emitted" and major(sdk) == 8:
            return "(emitted method 1)"
        return f"{'Churn.' * (code != 'dynamic')}Turn{sample.comm}"

    assert len({s.comm for s in spinning if names(s)[1:2] == [wanted(s)]}) > 10
    for sample in spinning:
        assert sample.end != "complete" or names(sample)[1] in (wanted(sample), None), sample


@pytest.mark.parametrize("sdk", SDKS)
def test_a_process_that_is_attached_to_has_its_waits(host, sdk):
    host.sh(f"""{run(sdk)} Sleep 9 & until [ -e ready ]; do sleep 0.02; done; sleep 0.1
        stackring record -e offcpu -o out -p $! --duration 0.3""")
    samples = host.stream().samples
    (sample,) = (sample for sample in samples if sample.tid == sample.process.pid)
    assert names(sample)[-3:] == [
        "System.Threading.Thread.Sleep",
        "Programs.Sleep",
        "Programs.Main",
    ]
    assert {sample.end for sample in samples} == {"complete"}


@pytest.mark.parametrize("sdk", SDKS)
def test_the_compilers_stacks_are_whole(host, sdk):
    command = shlex.join(map(str, compiler(sdk)))
    stream = host.record(f"-- {command} -target:library -out:made -unsafe {HERE}/{{Churn,Tiny}}.cs")
    samples = list(filter(managed, stream.samples))
    assert share(stream.samples, lambda sample: sample.end == "complete") > 0.99
    assert share(samples, lambda sample: all(names(sample))) > 0.99
    assert not any(frame.guessed for sample in stream.samples for frame in sample.user)
    seen = Counter(name for sample in samples for name in {*names(sample)})
    assert seen["Microsoft.CodeAnalysis.CSharp.MethodCompiler.CompileMethod"] > 50


def test_a_later_version_gives_one_warning(host):
    (library,) = dotnet(SDKS[0]).parent.glob("shared/Microsoft.NETCore.App/*/libcoreclr.so")
    patched = re.sub(rb"(?<=@\(#\)Version )..", b"99", library.read_bytes())
    (host.folder / "patched").write_bytes(patched)
    script = f"mount --bind patched {library}; {run(SDKS[0])} Tiny 0.2"
    stream = host.record(f"-- unshare -m sh -c '{script}'")
    assert [".NET 99, which cannot be walked" in warning for warning in stream.warnings] == [True]
    assert len(stream.samples) > 100 and not any(map(managed, stream.samples))
