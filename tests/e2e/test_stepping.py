"""Every instruction of a program, against a shadow stack: see tests/stepper/."""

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


def function_at(path, offset):
    lines = subprocess.check_output(["objdump", "-d", f"--start-address={offset}"]
        + [f"--stop-address={offset + 1}", path], text=True).splitlines()
    return next(line for line in lines if line.endswith(">:")).split("<")[1].split("+")[0].rstrip(">:")


def step(machine, need, mode, every, compiler, source, level, linker):
    need(compiler, f"ld.{linker}")
    source = ROOT / "tests/programs" / source
    machine.sh(f"{compiler} {level} -fuse-ld={linker} {source} -o stepped")
    output = machine.sh(f"env -i {BUILD}/tests/stepper/stepper {mode} {every} ./stepped").stdout
    lines = [line.split() for line in output.splitlines()]
    totals = {name: int(count) for name, _, count in lines[-2:]}
    findings = Counter((verdict, path, int(offset)) for verdict, path, offset in lines[:-2])
    return totals, findings


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_the_step_code_at_every_instruction(shell, need, build, capsys):
    every = 1 if os.environ.get("STEP_EVERYTHING") else 17
    totals, findings = step(shell, need, "libraries", every, *build)
    with capsys.disabled():
        print(f"\n{' '.join(build)}: {totals} {dict(findings)}", end="")
    assert totals["instructions"] > 80_000
    assert not findings


@pytest.mark.parametrize("build", BUILDS[2::3], ids=" ".join)
def test_the_kernel_walker_on_a_held_thread(host, need, build):
    totals, findings = step(host, need, "kernel", 97, *build)
    assert totals["comparisons"] > 800
    assert not findings
