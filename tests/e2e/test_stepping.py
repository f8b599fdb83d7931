"""Every instruction of a program, against a shadow stack: see tests/stepper/."""

import functools
import os
import platform
import subprocess
from collections import Counter

import pytest
from machines import BUILD, ROOT

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="written for x86-64")

LEVELS, LINKERS = ["-O0", "-O1", "-O2", "-O3", "-Os"], ["bfd", "lld", "mold"]
BUILDS = [
    (compiler, source, level, linker)
    for compiler, source in [
        ("gcc", "medley.c"),
        ("clang", "medley.c"),
        ("g++", "throws.cc"),
        ("clang++", "throws.cc"),
    ]
    for level in LEVELS
    for linker in LINKERS
]
# scripts/steptest runs them all. This subset still has every compiler, level and linker.
if not os.environ.get("STEP_EVERYTHING"):
    BUILDS = [BUILDS[index] for index in (0, 7, 14, 19, 24, 38, 51)]


@functools.cache
def raises_or_resumes(frame):
    path, offset = frame.split("@")
    if "libgcc_s" not in path:
        return False
    symbols = map(str.split, subprocess.check_output(["nm", "-DS", path], text=True).splitlines())
    return any(
        words[-1].startswith(("_Unwind_RaiseException@", "_Unwind_Resume@"))
        and 0 <= int(offset) - int(words[0], 16) <= int(words[1], 16)
        for words in symbols
    )


def is_handing_over_an_exception(verdict, *frames):
    """libgcc overwrites its saved registers with the handler's, and its data does not say so."""
    return verdict == "wrong_data" and any(map(raises_or_resumes, frames[:3]))


def step(machine, need, mode, compiler, source, level, linker):
    """Returns the stepper's totals, once it has found nothing but the one known fault of others."""
    need(compiler, f"ld.{linker}")
    # Relocating a shared libstdc++ would take nine tenths of the instructions.
    flags = f"{level} -fuse-ld={linker} {'-static-libstdc++' * ('++' in compiler)}"
    machine.sh(f"{compiler} {flags} {ROOT}/tests/programs/{source} -o stepped")
    output = machine.sh(f"env -i {BUILD}/tests/stepper/stepper {mode} ./stepped").stdout
    lines = [tuple(line.split()) for line in output.splitlines()]
    findings = Counter(line for line in lines if "-" not in line)
    assert not [finding for finding in findings if not is_handing_over_an_exception(*finding)]
    totals = {line[0]: int(line[2]) for line in lines if "-" in line}
    return totals | {"in libgcc's hand-over": findings.total()}


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_the_step_code_at_every_instruction(shell, need, build, capsys):
    totals = step(shell, need, "libraries 13", *build)
    with capsys.disabled():
        print(f"\n{' '.join(build)}: {totals}", end="")
    assert totals["instructions"] > 80_000
    # The libraries vouch for the shadow stack.
    assert max(totals["libunwind"], totals["libdw"]) > totals["comparisons"] / 4


@pytest.mark.parametrize("build", BUILDS[::5], ids=" ".join)
def test_the_kernel_walker_on_a_held_thread(host, need, build):
    assert step(host, need, "kernel 97", *build)["comparisons"] > 800
