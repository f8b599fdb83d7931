"""What is known of a stack without asking the walker."""

import math
import os
import platform
import re
from collections import Counter
from pathlib import Path

import pytest
from entry_points import is_entry


def assert_whole(samples, share, guesses=False):
    """This share of the samples with a user context reach an entry point, and none lies."""
    failures = Counter()
    samples = [sample for sample in samples if sample.has_user_context]
    for sample in samples:
        assert guesses or not any(frame.guessed for frame in sample.frames), sample
        if sample.end == "complete":
            assert is_entry(sample.user[-1].module, sample.user[-1].address), sample
        else:
            failures[sample.end, sample.user[-1][1:] if sample.user else None] += 1
    assert samples and failures.total() <= (1 - share) * len(samples), (len(samples), failures)


def apart_from_the_alarm(samples):
    """A signal ends the time of spin.h. On the way to its handler and back there is no stack."""
    others = [s for s in samples if not (s.end == "stack_switch" and s.kernel and not s.user)]
    assert len(others) >= len(samples) - 2
    return others


def below_main(sample):
    """The names from the leaf to main, once the frames beyond main have been checked."""
    assert sample.end == "complete", sample
    names = sample.names
    assert names[-1] == "_start" and names[-4] == "main", sample
    assert "__libc_start_main" in names[-2], sample
    assert not any(frame.guessed for frame in sample.frames), sample
    return names[:-3]


def deep_stack(depth):
    return ["leaf", *(f"down{level % 3}" for level in range(1, depth)), "main"]


def sampling_error(count):
    """Five standard deviations of a count of samples."""
    return 5 * math.sqrt(count)


def stolen_seconds():
    """What a hypervisor has withheld from all CPUs since boot."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


def record_against_cpu_time(host, command):
    """The command prints its CPU time, which omits stolen time. The CPU clock ticks through it."""
    before = stolen_seconds()
    seconds = float(host.sh(f"stackring record -o out -F 999 -- {command}").stdout)
    stolen = stolen_seconds() - before
    stream = host.stream()
    error = sampling_error(stream.taken)
    assert -error < stream.taken - 999 * seconds < error + 999 * stolen
    return stream


def assert_one_line(result, *words):
    assert result.returncode != 0 and result.stdout == ""
    assert re.fullmatch(r"stackring: [^\n\x1b]*; [^\n\x1b]*\n", result.stderr), result.stderr
    assert all(word in result.stderr for word in words), result.stderr


def assert_diagnosed(machine, prefix, check, *words):
    """Both a failed start and the doctor name the cause and the remedy."""
    assert_one_line(machine.sh(f"{prefix} stackring record -- true", check=False), *words)
    doctor = machine.sh(f"{prefix} stackring doctor", check=False)
    finding = re.search(rf"^BROKEN +{check} .*\n +fix: .*", doctor.stdout, re.M)
    assert doctor.returncode == 1 and finding, doctor.stdout
    assert all(word in finding[0] for word in words), doctor.stdout


def kernel_version(machine):
    return tuple(map(int, re.match(r"(\d+)\.(\d+)", machine.sh("uname -r").stdout).groups()))


def weights(samples, *functions):
    totals = Counter()
    for sample in samples:
        totals.update({name: sample.weight for name in functions if name in sample.names})
    return totals


def said(machine):
    """The figures that a program has printed to the file "said", each after its name."""
    return {name: int(n) for name, n in map(str.split, machine.fetch("said").decode().splitlines())}


def reported(machine, options, *functions):
    """The weight under each function, by `report`. Options start with the capture."""
    totals = Counter()
    for line in machine.sh(f"stackring report {options} --format folded").stdout.splitlines():
        stack, weight = line.rsplit(" ", 1)
        totals.update({name: int(weight) for name in functions if name in stack.split(";")})
    return totals


def captures(machine):
    """The names of those that rotation has made."""
    return machine.sh("ls out.*").stdout.split()


X86_ONLY = pytest.mark.skipif(platform.machine() != "x86_64", reason="written for x86-64")


def in_jit_code(stream):
    return [sample for sample in stream.samples if "jit" in (f.kind for f in sample.user)]


def of_event(stream, event):
    return [sample for sample in stream.samples if sample.event == event]


def check_times(samples, timed):
    """Within 5%. An idle wait may brush against an inner lock."""
    found = weights(samples, *timed)
    assert {name: found[name] for name in timed} == pytest.approx(timed, rel=0.05, abs=2e6), (
        f"{found} {timed}"
    )
