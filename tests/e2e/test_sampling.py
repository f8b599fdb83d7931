"""Samples fall where the time goes, and all of them are accounted for."""

import itertools

import pytest
from machines import STOP
from oracle import assert_whole, below_main, deep_stack, record_against_cpu_time, sampling_error


def test_kernel_frames_are_followed_by_whole_user_frames(machine):
    samples = [
        s for s in machine.record(f"-- reads {0.6 * machine.slowness}").where("read") if s.kernel
    ]
    in_read = [s for s in samples if "vfs_read" in [frame.function for frame in s.kernel]]
    assert len(in_read) > len(samples) / 2 and any(not sample.late for sample in in_read)
    for sample in samples:
        assert below_main(sample) == ["read", "read_loop", "main"]
        assert all(frame.address < 1 << 30 for frame in sample.kernel), "the load address shows"


def test_samples_follow_cpu_time(host):
    stream = record_against_cpu_time(host, "split 3")
    callers = [sample.names[1] for sample in stream.where("burn")]
    assert abs(callers.count("light") - len(callers) / 4) < sampling_error(len(callers) * 3 / 16)
    assert {sample.weight for sample in stream.samples} == {10**9 // 999}
    assert stream.is_lossless


def test_once_warm_the_kernel_finishes_the_walks(host):
    summary = host.sh("stackring record -o out -- deep 100 2").stderr
    samples = sorted(host.stream().samples, key=lambda sample: sample.time)
    assert sum(sample.late for sample in samples[500:]) <= len(samples[500:]) / 100
    share = 1000 * sum(not sample.late for sample in samples) // len(samples) / 10
    assert f"{share}% of walks finished in the kernel" in summary


def test_a_stalled_reader_of_a_tiny_ring_loses_only_what_is_counted(machine):
    # The later processes need definitions while the ring is full. Stream checks the rules.
    machine.sh(f"""
        mkfifo go on
        sh -c 'read x < go; deep 20 60 & read x < on; for i in 1 2 3 4 5 6; do split 0.03; done' &
        printf '%s\\n' "tree $! 1" "rate {machine.frequency}" "sh echo > go" "await 20" \\
            "sh echo > on" "stall 2000" "await 60" | driver out ring_size=4096
    """)
    stream = machine.stream()
    assert stream.losses[0] > machine.frequency / 4 and len(stream.samples) > 10
    times = sorted(sample.time for sample in stream.samples)
    assert max(b - a for a, b in itertools.pairwise(times)) > 1e9, "it recovers"
    for sample in stream.where("leaf"):
        assert below_main(sample) == deep_stack(20)


def test_a_record_larger_than_the_ring_is_counted(machine):
    # There is room for every copy: a stack that was cut short for lack of one would fit the ring.
    stream = machine.record("--ring-size 1 --burst-size 64M -- deep 2000 0.3")
    assert stream.losses[1] > 10 and not any("leaf" in sample.names for sample in stream.samples)


def test_a_stopped_sampler_loses_only_what_is_counted(host):
    # A small copy limit makes for a small private ring, which a cold process soon fills.
    stream = host.record("""--snapshot-size 16K -F 4999 -- \\
        sh -c 'kill -STOP $PPID; deep 50 1; kill -CONT $PPID'""")
    assert stream.losses[3] > 0
    assert {sample.end for sample in stream.where("leaf")} == {"complete", "snapshot_limit"}
    for sample in stream.where("leaf"):
        assert sample.names[:51] == deep_stack(50)[: len(sample.user)]


def test_a_burst_is_whole_if_it_is_given_room(host):
    stream = host.record(f"""--snapshot-size 16K --burst-size 64M -F 4999 -- \\
        sh -c '{STOP}; deep 50 1; kill -CONT $PPID'""")
    assert stream.is_lossless and len(stream.where("leaf")) > 3000
    for sample in stream.where("leaf"):
        assert sample.late and below_main(sample) == deep_stack(50)


@pytest.mark.parametrize(
    "command",
    [
        "g++ -O2 -c -x c++ -include regex -include iostream -include random /dev/null -o null.o",
        "sh -c 'head -c 2000000 $(command -v perl) | xz -T2 --block-size=500K > /dev/null'",
        "perl -e 'my %h; $h{$_ % 5000} .= sprintf(\"%x\", $_) =~ s/a+/b/r for 1..7500000'",
    ],
    ids=["g++", "xz", "perl"],
)
def test_distribution_programs_are_whole(host, need, command):
    """Perl's first few milliseconds end in runtime_not_ready, so it runs for over a second."""
    need("g++", "xz", "perl")
    assert_whole(host.record(f"-- {command}").samples, 0.995)
