"""Every instruction of a program, against a shadow stack: see tests/stepper/."""

import os
import platform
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


def step(machine, need, mode, compiler, source, level, linker):
    """Returns the stepper's totals, once it has found nothing wrong and nothing partial."""
    need(compiler, f"ld.{linker}")
    # Relocating a shared libstdc++ would take nine tenths of the instructions.
    flags = f"{level} -fuse-ld={linker} {'-static-libstdc++' * ('++' in compiler)}"
    machine.sh(f"{compiler} {flags} {ROOT}/tests/programs/{source} -o stepped")
    output = machine.sh(f"env -i {BUILD}/tests/stepper/stepper {mode} ./stepped").stdout
    lines = [tuple(line.split()) for line in output.splitlines()]
    assert not Counter(line for line in lines if "-" not in line)
    totals = {line[0]: int(line[2]) for line in lines if "-" in line}
    # Its exception is handed over to three destructors and a handler. Each time takes a few steps.
    assert totals["switching"] <= 4 * 20 * ("++" in compiler)
    return totals


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_the_step_code_at_every_instruction(shell, need, build, capsys):
    totals = step(shell, need, "libraries 13", *build)
    with capsys.disabled():
        print(f"\n{' '.join(build)}: {totals}", end="")
    assert totals["instructions"] > 80_000
    # The libraries vouch for the shadow stack.
    assert max(totals["libunwind"], totals["libdw"]) > totals["comparisons"] / 4


@pytest.mark.parametrize(
    "build", [BUILDS[0], pytest.param(BUILDS[5], marks=pytest.mark.long)], ids=" ".join
)
def test_the_kernel_walker_on_a_held_thread(host, need, build):
    assert step(host, need, "kernel 97", *build)["comparisons"] > 800
