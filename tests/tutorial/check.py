"""Runs one language's programs of docs/tutorial.md, as root.

Usage: check.py COLLECTOR AGENT [INTERPRETER]
"""

import collections
import contextlib
import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
sys.path.insert(0, str(ROOT / "tests"))

from protobuf_fields import fields  # noqa: E402


def samples_in(path):
    """How many samples a pprof file has of each service, and all of its strings."""
    profile, counts = list(fields(gzip.decompress(path.read_bytes()))), collections.Counter()
    strings = [value.decode() for number, value in profile if number == 6]
    for sample in (list(fields(value)) for number, value in profile if number == 2):
        labels = [dict(fields(value)) for number, value in sample if number == 3]
        texts = {strings[label[1]]: strings[label.get(2, 0)] for label in labels}
        values = next(value for number, value in sample if number == 2)
        counts[texts.get("service")] += next(fields(b"\x08" + values))[1]
    return counts, strings


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the agent has stopped writing"
        time.sleep(0.01)


def check_collector(command, start, folder):
    pid = start(BUILD / "tests/programs/deep", "3", "100").pid
    printed = subprocess.check_output([*command, str(pid), folder / "out"], text=True, timeout=60)
    assert re.search(r"^complete: .?leaf.* .?down1.* .?down2.* .?main\b", printed, re.M), printed
    counts, strings = samples_in(folder / "out")
    assert counts[None] > 5 and "down2" in strings


def check_agent(command, start, folder):
    """The server's own samples, which another client lists, are the oracle."""
    socket, pipe = folder / "socket", subprocess.PIPE
    server = start(BUILD / "stackring", "serve", "--socket", socket, "-F", "499", stderr=pipe)
    assert b"listening" in server.stderr.readline()
    witness = start(
        BUILD / "tests/conformance/conformance_reader", "socket", socket, stdout=pipe, stderr=pipe
    )
    assert witness.stderr.readline() == b"attached\n"
    pids = {name: start(BUILD / "tests/programs/deep", "3", "100").pid for name in ("web", "db")}
    command = [*command, socket, *(f"{name}={pid}" for name, pid in pids.items())]

    def files():
        return sorted(folder.glob("*.pb.gz"))

    # It is killed as it stores an interval, and then in the middle of one.
    for pause in 0, 0.4:
        agent, before = start(*command, cwd=folder), len(files())
        wait_for(lambda before=before: len(files()) > before)
        time.sleep(pause)
        agent.kill()
        time.sleep(0.3)
    agent, before = start(*command, cwd=folder, stdout=pipe), len(files())
    wait_for(lambda: len(files()) > before)
    server.terminate()
    assert agent.communicate(timeout=60)[0] == b"0 lost\n" and agent.returncode == 0

    seen, found = json.loads(witness.communicate(timeout=60)[0]), collections.Counter()
    for path in files():
        counts, _ = samples_in(path)
        assert list(counts) == [path.name.split(".")[0]], (path, counts)
        found += counts
    wanted = {name: sum(s["pid"] == pid for s in seen["samples"]) for name, pid in pids.items()}
    assert found == wanted and found.total() == seen["taken"] > 100, (found, wanted)
    return found.total()


def main(collector, agent, *interpreter):
    with contextlib.ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))

        def start(*command, **options):
            process = undo.enter_context(subprocess.Popen(command, **options))
            undo.callback(process.kill)
            return process

        check_collector([*interpreter, Path(collector).resolve()], start, folder)
        total = check_agent([*interpreter, Path(agent).resolve()], start, folder)
    print(f"the tutorial's agent was killed twice, and stored each of {total} samples once")


if __name__ == "__main__":
    main(*sys.argv[1:])
