"""The interpreters and virtual machines that the tests sample."""

import functools
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from machines import BUILD, ROOT

FOLDER = ROOT / "build/runtimes"
SCRIPTS = ROOT / "tests/programs/managed"
JIT = "-d opcache.jit_buffer_size=16M -d opcache.jit_hot_loop=2 -d opcache.jit="
PHP_MODES = {"plain": None, "opcache": "", "tracing": JIT + "tracing", "function": JIT + "function"}


def versions(family, *usual):
    """Debian's and the usual ones; with ALL_RUNTIMES set, also all that are in build/runtimes."""
    found = FOLDER.glob(f"{family}-*[0-9ts]") if os.environ.get("ALL_RUNTIMES") else []
    return [f"{family}-debian", *sorted({*usual, *(path.name for path in found)})]


PYTHONS = versions("python", "python-3.14")
PHPS = versions("php", "php-8.5")


def program(runtime, name):
    path = Path("/usr/bin" if runtime.endswith("debian") else FOLDER / runtime / "bin", name)
    if not path.exists():
        reason = f"{path} is missing; run scripts/install-runtimes {runtime}"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return path


def python(runtime):
    return f"{program(runtime, 'python3')} -B"


def php(runtime, mode="plain"):
    command = f"{program(runtime, 'php')} -n"
    if PHP_MODES[mode] is None:
        return command
    folder = Path("/usr/lib/php") if runtime.endswith("debian") else FOLDER / runtime
    for extension in folder.glob("**/opcache.so"):
        command += f" -d zend_extension={extension}"
    return (
        f"{command} -d opcache.enable_cli=1 -d opcache.file_update_protection=0 {PHP_MODES[mode]}"
    )


def is_before(runtime, *version):
    return (tuple(map(int, re.findall(r"\d+", runtime))) or version) < version


def put(machine, name, text):
    machine.sh(f"printf %s {shlex.quote(text)} >{name}")


def managed(sample):
    return [frame for frame in sample.frames if frame.kind in ("php", "python", "java")]


def managed_names(sample):
    return [frame.function for frame in managed(sample)]


def share(samples, test):
    assert samples
    return sum(map(test, samples)) / len(samples)


JDKS = versions("openjdk", "openjdk-25")


@functools.cache
def feature(jdk):
    """Such as 17."""
    text = subprocess.check_output([program(jdk, "java"), "-version"], stderr=subprocess.STDOUT)
    return int(re.search(rb'"(?:1\.)?(\d+)', text)[1])


@functools.cache
def java(jdk):
    """The command, with the test programs on its class path."""
    sources, classes = ROOT / "tests/programs/java", BUILD / "tests/java" / jdk
    files = [*sources.glob("*.java"), sources / ("9" if feature(jdk) > 8 else "8") / "Oracle.java"]
    files += sources.glob("21/*.java") if feature(jdk) >= 21 else []
    classes.mkdir(parents=True, exist_ok=True)
    subprocess.run([program(jdk, "javac"), "-d", classes, *files], check=True)
    return f"{program(jdk, 'java')} -Xmx256m -XX:-UsePerfData -cp {classes}"
