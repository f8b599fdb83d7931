"""Sampling harms neither the machine nor the target. What could crash a kernel runs in a guest."""

import platform
import re
from itertools import groupby

import pytest
from machines import STOP
from oracle import assert_diagnosed, assert_one_line, below_main, deep_stack

ON_X86 = platform.machine() == "x86_64"
BUSY = "for i in 1 2 3; do (while :; do deep 5 0.05; sleep 0.01; done) & done"


@pytest.mark.short("5.10-rt")
def test_a_real_time_kernel_whose_ring_lock_sleeps_is_refused(refused_guest):
    assert "PREEMPT_RT" in refused_guest.sh("uname -v").stdout
    assert_diagnosed(refused_guest, "", "kernel", "PREEMPT_RT", "lock can sleep", "upgrade to")
    events = "-e cpu -e offcpu -e tracepoint:sched:sched_waking"
    for command in f"record -a {events}", "serve --socket s -a":
        result = refused_guest.sh(f"{BUSY}; stackring {command} --duration 5", check=False)
        assert_one_line(result, "PREEMPT_RT")


def test_the_whole_machine_bears_the_clock_the_scheduler_and_a_tracepoint(guest):
    events = "-e cpu -e offcpu -e tracepoint:sched:sched_waking"
    guest.sh(f"{BUSY}; stackring record -o out -a -F 99 {events} --duration 3")
    stream = guest.stream()
    assert len({sample.event for sample in stream.samples}) == 3
    whole = [sample for sample in stream.where("leaf") if sample.end == "complete"]
    assert whole and all(below_main(sample) == deep_stack(5) for sample in whole)


@pytest.mark.short("6.1", "6.12-rt")
def test_a_probe_inside_the_ring_s_lock_is_counted_and_does_not_deadlock(guest):
    """Each sample of the tracepoint releases the ring's lock through the probed function."""
    function = "_raw_spin_unlock_irqrestore"
    if function not in guest.sh(f"grep -w {function} /proc/kallsyms", check=False).stdout:
        assert guest.arch == "arm64", "only there is it inlined"
        return
    events = f"-e tracepoint:syscalls:sys_enter_pwrite64 -e kprobe:{function}"
    # It has started already, or the kprobe's samples of its start could fill the rings.
    guest.sh(f"""mkfifo go; known probe 50 wait <go & target=$!; exec 3>go
        until grep -q '(known) S' /proc/$target/stat; do sleep 0.05; done
        stackring record -o out {events} -p $target &
        until [ -s out ]; do sleep 0.05; done; echo >&3; wait""")
    stream = guest.stream()
    calls = [sample for sample in stream.samples if sample.event.startswith("tracepoint")]
    taken, _, lost, _ = stream.counts[calls[0].event_id]
    assert taken == 50 == len(calls) + lost and lost <= 2, stream.counts
    assert stream.lost_as["nested"] >= 50


@pytest.mark.short("6.1")
def test_a_probe_that_a_wake_up_hits_does_not_feed_itself(guest):
    """
    The kprobe's function delivers a ring's wake-up, which each tick's sample asks for while the
    sampler is stopped: at first through the private ring, and later through the public one.
    """
    events = "-e tracepoint:timer:hrtimer_expire_entry -e kprobe:bpf_ringbuf_notify"
    pauses = "sleep 0.5; kill -CONT $PPID; sleep 2; kill -STOP $PPID; sleep 0.5; kill -CONT $PPID"
    command = f"{STOP}; deep 200 60 & {pauses}; kill $!"
    samples = guest.record(f"{events} --ring-size 256K -- sh -c '{command}'").where("leaf")
    samples.sort(key=lambda sample: sample.time)
    runs = [list(run) for _, run in groupby(samples, key=lambda sample: sample.event)]
    echoes = [run for run in runs if run[0].event.startswith("kprobe")]
    # With PREEMPT_RT, a kernel thread delivers them.
    assert guest.name.endswith("rt") or {run[0].late for run in echoes} == {True, False}
    assert all(len(run) < 10 for run in echoes), max(map(len, echoes))


@pytest.mark.short("6.1")
def test_fexit_is_left_alone_where_a_task_may_be_preempted_in_it(guest):
    modes = "/sys/kernel/debug/sched/preempt"
    if guest.name not in ("6.1", "6.12"):
        assert guest.name == "newest" or "fexit notices" not in guest.sh("stackring doctor").stdout
        return
    for mode in "full", "voluntary":
        report = guest.sh(f"echo {mode} >{modes}; stackring doctor").stdout
        assert ("fexit notices" in report) == (mode == "voluntary")


@pytest.mark.short("6.12")
def test_a_target_under_a_seccomp_filter_survives_return_probes(machine):
    """Its filter kills for the system call that x86-64's return probes make from Linux 6.11."""
    machine.sh("""mkfifo go
        confine return_probe - $PROGRAMS/leaderless before 0 <go >said & target=$!; exec 3>go
        until [ -s said ]; do sleep 0.05; done
        stackring record -o out -e alloc -p $target &
        until [ -s out ]; do sleep 0.05; kill -0 $!; done; echo >&3; wait $target; wait $!""")
    assert sum("probed" in sample.names for sample in machine.stream().samples) == 1000


# A function's first instructions, and why a probe on it is refused.
STARTS = {
    "vmovq %xmm0, %rax": "vector instruction",
    "vpor %xmm1, %xmm0, %xmm0; vmovq %xmm0, %rax": "vector instruction",
    "vaddsd %xmm1, %xmm0, %xmm0; vmovq %xmm0, %rax": None,
    "lock orl $0, (%rsp); vmovq %xmm0, %rax": "this kernel cannot probe",
}


@pytest.mark.parametrize("start", STARTS if ON_X86 else [])
def test_a_probe_never_changes_what_a_function_computes(host, start):
    """The kernel takes the first two for jumps, by their opcode, and skips them.

    It leaves the last without a breakpoint, and says nothing if the file is mapped only later.
    """
    (host.folder / "first.c").write_text(f"""
        #include <stdio.h>
        __asm__(".text; .globl first; .type first, @function; first: {start}; ret");
        long first(double, double);
        int main(void) {{ printf("%lx\\n", first(1.5, 0x1p-1070)); }}""")
    truth = host.sh("cc -O2 first.c -o first; ./first").stdout
    result = host.sh("stackring record -o out -e uprobe:./first:first -- ./first", check=False)
    if STARTS[start]:
        assert_one_line(result, STARTS[start], "probe its caller")
    else:
        assert result.stdout == truth and len(host.stream().samples) == 1


JOB = "sh -c 'deep 20 1.5; date +%s.%N >ended; exit {status}'"


@pytest.mark.parametrize("prefix", ["", "confine io_uring -"])
@pytest.mark.parametrize("output, cause", [("small/out", "No space"), ("-", "Broken pipe")])
@pytest.mark.parametrize("status", [pytest.param(0, marks=pytest.mark.long), 7])
def test_a_command_runs_on_when_its_capture_cannot_be_written(host, prefix, output, cause, status):
    (host.folder / "run").write_text(f"""mount -t tmpfs -o size=32k none small
        {{ {prefix} stackring record -o {output} -- {JOB.format(status=status)}
          echo $? >status; }} 2>errors | head -c 20000 >/dev/null""")
    host.sh("mkdir small; unshare -m sh run")
    assert int(host.fetch("status")) == (status or 1)
    assert re.fullmatch(f"stackring: .*{cause}.*\n", host.fetch("errors").decode())
    assert (host.folder / "errors").stat().st_mtime < float(host.fetch("ended")) - 0.5


@pytest.mark.parametrize("ending", ["--duration 1.5", "kill"])
def test_a_command_that_runs_on_can_still_be_ended(host, ending):
    option, kill = (ending, ":") if ending != "kill" else ("", "kill $!")
    result = host.sh(
        f"""stackring record -o /dev/full {option} -- sh -c '
            trap "echo asked; exit 0" TERM; : >ready; while :; do deep 1 0.1; done' 2>errors &
        until [ -s errors ] && [ -e ready ]; do sleep 0.05; done; {kill}; wait $!""",
        check=False,
    )
    assert (result.returncode, result.stdout) == (1, "asked\n")
