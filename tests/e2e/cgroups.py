"""Cgroups of a test's own."""

import contextlib
import os
import re
from pathlib import Path


@contextlib.contextmanager
def own_cgroup():
    """A new one in the v2 hierarchy. It is removed with all below it, and their processes."""
    mount = re.search(r"(\S+) cgroup2 ", Path("/proc/mounts").read_text())[1]
    folder = Path(mount, f"stackring-test-{os.getpid()}")
    folder.mkdir()
    try:
        yield folder
    finally:
        (folder / "cgroup.kill").write_text("1")
        while "populated 1" in (folder / "cgroup.events").read_text():
            os.sched_yield()
        for below, _, _ in os.walk(folder, topdown=False):
            os.rmdir(below)


def inside(folder):
    """What precedes a command that is to replace its subshell, in that cgroup."""
    return f'mkdir -p "{folder}"; echo $BASHPID >"{folder}/cgroup.procs"; exec'
