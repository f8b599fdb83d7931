"""The weights of perf's events add up to what the kernel has counted for the program."""

from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from oracle import assert_one_line, assert_whole, of_event, said, weights

FUNCTIONS = "touch_most", "touch_some"
# A forked child's counts start from zero, and it is a target from then on.
FORKED = "sh -c 'faults {} >said; :'"


def total(samples):
    return sum(sample.weight for sample in samples)


def of_child(samples):
    (pid,) = {sample.process.pid for sample in samples if sample.comm == "faults"}
    return [sample for sample in samples if sample.process.pid == pid]


def has_counters(machine):
    return machine.is_guest and machine.arch == "arm64"


@pytest.mark.parametrize("pages", [30, 150_000])
def test_page_faults_agree_with_getrusage(machine, pages):
    pages = min(pages, 30_000) if machine.is_guest else pages
    stream = machine.record(f"-e page-faults -- {FORKED.format(pages)}")
    counted, samples = said(machine), of_child(of_event(stream, "perf:page-faults"))
    # The program prints after it has counted, and the kernel faults in its arguments for it.
    assert total(samples) == pytest.approx(counted["all"], rel=0.01, abs=15)
    leaves = Counter()
    for sample in samples:
        leaves[sample.names[0] if sample.names else None] += sample.weight
    for name in FUNCTIONS:
        assert leaves[name] == pytest.approx(counted[name], rel=0.1 if pages > 30 else 0)
    assert stream.lost == 0 and len(samples) < 100_000
    assert_whole(stream.under("touch_most"), 1)


def test_a_fixed_period_counts_only_the_targets_faults(host):
    host.sh(f"""cpu=$(awk '{{print $39}}' /proc/self/stat); taskset -c $cpu faults 1000000000 &
        stackring record -o out -e faults -c 100 -- taskset -c $cpu {FORKED.format(30_000)}""")
    samples = of_child(host.stream().samples)
    assert {sample.weight for sample in samples} == {100}
    assert total(samples) == pytest.approx(said(host)["all"], abs=115)


def test_several_are_on_at_once_and_each_can_be_turned_off(host):
    host.sh("""
        printf '%s\\n' "tree $$ 1" "on Perf:Page_Faults 0 0 0" "on MINOR-FAULTS 0 0 0" \\
            "on task-clock 0 200000 0" "sh faults 30" "off Perf:Page_Faults" "off task-clock" \\
            "sh faults 60" "off MINOR-FAULTS" "on perf:faults 0 0 0" "sh faults 90" | driver out
    """)
    stream = host.stream()
    found = {
        name: weights(of_event(stream, name), "touch_most")["touch_most"]
        for name in {sample.event for sample in stream.samples}
    }
    assert found.keys() == {"perf:page-faults", "perf:minor-faults", "perf:task-clock"}
    assert (found["perf:page-faults"], found["perf:minor-faults"]) == (30 + 90, 30 + 60)
    assert {sample.weight for sample in of_event(stream, "perf:task-clock")} == {200_000}
    assert len({sample.event_id for sample in stream.samples}) == 3


def test_an_unknown_name_lists_what_there_is(host):
    result = host.sh("stackring record -e perf:cycle -- echo ran", check=False)
    assert_one_line(result, "'cycle'", "cycles", "branch-misses", "L1-dcache", "prefetch}-misses}")


def test_a_hardware_event_is_sampled_or_plainly_missing(host):
    typed, name = "l1_dcache_load_misses", "L1-dcache-load-misses"
    result = host.sh(f"stackring record -o out -e {typed} -- faults 3000", check=False)
    if result.returncode == 0:
        assert any(Path("/sys/bus/event_source/devices").glob("*/events/cpu?cycles"))
        assert {sample.event for sample in host.stream().samples} == {f"perf:{name}"}
    else:
        assert_one_line(result, f"no hardware counter that can sample perf:{name}")


def test_events_under_the_schedulers_locks_agree_with_getrusage(guest):
    stream = guest.record("-e cs -e wall -- faults 30 200 >said")
    switches = of_event(stream, "perf:context-switches")
    assert weights(switches, "nap")["nap"] == pytest.approx(said(guest)["nap"], rel=0.03)
    assert_whole(switches, 0.95)


def test_migrations_are_seen_with_everything_sampled(guest):
    moves = "taskset -p 1 $$; taskset -p 2 $$; " * 5
    guest.sh(f"""printf '%s\\n' "all 1" "on cs 0 20 0" "on faults 0 20 0" "on migrations 0 0 0" \\
        'sh echo $$ >pid; {moves} :' | driver out ring_size={64 << 20}""")
    pid = int(guest.fetch("pid"))
    migrations = of_event(guest.stream(), "perf:cpu-migrations")
    assert total(s for s in migrations if s.tid == pid) >= 9


@contextmanager
def sysctl(guest, name, value):
    path = f"/proc/sys/kernel/{name}"
    before = int(guest.sh(f"cat {path}; echo {value} >{path}").stdout)
    try:
        yield
    finally:
        guest.sh(f"echo {before} >{path}")


@pytest.mark.parametrize("options", ["", "-c 10000000"])
def test_cycles_are_not_multiplexed_with_other_peoples_events(guest, options):
    if not has_counters(guest):
        pytest.skip("QEMU emulates counters only for arm64")
    # Otherwise the kernel throttles a counter whose interrupts are as slow as emulated ones.
    with sysctl(guest, "perf_cpu_time_max_percent", 0):
        guest.sh(f"""counters shared \\
            stackring record -o out -F 99 -e cycles {options} -- lives 4000 busy >said""")
    stream = guest.stream()
    computed = int(guest.fetch("said").split()[-1])
    samples = stream.under("compute")
    # QEMU counts a cycle for each nanosecond.
    adds_up = total(samples) + stream.lost * 10**7 == pytest.approx(computed, rel=0.15)
    # Among so many events, an emulated counter with a fixed period stops overflowing at times.
    assert adds_up or (options and any("has stopped" in warning for warning in stream.warnings))
    assert not options or {sample.weight for sample in samples} == {10**7}
    assert all(sample.end == "complete" and "live" in sample.names for sample in samples)


def test_a_cpu_without_a_free_counter_is_an_error(guest):
    if not has_counters(guest):
        pytest.skip("QEMU emulates counters only for arm64")
    result = guest.sh("counters pinned stackring record -e cycles -- echo ran", check=False)
    assert_one_line(result, "no hardware counter is free for perf:cycles")


def test_throttling_is_counted_for_the_event_that_had_it(guest):
    event = "perf:cycles" if has_counters(guest) else "perf:cpu-clock"
    with sysctl(guest, "perf_event_max_sample_rate", 250):
        guest.sh(f"stackring record -o out -e faults -e {event} -c 1000000 -- lives 1000 busy")
    stream = guest.stream()
    assert stream.throttled[event] > 0 and not stream.throttled.get("perf:page-faults")
    assert any("paused" in warning and event in warning for warning in stream.warnings)
