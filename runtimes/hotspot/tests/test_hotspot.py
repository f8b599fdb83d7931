"""HotSpot's frames, against what the JVM itself says."""

import json
import re
from collections import Counter

import pytest
from managed import calls, checked_turns, managed, names, one_of, program, put, replay, share
from oracle import X86_ONLY, check_times, of_event, said, weights
from stream import MODULE

from runtimes.hotspot.tests.commands import JDKS, feature, java

NATIVES = "$PROGRAMS/libnatives.so"
TIERS = {"interpreter": "-Xint", "c1": "-XX:TieredStopAtLevel=1", "tiered": ""}
# Where C2 has inlined a loop twice, as in a recursion, it describes some of one copy as the other.
DESCRIBED = "-XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints -XX:MaxRecursiveInlineLevel=0"
ORACLE = "-XX:+UnlockDiagnosticVMOptions -XX:+ShowHiddenFrames -XX:MaxJavaStackTraceDepth=9999"


def from_leaf(stack):
    """The leaf's own line moves, and before JDK 15 a lambda's class has a suffix only in Java."""
    stack = [(re.sub(r"/\w+\.", ".", name or ""), file, line) for name, file, line in stack]
    first = [name for name, _, _ in stack].index("Tour.leaf")
    return (stack[first][:2], *stack[first + 1 :])


def printed(host):
    def call(text):
        name, file, line = text.split(",")
        is_hidden = int(line) >= 1000000  # in JDK 8
        file = None if file in ("null", "<Unknown>") else file
        return name, file, int(line) if int(line) > 0 and not is_hidden else None

    lines = host.fetch("oracle").decode().splitlines()
    return [from_leaf(map(call, line.split())) for line in lines]


@pytest.mark.parametrize(
    "tier, frames", [*((tier, "managed") for tier in TIERS), ("described", "mixed")]
)
@pytest.mark.parametrize("jdk", JDKS)
def test_stacks_are_the_jvms_own(host, jdk, tier, frames):
    flags = TIERS.get(tier, DESCRIBED)
    tour = f"{java(jdk)} {flags} {ORACLE if feature(jdk) == 8 else ''} Tour 0.2 {NATIVES}"
    stream = host.record(f"--frames {frames} -- {tour} >oracle")
    expected = printed(host)
    assert [len(stack) for stack in expected[:2]] == [10, 1500]
    samples = [sample for sample in stream.samples if names(sample)[:1] == ["Tour.leaf"]]
    whole = [sample for sample in samples if sample.end == "complete"]
    assert len(whole) > 0.98 * len(samples)
    # Between safepoints, the innermost calls are a near guess, and say so. Where C2 has inlined a
    # loop twice, all of one copy can be taken for the other.
    seen = Counter(from_leaf(calls(sample)) for sample in whole)
    certain = [sample for sample in whole if not any(f.approximate for f in sample.frames)]
    assert tier == "described" or {from_leaf(calls(s)) for s in certain} <= set(expected)
    assert (len(certain) == len(whole)) == (tier in ("interpreter", "described"))
    assert all(seen[stack] for stack in expected)
    least = {"interpreter": 1, "described": 0.99, "tiered": 0.5}.get(tier, 0.95)
    assert sum(seen[stack] for stack in expected) >= least * len(whole)
    assert any(f.inlined for sample in whole for f in sample.frames) == (tier != "interpreter")
    assert share(whole, lambda sample: sample.late) < 0.5
    for sample in whole:
        if frames == "managed":
            assert sample.frames == managed(sample)
        else:
            assert "JavaMain" in sample.names and sample.user[-1].module.endswith("libc.so.6")
        if frames == "mixed" and "Tour.across" in sample.names:
            assert sample.names[sample.names.index("Tour.across") - 1] == "Java_Tour_across"


def java_in(guest):
    """Debian's, with the classes that this machine has compiled."""
    classes = java(JDKS[0]).split()[-1]
    guest.copy_in(classes)
    return f"/usr/lib/jvm/*/bin/java -Xmx256m -XX:-UsePerfData -XX:+UseSerialGC -cp {classes}"


@pytest.mark.long
@pytest.mark.parametrize("tier", ["interpreter", "described"])
def test_so_they_are_in_a_guest(guest, tier):
    flags = TIERS.get(tier, DESCRIBED)
    stream = guest.record(f"--burst-size 64M -- {java_in(guest)} {flags} Tour 2 {NATIVES} >oracle")
    samples = [sample for sample in stream.samples if names(sample)[:1] == ["Tour.leaf"]]
    seen = Counter(from_leaf(calls(sample)) for sample in samples if sample.end == "complete")
    expected = printed(guest)
    assert all(seen[stack] for stack in expected)
    assert sum(seen[stack] for stack in expected) > 0.95 * len(samples)
    assert share(list(filter(managed, stream.samples)), lambda s: s.end == "complete") > 0.99


@pytest.mark.long
@pytest.mark.parametrize("tier", TIERS)
def test_tiny_methods_keep_their_caller_in_a_guest(guest, tier):
    check_tiny(guest.record(f"-F 499 -- {java_in(guest)} {TIERS[tier]} -XX:-Inline Tiny 8"))


@X86_ONLY
@pytest.mark.parametrize(
    "jdk, tier", [(JDKS[0], "interpreter"), *((jdk, "c1") for jdk in JDKS[1:])]
)
def test_so_they_are_in_a_replay(shell, jdk, tier):
    tour = f"{java(jdk)} {TIERS[tier]} {ORACLE if feature(jdk) == 8 else ''} Tour 0.15 {NATIVES}"
    samples = replay(shell, f"{tour} >oracle", "mixed")
    stacks = [(s, [call[1:] for call in s.frames if call.kind == "java"]) for s in samples]
    stacks = [(s, from_leaf(calls)) for s, calls in stacks if calls and calls[0][0] == "Tour.leaf"]
    expected = printed(shell)
    # Between safepoints, compiled code's innermost calls are a near guess.
    assert share(stacks, lambda stack: stack[1] in expected) >= (
        1 if tier == "interpreter" else 0.9
    )
    assert {calls for _, calls in stacks} >= set(expected)
    assert share(stacks, lambda stack: stack[0].end == "complete") > 0.95


@pytest.mark.parametrize("flags", ["-Xint", "", "-XX:+UseZGC -XX:ZCollectionInterval=0.1"])
@pytest.mark.parametrize("jdk", [jdk for jdk in JDKS if re.search(r"-2\d", jdk)])
def test_a_virtual_thread_has_the_frames_that_it_left_in_the_heap(host, jdk, flags):
    stream = host.record(f"-F 499 --frames managed -- {java(jdk)} {flags} Virtual 1 >oracle")
    (expected,) = printed(host)
    samples = [sample for sample in stream.samples if names(sample)[:1] == ["Tour.leaf"]]
    whole = [sample for sample in samples if sample.end == "complete"]
    assert len(whole) > 0.97 * len(samples) > 50
    for sample in whole:
        assert from_leaf(calls(sample))[: len(expected)] == expected
        assert names(sample)[-1] == "java.util.concurrent.ForkJoinWorkerThread.run"


def kind_of(sample):
    if sample.event == "lock":
        return "monitor" if names(sample)[0] == "Events.leaf" else "lock"
    if sample.event == "alloc":
        return sample.frames[0].function if sample.frames[0].kind == "synthetic" else "malloc"
    return sample.event


@pytest.mark.parametrize("frames, way", [("managed", "command"), ("mixed", "pid")])
@pytest.mark.parametrize("jdk", one_of(JDKS))
def test_one_path_has_the_same_frames_under_every_event(host, jdk, frames, way):
    record = f"stackring record -o out --frames {frames} -e cpu -e lock -e alloc"
    events = f"{java(jdk)} Events 30 {NATIVES}"
    if way == "command":
        host.sh(f"{record} -- {events}")
    else:
        host.sh(f"""mkfifo go; {events} <go >ready & jvm=$!; exec 4>go
            until [ -s ready ]; do sleep 0.02; done; {record} -p $jvm &
            until [ -s out ]; do sleep 0.02; done; sleep 0.1; echo >&4; wait""")
    stream = host.stream()
    samples = [sample for sample in stream.samples if "Events.leaf" in names(sample)]
    weights = Counter()
    for sample in (sample for sample in samples if sample.end == "complete"):
        assert calls(sample)[-2:] == [
            ("Events.middle", "Events.java", 26),
            ("Events.main", "Events.java", 64),
        ]
        assert names(sample)[-3] == "Events.leaf"
        if sample.event != "cpu":
            assert not re.search("AllocTracer|stackring_shim", repr(sample))
        weights[kind_of(sample)] += sample.weight
    assert share(samples, lambda sample: sample.end == "complete") > 0.95
    assert weights["cpu"]
    assert all(0.1e9 < weights[kind] < 0.6e9 for kind in ("monitor", "lock")), weights
    assert 0.8 < weights["malloc"] / (30 << 20) < 1.3
    assert 0.8 < weights["java.lang.String[][]"] / (30 << 21) < 1.3
    assert 0.6 < weights["long[]"] / (30 * 20000 * 176) < 1.5
    waits = [s for s in stream.samples if s.event == "lock" and "Events.leaf" not in names(s)]
    assert sum(sample.weight for sample in waits) < 0.15e9, "idle threads wait for no lock"


@pytest.mark.parametrize("jdk", one_of(JDKS))
def test_locks_of_a_running_jvm_need_no_other_event(host, jdk):
    host.sh(f"""mkfifo go; {java(jdk)} Events 20 {NATIVES} <go >ready & jvm=$!; exec 4>go
        until [ -s ready ]; do sleep 0.02; done; stackring record -o out -e lock -p $jvm &
        until [ -s out ]; do sleep 0.02; done; echo >&4; wait""")
    kinds = Counter(kind_of(s) for s in host.stream().samples if "Events.leaf" in names(s))
    assert kinds["monitor"] >= 5 and kinds["lock"] >= 5


def check_tiny(stream):
    times = [(s.time, s.tid) for s in stream.samples if "Tiny.tiny" in names(s)]
    samples = [
        s
        for s in stream.samples
        if min(times) < (s.time, s.tid) < max(times) and s.tid == times[0][1]
    ]
    assert len(samples) > 300
    assert share(samples, lambda s: s.end == "complete" and names(s)[-1:] == ["Tiny.main"]) > 0.995


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("jdk", one_of(JDKS))
def test_tiny_methods_keep_their_caller(host, jdk, tier):
    check_tiny(host.record(f"-F 2999 -- {java(jdk)} {TIERS[tier]} -XX:-Inline Tiny 1"))


@pytest.mark.parametrize("jdk", one_of(JDKS))
def test_a_compiler_says_what_it_compiles(host, jdk):
    def is_entry(name):
        return re.fullmatch(r"_ZN8Compiler14compile_method\w+", name or "")

    def compilers(options):
        stream = host.record(f"{options} -- {java(jdk)} -Xcomp -XX:TieredStopAtLevel=1 Tiny 0")
        return [s for s in stream.samples if any(map(is_entry, s.names))]

    def entry(sample):
        return next(i for i, n in enumerate(sample.names) if is_entry(n))

    shown = [s for s in compilers("--frames managed") if s.user[entry(s) - 1].kind == "synthetic"]
    hidden = compilers("--no-compiled-method")
    assert len(shown) > 0.5 * len(hidden) > 10
    assert any(re.fullmatch(r"java\.lang\.[\w.$]+", s.names[entry(s) - 1]) for s in shown)
    assert {s.end for s in shown + hidden} == {"complete"}
    assert "synthetic" not in {f.kind for s in hidden for f in s.user}
    assert {tuple(s.names[entry(s) :]) for s in shown} == {
        tuple(s.names[entry(s) :]) for s in hidden
    }


@pytest.mark.parametrize("jdk", JDKS)
def test_unloaded_code_lends_its_name_to_none(host, jdk):
    classes = java(jdk).split()[-1]
    churn = f"{java(jdk)} -XX:ReservedCodeCacheSize=3m -Xbatch Churn 2 {classes}"
    samples = checked_turns(host.record(f"--frames managed -- {churn}"))
    named = [sample for sample in samples if f"Copy{sample.comm}.run" in names(sample)]
    assert len({sample.comm for sample in named}) > 20
    assert share(samples, lambda s: s.end == "complete" and None not in names(s)) > 0.97


def test_the_functions_of_jvms_that_have_exited_are_retired_and_no_others(host):
    """A retirement would end the wait of a sample that has any of the module's functions."""
    jvm = java(JDKS[0])
    churn = f"{jvm} -Xbatch Churn 0.5 {jvm.split()[-1]}"
    sleeper = "/usr/bin/python3 -c 'import os; os.read(0, 1)'"
    put(host, "script", f"for run in 1 2 3; do {churn} >/dev/null; done | {sleeper}")
    stream = host.record("-e cpu -e offcpu --frames managed --max-memory 320M -- sh script")
    paths = [module.path for module in stream.modules]
    kept = [module.path for module in stream.live[MODULE].values()]
    assert paths.count("[java]") > kept.count("[java]") and paths.count("[python]") == 1
    samples = checked_turns(stream)
    assert share(samples, lambda s: s.end == "complete" and None not in names(s)) > 0.97


def test_a_stripped_jvm_in_a_container_says_which_events_it_lacks(host):
    jdk = JDKS[0]
    library = next(program(jdk, "java").resolve().parents[1].glob("lib/server/libjvm.so")).resolve()
    put(host, "inside", f"mount --bind libjvm.so {library}; {java(jdk)} Events 20 {NATIVES}")
    host.sh(f"strip -o libjvm.so {library}")
    stream = host.record("-e cpu -e lock -e alloc -- unshare -mpf --mount-proc sh inside")
    assert sorted(warning.split(",")[0] for warning in stream.warnings) == [
        "alloc cannot see the Java heap",
        "lock cannot see the locks of java.util.concurrent",
    ]
    kinds = {kind_of(sample) for sample in stream.samples if "Events.leaf" in names(sample)}
    assert kinds == {"cpu", "monitor", "malloc"}
    waits = [repr(sample) for sample in stream.samples if sample.event == "lock"]
    assert not [wait for wait in waits if re.search("pthread_cond_wait.*Lock.lock", wait)]


def test_removing_a_dead_jvm_s_probes_holds_up_no_other_process(host):
    """Each of the copies is deleted as it ends, so a sampler that is held up cannot open it."""
    put(
        host,
        "script",
        f"""for i in $(seq 12); do cp $PROGRAMS/deep copy$i; done
        {java(JDKS[0])} Events 10 {NATIVES}
        for copy in copy*; do ./$copy 9 0.08; rm $copy; done""",
    )
    stream = host.record("-e cpu -e alloc -- sh script")
    assert any(kind_of(sample) == "long[]" for sample in stream.samples if sample.user)
    assert len({sample.comm for sample in stream.where("leaf")}) == 12


def test_a_jvm_that_may_not_be_read_gives_one_warning(host):
    jvm = f"setpriv --reuid 65534 {program(JDKS[0], 'java')} -Xshare:off -XX:-UsePerfData -version"
    host.sh(f"setpriv --bounding-set -sys_ptrace stackring record -o out -- {jvm}")
    stream = host.stream()
    assert ["CAP_SYS_PTRACE" in warning for warning in stream.warnings] == [True]
    assert not any(map(managed, stream.samples))


@pytest.mark.parametrize("jdk", [jdk for jdk in JDKS if jdk != "openjdk-8"])
def test_a_stub_has_its_own_name_and_true_or_approximate_callers(host, jdk):
    """JDK 8 has no stub for this digest."""
    stream = host.record(f"-- {java(jdk)} -Xbatch Digest 0.7")
    samples = [s for s in stream.samples if s.user and "sha256" in (s.user[0].function or "")]
    assert len(samples) > 100 and {s.user[0].kind for s in samples} == {"jit"}
    for sample in samples:
        assert sample.end == "complete" and names(sample)[-1] == "Digest.main", sample
        is_whole = "java.security.MessageDigest.update" in names(sample)
        assert sample.user[1].approximate or is_whole, sample
    marked = sum(sample.user[1].approximate for sample in samples)
    lines = map(json.loads, host.sh("stackring report out --format jsonl").stdout.splitlines())
    assert sum(any(f["approximate"] for f in line["frames"]) for line in lines) >= marked > 0
    folded = host.sh("stackring report out --format folded").stdout.splitlines()
    assert marked == sum(int(x.split()[-1]) for x in folded if re.search(r"\[approx.*sha256", x))
    for form in "pprof", "otlp", "perf-script", "flamegraph":
        host.sh(f"stackring report out --format {form} -o export; zgrep -aq approximate export")


@pytest.mark.parametrize("jdk", one_of(JDKS))
def test_a_class_that_is_loaded_again_has_its_own_lines(host, jdk):
    for line in 3, 5, 7:
        body = "\n" * (line - 1) + "for (int i = 0; i < 1500000; i++); } }"
        host.sh(f"mkdir {line}")
        put(
            host,
            f"{line}/Moved.java",
            "public class Moved implements Runnable { public void run() {" + body,
        )
        host.sh(
            f"{program(jdk, 'javac')} -J-Xshare:auto -J-XX:TieredStopAtLevel=1 {line}/Moved.java"
        )
    samples = host.record(f"--frames managed -- {java(jdk)} -Xint Reload 3 5 7").where("Moved.run")
    assert {(sample.comm, sample.user[0].line) for sample in samples} == {
        ("3", 3),
        ("5", 5),
        ("7", 7),
    }


def test_virtual_threads_wait_for_locks_as_platform_threads_do(host):
    stream = host.record(f"-e lock -- {java('openjdk-25')} Waiters >said")
    check_times(of_event(stream, "lock"), said(host))
    assert not stream.warnings


def test_a_jvm_that_a_script_starts_gets_its_probes_later_and_a_warning_says_so(host):
    stream = host.record(f"-e lock -- sh -c '{java('openjdk-25')} Waiters >said; true'")
    assert ["virtual threads" in warning for warning in stream.warnings] == [True]


STUCK_JAVA = """import java.util.concurrent.locks.*;
class Stuck {
    static final Lock LOCK = new ReentrantLock();
    static void enter() { LOCK.lock(); synchronized (Stuck.class) { LOCK.unlock(); } }
    public static synchronized void main(String[] arguments) throws Exception {
        new Thread(Stuck::enter).start();
        Thread.sleep(100);
        new java.io.File("ready").createNewFile();
        LOCK.lock();
    }
}"""


@pytest.mark.parametrize("jdk", one_of(JDKS))
def test_a_deadlocked_jvm_that_is_attached_to_shows_both_stacks(host, jdk):
    put(host, "Stuck.java", STUCK_JAVA)
    host.sh(f"""{program(jdk, "javac")} Stuck.java; {program(jdk, "java")} -cp . Stuck &
        until [ -e ready ]; do sleep 0.05; done; sleep 0.1
        stackring record -e lock -o out -p $! --duration 1""")
    waiters = "Stuck.main", "Stuck.enter"
    found = weights(of_event(host.stream(), "lock"), *waiters)
    assert found == pytest.approx(dict.fromkeys(waiters, 1e9), rel=0.1)
