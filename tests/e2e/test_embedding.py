"""The library inside a host that has a life of its own."""

import pytest
import served
from machines import BUILD, SANITIZED
from oracle import below_main, deep_stack


def test_two_samplers_keep_apart(host):
    with served.spinner(5) as first, served.spinner(9) as second:
        host.sh(f"{SANITIZED}/host two {first.pid} {second.pid}")
    early, late = host.stream("first"), host.stream("second")
    for stream, process, depth, rate in (early, first, 5, 499), (late, second, 9, 997):
        assert {(s.process.pid, s.weight) for s in stream.samples} == {(process.pid, 10**9 // rate)}
        assert all(below_main(sample) == deep_stack(depth) for sample in stream.where("leaf"))
    assert sum(sample.time > early.watermarks[-1] for sample in late.samples) > 100


@pytest.mark.parametrize("count", [100, pytest.param(1000, marks=pytest.mark.long)])
def test_many_samplers_leave_nothing_open(host, count):
    host.sh(f"nice -n 19 deep 5 300 & host cycles $! {count}; {SANITIZED}/host cycles $! 40")


def test_forked_children_close_their_handles_and_the_parent_goes_on(host):
    probe = f"uprobe:{BUILD}/tests/programs/everything:probed"
    after = int(host.sh(f"everything 99999 1 & PROBE={probe} host fork $!").stdout)
    later = [sample for sample in host.stream().samples if sample.time > after]
    assert {sample.event for sample in later} == {"cpu", probe}
    assert not (host.folder / "socket").exists()


def test_a_trickle_of_samples_is_not_left_waiting_for_more(host):
    # They come 200 ms apart, and the latency is 20 ms.
    assert int(host.sh("deep 5 60 & host trickle $!").stdout) < 190


def test_a_flood_is_taken_a_little_at_each_poll(host):
    most, late = map(int, host.sh("deep 5 60 & host flood $!").stdout.split())
    assert most <= 128 and late > 500
