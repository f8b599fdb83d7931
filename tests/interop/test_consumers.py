"""Other people's readers accept each export, and find the totals that the capture has."""

import json
import re
import socket
import subprocess
import urllib.request
from collections import Counter
from contextlib import contextmanager

import pytest
from asking import check_cookies
from machines import BUILD
from synth import HOSTILE, hostile_capture

TOOLS = BUILD / "interop/bin"


@pytest.fixture
def samples(host):
    """Two processes, with kernel frames, inlined calls and stacks that are cut."""
    host.record(
        "--max-depth 20 -- sh -c 'inlined 0.3; deep 30 0.2; head -c 1G /dev/zero >/dev/null'"
    )
    lines = host.sh("stackring report out --format jsonl").stdout.splitlines()
    return [json.loads(line) for line in lines]


def stack_of(sample):
    cut = [f"[truncated: {sample['end']}]"] * (sample["end"] != "complete")
    return (*(frame["function"] for frame in sample["frames"]), *cut)


def total(samples, key):
    totals = Counter()
    for sample in samples:
        totals[key(sample)] += sample["weight"]
    return totals


def test_pprof(host, samples):
    host.sh("stackring report out --format pprof -o profile")

    def pprof(options):
        return host.sh(f"{TOOLS}/pprof -symbolize=none -unit=ns {options} profile").stdout

    assert f"of {sum(s['weight'] for s in samples)}ns total" in pprof("-top")
    assert f"of {len(samples)} total" in pprof("-top -sample_index=samples -unit=count")
    leaves = total(samples, lambda sample: stack_of(sample)[0])
    assert re.search(rf"^ *{leaves['inner']}ns .* inner \(inline\)$", pprof("-top"), re.M)
    assert re.search(r"inlined\.c:20\b", pprof("-top -lines -cum"))
    cut = total(samples, lambda sample: sample["end"])["depth_limit"]
    assert re.search(rf" {cut}ns .* \[truncated: depth_limit\]$", pprof("-top"), re.M)
    deep = total(samples, lambda sample: sample["comm"])["deep"]
    assert f"accounting for {deep}ns" in pprof("-top -nodefraction=0 -tagfocus=thread=deep")
    build_id = re.search(r"Build ID: (\w+)", host.sh("readelf -n $PROGRAMS/deep").stdout)[1]
    assert f"/deep {build_id} [FN][FL][LN][IN]" in pprof("-raw")


def test_inferno(host, samples):
    host.sh("stackring report out --format perf-script -o script")
    result = host.sh(f"RUST_LOG=warn {TOOLS}/inferno-collapse-perf script")
    assert result.stderr == ""
    found = Counter()
    for line in result.stdout.splitlines():
        stack, weight = line.rsplit(" ", 1)
        found[stack.split(";")[0], stack.count(";")] += int(weight)
    assert found == total(samples, lambda sample: (sample["comm"], len(stack_of(sample))))
    assert ";main;outer;middle;inner " in result.stdout
    assert "deep;[truncated: depth_limit];down" in result.stdout


@contextmanager
def receiver(folder):
    """Gives its URL, and a list that afterwards has what it received."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    received, pipe = [], subprocess.PIPE
    with (
        (folder / "received").open("w") as out,
        subprocess.Popen(
            [TOOLS / "receiver", address], stdin=pipe, stdout=out, stderr=pipe
        ) as server,
    ):
        assert server.stderr.readline() == b"listening\n"
        yield f"http://{address}", received
    assert server.returncode == 0
    received += map(json.loads, (folder / "received").read_bytes().splitlines())


def through_collector(machine):
    machine.sh("stackring report out --format otlp -o request")
    with receiver(machine.folder) as (url, received):
        headers = {"Content-Type": "application/x-protobuf"}
        post = urllib.request.Request(
            f"{url}/v1development/profiles", machine.fetch("request"), headers
        )
        assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(post).status == 200
    return received


def names_in(sample):
    return tuple(line[0] for frame in sample["frames"] for line in frame["lines"] or [[None]])


def test_the_collector_takes_a_report(host, samples):
    found = Counter()
    for sample in through_collector(host):
        assert (sample["type"], sample["period"]) == (["cpu", "nanoseconds"], 10**9 // 999)
        assert sample["resource"]["host.name"] == socket.gethostname()
        found[sample["resource"]["process.pid"], names_in(sample)] += sum(sample["values"])
        for frame in sample["frames"]:
            is_kernel = frame["attributes"]["profile.frame.type"] == "kernel"
            assert (
                is_kernel == (frame["module"] in ("[kernel.kallsyms]", "[bpf]"))
                or not frame["module"]
            )
            assert (
                not frame["module"].startswith("/")
                or frame["ids"]["process.executable.build_id.gnu"]
            )
    assert found == total(samples, lambda sample: (sample["pid"], stack_of(sample)))


def test_the_collector_takes_what_is_pushed(host):
    with receiver(host.folder) as (url, received):
        command = f"stackring push --otlp {url} --interval 0.2 -F 1000 -- inlined 0.8"
        summary = host.sh(f"no_proxy=127.0.0.1 OTEL_SERVICE_NAME=api {command}").stderr
    count = sum(sum(sample["values"]) for sample in received) // 10**6
    assert f"{count} samples ({count} exported, 0 dropped)" in summary
    assert len({sample["time"] for sample in received}) >= 3
    assert {sample["resource"]["service.name"] for sample in received} == {"api"}
    assert ("inner", "middle", "outer", "main") in {names_in(sample)[:4] for sample in received}


def test_odd_names_reach_every_reader_as_text(shell):
    hostile_capture(shell.folder / "out")
    received = through_collector(shell)
    assert (HOSTILE, HOSTILE) in {
        (s["attributes"]["thread.name"], names_in(s)[0]) for s in received
    }
    assert Counter(s["resource"].get("container.id") for s in received) == {None: 5, "ab" * 32: 1}
    shell.sh("stackring report out --format pprof -o profile")
    traces = shell.sh(f"{TOOLS}/pprof -symbolize=none -traces profile").stdout
    assert f"thread:  {HOSTILE}\n" in traces and f"1ms   {HOSTILE}\n" in traces
    assert f"container_id:  {'ab' * 32}" in traces
    folded = shell.sh(f"stackring report out --format perf-script | {TOOLS}/inferno-collapse-perf")
    assert [line.count(";") for line in folded.stdout.splitlines()] == [2] * 6


def test_a_program_that_cilium_loads_gets_its_stacks(host):
    program = BUILD / "tests/bpf/asks_at_syscall.o"
    check_cookies(lambda socket, _: [TOOLS / "cilium", program, socket], host.folder / "out")


def test_traces_and_units_reach_pprof_and_the_collector(host):
    check_cookies(lambda *ids: [BUILD / "tests/asker", *ids, "uprobe"], host.folder / "out")
    received = through_collector(host)
    assert len(received) == 10_000 and {tuple(s["type"]) for s in received} == {("asked", "count")}
    for sample in received:
        assert (
            sample["trace"]
            == (int(sample["attributes"]["cookie"]) + 1).to_bytes(16, "little").hex()
        )
    host.sh("stackring report out --format pprof -o profile")
    focus = "-tagfocus=trace_id=^020+$"  # pprof would take all 32 digits for a number
    assert re.search(
        r" 3 .* odd",
        host.sh(f"{TOOLS}/pprof -top -symbolize=none -nodefraction=0 {focus} profile").stdout,
    )

    stream = host.record("-e cpu -e offcpu -e alloc -- everything 20 2")
    host.sh("stackring report out --format pprof -o profile")
    for event, unit in ("offcpu", "ns"), ("alloc", "B"):
        weight = sum(sample.weight for sample in stream.samples if sample.event == event)
        options = f"-top -symbolize=none -sample_index={event} -unit={unit}"
        assert f"of {weight}{unit} total" in host.sh(f"{TOOLS}/pprof {options} profile").stdout
    kinds = {tuple(sample["type"]) for sample in through_collector(host)}
    assert kinds == {("cpu", "nanoseconds"), ("offcpu", "nanoseconds"), ("alloc", "bytes")}
