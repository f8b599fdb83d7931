"""Every sample of a target is delivered or counted as lost, whatever it or the sampler does."""

import json
import random

import pytest
from oracle import kernel_version, stolen_seconds


def storm(machine, options, steps, rate):
    """Records, and checks that delivered + lost is the CPU time times the rate, within 3%.

    When one CPU wakes a task on another, the kernel counts the time until it runs as that task's.
    A tick then finds some other task. So storms keep to their CPUs, and the figure is exact.
    """
    before = stolen_seconds()
    result = machine.sh(f"stackring record -o out -F {rate} {options} -- storm {steps}")
    stolen = stolen_seconds() - before
    stream, ticks = machine.stream(), rate * float(result.stdout)
    # The program's own figure leaves out what a hypervisor has withheld, and the clock may not.
    assert 0.97 * ticks < stream.taken < 1.03 * ticks + rate * stolen, (options, steps)
    return stream


def in_work(stream):
    return [sample for sample in stream.samples if "work" in sample.names]


@pytest.mark.parametrize(
    "options, steps",
    [
        ("", "stop=0 brief=18000 worker=1500 cont=0"),
        ("--max-processes 64", "brief=4000 worker=1500"),
    ],
)
def test_processes_that_have_exited_take_no_room(host, options, steps):
    stream = storm(host, f"{options} --burst-size 64M", f"pin=0 {steps}", 1999)
    assert len(in_work(stream)) > 0.97 * 1.5 * 1999
    assert not any("max_processes" in warning for warning in stream.warnings)


@pytest.mark.parametrize("kind", ["worker", "orphan"])
def test_a_process_past_the_limit_is_sampled_all_the_same(host, kind):
    stream = storm(host, "--max-processes 16", f"pin=0 crowd=40 {kind}=1000 go=0 spin=1000", 999)
    assert len(in_work(stream)) > 0.97 * 2 * 999 and stream.lost_but("skipped") == 0
    assert sum("max_processes" in warning for warning in stream.warnings) == 1


@pytest.mark.short("5.10")
def test_a_guest_follows_a_process_past_the_limit_too(guest):
    stream = guest.record("--max-processes 16 -- storm crowd=20 orphan=1000 go=0")
    assert len(in_work(stream)) > 0.7 * guest.frequency and stream.lost_but("skipped") == 0


UNTIL_DONE = 'until [ -s done ]; do echo "run 50"; sleep 0.05; done'


def two_trees(host, work, orders=UNTIL_DONE):
    """The tree with the tag 2 does the work, and overfills the map."""
    host.sh(f"""mkfifo go; sleep 60 & first=$!
        sh -c 'read x <go; {work}' &
        {{ printf '%s\\n' "tree $first 1" "tree $! 2" "rate 999" "sh echo >go"; {orders}; }} |
            driver out max_processes=16""")
    stream = host.stream()
    assert any("max_processes" in warning for warning in stream.warnings)
    return stream


@pytest.mark.parametrize("kind", ["worker", "orphan"])
def test_a_process_past_the_limit_stays_in_its_own_tree(host, kind):
    stream = two_trees(host, f"storm crowd=40 {kind}=500 go=0 spin=500 >done")
    assert {sample.tag for sample in in_work(stream)} == {2} and stream.lost_but("skipped") == 0
    assert len(in_work(stream)) > 950


def test_a_process_that_is_reaped_while_it_still_runs_stays_in_its_tree(host):
    stream = two_trees(host, "storm crowd=2000 >done", f"echo rate 9999; {UNTIL_DONE}")
    assert stream.samples and stream.lost_as["unfollowed"] == 0


def test_a_process_whose_tree_cannot_be_told_is_counted(host):
    """Later processes take the place of the orphan's note, and it has no ancestor in the tree."""
    stream = two_trees(
        host,
        """for i in $(seq 20); do sleep 60 & done
        mkfifo wake; ( (read x <wake; deep 1 0.5; echo >done) & )
        storm brief=9000; echo >wake; sleep 60""",
    )
    assert not any(sample.comm == "deep" for sample in stream.samples)
    assert stream.lost_as["unfollowed"] == pytest.approx(500, rel=0.1)


def test_a_removed_tree_leaves_no_process_behind(host):
    orders = "echo await 200; echo remove 2; echo run 700"
    stream = two_trees(host, "storm crowd=40 orphan=3000 go=0 spin=3000", orders)
    times = [sample.time for sample in stream.samples]
    assert max(times) < stream.watermarks[-1] - 0.5e9 and stream.lost_but("skipped") == 0


def test_ticks_inside_calls_on_a_map_are_counted(host):
    stream = storm(host, "", "maps=2000", 999)
    assert stream.lost == stream.lost_as["skipped"] > 100


@pytest.mark.short("6.12-rt")
def test_only_a_target_s_skipped_ticks_are_counted(machine):
    assert machine.record("-- storm maps=1000").lost_as["skipped"] > machine.frequency / 50
    machine.sh(f"""storm maps=60000 & sleep 0.2
        stackring record -o out -F {machine.frequency} -- sleep 1""")
    assert machine.stream().is_lossless


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 6))]
)
def test_samples_add_up_to_cpu_time_under_storms_stalls_and_small_limits(host, seed):
    draw = random.Random(seed)
    limits = [
        f"--max-processes {draw.choice([16, 64])}",
        f"--ring-size {draw.choice(['4K', '64K'])}",
        f"--snapshot-size {draw.choice(['4K', '16K'])}",
        "--max-memory 96M",
        "--max-files 1",
    ]
    makers = [
        lambda: f"brief={draw.randrange(500, 2500)}",
        lambda: f"crowd={draw.randrange(10, 90)}",
        lambda: f"{draw.choice(['worker', 'orphan'])}={draw.randrange(100, 600)}",
        lambda: f"{draw.choice(['spin', 'maps'])}={draw.randrange(50, 400)}",
        lambda: draw.choice(["go=0", "leave=0"]),
        lambda: draw.choice(["stop=0", "stop=0", "cont=0"]),
    ]
    steps = [make() for make in draw.sample(makers * 3, 3 * len(makers))]
    storm(host, " ".join(draw.sample(limits, 3)), " ".join(["split=0", *steps, "cont=0"]), 2999)


def test_hits_on_top_of_a_sample_are_counted_and_explained(host):
    event = "-e tracepoint:kmem:kmem_cache_free --ring-size 64M"
    result = host.sh(f"stackring record -o out {event} -- sockets 10000")
    stats = json.loads(host.sh("stackring report out --format stats").stdout)
    misses = int(result.stdout)
    assert misses > 0 or kernel_version(host) < (6, 1), "such kernels run the program after all"
    # More can be missed between the program's look and the end.
    assert misses <= stats["losses"]["nested"] == stats["lost"] <= 1.5 * misses + 500
    assert not misses or "non-targets" in result.stderr and "non-targets" in stats["warnings"][0]


def attach_to_leaderless(machine, event, mode, pause_ms, waiting="wait $target"):
    return machine.sh(f"""rm -f go said out; mkfifo go
        $PROGRAMS/leaderless {mode} {pause_ms} <go >said & target=$!; exec 3>go
        until [ -s said ]; do sleep 0.05; done
        stackring record -o out -e {event} -p $target &
        until [ -s out ]; do sleep 0.05; kill -0 $!; done; echo >&3; {waiting}; wait $!""")


PROBES = {"uprobe": "uprobe:$PROGRAMS/leaderless:probed", "alloc": "alloc"}
MARKS = {
    ("alloc", "after"): [pytest.mark.long],
    ("alloc", "fresh"): [pytest.mark.long],
    ("alloc", "relay"): [pytest.mark.long],
    ("uprobe", "before"): [pytest.mark.short("6.12")],
    ("uprobe", "after"): [pytest.mark.short("5.10")],
}


@pytest.mark.parametrize(
    "event, mode",
    [
        pytest.param(event, mode, marks=MARKS.get((event, mode), []))
        for event in PROBES
        for mode in ("before", "after", "fresh", "relay", "exec")
    ],
)
def test_probes_outlive_the_main_thread(machine, event, mode):
    """Before 6.12, and across exec, the probes have to be moved. A warning then says so."""
    has_gap = mode == "exec" or (mode != "before" and kernel_version(machine) < (6, 12))
    attach_to_leaderless(machine, PROBES[event], mode, 500 * machine.slowness * has_gap)
    stream = machine.stream()
    calls = [sample for sample in stream.samples if "probed" in sample.names]
    assert len(calls) == 1000 and all(sample.end == "complete" for sample in calls)
    is_warned = any("for a moment" in warning for warning in stream.warnings)
    assert is_warned == has_gap
    assert (
        "probed" not in machine.sh("stackring report out --in-use -e alloc --format folded").stdout
    )


def test_the_last_calls_of_a_process_are_whole_if_it_has_gone_before_the_sampler_runs(host):
    """The sampler sees the main thread exit, and then nothing until the process has been reaped."""
    waiting = "sleep 0.5; kill -STOP $!; wait $target; sleep 1; kill -CONT $!"
    attach_to_leaderless(host, PROBES["uprobe"], "after", 1000, waiting)
    assert [sample.end for sample in host.stream().samples] == ["complete"] * 1000


def test_calls_that_may_have_been_missed_are_warned_of(machine):
    """The process is over before the probe can be moved."""
    attach_to_leaderless(machine, PROBES["uprobe"], "fresh", 0)
    stream = machine.stream()
    assert len(stream.samples) == 1000 or "for a moment" in stream.warnings[0]


def test_an_ordinary_exit_of_many_threads_is_no_gap(machine):
    attach_to_leaderless(machine, PROBES["uprobe"], "crowded", 0)
    assert len(machine.stream().samples) == 1000 and not machine.stream().warnings


@pytest.mark.short("6.12")
def test_a_forked_child_is_rid_of_its_parent_s_probes(machine):
    attach_to_leaderless(machine, PROBES["uprobe"], "fork", 5000)
    assert machine.fetch("said").split() == [b"ready", b"clean"]
    assert len(machine.stream().samples) == 1000
