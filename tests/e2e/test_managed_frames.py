"""What the sampler does for any runtime. Most of these try it with Python."""

import json
from collections import Counter

import pytest
from machines import STOP
from managed import managed, managed_names, put

from runtimes.python.tests.commands import python


def test_names_outlive_a_process_that_the_sampler_slept_through(host):
    put(
        host,
        "pause.py",
        """import os, signal, time
time.sleep(0.3)
sum(range(3000000))
time.sleep(0.1)
os.kill(os.getppid(), signal.SIGSTOP)
def unseen(): sum(range(9000000))
unseen()
os.system(f"(sleep 0.2; kill -CONT {os.getppid()}) &")
""",
    )
    stream = host.record(f"--frames managed -- {python('python-debian')} pause.py")
    assert {(s.frames[0].line, s.frames[1].line) for s in stream.where("unseen")} == {(6, 7)}


def test_samples_from_before_the_runtime_was_known_say_so(host):
    put(
        host,
        "resume.py",
        """import os, signal, time
while time.process_time() < 0.2: sum(range(9999))
os.kill(os.getppid(), signal.SIGCONT)
while time.process_time() < 0.7: sum(range(9999))
""",
    )
    samples = host.record(f"-- sh -c '{STOP}; exec {python('python-debian')} resume.py'").samples
    in_loop = [sample for sample in samples if "_PyEval_EvalFrameDefault" in sample.names]
    kinds = Counter((sample.end, bool(managed(sample))) for sample in in_loop)
    assert kinds["runtime_not_ready", False] > 20 and kinds["complete", True] > 20
    assert kinds["complete", False] <= 2


@pytest.mark.parametrize("seconds, is_followed", [(0.4, True), (0.4, False), (0.09, False)])
def test_a_wait_that_began_before_the_runtime_was_known_has_its_frames(
    host, cgroup, seconds, is_followed
):
    """The sampler sleeps through the start, or is not told of it."""
    put(
        host,
        "nap.py",
        f"""import os, signal, time
def nap(): time.sleep({seconds})
if {is_followed}: os.system(f"(sleep 0.01; kill -CONT {{os.getppid()}}) &")
else: os.write(os.open("{cgroup}/cgroup.procs", os.O_WRONLY), b"0")
nap()
""",
    )
    command = f"{python('python-debian')} nap.py"
    if is_followed:
        host.record(f"-e offcpu -- sh -c '{STOP}; exec {command}'")
    else:
        host.sh(f"""stackring record -o out -e offcpu --cgroup {cgroup} & recording=$!
            until [ -s out ]; do sleep 0.01; done
            {command}; kill -INT $recording; wait $recording""")
    longest = max(host.stream().under("nap"), key=lambda sample: sample.weight)
    assert longest.end == "complete" and longest.weight >= seconds * 1e9


def test_native_mode_reads_no_runtime(host):
    spin = f"{python('python-debian')} -c 'for _ in range(5000000): pass'"
    stream = host.record(f"--frames native -- {spin}")
    assert {sample.end for sample in stream.where("_PyEval_EvalFrameDefault")} == {"complete"}
    assert not any(map(managed, stream.samples))


@pytest.mark.parametrize("frames", ["managed", "mixed"])
def test_every_event_has_the_same_managed_frames(host, frames):
    put(
        host,
        "events.py",
        """import ctypes, os, time
mutex, libc = ctypes.create_string_buffer(64), ctypes.CDLL(None)
def wait(lock=libc.pthread_mutex_timedlock):
    return lock(mutex, (ctypes.c_long * 2)(*divmod(time.time_ns() + 2000000, 10**9)))
def leaf():
    for _ in range(60):
        sum(range(99999)); time.sleep(0.002); wait(); bytes(999999); os.getpgrp()
def main(): leaf()
main()
""",
    )
    events = "-e cpu -e offcpu -e lock -e alloc -e tracepoint:syscalls:sys_enter_getpgrp"
    stream = host.record(f"--frames {frames} {events} -- {python('python-debian')} events.py")
    samples = [sample for sample in stream.samples if "leaf" in sample.names]
    assert len({sample.event for sample in samples}) == 5
    for sample in samples:
        assert (managed_names(sample)[-3:], sample.end) == (
            ["leaf", "main", "<module>"],
            "complete",
        )
        assert (managed(sample) == sample.frames) == (frames == "managed")


def test_functions_are_retired_when_they_have_grown_many(host):
    put(
        host,
        "many.py",
        """import time
for turn in range(4000):
    name = f"f{turn}_" + "x" * 3000
    exec(f"def {name}(): time.sleep(0.0001)\\n{name}()", {"time": time})
""",
    )
    stream = host.record(
        f"-e offcpu --wait-period 0.000001 --max-memory 400M -- {python('python-debian')} many.py"
    )
    names = [(s.time, managed_names(s)[0]) for s in stream.samples if len(managed(s)) == 3]
    turns = [int(name[1:].split("_")[0]) for _, name in sorted(names) if name.endswith("xxx")]
    assert turns == sorted(turns) and len(set(turns)) > 3500
    assert sum(module.path == "[python]" for module in stream.modules) >= 2
    assert stream.retired[6] >= 1


def test_reports_carry_managed_frames(host):
    put(host, "named.py", "def _Z3foov():\n    for _ in range(5000000): pass\n_Z3foov()\n")
    host.record(f"--frames managed -- {python('python-debian')} named.py")
    host.sh("stackring symbolize out -o whole")
    for capture in "out", "whole":
        lines = host.sh(f"stackring report {capture} --format jsonl").stdout.splitlines()
        leaves = Counter(
            (leaf["kind"], leaf["function"], leaf["file"], leaf["line"])
            for leaf in (json.loads(line)["frames"][0] for line in lines)
        )
        assert leaves.most_common(1)[0][0] == ("python", "_Z3foov", f"{host.folder}/named.py", 2)
    assert host.sh("stackring report out --format folded").stdout.startswith("<module>;_Z3foov ")
    host.sh("stackring report out --format otlp -o otlp")
    assert b"cpython" in host.fetch("otlp")


BUSY = """import os, sys, time
start = time.monotonic_ns()
while time.process_time() < float(sys.argv[1]): sum(range(999))
print(os.getpid(), start, time.monotonic_ns())
"""


def while_busy(host, stream):
    spans = [map(int, line.split()) for line in host.fetch("spans").splitlines()]
    return [
        [s for s in stream.samples if s.process.pid == pid and start < s.time < end]
        for pid, start, end in spans
    ]


def test_an_interpreter_behind_a_wrapper_has_its_frames_in_every_sample(host):
    put(host, "busy", BUSY)
    put(host, "wrapper", "exec ./other busy 0.15\n")
    host.sh("cp -L /usr/bin/python3 other")
    stream = host.record("-F 2999 -- sh -c 'sh wrapper; sh wrapper' >spans")
    for samples in while_busy(host, stream):
        assert len(samples) > 200
        assert {(s.end, *managed_names(s)) for s in samples} == {("complete", "<module>")}


def test_so_has_one_that_was_running(host):
    put(host, "busy", BUSY)
    host.sh("""cp -L /usr/bin/python3 other; ./other busy 1 >spans &
        sleep 0.1; stackring record -o out -F 999 -p $!""")
    (samples,) = while_busy(host, host.stream())
    assert len(samples) > 100
    assert {(s.end, *managed_names(s)) for s in samples} == {("complete", "<module>")}


def test_a_known_function_is_walked_in_the_kernel_at_any_line_and_in_any_process(host):
    body = "".join(f"    for _ in range(18000): x = {i}\n" for i in range(500))
    put(host, "long.py", f"def long():\n{body}long()\nlong()\n")
    stream = host.record(
        "--frames managed -- sh -c 'for i in 1 2 3; do /usr/bin/python3 -IS long.py; done'"
    )
    samples = stream.where("long")
    first = min(samples, key=lambda sample: sample.time).process
    later = [sample for sample in samples if sample.process != first]
    assert len({sample.frames[0].line for sample in later}) > 100
    assert sum(sample.late for sample in later) < 0.1 * len(later)
    assert sum(name == "long" for module in stream.modules for *_, name in module.symbols) == 1
