"""Containers start and stop for 30 $MINUTES, under a sampler and a Collector as deployed."""

import itertools
import os
import re
import signal
import statistics
import time
import uuid
from pathlib import Path

import pytest
from fleet import Containers, samples_in, served_agent, until
from served import server

COMMANDS = ["/app/deep 50 0.5", "/app/spans 0.25", "/app/growing 1", "/app/inlined 0.5"]


def memory_of(process):
    """In MiB, without the pages of files; and its descriptors."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    kib = sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status)))
    return kib / 1024, len(os.listdir(f"/proc/{process.pid}/fd"))


def churn(containers, seconds):
    """Each has a pod and a service of its own, and an executable that is a new file."""
    end = time.monotonic() + seconds
    for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        identity, command = f"{number + 1:064x}", COMMANDS[number % len(COMMANDS)]
        program = containers.folder / "root" / command.split()[0][1:]
        contents = program.read_bytes()
        program.unlink()
        program.write_bytes(contents)
        program.chmod(0o755)
        containers.start(identity, uuid.UUID(int=number), command, [f"OTEL_SERVICE_NAME=s{number}"])
        assert containers.wait(identity) == 0
        yield number + 1


@pytest.mark.long
def test_memory_stays_flat_while_containers_come_and_go(folder, store):
    seconds = 60 * float(os.environ.get("MINUTES", 30))
    signal.alarm(int(seconds) + 600)
    with (
        server("--owner", 10001, "--max-memory", "512M") as sampler,
        Containers(folder) as containers,
        served_agent(
            folder, store, sampler, targets=containers.targets, frequency=99, interval="10s"
        ) as agent,
    ):
        rows = [
            (*memory_of(sampler), *memory_of(agent.process)) for _ in churn(containers, seconds)
        ]
        time.sleep(21)
        counters = agent.counters()
        until(lambda: store.count() >= counters["delivered"])
    sixths = [rows[len(rows) * i // 6 : len(rows) * (i + 1) // 6] for i in range(6)]
    medians = [[statistics.median(column) for column in zip(*part, strict=True)] for part in sixths]
    print(f"\n{len(rows)} containers; {counters}")
    print("sampler MiB, descriptors; Collector MiB, descriptors")
    print(*(" ".join(f"{value:7.1f}" for value in row) for row in medians), sep="\n")
    assert store.count() == counters["delivered"] == counters["sampler.written"]
    seen = {s.resource.get("container.id") for s in samples_in(store.file.read_text())}
    assert len(seen - {None}) == len(rows)
    # The rings' pages count once they have been written to, which takes the first part of the run.
    for middle, last in zip(medians[3], medians[5], strict=True):
        assert last < 1.05 * middle + 2
