"""Real work under a sampler and a Collector as deployed. A second Collector is the store."""

import importlib
import os
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from managed_work import MANAGED
from meters import Meter, bpf_statistics, cpu_seconds, numbers_in, output_of
from workloads import COMMANDS

fleet, served = map(importlib.import_module, ("fleet", "served"))
SECONDS = 60
FREQUENCIES = 19, 16 * 19  # The second stands in for sixteen times as many busy CPUs.
WORKS = {"clang": COMMANDS["clang"], **{name: MANAGED[name] for name in ("mypy", "javac", "tsc")}}


def received(address: str) -> int:
    """The bytes that have come in over the connections to a port."""
    counts = re.findall(r"bytes_received:(\d+)", output_of(f"ss -tniH src {address}"))
    return sum(map(int, counts))


def measure(folder: Path, work: str, frequency: int) -> str:
    loop = ["bash", "-c", f"read; while :; do {work}; done >/dev/null 2>&1"]
    (folder / "plain").mkdir()
    with (
        subprocess.Popen(loop, cwd=folder, stdin=subprocess.PIPE, start_new_session=True) as shell,
        fleet.Store(folder) as store,
        fleet.Store(folder / "plain") as plain,
        served.server("--owner", 10001, "--max-memory", "512M") as sampler,
    ):
        own = {"targets": [{"pid": shell.pid, "descendants": True}], "interval": "10s"}
        agent = fleet.served_agent(folder, store, sampler, frequency=frequency, **own)
        agent.config["exporters"]["otlp_grpc/plain"] = {**plain.exporter, "compression": "none"}
        agent.config["service"]["pipelines"]["profiles"]["exporters"].append("otlp_grpc/plain")
        with agent, bpf_statistics():
            meter, pids = Meter(sampler.pid), (sampler.pid, agent.process.pid)
            before = sum(meter.seconds()) + cpu_seconds(agent.process.pid)
            assert shell.stdin
            shell.stdin.close()
            time.sleep(SECONDS + 1)
            cpu = (sum(meter.seconds()) + cpu_seconds(agent.process.pid) - before) / SECONDS
            samples, sent = store.count(), [received(one.address) for one in (store, plain)]
            peaks = numbers_in((Path(f"/proc/{pid}/status") for pid in pids), "VmHWM")
            os.killpg(shell.pid, signal.SIGKILL)
            meter.close()
    cells = f"{samples:,}", *(f"{size / samples:,.0f}" for size in sent), f"{cpu:.1%}"
    return " | ".join([*cells, " and ".join(str(kib >> 10) for kib in peaks)])


print("| work | Hz | samples | bytes a sample, sent | queued | of a core | peak MiB |")
for name, command in WORKS.items():
    for rate in FREQUENCIES:
        with tempfile.TemporaryDirectory() as scratch:
            os.chmod(scratch, 0o777)
            print(f"| {name} | {rate} | {measure(Path(scratch), command, rate)} |", flush=True)
