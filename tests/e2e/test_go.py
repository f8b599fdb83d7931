"""Go's own stacks, lines and labels, from a program without symbols or debug data."""

import json
import random

import pytest
from machines import ROOT
from managed import share
from synth import Capture, frame

SOURCE = ROOT / "tests/programs/growing"
LINES = {
    line.split("// the ")[1]: number
    for number, line in enumerate((SOURCE / "main.go").read_text().splitlines(), 1)
    if "// the " in line
}


@pytest.mark.short("6.1-arm64")
def test_a_growing_stack_is_charged_to_its_goroutine(machine):
    stream = machine.record(f"--burst-size 64M -- growing {0.5 * machine.slowness**2}")
    copying = stream.under("runtime.copystack")
    # The collector shrinks stacks too.
    growing = [sample for sample in copying if "runtime.newstack" in sample.names]
    assert len(growing) > 30 and not all(sample.late for sample in growing)
    for sample in growing:
        names = sample.names[sample.names.index("runtime.newstack") + 1 :]
        assert sample.end == "complete" and names[0] == "runtime.morestack", sample
        assert names[-1] == "runtime.goexit" and len(names) > 2, sample
        assert "main.descend" not in names or set(names[1:-3]) == {"main.descend"}, sample
    assert any(len(sample.user) > 50 for sample in growing)
    assert share(stream.samples, lambda sample: sample.end == "complete") > 0.98
    assert {s.end for s in stream.samples if not s.late} <= {"complete", "stack_switch"}


@pytest.mark.short("6.1-arm64")
def test_a_call_that_a_signal_has_faked_leads_to_its_true_callers(machine):
    stream = machine.record(f"-- growing {0.4 * machine.slowness} panic")
    # A tick may also come while the kernel restores the registers after the signal.
    assert "no_unwind_info" not in {s.end for s in stream.samples if not s.late}
    samples = stream.under("runtime.sigpanic")
    callers = {tuple(s.names[s.names.index("runtime.sigpanic") + 1 :]) for s in samples}
    assert callers == {
        ("main.crash", "main.attempt", "main.main", "runtime.main", "runtime.goexit")
    }


def test_so_it_is_in_the_first_samples_which_have_their_labels_too(host):
    """The sampler is stopped at first, so that it knows nothing of the program."""
    pause = "kill -STOP $PPID; (sleep 0.1; kill -CONT $PPID) &"
    stream = host.record(f"--burst-size 256M -- sh -c '{pause} exec growing 0.3'")
    first = [sample for sample in stream.under("runtime.morestack")[:20] if sample.late]
    assert sum(sample.names[-1] == "runtime.goexit" for sample in first) > 5
    lines = map(json.loads, host.sh("stackring report out --format jsonl").stdout.splitlines())
    own = [line for line in lines if "main.grow" in (f["function"] for f in line["frames"])]
    assert sum(line["late"] for line in own) > 20
    assert [line["labels"] for line in own] == [{"phase": "grow"}] * len(own)


def test_a_stripped_program_has_its_lines_and_inlined_calls(host):
    host.record("-- growing 0.4")
    lines = map(json.loads, host.sh("stackring report out --format jsonl").stdout.splitlines())
    stacks = [[f for f in line["frames"] if f["kind"] == "native"][:2] for line in lines]
    inlined = [stack for stack in stacks if stack and stack[0]["function"] == "main.weigh"]
    assert LINES["inlined line"] in [stack[0]["line"] for stack in inlined]
    assert {(a["inlined"], b["function"], b["file"], b["line"]) for a, b in inlined} == {
        (True, "main.descend", str(SOURCE / "main.go"), LINES["calling line"])
    }


@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_those_agree_with_the_debug_data(shell, need, mode):
    need("go")
    shell.sh(f"go build -C {SOURCE} -buildvcs=false -buildmode={mode} -o $PWD/whole")
    shell.sh("strip -o stripped whole")
    symbols = map(str.split, shell.sh("nm -S whole").stdout.splitlines())
    spans = [(int(s[0], 16), int(s[1], 16)) for s in symbols if s[2] in "Tt" and int(s[1], 16)]
    chosen = random.Random(1).choices(spans, k=3000)
    addresses = [start + size // 2 for start, size in chosen]

    def named(program):
        capture = Capture()
        module = capture.module(shell.folder / program)
        for address in addresses:
            capture.sample([frame(module, address)])
        capture.save(shell.folder / "out")
        report = shell.sh("stackring report out --format jsonl").stdout.splitlines()
        return [
            [
                (f["function"], f["line"], f["file"].split("/")[-1])
                for f in json.loads(x)["frames"]
                if f["file"]
            ]
            for x in report
        ]

    pairs = list(zip(named("stripped"), named("whole"), strict=True))
    assert sum(len(ours) > 1 for ours, _ in pairs) > 500
    differences = [pair for pair in pairs if pair[0] != pair[1]]
    assert len(differences) < 0.01 * len(pairs), differences[:3]
