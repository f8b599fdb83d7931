"""The tasks that await asyncio's running one, and the label with its name."""

import re
from itertools import takewhile

import interpreters
import pytest
from machines import ROOT
from managed import is_before, managed_names, put, share, single_step
from oracle import X86_ONLY

from runtimes.python.tests.commands import FEWER, OLD, PYTHONS, SCRIPTS, python


@pytest.mark.parametrize("frames", ["managed", "mixed"])
@pytest.mark.parametrize("runtime", PYTHONS)
def test_a_stack_goes_on_through_the_tasks_that_await(host, runtime, frames):
    interpreters.check_tour(host, f"{python(runtime)} {SCRIPTS}/tasks.py", frames)


@X86_ONLY
@pytest.mark.parametrize("runtime", FEWER)
def test_so_it_does_in_a_replay(shell, runtime):
    interpreters.check_replayed_tour(shell, f"{python(runtime)} {SCRIPTS}/tasks.py", "managed")


@pytest.mark.long
def test_so_it_does_in_a_guest(guest):
    guest.copy_in(SCRIPTS / "tasks.py", SCRIPTS / "account.py")
    stream = guest.record(f"-- /usr/bin/python3.?? -S {SCRIPTS}/tasks.py 0.4 10 2000 >oracle")
    samples = list(filter(interpreters.is_in_leaf, stream.samples))
    stacks = {interpreters.from_leaf(interpreters.calls_of(sample)) for sample in samples}
    assert stacks == interpreters.printed_stacks(guest, [10, 2000])
    assert {(sample.end, sample.labels["task"][:5]) for sample in samples} == {
        ("complete", "Task-")
    }


@X86_ONLY
@pytest.mark.long
@pytest.mark.parametrize("runtime", [r for r in PYTHONS if r not in OLD])
def test_a_stack_is_true_at_every_instruction(shell, runtime):
    chain = "((((__sleep0 )?sleep |get_debug |callback )?inner )?outer )?(main )?"
    true = re.compile(f"(({chain}|call_soon )turn |call_soon |_remove )?<module>")
    stacks = single_step(shell, f"{python(runtime)} {SCRIPTS}/steps.py")
    whole = {
        " ".join(name.split(".")[-1] for name in managed_names(stack))
        for stack in stacks
        if stack.end == "complete"
    }
    assert "callback inner outer main turn <module>" in whole
    assert not [stack for stack in whole if not true.fullmatch(stack)]
    assert share(stacks, lambda stack: stack.end == "complete") > 0.99


SPIN = """import asyncio, sys, time
def spin():
    end = time.thread_time() + 0.04
    while time.thread_time() < end: sum(range(300))
"""


def seen_under(stream, function):
    """The labels of the samples under a function, with their callers as far as the event loop."""
    found = set()
    for sample in stream.under(function):
        names = [name.split(".")[-1] for name in managed_names(sample)]
        assert (sample.end, names[-1]) == ("complete", "<module>"), sample
        callers = takewhile(lambda name: "run" not in name, names[names.index(function) + 1 :])
        found.add((sample.labels.get("task"), *callers))
    return found


NAMES = {
    "plain": "GET /",
    "latin": "größe",
    "wide": "größe 大",
    "widest": "größe 大 \U0001f40d",
    "long": "大" * 999,
    "with_zero": "a\0b",
    "empty": "",
}


@pytest.mark.parametrize("runtime", FEWER)
def test_a_sample_has_the_name_of_the_running_task(host, runtime):
    script = "".join(f"async def {function}(): spin()\n" for function in NAMES)
    script += f"""
async def numbered(): spin(); print(asyncio.current_task().get_name())
async def renamed():
    asyncio.current_task().set_name("later")
    spin()
async def driven(): spin()
def callback():
    try: driven().send(None)
    except StopIteration: spin()
async def main():
    for function, name in {NAMES!a}.items():
        await asyncio.create_task(globals()[function](), name=name)
    await asyncio.gather(*(asyncio.sleep(0) for _ in range(1000)), numbered(), renamed())
    asyncio.get_running_loop().call_soon(callback)
    await asyncio.sleep(0)
asyncio.run(main())"""
    put(host, "names.py", SPIN + script)
    kept = {**NAMES, "long": "大" * 85, "with_zero": "a", "renamed": "later"}
    stream = host.record(f"-- {python(runtime)} names.py >name")
    kept["numbered"] = host.fetch("name").decode().strip()
    assert seen_under(stream, "spin") == {
        *((name, function, "main") for function, name in kept.items()),
        (None, "driven", "callback"),
        (None, "callback"),
    }


NESTED = """async def child(): await asyncio.sleep(0); spin()
async def handler(): await asyncio.create_task(child(), name="one")
async def main(): await asyncio.gather(handler())
"""


@pytest.mark.parametrize("runtime", FEWER)
def test_no_native_frame_parts_a_task_from_those_that_await_it(host, runtime):
    put(host, "nested.py", f"{SPIN}{NESTED}asyncio.run(main())")
    for sample in host.record(f"-- {python(runtime)} nested.py").under("spin"):
        assert re.search("_run - main handler child( -)? spin", interpreters.outline(sample)), (
            sample
        )


def test_uvloop_s_tasks_are_the_same(host):
    """Its loop has no frames, so here a generator is the caller of each task."""
    run = "def run(): yield __import__('uvloop').new_event_loop().run_until_complete(main())"
    put(host, "uv.py", f"{SPIN}{NESTED}{run}\nlist(run())")
    stream = host.record(f"-- {python('python-debian')} uv.py")
    assert seen_under(stream, "spin") == {("one", "child", "handler", "main")}
    assert all("uvloop" in repr([f.module for f in s.user]) for s in stream.under("spin"))


@pytest.mark.parametrize("runtime", [r for r in PYTHONS[1:] if not is_before(r, 3, 12)])
def test_a_task_that_starts_eagerly_is_under_the_one_that_has_made_it(host, runtime):
    script = """async def child(): spin(); await asyncio.sleep(0); spin()
async def main():
    await asyncio.Task(child(), loop=asyncio.get_running_loop(), name="eager", eager_start=True)
asyncio.run(main())"""
    put(host, "eager.py", SPIN + script)
    stream = host.record(f"-- {python(runtime)} eager.py")
    assert seen_under(stream, "spin") == {("eager", "child", "main")}


@pytest.mark.parametrize("runtime", [r for r in PYTHONS[1:] if not is_before(r, 3, 14)])
def test_a_library_can_say_which_task_awaits(host, runtime):
    """In earlier patches, asyncio itself leaves tasks listed that have stopped waiting."""
    script = """print(sys.version_info >= (3, 14, 8))
async def child(done): spin(); done.set()
async def main():
    task = asyncio.create_task(child(done := asyncio.Event()), name="one")
    asyncio.future_add_to_awaited_by(task, asyncio.current_task())
    await done.wait()
asyncio.run(main())"""
    put(host, "declared.py", SPIN + script)
    stream = host.record(f"-- {python(runtime)} declared.py >known")
    awaiters = ("wait", "main") if b"True" in host.fetch("known") else ()
    assert seen_under(stream, "spin") == {("one", "child", *awaiters)}


@pytest.mark.parametrize("is_asleep_already", [False, True])
@pytest.mark.parametrize("runtime", FEWER)
def test_a_task_that_blocks_its_loop_is_under_its_awaiters(host, runtime, is_asleep_already):
    script = """import asyncio, time
def spin(): open("ready", "w"); time.sleep(0.5)
"""
    put(host, "blocks.py", f"{script}{NESTED}asyncio.run(main())")
    command = f"{python(runtime)} blocks.py"
    if is_asleep_already:
        host.sh(f"""{command} & until [ -e ready ]; do sleep 0.01; done; kill -STOP $!
            stackring record -e offcpu -o out -p $! --duration 0.2; kill -9 $!""")
    else:
        host.sh(f"stackring record -e offcpu -o out -- {command}")
    assert seen_under(host.stream(), "spin") == {("one", "child", "handler", "main")}


def test_the_name_stands_beside_a_thread_s_context(host):
    (host.folder / "attach.c").write_text("""
        __thread void *otel_thread_ctx_v1;
        void attach(void *record) { otel_thread_ctx_v1 = record; }""")
    script = f"""import asyncio, runpy
async def main():
    asyncio.current_task().set_name("t" * 255)
    runpy.run_path("{ROOT}/tests/programs/spans.py")
asyncio.run(main())"""
    put(host, "traced.py", script)
    host.sh("gcc -O1 -fPIC -shared attach.c -o attach.so")
    host.sh(f"""FILLERS=17 stackring record -o out -F 999 -- \\
        {python("python-debian")} traced.py 0.3 ./attach.so""")
    stream, task = host.stream(), {"task": "t" * 255}
    for function, own in ("in_second", {"route": "/second", "user": "7"}), ("in_none", {}):
        assert all(s.labels == {**own, **task} for s in stream.under(function))
    full = {"route": "/first", "user": "x", **{f"{n:060}": "x" for n in range(16)}, **task}
    assert all(s.labels == full for s in stream.under("in_first"))


@pytest.mark.parametrize("runtime", FEWER)
def test_a_name_that_cannot_be_read_is_missing_with_a_reason(host, runtime):
    """A text this long has pages of its own."""
    script = """import ctypes, mmap
protect = ctypes.CDLL(None).mprotect
async def main():
    name = "n" * (40 << 20)
    asyncio.current_task().set_name(name)
    page = ctypes.c_void_p(id(name) & -mmap.PAGESIZE)
    protect(page, mmap.PAGESIZE, 0)
    spin()
    protect(page, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
asyncio.run(main())"""
    put(host, "hidden.py", SPIN + script)
    samples = host.record(f"-- {python(runtime)} hidden.py").under("spin")
    assert {(sample.end, "task" in sample.labels) for sample in samples} == {("read_fault", False)}


OBSTACLES = {
    "wrapper": """class Wrapper:
    def __await__(self): self.inner = middle(); return self
    def __next__(self): return self.inner.send(None)
async def middle(): await asyncio.create_task(child())
async def main(): await Wrapper()""",
    "callbacks": """async def main():
    task = asyncio.create_task(child())
    for _ in range(99): task.add_done_callback(id)
    await task""",
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_stack_that_may_lack_awaiters_says_so(host, obstacle):
    put(host, "lost.py", f"{SPIN}{NESTED}{OBSTACLES[obstacle]}\nasyncio.run(main())")
    samples = host.record(f"-- {python('python-debian')} lost.py").under("spin")
    assert {(s.end, managed_names(s)[-1]) for s in samples} == {("bad_runtime_frame", "<module>")}


def test_tasks_that_await_each_other_end_with_a_reason(host):
    script = """async def child(): await asyncio.sleep(0); spin(); os._exit(0)
async def stuck(parent): await parent
async def main():
    async with asyncio.TaskGroup() as group:
        group.create_task(stuck(asyncio.current_task()))
        group.create_task(child())
import os; asyncio.run(main())"""
    put(host, "cycle.py", SPIN + script)
    for sample in host.record(f"-- {python('python-debian')} cycle.py").under("spin"):
        assert sample.end == "no_progress" and len(managed_names(sample)) < 99, sample


@pytest.mark.parametrize("runtime", OLD)
def test_a_generator_that_is_starting_is_whole(host, runtime):
    script = """import time
def f(): yield
while time.process_time() < 0.6:
    for _ in range(10000): next(f())"""
    put(host, "starts.py", script)
    samples = host.record(f"-F 4999 -- {python(runtime)} starts.py").under("f")
    assert len(samples) > 100 and {sample.end for sample in samples} == {"complete"}


def test_a_stack_that_python_has_cut_is_not_complete(host):
    script = """async def inner():
    try: await asyncio.sleep(9)
    finally: spin()
async def outer(): await inner()
async def main(): await asyncio.wait([asyncio.create_task(outer())], timeout=0)
asyncio.run(main())"""
    put(host, "cut.py", SPIN + script)
    samples = host.record(f"-- {python('python-3.9')} cut.py").under("spin")
    assert {(s.end, *managed_names(s)) for s in samples} == {
        ("bad_runtime_frame", "spin", "inner", "outer")
    }
