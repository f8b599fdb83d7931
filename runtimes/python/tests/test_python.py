"""Python's frames, against what the interpreter itself says."""

import re
from collections import Counter

import interpreters
import pytest
from machines import ROOT
from managed import is_before, managed, managed_names, program, put
from oracle import X86_ONLY, assert_whole, in_jit_code

from runtimes.python.tests.commands import FEWER, OLD, PYTHONS, SCRIPTS, python


@pytest.mark.parametrize("frames", ["managed", "mixed"])
@pytest.mark.parametrize("runtime", PYTHONS)
def test_stacks_are_the_interpreters_own(host, runtime, frames):
    interpreters.check_tour(host, f"{python(runtime)} {SCRIPTS}/tour.py", frames)


@X86_ONLY
@pytest.mark.parametrize(
    "runtime, frames", [(PYTHONS[0], "mixed"), *((r, "managed") for r in PYTHONS[1:])]
)
def test_so_they_are_in_a_replay(shell, runtime, frames):
    interpreters.check_replayed_tour(shell, f"{python(runtime)} {SCRIPTS}/tour.py", frames)


CALLERS = """Base.__new__
Base.inherited
inherited
Base.overridden Derived.overridden
Base.of_class
Meta.of_metaclass
Base.value
Base.decorated (decorate.<locals>.)wrapper (decorate.<locals>.)wrapper
Base.disguised (disguise.<locals>.)disguised
Base.__private (Base.captured.<locals>.)<lambda> Base.captured
Base.generator
Base.Inner.nested
assigned
make.<locals>.Local.local
(Copy.)inherited"""


@pytest.mark.parametrize("runtime", PYTHONS)
def test_a_method_has_the_class_that_defines_it(host, runtime):
    """The parts in parentheses are known only from 3.11."""
    expected = re.sub(r"\((.*?)\)", "" if runtime in OLD else r"\1", CALLERS)
    samples = host.record(f"-- {python(runtime)} {SCRIPTS}/methods.py").under("spin")
    assert {" ".join(managed_names(s)[1:-1]) for s in samples} == set(expected.splitlines())


@pytest.mark.parametrize("runtime", OLD)
def test_a_method_never_has_the_class_of_one_that_has_been_freed(host, runtime):
    script = """import gc
def a(): sum(range(30000))
def b(): sum(range(30000))
gc.freeze()
for turn in range(600):
    names, leaf = {}, (a, b)[turn % 2]
    exec(f"class Of_{leaf.__name__}:\\n def method(self, leaf): leaf()", names)
    names.popitem()[1]().method(leaf)
    gc.collect()"""
    put(host, "classes.py", script)
    stream = host.record(f"--frames managed -- {python(runtime)} classes.py")
    for leaf in "ab":
        callers = Counter(s.frames[1].function for s in stream.where(leaf) if not s.late)
        assert callers.keys() == {f"Of_{leaf}.method"} and callers.total() > 20


ALTERNATION = """import sys, time, zlib
def callback(depth):
    if depth:
        return sorted([depth - 1], key=callback)
    end = time.thread_time() + 0.25
    while time.thread_time() < end:
        zlib.crc32(bytes(999999))
def main():
    sorted([int(sys.argv[1]) - 1], key=callback)
main()
"""


@pytest.mark.parametrize("runtime", FEWER)
def test_native_and_managed_frames_alternate_in_their_true_order(host, runtime):
    put(host, "turns.py", ALTERNATION)
    between = " -" * is_before(runtime, 3, 11)
    expected = f"- <module>{between} main" + " - callback" * 100 + " -"
    interpreters.check_alternation(host, f"{python(runtime)} turns.py 100", "crc32", expected)


BRIEF_CALLS = """import time
def callback(item): return item
def outer():
    end = time.thread_time() + 0.5
    while time.thread_time() < end: sorted(range(999), key=callback)
outer()
"""


@pytest.mark.parametrize("runtime", FEWER)
def test_callers_keep_their_place_while_the_interpreter_is_entered_and_left(host, runtime):
    put(host, "brief.py", BRIEF_CALLS)
    interpreters.check_brief_calls(host, f"{python(runtime)} brief.py", "outer")


@pytest.mark.parametrize("runtime", FEWER)
def test_a_script_of_100_ms_has_names(host, runtime):
    put(host, "short.py", "import time\nwhile time.process_time() < 0.1: sum(range(999))\n")
    interpreters.check_short_script(host, f"{python(runtime)} short.py")


MOVED_BODIES = r"""import time
for turn in range(30):
    exec(f"def call_{turn}(f): f()")
    names = {"time": time}
    loop = " while time.thread_time() < end: sum(range(3000))"
    exec("def same():\n end = time.thread_time() + .01\n" + "\n" * turn + loop, names)
    globals()[f"call_{turn}"](names["same"])
    names.clear()"""


@pytest.mark.parametrize("runtime", FEWER)
def test_a_function_whose_body_has_moved_has_the_live_one_s_line(host, runtime):
    put(host, "moved", MOVED_BODIES)
    interpreters.check_moved_bodies(host, f"{python(runtime)} moved")


@pytest.mark.parametrize("frames", ["mixed", "managed"])
@pytest.mark.parametrize("runtime", FEWER)
def test_one_that_is_asleep_already_has_its_own_frames(host, runtime, frames):
    script = "def inner(): open('ready', 'w'); time.sleep(60)\ndef outer(): inner()\nouter()"
    put(host, "script", "import time\n" + script)
    wanted = ["inner", "outer", "<module>"]
    interpreters.check_asleep(host, f"{python(runtime)} script", frames, wanted)


@pytest.mark.short("5.10", "6.1-arm64")
def test_python_on_any_kernel(machine):
    script = """import sys, time
def leaf(end):
    while time.process_time() < end: [0 for _ in ()]
def main(): sorted([time.process_time() + float(sys.argv[1])], key=leaf)
main()"""
    put(machine, "any.py", script)
    command = "/usr/bin/python3.?? -IS any.py"
    interpreters.check_on_any_kernel(machine, command, "leaf", "- <module> main - ")


@pytest.mark.parametrize("runtime", PYTHONS)
def test_layouts_are_those_of_the_headers(shell, runtime):
    root = program(runtime, "python3").parents[1]
    interpreters.check_layout(shell, "python", f"{root}/include/python3*")


@pytest.mark.parametrize("runtime", PYTHONS)
def test_line_tables_are_read_as_python_reads_them(shell, runtime):
    source = f"-I{ROOT} -I{ROOT}/include {ROOT}/runtimes/python/lines.c"
    shell.sh(f"cc -shared -fPIC -o lines.so {source}")
    assert int(shell.sh(f"{python(runtime)} {SCRIPTS}/lines.py ./lines.so").stdout) > 10000


@pytest.mark.parametrize("runtime", PYTHONS)
def test_code_at_a_reused_address_has_its_own_name(host, runtime):
    put(
        host,
        "reuse.py",
        """for turn in range(400):
    name = "ab"[turn % 2]
    source = "\\n" * (turn % 2) + f"def {name}_1(): sum(range(30000))\\ndef {name}_2(): {name}_1()"
    names = {}
    exec(compile(source, name + ".py", "exec"), names)
    names.pop(name + "_2")()
    names.clear()
""",
    )
    stream = host.record(f"--frames managed -- {python(runtime)} reuse.py")
    stacks = Counter(
        tuple((frame.function, frame.file, frame.line) for frame in sample.frames[:2])
        for sample in stream.samples
        if len(sample.frames) == 3
        and sample.frames[2].file.endswith("reuse.py")
        and sample.frames[2].line == 6
    )
    assert stacks.keys() == {
        (("a_1", "a.py", 1), ("a_2", "a.py", 2)),
        (("b_1", "b.py", 2), ("b_2", "b.py", 3)),
    }
    assert min(stacks.values()) > 0.25 * stacks.total()


@pytest.mark.parametrize("way", ["new", "swapped"])
def test_so_has_code_that_is_called_often_enough_to_be_specialized(host, way):
    """3.11 then numbers its function. The two sorts of caller differ in a name and a late line."""
    put(
        host,
        "hot.py",
        f"""def a(): sum(range(300))
def b(): sum(range(300))
def kept(leaf): pass
def repeat(caller, leaf):
    for _ in range(300): caller(leaf)
for turn in range(600):
    names, padding = {{}}, " x = 1\\n" * 600 + "\\n" * (turn % 2)
    exec(f"def {{'ab'[turn % 2]}}_caller(leaf):\\n{{padding}} leaf()", names)
    caller = names.popitem()[1]
    if {way == "swapped"}: kept.__code__, caller = caller.__code__, kept
    repeat(caller, (a, b)[turn % 2])
    del caller
""",
    )
    stream = host.record(f"--frames managed -- {python('python-debian')} hot.py")
    for leaf, line in ("a", 602), ("b", 603):
        callers = Counter((s.frames[1].function, s.frames[1].line) for s in stream.where(leaf))
        assert callers.keys() == {(f"{leaf}_caller", line)} and callers.total() > 20


@pytest.mark.parametrize(
    "target, end, frames",
    [
        ("frame", "no_progress", "mixed"),
        ("16", "read_fault", "managed"),
        ("fake", "bad_runtime_frame", "managed"),
    ],
)
def test_a_damaged_list_ends_with_a_reason(host, target, end, frames):
    put(
        host,
        "damage.py",
        f"""import ctypes, os, sys
def words(address): return (ctypes.c_uint64 * 12).from_address(address)
def frame_of(depth): return words(id(sys._getframe(depth + 1)))[3]
def leaf():
    frame, caller, outer = frame_of(0), words(frame_of(1)), frame_of(2)
    other = (ctypes.c_uint64 * 40)(*[id(sys.path)] * 40)
    fake = ctypes.addressof(other)
    caller[list(caller).index(outer)] = {target}
    for _ in range(9000000): pass
    os._exit(0)
def caller(): leaf()
caller()
""",
    )
    samples = host.record(f"--frames {frames} -- {python('python-debian')} damage.py").samples
    spinning = [
        s for s in samples if [(f.function, f.line) for f in managed(s)[:1]] == [("leaf", 9)]
    ]
    assert len(spinning) > 20
    for sample in spinning:
        assert (sample.end, managed_names(sample)[:2]) == (end, ["leaf", "caller"])
        assert len(managed(sample)) < 10


@pytest.mark.parametrize(
    "runtime, way",
    [
        (r, way)
        for r in PYTHONS
        if not is_before(r, 3, 14) and r[-1].isdigit()
        for way in ("jit", "perf")
    ],
)
@X86_ONLY
def test_python_s_own_compiled_code_is_whole(host, runtime, way):
    script = """import time
def inner(n):
    x = 0
    for i in range(n):
        x = (x + i) & 1023
def outer():
    while time.process_time() < 0.6:
        inner(20000)
outer()"""
    put(host, "hot.py", script)
    command = (
        f"env PYTHON_JIT=1 {python(runtime)}" if way == "jit" else f"{python(runtime)} -X perf"
    )
    stream = host.record(f"-- {command} hot.py")
    host.sh(f"rm -f /tmp/perf-{stream.samples[-1].process.pid}.map")
    samples = [sample for sample in in_jit_code(stream)[:-10] if "inner" in sample.names]
    assert len(samples) > 200
    # A trampoline may keep a frame pointer.
    assert_whole(samples, 1, guesses=way == "perf")
    for sample in samples:
        assert managed_names(sample) == ["inner", "outer", "<module>"], sample
        assert "_PyEval_EvalFrameDefault" in repr(sample.names[sample.names.index("inner") :]), (
            sample
        )


@pytest.mark.parametrize("frames", ["managed", "mixed"])
@pytest.mark.parametrize("runtime", FEWER)
def test_an_interpreter_that_another_has_called_has_its_callers(host, runtime, frames):
    script = """import sys
CODE = "import time\\ndef inner():\\n while time.process_time() < 0.5: pass\\ninner()"
def outer():
    is_new = sys.version_info >= (3, 13)
    interpreters = __import__("_interpreters" if is_new else "_xxsubinterpreters")
    interpreters.run_string(interpreters.create(), CODE)
outer()"""
    put(host, "nested.py", script)
    samples = host.record(f"--frames {frames} -- {python(runtime)} nested.py").under("inner")
    assert len(samples) > 200
    stacks = {(sample.end, *managed_names(sample)) for sample in samples}
    assert stacks == {("complete", "inner", "<module>", "outer", "<module>")}
