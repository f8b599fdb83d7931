"""Runs `known probe` under a server, while some loader's BPF program asks for its stacks."""

import subprocess

import served
from machines import BUILD
from stream import COOKIE, MAGIC

REQUESTS = 10_000


def check_cookies(loader, capture):
    """`loader` gives the command, from the socket and the pid. Returns the samples by cookie."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    known = [BUILD / "tests/programs/known", "probe", str(REQUESTS), "wait"]
    with served.server("--burst-size", "32M") as server, subprocess.Popen(known, **pipes) as target:
        client = served.Client(server.socket)
        ring = client.attach(16 << 20)
        client.ask(served.DISABLE_EVENT, id=client.ask(served.ENABLE_EVENT))
        client.ask(served.ADD_TARGET, kind=1, id=target.pid)
        with subprocess.Popen(loader(server.socket, str(target.pid)), **pipes) as asker:
            assert asker.stdout.readline() == b"connected\n"
            target.communicate(b"\n")
        client.ask(served.STOP)
        assert server.wait() == asker.returncode == 0
    stream = ring.stream()
    capture.write_bytes(MAGIC + b"".join(ring.records))
    samples = {int.from_bytes(s.attributes[COOKIE], "little"): s for s in stream.samples}
    assert stream.taken == len(samples) == REQUESTS
    for cookie, sample in samples.items():
        assert (sample.event, sample.weight, sample.end) == ("asked", 3, "complete"), sample
        assert sample.names[1:3] == [("even", "odd")[cookie % 2], "main"], (cookie, sample)
    return samples
