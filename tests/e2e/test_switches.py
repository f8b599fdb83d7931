"""Code that changes stacks, or overwrites its own: fibers, greenlets and exceptions."""

import platform
import shutil
from collections import Counter
from pathlib import Path

import pytest
from entry_points import is_entry
from machines import ROOT
from managed import managed_names, put, share
from stream import Stream

from runtimes.python.tests.commands import SCRIPTS

SOURCES = ROOT / "tests/programs"
X86_ONLY = pytest.mark.skipif(platform.machine() != "x86_64", reason="written for x86-64")
# A process's first samples can come before its interpreter is known.
ENDS = {"complete", "stack_switch", "runtime_not_ready"}
PYTHON = "/usr/bin/python3 -B"
TASKS = """import gevent, time
def task(): gevent.sleep(0); sum(range(2000)); gevent.sleep(0)
while time.process_time() < 0.7: gevent.joinall([gevent.spawn(task) for _ in range(50)])"""


@pytest.mark.parametrize(
    "how, names",
    [("zero", ["zero"]), ("zeros", ["leaf", "zeros"]), ("pointer", ["leaf", "pointer"])],
)
@X86_ONLY
def test_wrong_unwind_data_on_a_fiber_makes_no_root(host, how, names):
    samples = host.record(f"-- fibers 0.3 {how}").where(names[0])
    assert {(s.end, *s.names) for s in samples} == {("bad_return_address", *names)}
    assert share(samples, lambda sample: sample.late) < 0.5, "the kernel has the answer too"


@pytest.mark.short("6.1-arm64")
def test_swapcontext_has_its_true_callers_or_none(machine):
    samples = machine.record(f"-- fibers {0.5 * machine.slowness} swap").where("swapcontext")
    # On arm64 the return address is in the context, which a deferred sample has no copy of.
    samples = [s for s in samples if not (s.late and s.end == "snapshot_limit")]
    stacks = {(sample.end, *sample.names[1:3], len(sample.user)) for sample in samples}
    whole = {("complete", "work", "entry", 3), ("complete", "main", "__libc_start_call_main", 5)}
    unnamed = {("complete", "main", None, 5)}
    assert stacks <= whole | unnamed | {("stack_switch", 1)}
    assert ("complete", "work", "entry", 3) in stacks


def test_a_switch_of_boost_context_is_whole_until_it_leaves_its_stack(host):
    host.sh(f"g++ -O2 {SOURCES}/contexts.cc -lboost_context -o contexts")
    samples = host.record("-- ./contexts 0.4").samples
    switching = [sample for sample in samples if sample.names[:1] == ["jump_fcontext"]]
    assert {(s.end, *s.names[1:3]) for s in switching} == {
        ("complete", "suspend", "entry"),
        ("complete", "resume", "main"),
        ("stack_switch",),
    }
    assert {sample.end for sample in samples if sample not in switching} == {"complete"}


@pytest.mark.parametrize("flags", ["", "-static", "-fno-omit-frame-pointer"])
@X86_ONLY
def test_an_exception_keeps_its_callers_while_it_is_handed_over(host, flags):
    host.sh(f"g++ -O2 -fno-reorder-blocks-and-partition {flags} {SOURCES}/throwing.cc -o throwing")
    samples = host.record("-F 9999 -- ./throwing 0.5").samples
    unwinding = [s for s in samples if {"_Unwind_RaiseException", "_Unwind_Resume"} & set(s.names)]
    assert len(unwinding) > 1000
    for sample in (sample for sample in unwinding if sample.end == "complete"):
        own = [name for name in sample.names if name in ("descend", "attempt", "main")]
        assert own[-3:] == ["descend", "attempt", "main"], sample
        assert own.count("descend") == 4 or "_Unwind_Resume" in sample.names, sample
    searching = [
        s for s in unwinding if {"_Unwind_Find_FDE", "__gxx_personality_v0"} & set(s.names)
    ]
    assert len(searching) > 100 and {sample.end for sample in searching} == {"complete"}
    if "pointer" not in flags:
        assert share(unwinding, lambda s: s.end == "complete") > 0.99
    # Otherwise the hand-over, the last thing that these functions do, overwrites for good the
    # frame pointer of their caller. No frame past that one may be made up.
    for sample in (sample for sample in unwinding if sample.end != "complete"):
        assert sample.end in ("stack_switch", "unsupported_rule"), sample
        assert "attempt" not in sample.names and sample.names.count("descend") <= 1, sample


def is_greenlets_root(frame):
    return "inner_bootstrap" in (frame.function or "")


@pytest.mark.parametrize("frames", ["mixed", "native"])
def test_a_greenlet_ends_at_its_entry(host, frames):
    stream = host.record(f"-F 2999 --frames {frames} -- {PYTHON} {SCRIPTS}/greenlets.py 0.5")
    whole = [sample for sample in stream.samples if sample.end == "complete"]
    roots = [sample.user[-1] for sample in whole if sample.user]
    assert all(is_entry(root.module, root.address) for root in roots)
    assert sum(map(is_greenlets_root, roots)) > 500
    assert {s.end for s in stream.samples} <= ENDS
    assert len(whole) > 0.9 * len(stream.samples)
    for sample in stream.samples:
        names = managed_names(sample)
        assert not names or (names[-1] == "work") == is_greenlets_root(sample.user[-1]), sample
        assert sample.end != "stack_switch" or not names, sample


def test_the_check_of_calls_notices_stale_frames(host):
    """Without its section headers greenlet is not recognized, and the walk goes past its entry."""
    shutil.copytree("/usr/lib/python3/dist-packages/greenlet", host.folder / "greenlet")
    (library,) = Path(host.folder).glob("greenlet/_greenlet*.so")
    with library.open("r+b") as file:
        for offset, size in (40, 8), (60, 4):
            file.seek(offset)
            file.write(bytes(size))
    put(host, "tasks.py", TASKS)

    def has_stale_frames():
        host.sh(f"stackring record -o out -F 2999 -- {PYTHON} tasks.py")
        return host.impossible_stacks(Stream(host.fetch("out")))

    # What lies past the entry is left over from other greenlets, and need not be a frame.
    assert any(has_stale_frames() for _ in range(4))


def test_gevent_s_tasks_end_at_their_entry(host):
    put(host, "tasks.py", TASKS)
    stream = host.record(f"-- {PYTHON} tasks.py")
    assert Counter(s.end for s in stream.samples).keys() <= ENDS
    tasks = stream.under("task")
    assert len(tasks) > 100
    assert all(s.end == "complete" and is_greenlets_root(s.user[-1]) for s in tasks)
