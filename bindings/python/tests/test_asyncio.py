"""`async for`, and what the event loop can do meanwhile."""

import asyncio
import os

import pytest
import stackring
from support import DEEP_STACK, FINISH, START, sample


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 30))


async def collect(reader):
    return [one async for one in reader]


def test_two_tasks_share_a_sampler_to_its_end(busy_sampler):
    async def main():
        tasks = asyncio.gather(collect(busy_sampler.reader), collect(busy_sampler.reader))
        while busy_sampler.reader.totals.delivered < 100:
            await asyncio.sleep(0.01)
        busy_sampler.stop()
        return sum(await tasks, [])

    samples = run(main())
    assert len(samples) == busy_sampler.reader.totals.delivered
    assert any(str(one.frames).endswith(DEEP_STACK) for one in samples)


def test_cancelling_a_read_loses_nothing(server, deep):
    async def main(client, reader):
        count = 0
        while not reader.finished:
            task = asyncio.ensure_future(reader.aread())
            await asyncio.sleep(0.001)
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                count += sum(isinstance(one, stackring.Sample) for one in task.result())
            if count > 100 and not client.closed:
                client.stop()
                client.close()
        return count

    with stackring.Client(server.socket) as client, client.attach() as reader:
        client.add_target(pid=deep.pid)
        assert run(main(client, reader)) == reader.totals.delivered


@pytest.mark.parametrize("ending", ["finish", "close"])
def test_the_loop_can_feed_the_pipe_that_it_reads(either, ending):
    async def main(reader, out):
        task = asyncio.ensure_future(collect(reader))
        for part in START, sample(1), sample(2)[:20], sample(2)[20:]:
            await asyncio.sleep(0.01)
            out.write(part)
        while reader.totals.delivered < 2:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.1)
        out.write(FINISH) if ending == "finish" else reader.close()
        return [one.frames[0].offset for one in await task]

    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb", 0) as out, stackring.open(pipe) as reader:
        assert run(main(reader, out)) == [1, 2]
