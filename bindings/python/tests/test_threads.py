"""The GIL, and closing in any order and from any thread."""

import io
import itertools
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import stackring
from support import FINISH, START, first_in_leaf, sample


def runs_beside(call):
    """Whether another thread runs during `call`, when nothing but `call` can give up the GIL."""
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.0002):
            ticks.append(None)

    thread, interval = threading.Thread(target=tick), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        before = len(ticks)
        call()
        return len(ticks) > before
    finally:
        done.set()
        sys.setswitchinterval(interval)
        thread.join()


def test_the_gil_is_released_while_waiting_and_while_working(sampler, tmp_path):
    assert not runs_beside(lambda: sum(range(3_000_000)))
    assert runs_beside(lambda: list(sampler.reader.samples(duration=0.2)))

    (tmp_path / "long").write_bytes(START + sample(*range(50)) * 200_000 + FINISH)
    with stackring.open(tmp_path / "long") as reader:
        assert runs_beside(reader.aggregate)


def test_threads_that_share_a_reader_get_each_sample_once(either):
    data = START + b"".join(sample(1, weight=index) for index in range(20_000)) + FINISH
    with stackring.open(io.BytesIO(data)) as reader, ThreadPoolExecutor(4) as pool:
        parts = pool.map(lambda _: [one.weight for one in reader], range(4))
        assert sorted(itertools.chain(*parts)) == list(range(20_000))


@pytest.mark.parametrize("call", ["columns", "aggregate", "export", "save"])
def test_closing_from_several_threads_ends_a_call(call, busy_sampler, tmp_path):
    reader = busy_sampler.reader
    arguments = [tmp_path / "out"] if call in ("export", "save") else []
    with ThreadPoolExecutor(5) as pool:
        result = pool.submit(getattr(reader, call), *arguments)
        while not reader.totals.delivered and not result.done():
            time.sleep(0.01)
        for closing in [pool.submit(one.close) for one in (busy_sampler, reader) * 2]:
            closing.result(20)
        assert result.result(20) or stackring.load(tmp_path / "out")["pid"]
    for late in reader.read, reader.aggregate, busy_sampler.flush, busy_sampler.counters:
        pytest.raises(ValueError, late).match("closed")


def test_a_reader_keeps_its_sampler_alive_and_closing_frees_everything(privilege, deep):
    def resources():
        return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))

    before = resources()
    sampler = stackring.Sampler()
    sampler.add_target(pid=deep.pid)
    sampler.enable_event()
    reader = sampler.reader
    del sampler
    assert first_in_leaf(reader.samples(duration=10)).pid == deep.pid
    reader.close()
    assert all(now <= then for now, then in zip(resources(), before, strict=True))


def test_threads_may_share_a_client_while_one_closes_it(server):
    def ask(client):
        with pytest.raises(ValueError, match="closed"):
            while True:
                answers.append(client.counters())

    answers = []
    with ThreadPoolExecutor(3) as pool, stackring.Client(server.socket) as client:
        asking = [pool.submit(ask, client) for _ in range(3)]
        while len(answers) < 100 and not any(one.done() for one in asking):
            time.sleep(0.01)
    assert [one.result() for one in asking] == [None] * 3 and all(answers)
