"""What a collector needs: labels, settings for one target, recovery, and caps that are counted."""

import errno
import gzip
import json
import os
import struct
import subprocess
import sys
import time

import pytest
import served
from machines import BUILD, ROOT
from oracle import assert_one_line, sampling_error
from stream import NAME
from synth import Capture, attribute, frame

LABELS, TARGET, SCHEDULE = 22, 30, 31
NEXT_TARGET, OPEN_FILE, RESUME, FORGET_RING, SCHEDULE_EVENT = range(12, 17)


def test_the_tutorials_programs(host):
    programs = [BUILD / "examples" / name for name in ("collector", "agent")]
    subprocess.run([sys.executable, "-B", ROOT / "tests/tutorial/check.py", *programs], check=True)


def test_labels_reach_every_export_and_select_samples(host):
    count = len(host.record("--label service=web --label 'zone=a b;c' -- deep 3 0.2").samples)
    for format in "top", "folded", "flamegraph", "jsonl", "perf-script", "pprof", "otlp":
        host.sh(f"stackring report out -q --format {format} -o report")
        text = (gzip.decompress if format == "pprof" else bytes)(host.fetch("report"))
        assert b"service" in text and b"web" in text, format
    cgroup = host.stream().samples[0].cgroup.path
    for filters, selected in [
        ("--label service=web --label 'zone=a b;c' --tag 0 --tag 5", count),
        (f"--cgroup {cgroup}/", count),
        (f"--cgroup /sys/fs/cgroup{cgroup}", count),
        ("--label service=web --label zone=a", 0),
        ("--tag 5", 0),
        (f"--cgroup {cgroup}/none", 0),
    ]:
        stats = host.sh(f"stackring report out --format stats {filters}").stdout
        assert json.loads(stats)["selected"] == selected, filters


def schedule(client, name, target, milliseconds, frequency=0):
    setting = attribute(SCHEDULE, struct.pack("<II", target, milliseconds))
    return client.ask(
        SCHEDULE_EVENT, frequency=frequency, tail=attribute(NAME, name + b"\0") + setting
    )


def cpu_time(process):
    with open(f"/proc/{process.pid}/schedstat") as file:
        return int(file.read().split()[0])


def test_one_target_has_another_rate_and_event_for_a_while_and_weights_stay_true(host):
    with served.server("-F", 199) as server, served.spinner() as plain, served.spinner() as chosen:
        client, processes = served.Client(server.socket), (plain, chosen)
        ring = client.attach()
        ids = [client.ask(served.ADD_TARGET, kind=1, id=process.pid) for process in processes]
        before = list(map(cpu_time, processes))
        schedule(client, b"cpu", ids[1], 700, frequency=999)
        schedule(client, b"offcpu", ids[1], 700)
        ends = time.monotonic_ns() + 700_000_000
        time.sleep(1.5)
        used = [cpu_time(process) - start for process, start in zip(processes, before, strict=True)]
        client.ask(served.STOP)
        server.wait()
        stream = ring.stream()
    for process, nanoseconds in zip(processes, used, strict=True):
        own = [sample for sample in stream.samples if sample.process.pid == process.pid]
        ticks = [sample for sample in own if sample.event == "cpu"]
        weight = sum(sample.weight for sample in ticks)
        assert weight == pytest.approx(nanoseconds, rel=0.05 + sampling_error(len(ticks)))
        assert {sample.event for sample in own} == {"cpu", *["offcpu"] * (process is chosen)}
        assert any(s.weight == 10**9 // 999 for s in ticks) == (process is chosen)
        assert {s.weight for s in own if s.time > ends + 300_000_000} == {10**9 // 199}


def test_a_target_is_listed_added_again_and_tied_to_its_connection(host):
    with served.server() as server, served.spinner() as process:
        first, second = served.Client(server.socket), served.Client(server.socket)
        target = dict(kind=1, id=process.pid, amount=7, tail=attribute(LABELS, b"pod\0a\0"))
        id = first.ask(served.ADD_TARGET, **target)
        assert second.ask(served.ADD_TARGET, flags=16, **target) == id == first.ask(NEXT_TARGET)
        assert struct.unpack("<QIII4x", first.attributes[TARGET]) == (7, 1, 16, process.pid)
        assert first.attributes[LABELS] == b"pod\0a\0" and first.ask(NEXT_TARGET, id=id) == 0
        with pytest.raises(FileExistsError):
            first.ask(served.ADD_TARGET, kind=1, id=process.pid, amount=8)
        second.socket.close()
        while first.ask(NEXT_TARGET):
            time.sleep(0.01)


def resume(client):
    is_resumed = client.ask(RESUME, 256 << 10, tail=attribute(NAME, b"agent\0"))
    return is_resumed, served.Ring(*client.fds, client.page_size, client.data_size)


def test_what_a_resumed_ring_cannot_keep_is_counted(host):
    """Deep stacks at a high rate are more than the server keeps for a client that is away."""
    with served.server("-F", 4999) as server, served.spinner(2000) as process:
        client = served.Client(server.socket)
        is_resumed, first = resume(client)
        first.wake.close()
        target = client.ask(served.ADD_TARGET, kind=1, id=process.pid)
        while client.counters()["written"] < 2000:
            time.sleep(0.05)
        client.ask(served.REMOVE_TARGET, id=target)
        time.sleep(0.3)
        taken, (was_resumed, second) = client.counters()["taken"], resume(client)
        for _ in range(300):
            second.read()
            client.ask(served.FLUSH)
            time.sleep(0.002)
        client.ask(served.STOP)
        while server.poll() is None:
            second.read()
        stream = second.stream()
    assert (is_resumed, was_resumed) == (0, 1) and stream.lost > 100 and len(stream.samples) > 100
    assert len(stream.samples) + stream.lost == taken


def test_a_ring_is_forgotten_and_files_are_for_the_owner_alone(host):
    with served.server("--group", served.GROUP) as server:
        with served.as_user(served.NOBODY, served.GROUP):
            client = served.Client(server.socket)
        name = attribute(NAME, b"agent\0")
        assert [resume(client)[0], resume(served.Client(server.socket))[0]] == [0, 0]
        client.ask(FORGET_RING, tail=name)
        assert resume(client)[0] == 0
        for operation in OPEN_FILE, NEXT_TARGET:
            with pytest.raises(OSError) as refusal:
                client.ask(operation, tail=name)
            assert refusal.value.errno == errno.EPERM


def test_stacks_past_a_reports_cap_keep_their_weight(shell):
    capture = Capture()
    module = capture.module("/no/lib", [f"f{index}" for index in range(100)])
    for index in range(10_000):
        capture.sample([frame(module, 16 * (n + 1) + 4) for n in divmod(index, 100)])
    capture.save(shell.folder / "out")
    lines = shell.sh("stackring report out --format folded --stack-memory 128K").stdout.splitlines()
    counts = {line.rpartition(" ")[0]: int(line.split()[-1]) for line in lines}
    assert sum(counts.values()) == 10_000 and 100 < counts["[over the memory cap]"] < 9900
    top = shell.sh("stackring report out --stack-memory 128K").stdout
    assert "memory cap" in top.split("self")[0]


def test_a_reader_that_may_not_open_a_file_is_told_so(host):
    os.chmod(host.folder, 0o755)
    said = host.sh(f"""cp $PROGRAMS/deep secret; chmod 700 secret; cp {BUILD}/stackring .
        stackring record -o out -- ./secret 3 0.2 2>/dev/null
        setpriv --reuid {served.NOBODY} ./stackring report - <out""")
    assert "leaf" in said.stdout and "may not open" in said.stdout and "secret" in said.stderr


def test_the_log_has_all_that_the_verifier_says(host):
    """In a copy of the command, each BPF function that returns 0 returns an unset register."""
    leave = bytes.fromhex("9500000000000000")
    whole, damaged = (
        bytes.fromhex(code) + leave for code in ("b700000000000000", "bf50000000000000")
    )
    (host.folder / "copy").write_bytes((BUILD / "stackring").read_bytes().replace(whole, damaged))
    quiet, loud = (
        host.sh(f"chmod +x copy; ./copy record {v} -- true", check=False) for v in ("", "-v")
    )
    assert_one_line(quiet, "verifier")
    assert (
        "0: R1=ctx" in loud.stderr and "R5 !read_ok" in loud.stderr and "processed" in loud.stderr
    )
