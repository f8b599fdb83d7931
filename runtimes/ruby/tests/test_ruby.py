"""Ruby's frames, against what caller_locations says."""

import functools
import json
import re
import subprocess
from collections import Counter
from pathlib import Path

import interpreters
import pytest
from managed import (
    checked_turns,
    managed,
    managed_names,
    one_of,
    program,
    put,
    replay,
    share,
    versions,
)
from oracle import X86_ONLY

RUBIES = versions("ruby")
HERE = Path(__file__).parent
NOW = "def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)\n"


def ruby(runtime):
    return f"{program(runtime, 'ruby')} --disable-gems"


@functools.cache
def with_jit(runtime):
    """The command that compiles at once; or the plain one, if it has been built without YJIT."""
    command = f"{ruby(runtime)} --yjit --yjit-call-threshold=2"
    check = subprocess.run(
        [*command.split(), "-e", "exit RubyVM::YJIT.enabled?"], capture_output=True
    )
    return ruby(runtime) if check.returncode else command


def from_leaf(stack, has_owners):
    """
    Ruby gives a C function the place of its caller, and from 3.4 some of its own that are written
    in Ruby. Before 3.4 its labels have no class.
    """
    calls = []
    for name, file, line in reversed(stack):
        name = name if has_owners else re.sub(r"\b[A-Z][\w:]*[#.]", "", name or "")
        is_ours = file is None or file.startswith("<internal:")
        if not (is_ours and name.startswith("block") and has_owners):
            calls.append((name, *((calls or [(None,) * 3])[-1][1:] if is_ours else (file, line))))
    calls.reverse()
    calls = calls[[name.removeprefix("Object#") for name, _, _ in calls].index("leaf") :]
    return (calls[0][:2], *calls[1:])


def check_stacks(machine, found, depths):
    printed = [json.loads(line) for line in machine.fetch("oracle").splitlines()]
    assert [len(stack) for stack in printed[: len(depths)]] == depths
    has_owners = printed[0][0][0] == "Object#leaf"
    in_leaf = (stack for stack in found if any(call[0] == "Object#leaf" for call in stack))
    assert {from_leaf(s, has_owners) for s in in_leaf} == {
        from_leaf(s, has_owners) for s in printed
    }


def tour(command, seconds, depths):
    return f"{command} {HERE}/tour.rb {seconds} {' '.join(map(str, depths))} >oracle"


def check_tour(machine, command, frames, seconds, depths):
    stream = machine.record(
        f"--frames {frames} --ring-size 64M -- {tour(command, seconds, depths)}"
    )
    check_stacks(machine, map(interpreters.calls_of, stream.samples), depths)
    samples = stream.under("Object#leaf")
    assert share(samples, lambda sample: sample.end == "complete") > 0.99
    assert not any(frame.guessed for sample in samples for frame in sample.frames)
    assert {managed(sample) == sample.frames for sample in samples} == {frames == "managed"}
    assert stream.is_lossless and not stream.warnings
    return samples


@pytest.mark.parametrize("frames, command", [("managed", ruby), ("mixed", with_jit)])
@pytest.mark.parametrize("runtime", RUBIES)
def test_stacks_are_the_interpreters_own(host, runtime, frames, command):
    samples = check_tour(host, command(runtime), frames, 0.04, [10, 2000])
    assert share(samples, lambda sample: sample.late) < 0.8
    is_compiled = any(frame.kind == "jit" for sample in samples for frame in sample.frames)
    assert is_compiled == ("--yjit" in command(runtime))
    assert {name for sample in samples for name in managed_names(sample)} >= {
        *("Shapes::Square#area", "block (2 levels) in Shapes::Square#area", "Array#each_index"),
        *("Shapes::Sized#size", "Shapes::Sized.describe", "Shapes::Square.create"),
        *("Shapes::Square#<=>", "Shapes::Late#named", "anonymous", "own", "<class:Body>"),
    }


@X86_ONLY
@pytest.mark.parametrize(
    "runtime, frames", [(RUBIES[0], "managed"), *((r, "mixed") for r in RUBIES[1:])]
)
def test_so_they_are_in_a_replay(shell, runtime, frames):
    samples = replay(shell, tour(with_jit(runtime), 0.06, [10, 2000]), frames)
    check_stacks(shell, map(interpreters.calls_of, samples), [10, 2000])


@pytest.mark.long
def test_so_they_are_in_a_guest(guest):
    guest.copy_in(HERE / "tour.rb")
    check_tour(guest, "/usr/bin/ruby3.1 --disable-gems", "mixed", 0.6, [10, 2000])


@pytest.mark.parametrize("runtime", one_of(RUBIES))
def test_native_and_managed_frames_alternate_in_their_true_order(host, runtime):
    """The library is stripped, if it is not already."""
    script = """def callback(depth)
            return { a: 1 }.each_key { callback(depth - 1) } if depth > 0
            text = "a" * 99_999
            finish = now + 0.25
            text.match?(/[bc]a/) while now < finish
        end
        callback(30)
        sleep 0.1"""
    put(host, "turns.rb", NOW + script)
    host.sh(f"""for library in $(ldd {program(runtime, "ruby")} | grep -o '/[^ ]*libruby[^ ]*'); do
        strip -o $(basename $library) $library; done""")
    command = f"env LD_PRELOAD=$(find $PWD -name 'libruby*') {with_jit(runtime)} turns.rb"
    samples = host.record(f"-- {command}").under("String#match?")
    samples = [s for s in samples if "onig_search" in " ".join(filter(None, s.names))]
    turn = "Object#callback Hash#each_key - block in Object#callback "
    assert len(samples) > 50
    assert {(interpreters.outline(s), s.end) for s in samples} == {
        (f"- <main> {turn * 30}Object#callback String#match? -", "complete")
    }


@pytest.mark.parametrize("runtime", one_of(RUBIES))
def test_callers_keep_their_place_while_the_interpreter_is_entered_and_left(host, runtime):
    script = """def outer(table)
            finish = now + 0.5
            table.each_key { |key| key } while now < finish
        end
        outer((1..9999).to_h { [_1, 0] })"""
    put(host, "brief.rb", NOW + script)
    interpreters.check_brief_calls(host, f"{with_jit(runtime)} brief.rb", "Object#outer")


@pytest.mark.parametrize("runtime", one_of(RUBIES))
def test_a_script_of_100_ms_has_names(host, runtime):
    put(host, "short.rb", NOW + "'x' * 99_999 while now < 0.1")
    # Ruby 3.1 starts by touching the far end of its stack, which is to be within a stack copy.
    interpreters.check_short_script(host, f"prlimit --stack={1 << 20} {ruby(runtime)} short.rb")


@pytest.mark.parametrize("runtime", RUBIES)
def test_stacks_are_whole_while_ruby_frees_its_own_stack(host, runtime):
    event = "tracepoint:syscalls:sys_exit_munmap"
    samples = host.record(f"-e {event} -- {ruby(runtime)} -e 'sleep 0.3'").samples
    start = samples[0].time
    assert {sample.end for sample in samples if sample.time > start + 0.3e9} == {"complete"}


def check_churn(stream):
    samples = checked_turns(stream)
    assert len({s.comm for s in samples if f"Class{s.comm}#inner{s.comm}" in s.names}) > 20
    assert share(samples, lambda s: s.end == "complete" and None not in managed_names(s)) > 0.98


@pytest.mark.parametrize("runtime", RUBIES)
def test_code_that_is_moved_or_dropped_lends_its_name_to_none(host, runtime):
    check_churn(host.record(f"-- {with_jit(runtime)} {HERE}/churn.rb 1.2"))


@pytest.mark.parametrize("frames", ["mixed", "managed"])
@pytest.mark.parametrize("runtime", one_of(RUBIES))
def test_threads_that_are_asleep_already_have_their_own_frames(host, runtime, frames):
    script = """def inner = sleep
        def other = Fiber.new { inner }.resume
        Thread.new { other }
        Thread.new {}.join
        sleep 0.05
        File.write("ready", "")
        inner"""
    put(host, "script.rb", script)
    host.sh(f"""{ruby(runtime)} script.rb & until [ -e ready ]; do sleep 0.02; done; sleep 0.05
        stackring record -e offcpu --frames {frames} -o out -p $! --duration 0.3""")
    samples = list(filter(managed, host.stream().samples))
    assert {(s.end, *managed_names(s)) for s in samples} == {
        ("complete", "Kernel#sleep", "Object#inner", outer)
        for outer in ("<main>", "block in Object#other")
    }


def test_one_path_has_the_same_frames_under_every_event(host):
    script = """def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
        def burn(stop = now + 0.001) = (nil while now < stop)
        def leaf = ["x" * (1 << 20), burn, sleep(0.002)]
        def outer = 100.times { leaf }
        outer"""
    put(host, "events.rb", script)
    stream = host.record(
        f"--frames managed -e cpu -e offcpu -e alloc -- {ruby(RUBIES[-1])} events.rb"
    )
    events = Counter(
        s.event for s in stream.samples if {"Object#leaf", "Object#outer"} <= set(s.names)
    )
    assert events.keys() == {"cpu", "offcpu", "alloc"} and min(events.values()) > 20


def test_an_unknown_version_gives_native_frames_and_one_warning(host):
    source = "int ruby_api_version[] = {9, 9, 0}; void rb_profile_frames(void) {}"
    put(host, "future.c", source + "int main(void) { for (volatile int i = 0; i < 2e8; i++); }")
    host.sh("cc -rdynamic -o future future.c")
    stream = host.record("-- ./future")
    assert len(stream.warnings) == 1 and "Ruby 9.9" in stream.warnings[0]
    assert {sample.end for sample in stream.under("main")} == {"complete"}
