"""LuaJIT's frames, against what debug.getinfo() says."""

import json
from collections import defaultdict

import interpreters
import pytest
from luas import HERE, LUAS, MODES, SPIN, lua, outlines_in_find, warm
from machines import ROOT
from managed import (
    checked_turns,
    managed,
    managed_names,
    one_of,
    put,
    share,
    single_step,
)
from oracle import X86_ONLY


@pytest.mark.parametrize("frames, mode", [("managed", "-jon"), ("mixed", "-joff")])
@pytest.mark.parametrize("runtime", LUAS)
def test_stacks_are_the_interpreters_own(host, runtime, frames, mode):
    interpreters.check_tour(host, f"{lua(runtime)} {mode} {HERE}/tour.lua", frames)


@X86_ONLY
@pytest.mark.parametrize("frames", ["managed", "mixed"])
def test_so_they_are_in_a_replay(shell, frames):
    runtime = LUAS[frames == "mixed"]
    interpreters.check_replayed_tour(shell, f"{lua(runtime)} {HERE}/tour.lua", frames)


def check_busy(machine, command, samples):
    """Each stack must be one that a hook has seen, and the innermost line one of its function's."""
    # No hook sees luajit's own C function, which runs before the script and after it.
    lines = defaultdict(set, {("[C]",): {None}})
    printed = machine.sh(f"{command} oracle").stdout
    for first, last, ((name, _, _), *callers) in map(json.loads, set(printed.splitlines())):
        stack = name, *map(tuple, callers)
        lines[stack] |= {None} if first < 0 else {*range(first, last + 1)}
    busy = [sample for sample in samples if "run" in managed_names(sample)]
    assert share(samples, lambda sample: "main chunk" in managed_names(sample)) > 0.99
    for sample in (s for s in samples if managed(s) and "step" not in managed_names(s)):
        (name, _, line), *callers = interpreters.calls_of(sample)
        assert line in lines.get((name, *callers), ()), sample
        assert sample.end == "complete", sample
    # However often C enters and leaves the VM, the outer frames keep their place.
    assert len({[f.function for f in s.frames[::-1]].index("run") for s in busy}) == 1
    assert len(busy) > 0.85 * len(samples) > 2000


def sample_busy(machine, command, seconds):
    samples = warm(machine.record(f"-F {5 * machine.frequency} -- {command} {seconds}"))
    check_busy(machine, command, samples)
    return samples


@pytest.mark.offline
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_a_stack_is_true_at_every_instruction(shell, runtime, mode):
    command = f"{lua(runtime)} {mode} {HERE}/busy.lua"
    check_busy(shell, command, single_step(shell, f"{command} step"))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_so_it_is_in_the_kernel(host, runtime, mode):
    samples = sample_busy(host, f"{lua(runtime)} {mode} {HERE}/busy.lua", 0.7)
    in_traces = [sample for sample in samples if "luajit_trace" in sample.names]
    assert bool(in_traces) == (mode == "-jon")
    for sample in in_traces:
        assert any(frame.approximate for frame in managed(sample)), sample


@pytest.mark.long
@pytest.mark.parametrize("mode", MODES)
def test_so_it_is_in_a_guest(guest, mode):
    guest.copy_in(HERE)
    command = f"/usr/bin/luajit {mode} {HERE}/busy.lua"
    check_busy(guest, command, single_step(guest, f"{command} step"))
    sample_busy(guest, command, 20)


@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_a_trace_has_the_functions_that_it_has_inlined(host, runtime):
    script = """local function make(n)
            return function(x) -- Several closures of it make a trace keep it in a register.
                if x < 0 then return n end
                x = math.sin(x) + math.exp(x) % 1
                seen = x
                if x < -9 then return n end
                return x
            end
        end
        local closures, x = {make(1), make(2), make(3), make(4)}, 1
        local function middle(i) local inner = closures[i % 4 + 1] return inner(x) + 1 end
        for i = 1, 5e6 do x = middle(i) end"""
    put(host, "inlined.lua", script)
    samples = [s for s in warm(host.record(f"-- {lua(runtime)} inlined.lua")) if managed(s)]
    expected = "- [C] - main chunk middle inner -"
    assert share(samples, lambda sample: "luajit_trace" in sample.names) > 0.95
    assert share(samples, lambda sample: interpreters.outline(sample) == expected) > 0.6


@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_but_not_one_that_has_returned(host, runtime):
    script = """local ffi = require("ffi") ffi.cdef("int usleep(int);")
        local function validate(i) if i < 0 then error("negative") end end
        local function nap() ffi.C.usleep(100) end
        local function handle(i) validate(i) nap() end
        local numbers = {} for i = 1, 1500 do numbers[i] = i end
        for i = 1, #numbers do handle(numbers[i]) end"""
    put(host, "naps.lua", script)
    stream = host.record(f"-e offcpu --wait-period 1e-9 -- {lua(runtime)} naps.lua")
    samples = stream.under("luajit_trace")
    assert len(samples) > 1000 and not any("validate" in sample.names for sample in samples)
    assert {managed_names(sample)[-2] for sample in samples} == {"main chunk"}


@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_a_large_function_has_its_lines_without_the_sampler(host, runtime):
    script = r"""local filler = ("x = x + 1\n"):rep(40000)
        loadstring("local x = 0\n" .. filler .. "for _ = 1, 1e8 do end\n" .. filler, "=large")()"""
    put(host, "large.lua", script)
    stream = host.record(f"--frames managed -- {lua(runtime)} -joff large.lua")
    samples = [s for s in stream.samples if s.frames and s.frames[0].file == "large"]
    assert share(samples, lambda s: s.frames[0].line == 40002 and not s.late) > 0.8


ALTERNATIONS = {
    "sort": ("table.sort({1, 2}, function() callback(depth - 1) end)", "sort - <turns.lua:7>"),
    "coroutine": (
        "local wrapped = coroutine.wrap(function() callback(depth - 1) end) wrapped()",
        "wrapped - <turns.lua:7>",
    ),
}


@pytest.mark.parametrize("way", ALTERNATIONS)
@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_native_and_managed_frames_alternate_in_their_true_order(host, runtime, way):
    call, turn = ALTERNATIONS[way]
    script = f"""local function callback(depth)
        if depth == 0 then spin(0.3) return end
        {call} end callback(60)"""
    put(host, "turns.lua", SPIN + script)
    samples = warm(host.record(f"-- {lua(runtime)} turns.lua"))
    samples = [sample for sample in samples if managed_names(sample)[:1] == ["find"]]
    expected = "- [C] - main chunk callback" + f" {turn} callback" * 60 + " spin find -"
    assert len(samples) > 50 and share(samples, lambda sample: sample.late) < 0.2
    assert outlines_in_find(samples) == {(expected, "complete")}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_code_that_is_replaced_never_lends_its_name(host, runtime, mode):
    samples = checked_turns(host.record(f"-F 4999 -- {lua(runtime)} {mode} {HERE}/churn.lua 0.8"))
    named = [sample for sample in samples if f"local_{sample.comm}" in managed_names(sample)]
    assert len({sample.comm for sample in named}) > 100


@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_a_function_whose_body_has_moved_has_the_live_one_s_line(host, runtime):
    script = r"""for turn = 0, 29 do
        local text = "local x = 0\n\n" .. ("\n"):rep(turn) .. "for _ = 1, 3e6 do end"
        local body = loadstring(text, "=same")
        loadstring(("local call_%d = function(f) f() end call_%d(...)"):format(turn, turn))(body)
        collectgarbage()
    end"""
    put(host, "moved.lua", script)
    interpreters.check_moved_bodies(host, f"{lua(runtime)} -joff moved.lua")


SLEEPER = """local ffi = require("ffi") ffi.cdef("int usleep(int);")
    local function inner() io.open("ready", "w"):close() ffi.C.usleep(%d) end
    local function outer() inner() end outer()"""


@pytest.mark.parametrize("frames", ["mixed", "managed"])
@pytest.mark.parametrize("runtime", one_of(LUAS))
def test_one_that_is_asleep_already_has_its_own_frames(host, runtime, frames):
    put(host, "script", SLEEPER % 60e6)
    interpreters.check_asleep(host, f"{lua(runtime)} script", frames, ["usleep", "inner", "outer"])


def test_a_wait_from_before_the_tables_has_its_frames(host):
    put(host, "script", SLEEPER % 4e5)
    (sample,) = host.record(f"-e offcpu -- {lua(LUAS[0])} script").under("inner")[-1:]
    assert (managed_names(sample)[:3], sample.end) == (["usleep", "inner", "outer"], "complete")


def test_a_script_of_100_ms_has_names(host):
    put(host, "short.lua", SPIN + "spin(0.1)")
    interpreters.check_short_script(host, f"{lua(LUAS[0])} short.lua")


@pytest.mark.short("5.10", "6.1-arm64")
def test_lua_on_any_kernel(machine):
    script = """local function leaf()
            local stop = os.clock() + arg[1]
            while os.clock() < stop do for _ = 1, 99999 do end end
        end
        table.sort({1, 2}, function() leaf() end)"""
    put(machine, "any.lua", script)
    interpreters.check_on_any_kernel(
        machine, "/usr/bin/luajit any.lua", "leaf", "- [C] - main chunk sort - "
    )


@X86_ONLY
def test_an_unknown_build_gives_native_frames_and_one_warning(host):
    contents = lua(LUAS[0]).read_bytes()
    pushes, swapped = bytes.fromhex("4155415441534152"), bytes.fromhex("4154415541534152")
    assert contents.count(pushes) == 1
    (host.folder / "luajit").write_bytes(contents.replace(pushes, swapped))
    stream = host.record(
        "-- sh -c 'chmod +x luajit; exec ./luajit -joff -e \"for _ = 1, 5e7 do end\"'"
    )
    assert len(stream.warnings) == 1 and "LuaJIT" in stream.warnings[0]
    assert {sample.end for sample in stream.under("lua_pcall")} == {"complete"}
    assert not any(map(managed, stream.samples))


@pytest.mark.long
@pytest.mark.parametrize("suite, package", [("bookworm", "luajit2"), ("sid", "luajit")])
def test_the_layout_is_that_of_the_source(shell, suite, package):
    shell.sh(f"""bash -c 'source {ROOT}/scripts/debian.sh; use_suite {suite} amd64 deb-src
        apt-get "${{apt[@]}}" -qq source --download-only {package}'
        tar -x --strip-components=1 -f *.orig.tar.*z""")
    interpreters.check_layout(shell, "luajit", "src")
