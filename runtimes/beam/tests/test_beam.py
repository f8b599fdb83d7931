"""BEAM's frames, against what the runtime itself says."""

import functools
import itertools
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from machines import BUILD
from managed import calls, managed, names, one_of, program, put, replay, share, versions

HERE = Path(__file__).parent
RELEASES = versions("beam")
# Schedulers that do not spin while they are idle leave the CPUs to the one that works.
FLAGS = "-noshell +S 2 +sbwt none +sbwtdcpu none +sbwtdio none"
LEAF = "tour:leaf/0"


@functools.cache
def modules(release):
    folder, sources = BUILD / "tests/beam" / release, list(HERE.glob("*.erl"))
    folder.mkdir(parents=True, exist_ok=True)
    newest = max(source.stat().st_mtime for source in sources)
    built = [path.stat().st_mtime for path in folder.glob("*.beam")]
    if len(built) < len(sources) or min(built) < newest:
        compiler = program(release, "erlc")
        environment = {"ERLC_EMULATOR": program(release, "erl"), "HOME": folder, "PATH": "/usr/bin"}
        subprocess.run([compiler, "-Werror", "-o", folder, *sources], env=environment, check=True)
    return folder


def run(release, flags=""):
    """The command that calls the module and the function which are named next."""
    return f"{program(release, 'erl')} {FLAGS} {flags} -pa {modules(release)} -run"


def run_in(guest):
    """Debian's, with the modules that this machine has compiled."""
    guest.copy_in(modules(RELEASES[0]))
    start = "env ROOTDIR=/usr/lib/erlang BINDIR=$(echo /usr/lib/erlang/erts-*/bin) EMU=beam HOME=/"
    return f"{start} /usr/lib/erlang/erts-*/bin/erlexec {FLAGS} -pa {modules(RELEASES[0])} -run"


def comparable(functions, located):
    """The runtime gives lines for 64 frames, and of those that repeat a call only for the first."""
    distinct = [call for call, _ in itertools.groupby(located)]
    return tuple(functions), tuple(distinct[1:64])


def printed_stacks(machine):
    def call(text):
        name, file, line = text.rsplit("|", 2)
        return name, file or None, int(line) or None

    lines = machine.fetch("oracle").decode().removesuffix("\n").split("\n")
    parts = (line.split("\v") for line in lines)
    stacks = [
        comparable(whole.replace("'", "").split("\t"), map(call, located.split("\t")))
        for whole, located in parts
    ]
    assert [len(functions) for functions, _ in stacks[:2]] == [10, 2000]
    return set(stacks)


def from_leaf(stack):
    """The stack, if leaf() is spinning."""
    functions = [name for name, _, _ in stack]
    if "tour:spin/1" not in functions[:2]:
        return None
    first = functions.index(LEAF)
    return comparable(functions[first:], stack[first:])


def check_tour(machine, stream):
    samples = [sample for sample in stream.samples if from_leaf(calls(sample))]
    assert {from_leaf(calls(sample)) for sample in samples} == printed_stacks(machine)
    assert {sample.end for sample in samples} == {"complete"}
    assert stream.is_lossless and not stream.warnings
    return samples


@pytest.fixture
def perf_map(host):
    """+JPperf gives each frame a pointer to the next, and leaves a map for perf."""
    yield "+JPperf map"
    for pid in {sample.process.pid for sample in host.stream().samples}:
        Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)


@pytest.mark.parametrize("frames", ["mixed", "managed"])
@pytest.mark.parametrize("release", RELEASES)
def test_stacks_are_the_runtimes_own(host, release, frames):
    samples = check_tour(
        host, host.record(f"--frames {frames} -- {run(release)} tour main 30 10 2000")
    )
    assert share(samples, lambda sample: sample.late) < 0.5
    assert all(frames == "mixed" or sample.frames == managed(sample) for sample in samples)


@pytest.mark.parametrize("release", one_of(RELEASES))
def test_so_they_are_with_frame_pointers(host, release, perf_map):
    check_tour(host, host.record(f"-- {run(release, perf_map)} tour main 30 10 2000"))


@pytest.mark.parametrize("release", one_of(RELEASES))
def test_so_they_are_in_a_replay(shell, release):
    samples = replay(shell, f"{run(release)} tour main 100 10 2000", "mixed")
    stacks = [(s.end, from_leaf([c[1:] for c in s.frames if c.kind == "erlang"])) for s in samples]
    assert {pair for pair in stacks if pair[1]} == {("complete", s) for s in printed_stacks(shell)}


@pytest.mark.long
def test_so_they_are_in_a_guest(guest):
    check_tour(guest, guest.record(f"--burst-size 64M -- {run_in(guest)} tour main 1000 10 2000"))


# What each function of tiny.erl calls. The callee of a tail call has the caller's caller.
TINY = {
    "outer": "litter|few|many|(match|compar|order|choos|build|fail|call|jump)ing",
    "litter": "litter",
    "few": "bare",
    "many": "bare",
    "matching": "bare",
    "comparing": "bare",
    "ordering": "bare",
    "choosing": "bare|min",
    "building": "litter",
    "failing": "throwing|bare",
    "throwing": "litter",
    "calling": "main",
    "jumping": "bare",
}


def check_tiny(stream):
    def functions(sample):
        return [re.search(r":(.*)/", name)[1] for name in names(sample)]

    times = [sample.time for sample in stream.samples if "tiny:outer/2" in names(sample)]
    samples = [sample for sample in stream.samples if min(times) < sample.time < max(times)]
    assert share(samples, lambda sample: sample.end == "complete") > 0.999
    inner = [sample for sample in samples if "tiny:outer/2" in names(sample)]
    for sample in samples:
        own = functions(sample)
        if {*own} & {*TINY, "bare"}:
            assert own[-5:-1] == ["outer", "-run/2-fun-0-", "foreach_1", "run"], sample
            for callee, caller in itertools.pairwise(own[:-4]):
                assert re.fullmatch(TINY.get(caller, ""), callee), sample
    # Only at a call is a line certain.
    assert {(f.approximate, f is s.user[0]) for s in inner for f in managed(s) if f.line} == {
        (True, True),
        (False, False),
    }
    assert len(inner) > 1000 and "beam_stub" in {sample.user[0].function for sample in inner}
    assert {own for sample in inner for own in functions(sample)} > TINY.keys()


@pytest.mark.parametrize("release", RELEASES)
def test_an_old_return_address_in_a_new_frame_is_no_caller(host, release):
    check_tiny(host.record(f"-F 9999 -- {run(release)} tiny main 800"))


@pytest.mark.parametrize("release", one_of(RELEASES))
def test_nor_is_it_with_frame_pointers(host, release, perf_map):
    check_tiny(host.record(f"-F 9999 -- {run(release, perf_map)} tiny main 800"))


def test_a_module_whose_page_is_away_ends_a_stack_in_read_fault(host):
    source = """#include <pthread.h>
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        static void *unmap_code(void *_) {
            for (char line[512], *start, *end;; usleep(20000)) {
                FILE *maps = fopen("/proc/self/maps", "r");
                while (fgets(line, sizeof line, maps))
                    if (strstr(line, " r-xs ") && sscanf(line, "%p-%p", &start, &end) == 2)
                        madvise(start, end - start, MADV_DONTNEED);
                fclose(maps);
            }
        }
        __attribute__((constructor)) static void start(void)
        { pthread_create(&(pthread_t){0}, 0, unmap_code, 0); }"""
    put(host, "away.c", source)
    host.sh("cc -shared -fPIC -o away.so away.c")
    # A module that runs soon has its pages back. Those of timer, erl_eval and init only wait.
    arguments = "erlang:monotonic_time(millisecond) + 500, #{key => 1, {1} => 2, other => 1.0}"
    command = run(RELEASES[0], f"-eval 'timer:tc(tiny, run, [{arguments}])'")
    stream = host.record(f"--burst-size 64M -- env LD_PRELOAD=./away.so {command} erlang halt")
    assert {sample.end for sample in stream.under("tiny:outer/2")} == {"complete", "read_fault"}


@pytest.mark.long
def test_nor_is_it_in_a_guest(guest):
    check_tiny(guest.record(f"-F 499 -- {run_in(guest)} tiny main 20000"))


def check_nifs(stream):
    seen = Counter()
    for sample in stream.under("burn"):
        kinds = [kind for kind, _ in itertools.groupby(frame.kind for frame in sample.user)]
        assert (kinds, sample.end) == (["native", "erlang"], "complete"), sample
        assert sample.names[sample.names.index("burn") + 1] == "spin"
        assert names(sample)[1:3] == ["nifs:inner/2", "nifs:outer/2"], sample
        seen[names(sample)[0]] += 1
    assert seen.keys() == {"nifs:plain/1", "nifs:dirty/1", "nifs:resumed/1"}
    assert min(seen.values()) > 30


@pytest.mark.parametrize("release", RELEASES)
def test_a_nif_is_under_its_callers_on_any_scheduler(host, release):
    check_nifs(host.record(f"-- {run(release)} nifs main 100"))


@pytest.mark.long
def test_so_it_is_in_a_guest(guest):
    check_nifs(guest.record(f"--burst-size 64M -- {run_in(guest)} nifs main 2000"))


@pytest.mark.parametrize("release", one_of(RELEASES))
def test_a_node_that_is_attached_to_has_its_waits(host, release):
    host.sh(f"""{run(release)} nifs sleep & until [ -e ready ]; do sleep 0.02; done; sleep 0.1
        stackring record -e offcpu -o out -p $! --duration 0.3""")
    samples = host.stream().samples
    (sample,) = (sample for sample in samples if "nap" in sample.names)
    assert names(sample)[:4] == ["nifs:nap/1", "nifs:inner/2", "nifs:outer/2", "nifs:sleep/0"]
    assert {sample.end for sample in samples} == {"complete"}
    assert any(sample.names[-1] == "process_main" for sample in samples)


@pytest.mark.parametrize("release", RELEASES)
def test_hibernation_dirty_work_and_tracing_have_only_true_frames(host, release):
    samples = host.record(f"-F 4999 -- {run(release)} chores main 200").samples
    first = next(sample.time for sample in samples if "chores:repeat/2" in names(sample))
    assert share([s for s in samples if s.time > first], lambda s: s.end == "complete") > 0.998
    for outer, inner in {
        "chores:dirty/1": "erts_debug:dirty_cpu/2|erts_internal:dirty_bif_result/1",
        "chores:timed/1": "chores:callee/1",
    }.items():
        stacks = [" ".join(names(sample)) for sample in samples if outer in names(sample)]
        assert len(stacks) > 50
        for stack in stacks:
            assert re.match(f"(({inner}) )?{outer} chores:repeat/2", stack), stack


def checked_turns(stream, how):
    """The samples in the module that is reloaded, each of which has only its own turn's names."""
    samples = [s for s in stream.samples if any(n.startswith("victim:") for n in names(s))]
    for sample in samples:
        at = next(i for i, name in enumerate(names(sample)) if name.startswith("victim:"))
        turn = re.fullmatch(r"callers:turn_(\d+)/0", names(sample)[at + 1])[1]
        wanted = f"victim:spin{turn * (how == 'renamed')}/0", f"file{turn}.erl", int(turn)
        assert calls(sample)[at] == wanted, sample
    return samples


@pytest.mark.parametrize("how", ["renamed", "moved"])
@pytest.mark.parametrize("release", RELEASES)
def test_reloaded_code_lends_its_name_to_none(host, release, how):
    samples = checked_turns(host.record(f"-- {run(release)} churn main 500 {how}"), how)
    assert len({file for s in samples for name, file, _ in calls(s) if "victim" in name}) == 15
    assert {sample.end for sample in samples} == {"complete"}


@pytest.mark.parametrize("how", ["renamed", "moved"])
@pytest.mark.parametrize("release", one_of(RELEASES))
def test_nor_does_it_when_the_sampler_is_late(host, release, how):
    """The samples wait with their stacks, which would not fit if the heap were copied too."""
    command = f"exec {run(release)} churn main 200 {how} $PPID"
    stream = host.record(f"--burst-size 32M -- sh -c '{command}'")
    in_nif = [sample for sample in stream.under("burn") if sample.late]
    steady = [s for s in stream.samples if s.late and "churn:steady/1" in names(s)]
    steady = [s for s in steady if "burn" in s.names or "churn:guard/2" in names(s)]
    assert not [
        sample for sample in stream.samples if "round_1" in sample.names and not names(sample)
    ]
    assert len(steady) > 50
    assert {(names(s).count("churn:steady/1"), s.end) for s in steady} == {(301, "complete")}
    turning = Counter(sample.end for sample in in_nif if sample not in steady)
    assert turning.keys() <= {"complete", "bad_runtime_frame"} and turning["bad_runtime_frame"] > 50
    assert len(checked_turns(stream, how)) >= turning["complete"]


def possible_calls(shell, release):
    """Whether a function's caller may be another, by their bytecode. Unknown functions pass."""
    shell.sh(f"{run(release)} calls main")
    edges = defaultdict(set)
    for line in shell.fetch("calls").decode().splitlines():
        caller, sort, callee = line.split("\t")
        edges[caller, sort].add(callee)

    @functools.cache
    def reach(caller):
        found, news = set(), edges[caller, "call"]
        while news:
            found |= news
            news = {to for name in news for to in edges.get((name, "jump"), ())} - found
        return found if all((name, "call") in edges or name == "itself" for name in found) else None

    def is_possible(callee, caller):
        is_known = (caller, "call") in edges and not callee.startswith(("error_handler:", "code:"))
        return not is_known or reach(caller) is None or callee in reach(caller)

    return is_possible, lambda caller: (caller, "call") in edges and reach(caller) is not None


@pytest.mark.parametrize("release", one_of(RELEASES))
def test_the_compilers_stacks_are_whole_and_possible(host, release):
    is_possible, is_decided = possible_calls(host, release)
    sources = " ".join(map(str, list(HERE.glob("*.erl")) * 4))
    stream = host.record(f"-F 4999 -- {run(release)} calls compile {sources}")
    start = next(s.time for s in stream.samples if managed(s))
    samples = [sample for sample in stream.samples if sample.time > start]
    assert share(samples, lambda sample: sample.end == "complete") > 0.99
    pairs = {pair for sample in samples for pair in itertools.pairwise(names(sample))}
    assert not [pair for pair in pairs if not is_possible(*pair)]
    assert sum(is_decided(caller) for _, caller in pairs) > 100


def test_a_later_release_gives_one_warning(host):
    (emulator,) = program(RELEASES[0], "../lib/erlang").glob("erts-*/bin/beam.smp")
    patched = re.sub(rb"(?<=Erlang/OTP )\d\d(?=%s \[erts)", b"99", emulator.read_bytes())
    (host.folder / "patched").write_bytes(patched)
    script = f"chmod +x patched; mount --bind patched {emulator}; {run(RELEASES[0])} tiny main 100"
    stream = host.record(f"-- unshare -m sh -c '{script}'")
    assert ["OTP 99, which cannot be walked" in warning for warning in stream.warnings] == [True]
    assert len(stream.samples) > 100 and not any(map(managed, stream.samples))
