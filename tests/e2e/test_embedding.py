"""The library inside a host that has a life of its own."""

import signal

import pytest
import served
from machines import BUILD, ROOT, SANITIZED
from oracle import below_main, deep_stack


def test_two_samplers_keep_apart(host):
    with served.spinner(5) as first, served.spinner(9) as second:
        host.sh(f"{SANITIZED}/host two {first.pid} {second.pid}")
    early, late = host.stream("first"), host.stream("second")
    for stream, process, depth, rate in (early, first, 5, 499), (late, second, 9, 997):
        assert {(s.process.pid, s.weight) for s in stream.samples} == {(process.pid, 10**9 // rate)}
        assert all(below_main(sample) == deep_stack(depth) for sample in stream.where("leaf"))
    assert sum(sample.time > early.watermarks[-1] for sample in late.samples) > 100


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.long)])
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


def test_a_host_that_never_polls_gets_whole_stacks(host):
    host.sh("deep 5 60 & host late $!")
    stream = host.stream()
    assert stream.is_lossless and len(stream.where("leaf")) > 100
    assert all(below_main(sample) == deep_stack(5) for sample in stream.where("leaf"))


@pytest.mark.parametrize("events", [400, pytest.param(10_000, marks=pytest.mark.long)])
def test_events_and_targets_come_and_go_without_end(host, events):
    signal.alarm(3000)
    probe = f"{BUILD}/tests/programs/everything:probed"
    # A sampler follows the mappings of every new process that it can see, so it gets to see none.
    said = host.sh(f"""unshare --pid --fork --mount-proc sh -c '
        nice -n 19 everything 999999 1 & PROBE={probe} host churn $! {events}'""").stdout
    rows = [list(map(int, line.split())) for line in said.splitlines()]
    descriptors, own, kernels = zip(*rows[2:], strict=True)
    # The first two fifths use each event id for the first time.
    assert len(rows) == 5 and max(descriptors) <= descriptors[0] + 2, said
    assert own[-1] < own[0] + 256 and kernels[-1] < kernels[0] + 256, said


def test_a_host_with_its_own_libbpf_links_statically_and_loses_no_message(host, need):
    need("cc", "pkg-config")
    said = host.sh(f"""cmake --install {BUILD} --prefix $PWD/prefix >/dev/null
        export PKG_CONFIG_PATH=$(dirname $(find prefix -name stackring.pc))
        cc -static -D_GNU_SOURCE -I{ROOT} {ROOT}/tests/e2e/neighbour.c -o neighbour \\
            $(pkg-config --static --cflags --libs stackring) 2>warnings || cat warnings >&2
        readelf --dynamic neighbour | grep -q 'no dynamic section'
        deep 5 60 & ./neighbour $! out""")
    made, printed = map(int, said.stdout.split())
    assert made == printed > 10 and said.stderr == ""
    assert ";main;descend;down1;" in host.fetch("out").decode()
