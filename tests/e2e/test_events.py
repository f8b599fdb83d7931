"""Every event uses the one walker, and its weights are the true ones."""

import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from machines import BUILD, ROOT
from oracle import assert_one_line, said, weights

EVERY = "-e cpu -e offcpu -e lock -e alloc -e uprobe:$PROGRAMS/everything:probed"
SITES = {
    "cpu": "burn",
    "offcpu": "doze",
    "lock": "contend",
    "alloc": "allocate",
    "uprobe": "probed",
}
TRACING = re.compile(r"bpf_|trace_?iter|perf_trace|trace_call|kprobe|ftrace")


def check_one_path(stream, hits):
    for event, site in SITES.items():
        samples = [s for s in stream.samples if s.event.split(":")[0] == event and site in s.names]
        assert samples, event
        for sample in samples:
            callers = sample.names[sample.names.index(site) + 1 :]
            assert sample.end == "complete" and callers[:2] == ["inner", "outer"], sample
            assert callers[2] in ("main", "thread"), sample
    for sample in stream.samples:
        assert not any("shim" in (f.module or "") or f.kind == "jit" for f in sample.frames), sample
    assert all(
        s.names[:2] == ["malloc", "allocate"]
        for s in stream.samples
        if s.event == "alloc" and "allocate" in s.names
    )
    probes = [sample for sample in stream.samples if sample.event.startswith("uprobe")]
    assert hits - stream.lost_but("skipped") <= len(probes) <= hits and not any(
        s.kernel for s in probes
    )


@pytest.mark.short("5.10", "6.1-arm64")
def test_one_call_path_has_the_same_frames_under_every_event(machine):
    stream = machine.record(f"{EVERY} -- everything 40 3")
    check_one_path(stream, 120)
    # Before 6.0, the kernel skips the ticks that fall inside a uprobe's program.
    assert stream.lost_but("skipped") == 0 and (stream.is_lossless or machine.is_guest)
    for sample in stream.samples:
        if sample.event == "offcpu":
            leaf = sample.kernel[0].function
            was_in_hook = sample.is_preempted and re.search("trace|syscall", leaf)
            assert "schedule" in leaf or was_in_hook, sample


def test_all_events_at_once_with_more_threads_than_cores(machine):
    if machine.is_guest:
        machine.sh("cd /sys/kernel/debug; [ ! -e sched/preempt ] || echo full >sched/preempt")
    extra = "-e tracepoint:syscalls:sys_exit_futex -e tracepoint:sched:sched_waking"
    rounds = 10 if machine.is_guest else 40
    work = f"for i in 1 2 3 4; do everything {rounds} 6 & done; known probe {500 * rounds} & wait"
    stream = machine.record(f"{EVERY} {extra} -e uprobe:$PROGRAMS/known:probed -- sh -c '{work}'")
    busy = [s for s in stream.samples if s.event.endswith("known:probed")]
    assert all(s.names[1] in ("even", "odd") or s.end == "snapshot_limit" for s in busy)
    assert 500 * rounds - stream.lost <= len(busy) <= 500 * rounds
    stream.samples = [
        s for s in stream.samples if s.comm == "everything" and s.end != "snapshot_limit"
    ]
    assert len(stream.samples) > 24 * rounds
    for sample in stream.samples:
        assert "inner" not in sample.names or sample.end == "complete", sample
        assert (
            "inner" not in sample.names or sample.names[sample.names.index("inner") + 1] == "outer"
        )


def test_sleeps_weigh_what_they_last(host):
    stream = host.record("-e offcpu -- known sleep 12000 >said")
    timed, found = said(host), weights(stream.samples, "long_sleep", "short_sleep", "many_naps")
    for name in "long_sleep", "short_sleep":
        assert found[name] == pytest.approx(timed[name], rel=0.05)
    naps = [sample for sample in stream.samples if "many_naps" in sample.names]
    assert len(naps) < 9000, "they are thinned out"
    # The program's own figure also has the time that it ran.
    assert 0.6 * timed["many_naps"] < found["many_naps"] < 1.1 * timed["many_naps"]
    assert not any(s.is_preempted for s in stream.samples if s.weight > 50_000_000)


def test_preemption_is_told_from_blocking_and_a_last_sleep_counts(host):
    work = "taskset -c 0 deep 3 0.3 & taskset -c 0 deep 3 0.3 & exec sleep 100"
    stream = host.record(f"-e offcpu --duration 1 -- sh -c '{work}'")
    spinning = stream.where("leaf")
    assert all(sample.is_preempted for sample in spinning)
    assert sum(sample.weight for sample in spinning) > 200_000_000
    last = max((s for s in stream.samples if s.comm == "sleep"), key=lambda sample: sample.time)
    assert not last.is_preempted and last.weight == pytest.approx(
        stream.watermarks[-1] - last.time, rel=0.2
    )
    states = {line["labels"]["state"] for line in jsonl(host)}
    assert states == {"blocked", "preempted"}
    assert ";[preempted] " in host.sh("stackring report out --format folded").stdout


def jsonl(machine, options=""):
    lines = machine.sh(f"stackring report out --format jsonl {options}").stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_lock_waits_weigh_what_the_program_timed(host):
    stream = host.record("-e lock -- known lock >said")
    timed, found = said(host), weights(stream.samples, "waiter", "idler", "holder")
    assert found["waiter"] == pytest.approx(timed["waiter"], rel=0.1)
    assert found["idler"] == 0 and sum(s.weight for s in stream.samples) < 1.1 * timed["waiter"]
    assert Counter(line["labels"]["lock"] for line in jsonl(host))[hex(timed["lock"])] >= 19


def test_a_condition_variable_is_no_lock_whatever_its_count(host, need):
    need("g++")
    (host.folder / "pool.cc").write_text("""#include <condition_variable>
        #include <thread>
        #include <unistd.h>
        std::mutex m; std::condition_variable c;
        void idle() { std::unique_lock held(m); for (;;) c.wait(held); }
        int main() {
            for (int i = 0; i < 24; i++) {
                if (i % 12 == 0) std::thread(idle).detach();
                usleep(30000); c.notify_one();
            }
            _exit(0);
        }""")
    host.sh("g++ -std=c++17 pool.cc -o pool")
    stream = host.record("-e lock -e offcpu -- ./pool")
    waits = Counter(s.event for s in stream.samples if s.weight > 2e7 and "_Z4idlev" in s.names)
    assert waits["offcpu"] > 20 and not waits["lock"]


ALLOCATIONS = {"tiny": "malloc", "medium": "calloc", "huge": "posix_memalign"}


def check_allocations(machine, stream, amount, processes=1):
    found = weights(stream.samples, *ALLOCATIONS, "grown", "leak")
    for site, allocator in ALLOCATIONS.items():
        assert found[site] == pytest.approx(processes * amount, rel=0.1), site
        leaves = {
            tuple(s.names[:2]) for s in stream.samples if s.event == "alloc" and site in s.names
        }
        assert {(leaf.removeprefix("__libc_"), caller) for leaf, caller in leaves} == {
            (allocator, site)
        }
    assert found["grown"] == pytest.approx(processes * amount, rel=0.1)
    top, *rest = machine.sh("stackring report out --in-use --format folded").stdout.splitlines()
    assert ";leak;" in top and not re.search("tiny|medium|huge|grown", "".join(rest)), rest
    in_use = sum(int(line.split()[-1]) for line in [top, *rest] if ";leak;" in line)
    assert in_use == found["leak"] == pytest.approx(processes * amount / 10, rel=0.2)


JEMALLOC = "LD_PRELOAD=libjemalloc.so.2"


@pytest.mark.parametrize("environment", ["", JEMALLOC])
def test_the_shim_weighs_allocations_across_threads_fork_and_exec(host, environment):
    result = host.sh(f"{environment} stackring record -o out -e alloc -- known family {200 << 20}")
    assert "LD_PRELOAD" not in result.stderr
    stream = host.stream()
    assert all(sample.end == "complete" for sample in stream.samples) and stream.lost == 0
    assert any("jemalloc" in s.user[0].module for s in stream.samples) == bool(environment)
    check_allocations(host, stream, 200 << 20, processes=3)


@pytest.mark.parametrize("way", ["", JEMALLOC, "static"])
def test_operator_new_is_the_leaf_once(host, way):
    host.sh(
        f"g++ -O2 {'-static-libstdc++' * (way == 'static')} {ROOT}/tests/programs/news.cc -o news"
    )
    environment = way.replace("static", "")
    host.sh(f"{environment} stackring record -o out -e alloc --alloc-period 256K -- ./news")
    samples = host.stream().samples
    for site, weight in weights(samples, "single", "array", "quiet").items():
        assert weight == pytest.approx(64e6, rel=0.1)
        assert {(s.names[0][:3], s.names[1]) for s in samples if site in s.names} == {("_Zn", site)}
    assert not re.search("single|array|quiet", host.sh("stackring report out --in-use").stdout)


def test_a_running_process_s_allocator_is_probed(host):
    """The clock's samples inside malloc are whole too, although a uretprobe hides its caller."""
    amount = 32 << 20  # for over 1,000 ticks, as the share below is a measured one
    host.sh(f"""mkfifo go; known alloc {amount} wait <go & target=$!; exec 3>go; sleep 0.2
        stackring record -o out -e alloc -e cpu --alloc-period 4K -p $target &
        until [ -s out ]; do sleep 0.05; done; echo >&3; wait""")
    stream = host.stream()
    clock = [s for s in stream.samples if s.event == "cpu" and s.has_user_context]
    whole = [s for s in clock if s.end == "complete" and "_start" in s.names]
    assert len(whole) > 0.97 * len(clock) > 100, [s for s in clock if s not in whole][:5]
    assert all("main" in s.names for s in whole if "tiny" in s.names)
    assert {s.end for s in clock if s.names[:1] == ["malloc"]} == {"complete"}
    stream.samples = [sample for sample in stream.samples if sample.event == "alloc"]
    check_allocations(host, stream, amount)


@pytest.mark.parametrize(
    "event", ["uprobe:$PROGRAMS/known:probed", "tracepoint:syscalls:sys_enter_pwrite64"]
)
@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_probe_hit_10000_times_gives_10000_samples(host, event, is_stopped):
    work = "known probe 10000"
    if is_stopped:
        work = f"sh -c 'kill -STOP $PPID; {work}; kill -CONT $PPID'"
    stream = host.record(f"-e {event} -- {work}")
    assert stream.lost == 0 and {sample.weight for sample in stream.samples} == {1}
    assert Counter((s.end, s.names[1]) for s in stream.samples) == {
        ("complete", "even"): 5000,
        ("complete", "odd"): 5000,
    }
    assert not any(TRACING.search(f.function or "") for s in stream.samples for f in s.kernel)


@pytest.mark.short("6.12", "6.1-arm64")
def test_probes_in_the_kernel_start_at_their_site(guest):
    kprobe = f"kprobe:__{guest.arch.replace('amd', 'x')}_sys_pwrite64"
    stream = guest.record(f"-e {kprobe} -e tracepoint:syscalls:sys_exit_pwrite64 -- known probe 50")
    kprobes = [sample for sample in stream.samples if sample.event == kprobe]
    assert len(stream.samples) == 100 and all(
        s.kernel[0].function.endswith("sys_pwrite64") for s in kprobes
    )
    assert Counter(sample.names[1] for sample in kprobes) == {"even": 25, "odd": 25}
    for sample in stream.samples:
        assert sample.kernel and not TRACING.search(sample.kernel[0].function), sample


def test_reports_keep_events_apart(host):
    stream = host.record(f"{EVERY} -- everything 20 3")
    totals = Counter()
    for sample in stream.samples:
        totals[sample.event] += 1 if sample.event == "cpu" else sample.weight
    folded = Counter()
    for line in host.sh("stackring report out --format folded").stdout.splitlines():
        folded[line.split(";")[0][1:-1]] += int(line.split()[-1])
    assert folded == totals and len(totals) == 5
    top = host.sh("stackring report out").stdout
    assert f"\nalloc: {totals['alloc']} bytes\n" in top and re.search(
        r"\nlock: [\d.]+ seconds", top
    )
    assert sum(line["weight"] for line in jsonl(host, "-e offcpu")) == totals["offcpu"]


def test_go_s_labels_are_those_of_the_goroutine(host, need):
    need("go")
    host.sh(
        f"go build -C {ROOT}/tests/programs/labelled -buildvcs=false -ldflags=-s -o $PWD/labelled"
    )
    host.record("-- ./labelled")
    wanted = {
        "checkout": {"route": "/checkout", "tenant": 'a"b'},
        "search": {"route": "/search"},
        "plain": {},
    }
    seen = Counter()
    for line in jsonl(host):
        for name in wanted.keys() & {
            (f["function"] or "").removeprefix("main.") for f in line["frames"]
        }:
            assert line["labels"] == wanted[name], line
            seen[name, line["late"]] += 1
    assert seen["checkout", False] > 2 and seen["search", True] > 20, seen


def test_the_example_traces_slow_writes(host):
    writer = "import os\nwhile True: os.write(1, bytes(1 << 16))"
    with subprocess.Popen(["/usr/bin/python3", "-c", writer], stdout=subprocess.PIPE) as target:
        drain = "import os, time\nwhile os.read(0, 1 << 16): time.sleep(0.03)"
        with subprocess.Popen(["/usr/bin/python3", "-c", drain], stdin=target.stdout):
            try:
                lines = host.sh(
                    f"{BUILD}/examples/slow_writes {target.pid} 10 3"
                ).stdout.splitlines()
            finally:
                target.kill()
    assert len(lines) == 3
    assert all(
        re.fullmatch(r"\d\d+\.\d ms on descriptor 1: \w*write .* _start", line) for line in lines
    )


@pytest.mark.parametrize(
    ("event", "word"),
    [
        ("offcpu:x", "there is no event"),
        ("uprobe:/bin/true", "uprobe:PATH:SYMBOL"),
        ("uprobe:/no/file:f", "No such file"),
        ("uprobe:$PROGRAMS/known:absent", "nm"),
        ("tracepoint:sched", "GROUP:NAME"),
        ("tracepoint:sched:absent", "absent"),
        ("tracepoint:block:sched_switch", "write tracepoint:sched:sched_switch"),
        ("tracepoint:sched:sys_enter_write", "write tracepoint:syscalls:sys_enter_write"),
        ("tracepoint:syscalls:sys_enter_absent", "system call"),
        ("alloc:/bin/true", "shim"),
    ],
)
def test_a_wrong_event_is_refused_before_the_command_runs(host, event, word):
    assert_one_line(host.sh(f"stackring record -e {event} -- echo ran", check=False), word)


def test_the_shim_leaves_the_loader_and_plug_ins_as_they_were(host):
    """The first realloc is dlerror's own, and only the plug-in has a C++ library."""
    host.sh(f"g++ -O2 -shared -fPIC {ROOT}/tests/programs/news.cc -o news.so")
    (host.folder / "host.c").write_text("""
        #include <dlfcn.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(void)
        {
            char name[300] = "";
            sprintf(name, "/%0250d", 0);
            printf("%s\\n%s\\n", dlopen(name, RTLD_NOW) ? "" : dlerror(), getenv("LD_PRELOAD"));
            return ((int (*)(int))dlsym(dlopen("./news.so", RTLD_NOW), "main"))(0);
        }
    """)
    error, shim = host.sh(
        "cc host.c; stackring record -o out -e alloc --alloc-period 64K -- ./a.out"
    ).stdout.splitlines()
    assert "No such file" in error
    assert weights(host.stream().samples, "array")["array"] == pytest.approx(64e6, rel=0.1)
    assert not Path(shim).parent.stat().st_mode & 0o022
