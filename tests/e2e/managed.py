"""What the tests of all language runtimes share: their versions, their frames, and replays."""

import os
import re
import shlex
from collections import namedtuple
from pathlib import Path

import pytest
from machines import BUILD, ROOT, SANITIZED, setting

FOLDER = ROOT / "build/runtimes"


def versions(runtime):
    """Debian's, if any, and the usual ones; with ALL_RUNTIMES set, all in build/runtimes too."""
    (family,) = setting(runtime, "family")
    is_packaged = setting(runtime, "packages") or setting(runtime, "slow_guest_packages")
    debian = [f"{family}-debian"] if is_packaged else []
    found = FOLDER.glob(f"{family}-*[0-9ts]") if os.environ.get("ALL_RUNTIMES") else []
    return [*debian, *sorted({*setting(runtime, "usual"), *(p.name for p in found)})]


def one_of(names):
    """For a lesser test. If there is a newer version, Debian's is left to scripts/test-long."""
    debian, *newer = names
    is_long = (FOLDER / newer[0]).exists() and not os.environ.get("ALL_RUNTIMES")
    return [pytest.param(debian, marks=[pytest.mark.long] * is_long), *newer]


def program(runtime, name):
    path = Path("/usr/bin" if runtime.endswith("debian") else FOLDER / runtime / "bin", name)
    if not path.exists():
        reason = f"{path} is missing; run scripts/install-runtimes {runtime}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path


def is_before(runtime, *version):
    return (tuple(map(int, re.findall(r"\d+", runtime))) or version) < version


def put(machine, name, text):
    machine.sh(f"printf %s {shlex.quote(text)} >{name}")


UNMANAGED = "kernel", "native", "jit", "synthetic"


def managed(sample):
    return [frame for frame in sample.frames if frame.kind not in UNMANAGED]


def calls(sample):
    """Each managed function, inlined or not."""
    locations = [(*f.inlined, (f.function, f.file, f.line)) for f in managed(sample)]
    return [call for location in locations for call in location]


def names(sample):
    return [name for name, _, _ in calls(sample)]


def managed_names(sample):
    return [frame.function for frame in managed(sample)]


def share(samples, test):
    assert samples
    return sum(map(test, samples)) / len(samples)


def checked_turns(stream):
    """
    A churning program names its thread for the turn, whose number is also in the names of its code.
    These are the samples from within a turn, each of which has only that turn's names.
    """
    samples = [sample for sample in stream.samples if sample.comm.isdigit()]
    for sample in samples:
        assert set(re.findall(r"\d{7}", repr(calls(sample)))) <= {sample.comm}, sample
    return samples


Call = namedtuple("Call", "kind function file line")
Replayed = namedtuple("Replayed", "end frames")


def replayed_stacks(output):
    def call(text):
        kind, rest = text.split("|", 1)
        function, file, line = rest.rsplit("|", 2)
        return Call(kind, function or None, file or None, int(line) or None)

    stacks = (line.split("\t") for line in output.splitlines())
    return [Replayed(end, list(map(call, calls))) for end, *calls in stacks]


def replay(shell, command, frames):
    """Records a command's threads every 10 ms, and walks the recordings under the sanitizers."""
    shell.sh(f"mkdir recordings; {BUILD}/tests/replay/replay record recordings 10 {command}")
    return replayed_stacks(shell.sh(f"{SANITIZED}/replay/replay {frames} recordings/*").stdout)


def single_step(machine, command):
    """The stack at each instruction from one SIGUSR1 that the command raises to the next."""
    return replayed_stacks(machine.sh(f"replay step {command}").stdout)
