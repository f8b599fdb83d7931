"""The weights of offcpu and lock add up to what the program's own clock says."""

import json
import math

import pytest
import served
from machines import ROOT
from oracle import captures, check_times, of_event, reported, said, weights
from served import Client, server

SECOND = 10**9


@pytest.mark.parametrize(
    "rounds, milliseconds", [(3, 300), (20, 20), pytest.param(60, 3, marks=pytest.mark.long)]
)
def test_a_sleep_after_a_burst_of_switches_is_neither_missed_nor_multiplied(
    host, rounds, milliseconds
):
    stream = host.record(f"-e offcpu -- waits burst {rounds} {milliseconds} >said")
    check_times(stream.samples, said(host))
    assert stream.lost == 0 and all(s.end == "complete" and s.kernel for s in stream.samples)
    assert len(stream.samples) < 2000 * rounds, "the switches are thinned out"


@pytest.mark.short("6.1")
def test_so_it_is_on_kernels_that_have_no_tracepoint_after_a_switch(guest):
    stream = guest.record("-e offcpu --wait-period 0.02 -- waits burst 2 80 >said")
    assert weights(stream.samples, "long_sleep") == pytest.approx(said(guest), rel=0.1)
    assert len(stream.samples) < 2000 and all(
        s.end == "complete" for s in stream.under("long_sleep")
    )


def test_a_sleep_is_shared_among_the_captures_that_it_spans(host):
    host.sh("stackring record -e offcpu -o out --rotate-time 0.3 -- waits sleeps 2 750 >said")
    shares = [
        weights(host.stream(name).samples, "long_sleep")["long_sleep"] for name in captures(host)
    ]
    assert sum(shares) == pytest.approx(said(host)["long_sleep"], rel=0.01)
    assert len(shares) >= 5 and max(shares) < 0.45 * SECOND
    assert [reported(host, name, "long_sleep")["long_sleep"] for name in captures(host)] == shares


def test_a_report_has_the_part_of_a_wait_that_is_within_its_time(host):
    host.record("-e offcpu -e lock --duration 0.9 -- waits deadlock")
    for event in "offcpu", "lock":
        found = reported(host, f"out -e {event} --from 0.5 --until 0.8", "forwards")
        assert found["forwards"] == 0.3 * SECOND


@pytest.mark.parametrize("target", ["-- waits stuck", "-p $!"])
def test_a_capture_s_time_leaves_out_the_loading_of_its_programs(host, target):
    launch = host.sh(f"""waits stuck & date +%s%N
        stackring record -o out -e offcpu -e lock --duration 0.1 {target}""").stdout
    stream = host.stream()
    loading = stream.wall_start - int(launch)
    assert 0 < min(sample.since for sample in stream.samples) - stream.start < loading / 3


def test_a_capture_that_is_cut_short_has_a_wait_up_to_its_end(host):
    host.sh("""waits stuck & stackring record -e offcpu -o out -p $! &
        until [ -s out ]; do sleep 0.02; done; sleep 1.5; kill -9 $!""")
    lines = host.sh("stackring report out --format jsonl", check=False).stdout.splitlines()
    assert len(lines) == 5 and all(json.loads(line)["weight"] > 0.5 * SECOND for line in lines)


def span_of(stream):
    """From the start of the first wait to the end of the stream."""
    return stream.watermarks[-1] - min(sample.since for sample in stream.samples)


def test_threads_that_are_asleep_already_have_their_stacks_and_their_time(host):
    host.sh("""waits stuck & sleep 0.1; grep -h ctxt /proc/$!/task/*/status >before
        stackring record -e offcpu -o out -p $! --duration 1
        grep -h ctxt /proc/$!/task/*/status | cmp before""")
    stream = host.stream()
    assert weights(stream.samples, "stuck")["stuck"] == pytest.approx(4 * SECOND, rel=0.05)
    assert len(stream.samples) == 5 and stream.lost == 0 and not stream.warnings
    for sample in stream.samples:
        assert sample.end == "complete" and "pause" in sample.names[0], sample
        assert any("sys_pause" in frame.function for frame in sample.kernel), sample


@pytest.mark.short("6.1-arm64")
def test_a_deadlock_that_is_attached_to_shows_both_stacks(machine):
    machine.sh(f"""waits deadlock & sleep {0.1 * machine.slowness**2}
        stackring record -e offcpu -e lock -o out -p $! --duration 0.5; kill $!""")
    stream = machine.stream()
    for event in "offcpu", "lock":
        for name in "forwards", "backwards":
            (sample,) = (s for s in of_event(stream, event) if name in s.names)
            assert sample.end == "complete" and "pthread_mutex_lock" in " ".join(
                filter(None, sample.names)
            )
            assert 0.5 * SECOND <= sample.weight <= span_of(stream)
    assert len(of_event(stream, "lock")) == 2 and not of_event(stream, "unclassified")


def test_a_client_that_attaches_in_the_middle_of_a_wait_has_the_rest_of_it(host):
    with (
        served.started("waits", "stuck") as target,
        server("-e", "offcpu", "-p", str(target.pid)) as process,
    ):
        client = Client(process.socket)
        host.sh("sleep 0.5")
        ring = client.attach()
        host.sh("sleep 0.3")
        client.ask(served.STOP)
        assert process.wait() == 0
    stream = ring.stream()
    assert len(stream.samples) == 5 and 0.3 * SECOND < span_of(stream) < 0.75 * SECOND
    assert all(s.weight == pytest.approx(span_of(stream), rel=0.3) for s in stream.samples)


def test_a_wait_that_is_stopped_and_continued_counts_whole(host):
    stream = host.record("-e lock -- waits stopped >said")
    check_times(of_event(stream, "lock"), said(host))


def test_a_futex_wait_is_contention_only_where_its_code_says_so(machine):
    stream = machine.record("-e lock -- waits futexes >said")
    timed = said(machine)
    assert min(timed["futex2_lock"], timed["several"]) > 0.2 * SECOND or machine.is_guest
    for event, names in (
        ("lock", ["own_lock", "futex2_lock"]),
        ("unclassified", ["mystery", "several"]),
    ):
        found = weights(of_event(stream, event), *timed)
        for name in timed:
            wanted = timed[name] * (name in names)
            assert found[name] == pytest.approx(wanted, rel=0.05, abs=2e6 * machine.slowness**3)
    assert not reported(machine, "out -e lock", "mystery")
    assert (
        reported(machine, "out -e unclassified", "[unclassified]")["[unclassified]"] >= 0.2 * SECOND
    )


ABSEIL = "-DWITH_ABSEIL $(pkg-config --libs absl_synchronization)"
LLVM = f"-nostdinc++ -isystem {ROOT}/build/libc++ -nostdlib++ -l:libc++.so.1 -l:libc++abi.so.1"
BUILDS = {
    "glibc": "cc -O2 {}/primitives.c -o locks",
    "static glibc": "cc -O2 -static {}/primitives.c -o locks",
    "musl": "musl-gcc -O2 {}/primitives.c -o locks",
    "libstdc++ and Abseil": "g++ -O1 -std=c++20 {}/standard.cc -o locks " + ABSEIL,
    "libc++": f"clang++ -O1 -std=c++20 {{}}/standard.cc -o locks {LLVM}",
}


def check_contention(host, command):
    stream = host.record(f"-e lock -- {command} >said")
    timed = said(host)
    assert 0 in timed.values() and max(timed.values()) > 0.1 * SECOND
    check_times(of_event(stream, "lock"), timed)
    assert not weights(of_event(stream, "unclassified"), *timed) and stream.lost == 0
    return stream


@pytest.mark.parametrize("library", BUILDS)
def test_a_library_s_locks_count_and_its_other_waits_do_not(host, library):
    host.sh(BUILDS[library].format(ROOT / "tests/programs/locks"))
    assert not check_contention(host, "./locks").warnings


def test_rust_s_locks_count_and_its_other_waits_do_not(host, need):
    need("cargo")
    crates = (
        "source.crates-io.replace-with='debian'",
        "source.debian.directory='/usr/share/cargo/registry'",
    )
    host.sh(f"""cp -r {ROOT}/tests/programs/locks .; cd locks; export CARGO_HOME=$PWD
        cargo build --quiet --offline --release --config "{crates[0]}" --config "{crates[1]}"
        cp target/release/locks ../whole; strip -o ../stripped ../whole""")
    check_contention(host, "./whole")
    # Without names only std's mutex can be told, and nothing idle passes for it.
    stream = host.record("-e lock -- ./stripped >said")
    contention = sum(sample.weight for sample in of_event(stream, "lock"))
    assert contention == pytest.approx(said(host)["on_mutex"], rel=0.05)


@pytest.fixture
def goroutines(host, need):
    need("go")
    host.sh(f"go build -C {ROOT}/tests/programs/goroutines -buildvcs=false -o $PWD/goroutines")


def test_go_s_mutexes_count_and_its_other_waits_do_not(host, goroutines):
    host.sh("strip goroutines")
    stream = check_contention(host, "./goroutines waits")
    assert all(s.end == "complete" for s in stream.samples) and not stream.warnings


def test_a_goroutine_that_never_gets_its_mutex_counts_until_the_end(host, goroutines):
    stream = host.record("-e lock -- ./goroutines hang 600ms >said")
    check_times(stream.samples, said(host))


def test_so_does_one_that_was_waiting_already(host, goroutines):
    host.sh("./goroutines hang 60s & sleep 0.2; stackring record -e lock -o out -p $! --duration 1")
    stream = host.stream()
    (sample,) = stream.under("main.onMutex")
    assert sample.weight == pytest.approx(SECOND, rel=0.05)
    assert sample.end == "complete" and not stream.warnings


def test_a_go_function_whose_stack_grows_is_called_once(host, goroutines):
    stream = host.record("-e uprobe:./goroutines:main.grows -- ./goroutines calls")
    assert len(stream.samples) == 2000 and {s.names[0] for s in stream.samples} == {"main.grows"}


@pytest.mark.parametrize("seed", [1, *(pytest.param(x, marks=pytest.mark.long) for x in (2, 3))])
def test_any_mix_of_waits_adds_up_across_rotations(host, seed):
    options = f"-e offcpu -e lock --rotate-time 0.{seed + 1}"
    host.sh(f"stackring record -o out {options} -- waits mix {seed} >said")
    streams, timed = [host.stream(name) for name in captures(host)], said(host)
    assert len(streams) > 2 and not any(stream.lost for stream in streams)
    off_cpu = [sample for stream in streams for sample in of_event(stream, "offcpu")]
    naps = timed.pop("short_sleep")
    check_times(off_cpu, timed)
    check_times(
        [s for stream in streams for s in of_event(stream, "lock")], {"contend": timed["contend"]}
    )
    # A nap is sampled in proportion, at 250 us. The program's figure also has the time that it ran.
    error = 4 * math.sqrt(naps * 250_000)
    assert 0.8 * naps - error < weights(off_cpu, "short_sleep")["short_sleep"] < naps + error
