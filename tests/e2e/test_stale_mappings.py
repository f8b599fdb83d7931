"""Code that replaces other code at the same address never gets the other's rule or name."""

import sys

import pytest
from machines import STOP
from oracle import below_main


def while_paused(machine, pause, first, command):
    """Warms the sampler up with `first`, and has it stopped, or not, from partway through."""
    return machine.record(
        f"-- sh -c '{first}; (sleep 0.2; {pause}) & {command}; wait; kill -CONT $PPID'"
    )


def assert_true_so_far(sample, expected):
    """A stopped sampler's private ring runs out of room for stacks."""
    if sample.end == "snapshot_limit":
        assert sample.names[: len(expected)] == expected[: len(sample.user)]
    else:
        assert below_main(sample) == expected


def twins_of(sample):
    return {
        frame.module.removesuffix(".so")[-1]
        for frame in sample.user
        if "twin" in (frame.module or "")
    }


@pytest.mark.parametrize(
    "pause",
    [":", pytest.param(STOP, marks=pytest.mark.short("5.10", "6.1"))],
    ids=["running", "stopped"],
)
def test_two_libraries_at_one_address(machine, pause):
    libraries = "$PROGRAMS/libtwin-a.so $PROGRAMS/libtwin-b.so"
    count = 200 if machine.is_guest else 1000
    stream = while_paused(
        machine,
        pause,
        # A guest takes several rounds to build its first tables.
        f"swap {2 * machine.slowness} {machine.turns * 100} {libraries}",
        f"swap {count} {machine.turns} {libraries}",
    )
    for twin in "ab":
        samples = stream.where(f"inner_{twin}")
        assert len(samples) > 20 and any(not sample.late for sample in samples)
        for sample in samples:
            assert_true_so_far(sample, [f"inner_{twin}", "enter", f"via_{twin}", "main"])
    for sample in stream.samples:
        callers = {name[-1] for name in sample.names if name in ("via_a", "via_b")}
        assert not callers or twins_of(sample) <= callers, sample


@pytest.mark.parametrize("pause", [":", STOP], ids=["running", "stopped"])
def test_two_programs_at_one_address(machine, pause):
    twins = "$PROGRAMS/twin_b $PROGRAMS/twin_a"
    count = 50 if machine.is_guest else 1000
    stream = while_paused(
        machine,
        pause,
        f"twin_a 2 {machine.turns * 100} {twins}",
        f"linux64 -R twin_a {count} {machine.turns} {twins}",
    )
    for twin in "ab":
        assert len(stream.where(f"inner_{twin}")) > 10
        for sample in stream.where(f"inner_{twin}"):
            assert_true_so_far(sample, [f"inner_{twin}", "enter", "main"])
    # The kernel reads the thread's name with the sample, so it tells which program ran.
    for sample in stream.samples:
        if sample.comm.startswith("twin_") and all(frame.module for frame in sample.user):
            assert twins_of(sample) <= {sample.comm[-1]}, sample


def test_a_library_is_told_from_its_twin_under_full_preemption(guest):
    """The target keeps preempting rivals inside the hook for new code, which 7.0 then skips."""
    libraries = "$PROGRAMS/libtwin-a.so $PROGRAMS/libtwin-b.so"
    rival = f"taskset 2 swap 10000000 0 {libraries}"
    target = f"taskset 2 swap 120 {guest.turns * 10} {libraries} 40000"
    guest.sh(f"""
        modes=/sys/kernel/debug/sched/preempt
        before=$(grep -o '([a-z]*)' $modes | tr -d '()')
        [ -z "$before" ] || echo full >$modes
        (until [ -e go ]; do sleep 0.1; done; for i in $(seq 20); do {rival} & done) &
        stackring record -o out -F {guest.frequency} -- sh -c ': >go; {target}; killall swap'
        [ -z "$before" ] || echo $before >$modes
    """)
    stream = guest.stream()
    for twin in "ab":
        assert len(stream.where(f"inner_{twin}")) > 100
        for sample in stream.where(f"inner_{twin}"):
            assert_true_so_far(sample, [f"inner_{twin}", "enter", f"via_{twin}", "main"])
    in_twins = [sample for sample in stream.samples if sample.user and twins_of(sample)]
    assert {sample.end for sample in in_twins} == {"complete"}


def test_lost_records_give_a_reason_and_then_pass(host):
    libraries = "$PROGRAMS/libtwin-a.so $PROGRAMS/libtwin-b.so"
    stream = host.record(
        f"-- sh -c '{STOP}; swap 15000 50000 {libraries}; kill -CONT $PPID; deep 3 0.3'"
    )
    assert any("mappings" in warning for warning in stream.warnings)
    assert any(sample.end == "mappings_lost" for sample in stream.samples)
    for sample in stream.samples:
        for twin in "ab":
            if f"inner_{twin}" in sample.names and sample.end == "complete":
                assert f"via_{twin}" in sample.names
    assert all(sample.end == "complete" for sample in stream.where("leaf")[-200:])


def test_a_child_of_vfork_has_no_frames_of_its_woken_parent(host):
    """dash uses vfork, and goes on with the stack before the child has left it."""
    stream = host.record("-F 19999 -- dash -c 'for i in $(seq 600); do /bin/true; done'")
    leaving = [sample for sample in stream.samples if sample.names[:1] == ["execve"]]
    assert len(leaving) > 100
    assert len({sample.user[1].address for sample in leaving if sample.end == "complete"}) == 1


def test_a_sample_on_the_way_out_of_exec_is_whole(host):
    """The sampler may publish an image before exec has mapped the loader, where it resumes."""
    (host.folder / "again").write_text("[ $1 = 0 ] || exec sh again $(($1 - 1))\n")
    samples = host.record("-F 19999 -- sh again 1500").samples
    assert len(samples) > 2000
    assert not [s for s in samples if s.end == "unmapped" and len(s.user) == 1]


def test_a_failed_read_of_a_process_is_not_taken_for_new_code(host):
    """It takes the mmap lock for writing. Deferred walks make such reads, so would cause more."""
    (host.folder / "read.py").write_text("""if True:
        import contextlib, os, subprocess, time
        target = subprocess.Popen(["deep", "5", "0.7"])
        time.sleep(0.1)
        memory = os.open(f"/proc/{target.pid}/mem", os.O_RDONLY)
        while target.poll() is None:
            time.sleep(0.0005)
            with contextlib.suppress(OSError):
                os.pread(memory, 8, 1 << 16)""")
    samples = host.record(f"-- {sys.executable} read.py").where("leaf")
    assert len(samples) > 300 and sum(sample.late for sample in samples[-200:]) < 20
