"""The weights of wall add up to each thread's lifetime, as the program's own clock has it."""

import json
import signal
import threading
from collections import Counter, namedtuple

import pytest
from oracle import captures, of_event, reported, weights
from protobuf_fields import fields
from stream import SINCE

SECOND = 10**9
Life = namedtuple("Life", "kind tid least most computed")


def lives(machine):
    lines = map(str.split, machine.fetch("said").decode().splitlines())
    return [Life(kind, *map(int, numbers)) for kind, *numbers in lines]


def by_thread(samples):
    totals = Counter()
    for sample in samples:
        totals[sample.tid] += sample.weight
    return totals


def check_lifetimes(totals, threads):
    assert threads
    for life in threads:
        assert 0.97 * life.least <= totals[life.tid] <= 1.03 * life.most, (life, totals[life.tid])


def is_wait(sample):
    return SINCE in sample.attributes


def test_each_threads_weights_add_up_to_its_life_beside_cpu_and_offcpu(host):
    kinds = "busy asleep bursts lockstep crowded crowded crowded brief"
    host.sh(f"stackring record -o out -F 1000 -e wall -e CPU -e Off-CPU -- lives 600 {kinds} >said")
    stream, threads = host.stream(), lives(host)
    wall = of_event(stream, "wall")
    assert {sample.event for sample in stream.samples} == {"wall", "cpu", "offcpu"}
    check_lifetimes(by_thread(wall), threads)
    for life in threads:
        own = [sample for sample in wall if sample.tid == life.tid]
        found = weights(own, "compute", "rest_until")
        if life.kind in ("busy", "crowded"):
            assert found["compute"] == pytest.approx(life.computed, rel=0.03)
        if life.kind == "crowded":
            assert sum(s.weight for s in own if s.is_preempted) > life.least / 2
        if life.kind == "asleep":
            assert found["rest_until"] > 0.9 * life.least
        if life.kind == "lockstep":
            assert found["compute"] == pytest.approx(life.computed, rel=0.3)
    assert all(not s.frames and not is_wait(s) for s in wall if s.is_between_ticks)


def test_so_they_do_with_few_samples(machine):
    program = f"lives {500 * machine.slowness**2} busy bursts asleep brief"
    stream = machine.record(f"-e wall -F 7 --wait-period 0.002 -- {program} >said")
    threads = lives(machine)
    check_lifetimes(by_thread(stream.samples), threads)
    kinds = {life.kind: life for life in threads}
    ticks = [s for s in stream.samples if s.tid == kinds["busy"].tid and not is_wait(s)]
    assert len(ticks) <= 3 + 2 * 7 * kinds["busy"].most / SECOND
    waits = [s.weight for s in stream.samples if s.tid == kinds["bursts"].tid and is_wait(s)]
    assert len(waits) < 300 + 2 * kinds["bursts"].most / 2e6, "they are thinned out after a burst"


def test_threads_that_outlast_the_recording_have_all_of_it(host):
    host.sh("""lives 60000 asleep busy & until [ $(ls /proc/$!/task | wc -l) = 3 ]; do :; done
        stackring record -e wall -F 19 -o out -p $! --duration 0.5""")
    stream = host.stream()
    span_start = min(sample.since for sample in stream.samples)
    span = stream.watermarks[-1] - span_start
    totals = by_thread(stream.samples).values()
    assert len(totals) == 3 and 0.97 * 0.5 * SECOND < min(totals) <= max(totals) <= span
    assert min(totals) > 0.97 * max(totals)

    start = (span_start - stream.start) / SECOND
    part = reported(host, f"out --from {start + 0.1:.3f} --until {start + 0.35:.3f}", "rest_until")
    assert part["rest_until"] == pytest.approx(0.25 * SECOND, abs=1.1e6)

    samples = map(json.loads, host.sh("stackring report out --format jsonl").stdout.splitlines())
    states = Counter(sample["labels"]["state"] for sample in samples)
    assert states["running"] == sum(not is_wait(sample) for sample in stream.samples) > 0
    assert states["preempted"] == sum(sample.is_preempted for sample in stream.samples)
    assert states["blocked"] and len(states) <= 3

    host.sh("stackring report out --format pprof | gunzip >pprof")
    profile = list(fields(host.fetch("pprof")))
    strings = [value for number, value in profile if number == 6]
    types = [dict(fields(value)) for number, value in profile if number == 1]
    assert (strings[types[-1][1]], strings[types[-1][2]]) == (b"wall", b"nanoseconds")


def test_a_wait_is_shared_among_the_captures_that_it_spans(host):
    host.sh("stackring record -e wall -o out --rotate-time 0.2 -- lives 700 asleep busy >said")
    shares = [by_thread(host.stream(name).samples) for name in captures(host)]
    asleep, _ = threads = lives(host)
    check_lifetimes(sum(shares, Counter()), threads)
    assert max(share[asleep.tid] for share in shares) < 0.8 * asleep.least


def test_a_target_that_is_removed_or_loses_the_event_keeps_its_time(host):
    host.sh("""
        lives 60000 asleep busy & one=$!
        lives 60000 asleep busy & two=$!
        until [ $(ls /proc/{$one,$two}/task | grep -c '^[0-9]') = 6 ]; do :; done
        printf '%s\\n' "pid $one 1" "pid $two 2" "on Wall 3 0 0" "on Wall 499 0 2" "run 300" \\
            "remove 1" "run 200" "off Wall" "run 20" | driver out
    """)
    stream = host.stream()
    one, two = (by_thread(s for s in stream.samples if s.tag == tag).values() for tag in (1, 2))
    for totals, least in (one, 0.3 * SECOND), (two, 0.5 * SECOND):
        assert len(totals) == 3 and min(totals) > 0.97 * max(*totals, least)
    assert min(two) > max(one) + 0.1 * SECOND
    ticks = Counter(sample.tag for sample in stream.samples if not is_wait(sample))
    assert ticks[1] < 12 < ticks[2]


def test_time_that_a_hypervisor_steals_stays_with_the_code_that_lost_it(guest):
    is_done = threading.Event()

    def steal():
        while not is_done.wait(0.3):
            guest.qemu.send_signal(signal.SIGSTOP)
            is_done.wait(0.2)
            guest.qemu.send_signal(signal.SIGCONT)

    thief = threading.Thread(target=steal)
    thief.start()
    try:
        guest.sh("stackring record -e wall -o out -F 149 -- lives 4000 busy asleep brief >said")
    finally:
        is_done.set()
        thief.join()
    samples, threads = guest.stream().samples, lives(guest)
    check_lifetimes(by_thread(samples), threads)
    (busy,) = (life for life in threads if life.kind == "busy")
    own = [sample for sample in samples if sample.tid == busy.tid]
    assert max(sample.weight for sample in own if not is_wait(sample)) > 0.15 * SECOND
    assert weights(own, "take_turn", "live")["live"] > 0.9 * busy.least
