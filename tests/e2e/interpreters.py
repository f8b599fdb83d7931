"""What every interpreter is held to. A runtime's own tests call these with its own programs."""

import json
import re
from collections import Counter

from machines import ROOT
from managed import managed, managed_names, replay, share

DEPTHS = [10, 511, 512, 513, 2000, 3000]


def from_leaf(calls):
    """The leaf's own line moves."""
    first = [name.split("::")[-1] for name, _, _ in calls].index("leaf")
    return (tuple(calls[first][:2]), *map(tuple, calls[first + 1 :]))


def calls_of(sample):
    return [(frame.function, frame.file, frame.line) for frame in managed(sample)]


def is_in_leaf(sample):
    innermost = managed_names(sample)[: 1 if sample.end == "depth_limit" else 2]
    return any((name or "").split("::")[-1] == "leaf" for name in innermost)


def printed_stacks(machine, depths):
    printed = [json.loads(line) for line in machine.fetch("oracle").splitlines()]
    assert [len(stack) for stack in printed[: len(depths)]] == depths
    return {from_leaf(stack[:2048]) for stack in printed}


def check_tour(host, tour, frames):
    """
    A tour takes the seconds to spin, and some depths. It calls leaf() at each depth, and then under
    other kinds of stack. That prints its stack as the interpreter has it, and spins.
    """
    depths = DEPTHS if frames == "managed" else DEPTHS[:2]
    arguments = f"0.04 {' '.join(map(str, depths))}"
    stream = host.record(f"--frames {frames} --ring-size 64M -- {tour} {arguments} >oracle")
    expected, seen = printed_stacks(host, depths), set()
    for sample in filter(is_in_leaf, stream.samples):
        stack = from_leaf(calls_of(sample))
        assert stack in expected, sample
        whole = "depth_limit" if len(stack) == 2048 else "complete"
        assert sample.end == whole, sample
        assert frames == "mixed" or managed(sample) == sample.frames
        seen.add(stack)
    assert seen == expected
    assert share(stream.samples, lambda sample: sample.late) < 0.8
    assert stream.is_lossless and not stream.warnings


def check_replayed_tour(shell, tour, frames):
    depths = [10, 2000] if frames == "managed" else [10, 500]
    samples = replay(shell, f"{tour} 0.08 {' '.join(map(str, depths))} >oracle", frames)
    samples = list(filter(is_in_leaf, samples))
    assert not {from_leaf(calls_of(sample)) for sample in samples} ^ printed_stacks(shell, depths)
    assert {sample.end for sample in samples} == {"complete"}
    assert {managed(sample) == sample.frames for sample in samples} == {frames == "managed"}


def outline(sample):
    """From the root: the managed frames, with a dash for each run of native ones."""
    own = set(managed(sample))
    parts = [frame.function if frame in own else "-" for frame in reversed(sample.user)]
    return re.sub(r"-( -)+", "-", " ".join(parts))


def check_alternation(host, command, called, expected):
    """The command recurses through native code, and then spins in the native function `called`."""
    samples = [
        sample
        for sample in host.record(f"-- {command}").samples
        if any(called in (f.function or "") for f in sample.user if f.kind == "native")
        and any("callback" in name for name in managed_names(sample))
    ]
    assert len(samples) > 50
    for sample in samples:
        assert (outline(sample), sample.end) == (expected, "complete")


def check_brief_calls(host, command, outer):
    """Native code under `outer` enters and leaves the interpreter all the time."""
    stream = host.record(f"-F 4999 -- {command}")
    samples = stream.under(outer)
    found = Counter((len(s.user) - s.names.index(outer), s.end) for s in samples)
    ((_, end), count), *_ = found.most_common()
    assert end == "complete" and count > 0.99 * len(samples) > 1000, found


def check_short_script(host, command):
    samples = host.record(f"-- {command}").samples
    # Some builds spend almost as long in the dynamic loader.
    started = [s for s in samples if not any("/ld-" in (f.module or "") for f in s.user)]
    assert share(started, lambda sample: any(managed_names(sample))) > 0.6
    assert {sample.end for sample in samples} <= {"complete", "runtime_not_ready"}


def check_moved_bodies(host, command):
    """In turn N, call_N() calls a new function of the same name, which spins on line N + 3."""
    lines = Counter()
    for sample in host.record(f"--frames managed -- {command}").samples:
        for inner, outer in zip(sample.frames, sample.frames[1:], strict=False):
            turn = re.search(r"\bcall_(\d+)", outer.function or "")
            if turn and (inner.line or 0) > 2:
                lines[inner.line - int(turn[1])] += 1
    assert lines.keys() == {3} and lines[3] > 100


def check_asleep(host, command, frames, wanted):
    """The command makes the file `ready`, and sleeps."""
    host.sh(f"""{command} & until [ -e ready ]; do sleep 0.02; done; sleep 0.05
        stackring record -e offcpu --frames {frames} -o out -p $! --duration 0.3""")
    (sample,) = host.stream().samples
    assert sample.end == "complete" and managed_names(sample)[:3] == wanted, sample
    has_native = "_start" in sample.names or None in sample.names
    assert bool(sample.kernel) == has_native == (frames == "mixed")


def check_on_any_kernel(machine, command, leaf, outer):
    """The command takes the seconds to spin."""
    samples = machine.record(f"-- {command} {0.3 + 1.2 * machine.is_guest}").under(leaf)
    assert sum(not sample.late for sample in samples) > 10
    assert {(outline(s)[: len(outer)], s.end) for s in samples} == {(outer, "complete")}


def check_layout(shell, runtime, include):
    made = shell.sh(f"{ROOT}/scripts/generate-layouts {runtime} {include}").stdout
    kept = (ROOT / "runtimes" / runtime / "versions.h").read_text()
    assert "".join(re.search(r"\{\s*\..*?\}", made, re.S)[0].split()) in "".join(kept.split())
