"""V8's frames, against what Error.captureStackTrace says."""

import base64
import functools
import json
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from managed import (
    calls,
    checked_turns,
    managed,
    managed_names,
    names,
    one_of,
    program,
    put,
    replay,
    share,
    versions,
)
from oracle import X86_ONLY

NODES = versions("v8")
HERE = Path(__file__).parent
COMMON = f"const {{ addon, cpuTime, wasm }} = require('{HERE}/common.js');"


def node(runtime):
    return program(runtime, "node")


@functools.cache
def major(runtime):
    return int(subprocess.check_output([node(runtime), "--version"])[1:].split(b".")[0])


def from_leaf(stack):
    """V8's own account has no classes, and before V8 12 no frame for an add-on's function."""
    stack = [((name or "").split(".")[-1], file, line) for name, file, line in stack]
    stack = stack[[name for name, _, _ in stack].index("leaf") :]
    return (
        stack[0][:2],
        *(call for call in stack[1:] if call[1:] != (None, None) or call[0] != "across"),
    )


def printed(machine, depths):
    stacks = [json.loads(line) for line in machine.fetch("oracle").splitlines()]
    assert [len(stack) for stack in stacks[: len(depths)]] == depths
    return {from_leaf(stack) for stack in stacks}


def tour(runtime, seconds, depths):
    flags = "--allow-natives-syntax --sparkplug --no-wasm-tier-up"
    return f"{runtime} {flags} {HERE}/tour.js {seconds} {' '.join(map(str, depths))} >oracle"


def check_tour(machine, runtime, frames, seconds, depths):
    stream = machine.record(
        f"--frames {frames} --ring-size 64M -- {tour(runtime, seconds, depths)}"
    )
    expected = printed(machine, depths)
    samples = [sample for sample in stream.samples if "leaf" in names(sample)]
    whole = [s for s in samples if s.end == "complete" and None not in names(s)]
    assert len(whole) > 0.98 * len(samples)
    assert {from_leaf(calls(sample)) for sample in whole} == expected
    assert {"sparkplug", "turbofan", "turbofan-deoptimized"} <= set(
        machine.sh("cat tiers").stdout.split()
    )
    assert stream.is_lossless and not stream.warnings
    return whole


@pytest.mark.parametrize("frames", ["managed", "mixed"])
@pytest.mark.parametrize("runtime", NODES)
def test_stacks_are_v8s_own(host, runtime, frames):
    command = node(runtime)
    if frames == "mixed" and runtime == NODES[0]:
        host.sh(f"strip -o node {command}")
        command = "./node"
    samples = check_tour(host, command, frames, 0.05, [10, 2000])
    assert share(samples, lambda sample: sample.late) < 0.7
    assert not any(frame.guessed for sample in samples for frame in sample.frames)
    assert {managed(sample) == sample.frames for sample in samples} == {frames == "managed"}
    inlined = {f.file for s in samples for f in s.frames if f.function == "outer" and f.inlined}
    assert inlined == {f"{tier}.js" for tier in host.sh("cat tiers").stdout.split()[1:]}
    assert {name for sample in samples for name in names(sample)} >= {
        *("Shape", "Shape.area", "Shape.#measure", "Shape.get size", "Shape.create"),
        *("Old.method", "first", "second", "map", "sort", "parse"),
    }


@X86_ONLY
@pytest.mark.parametrize(
    "runtime, frames", [(NODES[0], "mixed"), *((r, "managed") for r in NODES[1:])]
)
def test_so_they_are_in_a_replay(shell, runtime, frames):
    samples = replay(shell, tour(node(runtime), 0.1, [10, 2000]), frames)
    stacks = [
        (s.end, [call[1:] for call in s.frames if call.kind == "javascript"]) for s in samples
    ]
    stacks = {(end, from_leaf(stack)) for end, stack in stacks if stack and stack[0][0] == "leaf"}
    assert len(stacks) > 15
    assert stacks <= {("complete", stack) for stack in printed(shell, [10, 2000])}


@pytest.mark.long
def test_so_they_are_in_a_guest(guest):
    guest.copy_in(*HERE.glob("*.js"))
    check_tour(guest, "/usr/bin/node", "mixed", 1.5, [10, 2000])


@pytest.mark.parametrize("runtime", one_of(NODES))
def test_native_and_managed_frames_alternate_in_their_true_order(host, runtime):
    script = """const { across, burn } = addon();
        let depth = 40;
        function callback() {
            if (--depth) return across(callback);
            for (const end = cpuTime() + 0.3; cpuTime() < end; ) burn();
        }
        setImmediate(() => {
            callback();
            setTimeout(() => {}, 200); // A deferred sample needs the process alive.
        });"""
    put(host, "turns.js", COMMON + script)
    samples = host.record(f"-- {node(runtime)} turns.js").samples
    samples = [s for s in samples if s.user and s.user[0].function == "burn"]
    assert len(samples) > 100
    for sample in samples:
        kept = [f for f in sample.user if f.function in ("callback", "across")]
        ours = [f.function for f in kept if (f.kind == "native") == (f.function == "across")]
        assert ours == ["callback", *["across", "callback"] * 39] and sample.end == "complete"


FLAGS = {
    "ignition": "--max-optimized-bytecode-size=0 --no-sparkplug",
    "sparkplug": "--max-optimized-bytecode-size=0 --sparkplug",
    "optimized": "--no-turbo-inlining",
}


def without_maglev(runtime):
    return f"{node(runtime)} {'--no-maglev' * (major(runtime) >= 20)}"


def check_tiny(machine, command, seconds):
    """Most ticks come where a frame is missing or half made."""
    script = """
        function tiny(item, index) { return item.x + index; }
        function middle(item) { return tiny(item, 1) + tiny(item, 2, 3); }
        function outer(items) {
            for (const end = Date.now() + 1000 * process.argv[2]; Date.now() < end; )
                for (let i = 0; i < 9999; i++) middle(items[i % 6]);
        }
        setImmediate(outer, [..."abcdef"].map((key) => ({ [key]: 0, x: 1 })));"""
    put(machine, "tiny.js", script)
    samples = machine.record(f"-F {5 * machine.frequency} -- {command} tiny.js {seconds}").samples
    samples = [s for s in samples if {"tiny", "middle"} & set(names(s)) and s.end != "stack_switch"]
    assert len(samples) > 1000
    stacks = Counter((s.end, *(call[::2] for call in calls(s)[:-1])) for s in samples)
    outer, middle = ("outer", 6), ("middle", 3)
    assert stacks.keys() == {("complete", middle, outer), ("complete", ("tiny", 2), middle, outer)}


@pytest.mark.parametrize("flags", FLAGS.values(), ids=FLAGS)
@pytest.mark.parametrize("runtime", one_of(NODES))
def test_tiny_functions_keep_their_callers(host, runtime, flags):
    check_tiny(host, f"{without_maglev(runtime)} {flags}", 0.6)


@pytest.mark.long
@pytest.mark.parametrize("flags", FLAGS.values(), ids=FLAGS)
def test_so_they_do_in_a_guest(guest, flags):
    check_tiny(guest, f"/usr/bin/node {flags}", 8)


def check_entries(machine, command, seconds):
    """JSON.stringify is C++, and enters JavaScript anew for each item."""
    script = """
        function replacer(key, value) { return key ? undefined : value; }
        function outer(items) {
            for (const end = Date.now() + 1000 * process.argv[2]; Date.now() < end; )
                JSON.stringify(items, replacer);
        }
        setImmediate(outer, Object.fromEntries([..."abcdefghijklmnop"].map((key) => [key, 0])));"""
    put(machine, "entries.js", script)
    stream = machine.record(f"-F {5 * machine.frequency} -- {command} entries.js {seconds}")
    times = sorted(sample.time for sample in stream.samples if "replacer" in names(sample))
    samples = [s for s in stream.samples if times[0] <= s.time <= times[-1]]
    samples = [s for s in samples if s.tid == s.process.pid and None not in names(s)]
    assert len(samples) > 500
    outcomes = Counter((s.end, "outer" in names(s)) for s in samples)
    assert outcomes.keys() <= {("complete", True), ("stack_switch", False)}
    assert outcomes["complete", True] > 0.9 * len(samples)


@pytest.mark.parametrize("runtime", one_of(NODES))
def test_a_call_from_cpp_keeps_its_callers_at_each_instruction(host, runtime):
    check_entries(host, node(runtime), 0.5)


@pytest.mark.long
def test_so_it_does_in_a_guest(guest):
    check_entries(guest, "/usr/bin/node", 8)


@pytest.mark.parametrize("runtime", one_of(NODES))
def test_regular_expressions_and_webassembly_are_frames(host, runtime):
    script = """
        function search(text) {
            for (const end = cpuTime() + 0.2; cpuTime() < end; ) /(a|b)*c\\d/.test(text);
        }
        function count(first) {
            for (const end = cpuTime() + 0.3; cpuTime() < end; ) first(1e6);
        }
        search("ab".repeat(99));
        count(wasm(["first", "second"], () => {}));"""
    put(host, "other.js", COMMON + script)
    stream = host.record(
        f"-- {node(runtime)} {'--no-wasm-inlining' * (major(runtime) >= 24)} other.js"
    )
    stacks = Counter((s.end, *names(s)[:3]) for s in stream.samples)
    regexp = [s for s in stream.samples if names(s)[:1] == [r"RegExp: (a|b)*c\d"]]
    assert len(regexp) > 100 and all(s.end == "complete" and "search" in names(s) for s in regexp)
    assert stacks["complete", "second", "first", "count"] > 0.97 * len(stream.under("second")) > 150


@X86_ONLY
def test_code_that_another_compiler_has_generated_is_not_taken_for_v8s(host):
    script = """const { generated } = addon();
        function caller() { for (const end = cpuTime() + 0.3; cpuTime() < end; ) generated(); }
        caller();"""
    put(host, "foreign.js", COMMON + script)
    samples = host.record(f"-- {node(NODES[-1])} foreign.js").samples
    samples = [sample for sample in samples if sample.user and sample.user[0].kind == "jit"]
    assert len(samples) > 100
    assert (
        share(samples, lambda s: s.user[1].function == "generated" and "caller" in names(s)) > 0.97
    )


CLASSES = r"""
    const spin = () => { for (let i = 0; i < 3e7; i++); };
    const a = 4, b = a / 2 / 1, quote = /["'{[/]/, text = `} ${`{${"}"}`} class No {`; // {
    if (a) /[(]/.test("("); /* class No { */
    var Assigned = class { one() { spin(); } };
    class Outer extends (class Base { two() { spin(); } }) {
        field = () => { spin(); };
        three() { ({ class: 1, literal() { spin(); } }).literal(); }
        static Inner = class { four() { spin(); } };
    }
    class Größe { "fünf 😀"() { spin(); } }
    new Assigned().one(); new Outer().two(); new Outer().field(); new Outer().three();
    new Outer.Inner().four(); new Größe()["fünf 😀"]();"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_method_has_the_class_that_declares_it(host, ending):
    (host.folder / "classes.mjs").write_bytes(CLASSES.replace("\n", ending).encode())
    samples = host.record(f"-- {node(NODES[-1])} --no-opt --no-maglev classes.mjs").samples
    found = {calls(sample)[1] for sample in samples if names(sample)[:1] == ["spin"]}
    lines = {"Assigned.one": 5, "Base.two": 6, "Outer.field": 7, "literal": 8, "Inner.four": 9}
    lines["Größe.fünf 😀"] = 11
    assert found == {(name, f"{host.folder}/classes.mjs", line) for name, line in lines.items()}


def vlq(*numbers):
    digits, text = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", ""
    for number in numbers:
        bits = abs(number) << 1 | (number < 0)
        while bits > 31:
            text, bits = text + digits[bits & 31 | 32], bits >> 5
        text += digits[bits]
    return text


# The first line has two functions, which come from two files. The last has no origin.
BUNDLE = "function a(){for(let i=0;i<2e8;i++);}function b(){a()}\n\nb()\n"
MAP = {
    "version": 3,
    "sourceRoot": "../my%20src",
    "sources": ["a.ts", "b.ts"],
    "sourcesContent": ['"mappings": ";"', None],
    "mappings": f"{vlq(0, 0, 99, 0)},{vlq(37, 1, -90, 0)},{vlq(13, 0, 2, 4)};",
}


def sampled_bundle(host, comment="", prepare="", user=""):
    host.sh("mkdir -p built")
    put(host, "built/bundle.js", BUNDLE + comment)
    put(host, "run.js", f"{prepare}; require('./built/bundle.js')")
    samples = host.record(f"-- {user} {node(NODES[0])} run.js").samples
    (stack,) = {tuple(c[1:] for c in calls(s)[:3]) for s in samples if names(s)[:2] == ["a", "b"]}
    return [(file.removeprefix(f"{host.folder}/"), line) for file, line in stack]


@pytest.mark.parametrize("where", ["beside", "named", "inline"])
def test_lines_map_back_through_a_source_map(host, where):
    url = {"named": "the.map", "inline": "data:application/json;base64,"}.get(where, "")
    url += base64.b64encode(json.dumps(MAP).encode()).decode() * (where == "inline")
    host.sh("mkdir built")
    put(
        host,
        "built/bundle.js.map" if where == "beside" else "built/the.map",
        json.dumps(MAP, indent=1),
    )
    assert sampled_bundle(host, url and f"//# sourceMappingURL={url}") == [
        ("my src/a.ts", 100),
        ("my src/b.ts", 12),
        ("built/bundle.js", 3),
    ]


@pytest.mark.parametrize("fault", ["rebuilt", "damaged", "forbidden", "fifo"])
def test_a_source_map_that_does_not_fit_or_is_not_the_users_is_left_alone(host, fault):
    host.sh("mkdir built")
    put(host, "built/bundle.js.map", json.dumps(MAP)[: -9 if fault == "damaged" else None])
    host.sh(
        {"forbidden": "chmod 600 built/*", "fifo": "rm built/*; mkfifo built/bundle.js.map"}.get(
            fault, ":"
        )
    )
    # The script that runs is not the one in the file.
    rebuild = """const load = module.constructor.prototype._compile;
        module.constructor.prototype._compile = function (text, ...rest) {
            return load.call(this, text + "// older", ...rest);
        }"""
    # Its own files are out of that user's reach too, but for the capability.
    user = "setpriv --reuid 65534 --inh-caps +dac_override --ambient-caps +dac_override"
    user *= fault == "forbidden"
    # Node.js is not the command then, so its walker is loaded while it starts.
    wait = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300)"
    prepare = {"rebuilt": rebuild, "forbidden": wait}.get(fault, "")
    stack = sampled_bundle(host, prepare=prepare, user=user)
    assert stack == [("built/bundle.js", line) for line in (1, 1, 3)]


def check_churn(stream):
    samples = checked_turns(stream)
    for name in "Class{0}.inner{0}", "second{0}":
        assert len({s.comm for s in samples if name.format(s.comm) in names(s)}) > 20
    assert share(samples, lambda sample: sample.end == "complete") > 0.98
    # Every collection moves every object, and a function that is new then has no name.
    assert share(samples, lambda sample: None not in names(sample)) > 0.6


@pytest.mark.parametrize("runtime", NODES)
def test_code_that_is_moved_or_dropped_lends_its_name_to_none(host, runtime):
    check_churn(
        host.record(f"-- {node(runtime)} --expose-gc --stress-compaction {HERE}/churn.js 2")
    )


@pytest.mark.parametrize("runtime", NODES)
def test_nor_does_it_when_the_sampler_is_late(host, runtime):
    """Each new module of WebAssembly is a new mapping, so the sampler has to walk these stacks."""
    host.sh(f"""stackring record -o out --frames managed -- \\
            {node(runtime)} --expose-gc {HERE}/churn.js 1.5 &
        until [ -s out ]; do sleep 0.05; done; sleep 0.1
        while kill -STOP $!; do sleep 0.15; kill -CONT $! || break; sleep 0.05; done
        wait $!""")
    assert sum(sample.late for sample in checked_turns(host.stream())) > 100


@pytest.mark.parametrize("runtime", NODES)
def test_a_dropped_function_borrows_no_name_from_those_that_follow_it(host, runtime):
    """The kernel walks these stacks, and the sampler reads their functions once those are dead."""
    host.sh(f"""stackring record -o out --frames managed -- \\
            {node(runtime)} --expose-gc --no-compilation-cache {HERE}/dropped.js 3 &
        until [ -s out ]; do sleep 0.05; done; sleep 0.2
        while kill -STOP $!; do sleep 0.15; kill -CONT $! || break; sleep 0.05; done
        wait $!""")
    samples = checked_turns(host.stream())
    assert sum(sample.late for sample in samples) > 100
    assert len({s.comm for s in samples if f"Class{s.comm}.outer{s.comm}" in names(s)}) > 10


@pytest.mark.parametrize("runtime", one_of(NODES))
def test_a_script_that_ends_before_its_table_is_built_has_names(host, runtime):
    put(host, "short.js", "(function work(end) { while (Date.now() < end); })(Date.now() + 100)")
    samples = host.record(f"-- {node(runtime)} short.js").samples
    assert sum(sample.end == "complete" and "work" in names(sample) for sample in samples) > 30


def test_one_path_has_the_same_frames_under_every_event(host):
    script = """const { allocate, burn } = addon(), cell = new Int32Array(new SharedArrayBuffer(4));
        function leaf() {
            for (const end = cpuTime() + 0.001; cpuTime() < end; ) burn();
            allocate();
            Atomics.wait(cell, 0, 0, 2);
        }
        function outer() { for (let i = 0; i < 150; i++) leaf(); }
        outer();"""
    put(host, "events.js", COMMON + script)
    stream = host.record(
        f"--frames managed -e cpu -e offcpu -e alloc -- {node(NODES[-1])} events.js"
    )
    events = Counter(s.event for s in stream.samples if {"leaf", "outer"} <= set(names(s)))
    assert events.keys() == {"cpu", "offcpu", "alloc"} and min(events.values()) > 30


@pytest.mark.parametrize("frames", ["mixed", "managed"])
def test_one_that_is_asleep_already_has_its_own_frames(host, frames):
    script = """function inner() {
            require("fs").writeFileSync("ready", "");
            Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
        }
        (function outer() { inner(); })();"""
    put(host, "script.js", script)
    host.sh(f"""{node(NODES[-1])} script.js & until [ -e ready ]; do sleep 0.02; done; sleep 0.05
        stackring record -e offcpu --frames {frames} -o out -p $! --duration 0.5""")
    (sample,) = (s for s in host.stream().samples if s.tid == s.process.pid)
    assert sample.end == "complete" and managed_names(sample)[:3] == ["wait", "inner", "outer"]


def test_an_unknown_version_gives_native_frames_and_one_warning(host):
    source = "int v8dbg_SmiTag, _ZN2v88internal7Version6major_E = 99;"
    put(host, "future.c", source + "int main(void) { for (volatile int i = 0; i < 2e8; i++); }")
    host.sh("cc -rdynamic -o future future.c")
    stream = host.record("-- ./future")
    assert len(stream.warnings) == 1 and "V8 99.0" in stream.warnings[0]
    assert {sample.end for sample in stream.under("main")} == {"complete"}


def test_a_memory_cap_that_hides_v8_is_named_as_the_cause(host):
    command = f"{node('nodejs-debian')} -e 'for (let i = 0; i < 1e8; i++);'"
    (warning,) = host.record(f"--max-memory 200M -- {command}").warnings
    assert "raise the memory cap" in warning
