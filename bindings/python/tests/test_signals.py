"""Ctrl-C, wherever the package waits or works."""

import io
import os
import signal
import socket
import subprocess
import time

import pytest
import stackring
from support import FINISH, START, python, sample

PRELUDE = """
import asyncio, io, signal, sys, stackring
signal.signal(signal.SIGINT, signal.default_int_handler)

async def drain(reader):
    async for _ in reader:
        pass

{setup}
try:
    print("ready", file=sys.stderr, flush=True)
    {call}
except KeyboardInterrupt:
    sys.exit(42)
"""


@pytest.fixture
def interrupt(start):
    """Runs `call` in another interpreter, sends SIGINT, and returns the exit status."""

    def interrupt(setup, call, *arguments, **options):
        command = python(PRELUDE.format(setup=setup, call=call), *arguments)
        process = start(*command, stderr=subprocess.PIPE, **options)
        assert process.stderr.readline() == b"ready\n"
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        return process.wait(20)

    return interrupt


@pytest.mark.parametrize(
    "call", ["list(reader)", "reader.export(io.BytesIO())", "asyncio.run(drain(reader))"]
)
def test_on_a_pipe_that_stalls_inside_a_record(call, interrupt):
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb", 0) as out:
        out.write(START + sample(1)[:20])
        assert interrupt("reader = stackring.open(sys.stdin.buffer)", call, stdin=pipe) == 42


@pytest.mark.parametrize("call", ["reader.aggregate()", "reader.export(io.BytesIO(), 'pprof')"])
def test_during_work_without_end(call, interrupt, start, tmp_path):
    (tmp_path / "start").write_bytes(START)
    (tmp_path / "more").write_bytes(sample(*range(50)) * 10_000)
    script = "cat start; while cat more; do :; done"
    source = start("sh", "-c", script, cwd=tmp_path, stdout=subprocess.PIPE)
    assert interrupt("reader = stackring.open(0)", call, stdin=source.stdout) == 42


@pytest.mark.parametrize(
    "call", ["reader.export('/dev/stdout', 'jsonl')", "reader.save('/dev/stdout')"]
)
def test_on_an_output_that_nobody_reads(call, interrupt, tmp_path):
    (tmp_path / "long").write_bytes(START + sample(*range(50)) * 2000 + FINISH)
    setup, call = "", f"with stackring.open(sys.argv[1]) as reader: {call}"
    assert interrupt(setup, call, tmp_path / "long", stdout=subprocess.PIPE) == 42


def test_on_a_server_that_does_not_answer(interrupt, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as silent:
        silent.bind(str(tmp_path / "socket"))
        silent.listen()
        assert interrupt("", "stackring.attach(sys.argv[1])", tmp_path / "socket") == 42


def test_a_live_capture_is_finished_in_good_order(privilege, deep, interrupt, tmp_path):
    setup = (
        f"sampler = stackring.Sampler(); sampler.add_target(pid={deep.pid}); sampler.enable_event()"
    )
    assert interrupt(setup, "sampler.reader.save(sys.argv[1])", tmp_path / "out") == 42
    with stackring.open(tmp_path / "out") as reader:
        assert {one.pid for one in reader} <= {deep.pid} and reader.finished


def test_reading_goes_on_with_the_right_names_after_an_interruption():
    def interrupt_the_package(number, frame):
        if frame.f_code.co_name in ("_decode", "split", "stack", "_name_frame", "sample"):
            raise InterruptedError

    count, samples, interruptions = 30_000, [], 0
    data = b"".join(sample(16 + index, weight=index) for index in range(count))
    previous = signal.signal(signal.SIGALRM, interrupt_the_package)
    signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
    try:
        with stackring.open(io.BytesIO(START + data + FINISH)) as reader:
            while not reader.finished:
                try:
                    samples += reader.read()
                except InterruptedError:
                    interruptions += 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert interruptions
    assert [(one.weight, one.frames[0].offset - 16) for one in samples] == [
        (i, i) for i in range(count)
    ]
