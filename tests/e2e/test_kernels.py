"""What differs between kernels and their settings. Whatever changes a setting runs in a guest."""

import re

import pytest
from machines import RUNTIMES
from oracle import assert_diagnosed, assert_one_line, below_main, deep_stack

CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE, CAP_SYS_RESOURCE = 2, 19, 24
CAP_SYSLOG, CAP_PERFMON, CAP_BPF = 34, 38, 39
VERIFIER_LIMIT = 1_000_000
WALKERS = [f"sr_walk_{name}" for name in ("native", *RUNTIMES)]
LEAST = f"{CAP_BPF},{CAP_PERFMON}"


@pytest.fixture
def setting(guest):
    """Changes a sysctl until the test ends."""
    saved = {}

    def change(name, value):
        saved.setdefault(name, guest.sh(f"sysctl -n {name}").stdout.strip())
        guest.sh(f"sysctl -w {name}={value}")

    yield change
    for name, value in saved.items():
        guest.sh(f"sysctl -w {name}={value}")


@pytest.mark.short
def test_the_verifier_has_room_to_spare(machine, capsys):
    report = machine.sh("stackring doctor").stdout
    costs = re.findall(r"(sr_\w+) loads: the verifier processed (\d+)", report)
    with capsys.disabled():
        print(f"\n{machine.sh('uname -rm').stdout}", *(f"{n} {c}" for n, c in costs), sep="\t")
    assert {"sr_on_cpu_clock", "sr_on_request", *WALKERS} <= {name for name, *_ in costs}
    assert all(int(cost) <= 0.7 * VERIFIER_LIMIT for _, cost in costs)
    # Some runtimes' walkers are loaded while a process starts, and its first samples wait for that.
    assert all(int(cost) <= 0.2 * VERIFIER_LIMIT for name, cost in costs if name in WALKERS[1:])
    assert "can walk 16384 frames" in report


def test_an_ordinary_user_is_told_what_is_missing(machine):
    folder = "chmod 777 .; cp $(command -v stackring) .; PATH=.:$PATH"
    assert_diagnosed(machine, f"{folder} confine user -", "capabilities", "CAP_BPF", "setcap")


@pytest.mark.parametrize("call", ["bpf", "perf"])
def test_seccomp_is_named(machine, call):
    assert_diagnosed(machine, f"confine {call} -", "system_calls", f"the {call}", "seccomp profile")


def test_a_capture_is_written_without_io_uring(machine):
    machine.sh(f"confine io_uring - stackring record -o out -F {machine.frequency} -- deep 3 0.3")
    assert below_main(machine.stream().where("leaf")[0]) == deep_stack(3)


def test_two_capabilities_are_enough(guest, setting):
    setting("kernel.perf_event_paranoid", 2)
    result = guest.sh(f"""
        ulimit -l unlimited
        confine user {LEAST} stackring record -o out -F 99 -- deep 50 1
        deep 50 60 &
        confine user {LEAST},{CAP_SYSLOG},{CAP_SYS_PTRACE},{CAP_DAC_READ_SEARCH} \\
            stackring record -o other -F 99 -p $! --duration 1.5
    """)
    assert result.stderr.count("add CAP_SYSLOG") == 1
    for name in "out", "other":
        assert all(below_main(s) == deep_stack(50) for s in guest.stream(name).where("leaf"))


def test_debians_strictest_perf_setting(guest, setting):
    setting("kernel.perf_event_paranoid", 3)
    prefix = f"ulimit -l unlimited; confine user {LEAST}"
    if guest.sh(f"{prefix} stackring record -o first -- true", check=False).returncode:
        assert_diagnosed(guest, prefix, "perf_events", "perf_event_paranoid=2")
    else:
        assert guest.stream("first").lost == 0


def test_locked_memory_matters_only_before_5_11(guest, setting):
    setting("kernel.perf_event_paranoid", 2)
    limited = "ulimit -l 8192; confine user"
    if guest.name == "5.10":
        assert_diagnosed(
            guest, f"{limited} {LEAST}", "locked_memory", "RLIMIT_MEMLOCK", "ulimit -l"
        )
    needed = f"{LEAST},{CAP_SYS_RESOURCE}" if guest.name == "5.10" else LEAST
    guest.sh(f"{limited} {needed} stackring record -o out -- true")


def test_hidden_kernel_addresses_give_one_warning_and_no_names(guest, setting):
    setting("kernel.kptr_restrict", 2)
    stream = guest.record("-- reads 1")
    assert len(stream.warnings) == 1 and "kptr_restrict=1" in stream.warnings[0]
    frames = [frame for sample in stream.where("read") for frame in sample.kernel]
    assert any(f.module for f in frames)
    assert all(not f.function and f.address < 1 << 30 for f in frames)
    assert re.search(
        r"limited +kernel_names.*\n.*kptr_restrict=1", guest.sh("stackring doctor").stdout
    )


def test_a_missing_btf_is_named(guest):
    try:
        guest.sh("mount -t tmpfs none /sys/kernel/btf")
        assert_diagnosed(guest, "", "btf", "BTF", "CONFIG_DEBUG_INFO_BTF")
    finally:
        guest.sh("umount /sys/kernel/btf")


def test_a_rate_above_the_kernels_limit_is_refused(guest, setting):
    setting("kernel.perf_event_max_sample_rate", 500)
    result = guest.sh("stackring record -F 501 -- true", check=False)
    assert_one_line(result, "500", "sysctl kernel.perf_event_max_sample_rate=501")


def test_a_throttled_clock_is_warned_of(guest, setting):
    setting("kernel.perf_event_max_sample_rate", 100000)
    lower = "sysctl -q kernel.perf_event_max_sample_rate=1"
    guest.sh(f"stackring record -o out -F 999 -- sh -c '{lower}; deep 1 1'")
    assert "warning: the kernel has paused the clock" in guest.sh("stackring report out").stdout


def test_a_kernel_without_tail_calls_says_how_deep_it_goes(guest, setting):
    setting("net.core.bpf_jit_enable", 0)
    stream = guest.record("-- deep 600 2")
    assert any("only 512 of the 2048 frames" in warning for warning in stream.warnings)
    in_kernel = [sample for sample in stream.where("leaf") if not sample.late]
    assert in_kernel and all(s.end == "tail_call_limit" and len(s.user) == 512 for s in in_kernel)


def test_a_killed_sampler_leaves_nothing_behind(guest):
    loaded = "grep -c '_sr_.*\\[bpf\\]' /proc/kallsyms"
    guest.sh(f"""
        stackring record -o out -F 99 -- sh -c 'echo $$ > pid; exec deep 1 200' &
        until stackring report out | grep -q leaf; do sleep 0.1; done
        {loaded}; kill -KILL $!
        while {loaded}; do sleep 0.1; done
        grep -q running /proc/$(cat pid)/status
    """)


def test_lockdown_is_named(guest):
    try:
        guest.sh("""
            mount -t securityfs none /sys/kernel/security
            echo confidentiality > /sys/kernel/security/lockdown
            umount /sys/kernel/security
        """)
        assert_diagnosed(guest, "", "lockdown", "lockdown=integrity")
    finally:
        guest.stop()
