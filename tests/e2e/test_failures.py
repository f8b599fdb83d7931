"""When memory, descriptors or the output give out, there is an error and nothing worse."""

import json
import os
import re
import signal
import subprocess
import time

import pytest
import served
from conformance.check import CASES, stream_of
from machines import BUILD, ROOT, SANITIZED
from oracle import apart_from_the_alarm, assert_one_line, below_main, deep_stack
from stream import are_stray_ticks
from synth import Capture, frame

FORMATS = "top folded flamegraph jsonl perf-script pprof otlp stats firefox".split()
WRITES = ["", "confine io_uring -"]


def starve(machine, arguments):
    return int(machine.sh(f"{SANITIZED}/starve {arguments}").stdout)


def stats_of(machine, capture="out"):
    return json.loads(machine.sh(f"stackring report {capture} --format stats", check=False).stdout)


@pytest.mark.parametrize("format", FORMATS)
def test_each_allocation_of_a_report_fails_in_turn(shell, format):
    for case in CASES:
        if case.stem in ("sources", "pairs", "attributes"):
            (shell.folder / "in").write_bytes(stream_of(case)[1])
            assert starve(shell, f"report in {format}") > 10


def test_each_allocation_of_a_comparison_and_its_rankings_fails_in_turn(shell):
    for case in CASES:
        (shell.folder / case.stem).write_bytes(stream_of(case)[1])
    assert starve(shell, "compare pairs sources") > 100


@pytest.mark.parametrize("flags", ["-gz", "-gsplit-dwarf"])
def test_each_allocation_for_names_and_lines_fails_in_turn(shell, flags):
    shell.sh(f"cc -O2 -g {flags} {ROOT}/tests/programs/inlined.c -o app")
    outer = int(shell.sh("nm app | grep -w outer").stdout.split()[0], 16)
    capture = Capture()
    capture.sample([frame(capture.module(shell.folder / "app"), outer + 12)])
    capture.save(shell.folder / "in")
    assert '"inner"' in shell.sh("stackring report in --format jsonl").stdout
    assert starve(shell, "report in jsonl") > 100 and starve(shell, "symbolize in") > 100


def test_each_allocation_for_a_table_fails_in_turn(shell):
    assert starve(shell, "table $PROGRAMS/handler") > 40


@pytest.mark.long
def test_each_allocation_of_a_sampler_fails_in_turn(host):
    with served.spinner() as target:
        assert starve(host, f"start {target.pid}") > 20 and starve(host, f"serve {target.pid}") > 20
    assert starve(host, "follow $(cp -v $PROGRAMS/deep . >&2; echo deep) 9 0.01") > 50
    samples = host.stream().where("leaf")
    last = max(samples, key=lambda sample: sample.time).comm  # in which nothing failed
    assert {sample.end for sample in samples if sample.comm == last} == {"complete"}
    for sample in samples:
        assert sample.names[:10] == deep_stack(9)[: len(sample.names)]
        assert sample.end != "complete" or below_main(sample) == deep_stack(9)


@pytest.mark.parametrize("prefix", WRITES)
def test_a_full_disk_keeps_what_was_written(host, prefix):
    result = host.sh(
        f"""mkdir small; unshare -m sh -c 'mount -t tmpfs -o size=64k none small
        {prefix} stackring record -o small/out -- deep 20 2; status=$?
        cp small/out .; exit $status'""",
        check=False,
    )
    assert_one_line(result, "No space", "can still be read")
    assert stats_of(host)["delivered"] > 200


@pytest.mark.parametrize("prefix", WRITES)
@pytest.mark.parametrize("output", [">(head -c 9999 >part)", "part"])
def test_a_host_gets_an_error_and_no_signal_from_its_output(host, prefix, output):
    script = f"""deep 20 60 & printf '%s\\n' "pid $! 1" "rate 999" "run 20000" >orders
        ulimit -f 10; env --default-signal {prefix} driver {output} <orders"""
    result = host.sh(script, check=False)
    assert result.returncode == 1 and re.search("Broken pipe|too large", result.stderr)
    assert stats_of(host, "part")["delivered"] > 10


def test_a_report_into_a_closed_pipe_ends_quietly(host):
    host.record("-- deep 100 0.3")
    report = "env --default-signal stackring report out --format jsonl"
    assert host.sh(f"set -o pipefail; {report} | head -c 1").stderr == ""


def test_any_limit_on_descriptors_gives_an_error_or_true_stacks(host):
    whole = []
    enough = 75 + 2 * os.cpu_count()
    for limit in [*range(5, enough, 4), enough, enough + 30]:
        script = f"rm -f out; ulimit -n {limit}; stackring record -o out -- deep 9 0.05"
        result = host.sh(script, check=False)
        if result.returncode:
            assert_one_line(result, "open files")
            continue
        samples = [s for s in apart_from_the_alarm(host.stream().samples) if s.has_user_context]
        assert all(s.end == "complete" for s in samples) or "warning" in result.stderr
        whole += [limit] * all(sample.end == "complete" for sample in samples)
    assert enough in whole and enough + 30 in whole
    for limit in range(4, 9):
        result = host.sh(f"ulimit -n {limit}; stackring report out --format folded", check=False)
        assert ";main;" in result.stdout if result.returncode == 0 else "files" in result.stderr


def test_a_file_that_cannot_be_opened_again_is_warned_of_once(host):
    """The second target's program takes the one descriptor, before the first has a table."""
    result = host.sh("""
        deep 9 1 & first=$!
        sleep 99 & second=$!
        sleep 0.2; kill -STOP $first
        stackring record -o out --max-files 1 -p$first -p$second &
        until [ -s out ]; do sleep 0.05; done
        prlimit -p $! --nofile=6; kill -CONT $first
        wait $first; kill $second; wait $!""")
    assert "module_unavailable" in {sample.end for sample in host.stream().samples}
    assert len(re.findall(r"warning: .*/deep .*Too many open files", result.stderr)) == 1


def test_a_limit_too_low_to_poll_ends_the_recording(host):
    work = "deep 9 0.3; prlimit -p $PPID --nofile=1; deep 9 0.5; echo ran on"
    result = host.sh(f"stackring record -o out -- sh -c '{work}'", check=False)
    assert result.returncode == 1 and "wait for events: Too many open files" in result.stderr
    assert stats_of(host)["delivered"] > 0 and result.stdout == "ran on\n"


def test_a_target_whose_exit_cannot_be_watched_is_refused(host):
    targets = "for i in $(seq 60); do sleep 30 & set -- $@ -p$!; done"
    limit = f"ulimit -n {80 + 2 * os.cpu_count()}"
    result = host.sh(f"{targets}; {limit}; stackring record -o out $@", check=False)
    assert_one_line(result, "wait for events: Too many open files")


def test_one_descriptor_for_files_is_enough(host):
    work = "deep 9 0.3 & split 0.3 & reads 0.3 & wait"
    stream = host.record(f"--max-files 1 -- sh -c '{work}'")
    for leaf in "leaf", "burn", "read":
        assert {sample.end for sample in stream.where(leaf)} == {"complete"}


def test_a_server_without_descriptors_turns_clients_away(host):
    with served.server() as server:
        first = served.Client(server.socket)
        first.counters()
        highest = max(map(int, os.listdir(f"/proc/{server.pid}/fd")))
        host.sh(f"prlimit -p {server.pid} --nofile={highest + 1}")
        with pytest.raises(OSError, match="no descriptor left"):
            clients = [served.Client(server.socket) for _ in range(60)]
            clients[-1].reply()
        assert first.counters()["readers"] == 0


@pytest.mark.parametrize("prefix", WRITES)
def test_a_killed_recording_has_all_but_its_last_second(host, prefix):
    with served.spinner() as target:
        command = [*prefix.split(), BUILD / "stackring", "record", "-o", "out", f"-p{target.pid}"]
        command[0] = BUILD / "tests/programs" / command[0]
        with subprocess.Popen(command, cwd=host.folder) as recorder:
            while not (host.folder / "out").exists() or (host.folder / "out").stat().st_size < 9999:
                time.sleep(0.05)
            time.sleep(1.5)
            killed = time.monotonic_ns()
            recorder.send_signal(signal.SIGKILL)
    result = host.sh("stackring report out --format jsonl", check=False)
    times = sorted(json.loads(line)["time_ns"] for line in result.stdout.splitlines())
    assert "cut short" in result.stderr and times[-1] > killed - 10**9
    assert max(b - a for a, b in zip(times, times[1:], strict=False)) < 10**8
    stats = stats_of(host)
    assert stats["lost"] == stats["losses"]["skipped"] and are_stray_ticks(
        stats["lost"], len(times)
    )
