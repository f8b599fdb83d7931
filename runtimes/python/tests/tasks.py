"""Spins in leaf() in tasks that are awaited in many ways, and prints each stack as it should be."""

import asyncio
import collections.abc
import contextlib
import contextvars
import sys
import threading
import time
import types

import account

SECONDS = float(sys.argv[1])
# A task inherits this from the one that makes it.
AWAITERS = contextvars.ContextVar("awaiters", default=())


def leaf(is_in_graph=True):
    awaiters = [task for task in AWAITERS.get() if task is not asyncio.current_task()]
    if is_in_graph and sys.version_info >= (3, 14, 8):
        assert list(account.awaiters_in_graph()) == awaiters
    account.print_stack(sys._getframe(), awaiters)
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        for _ in range(300):
            int()  # noqa: UP018


async def work(**how):
    # By then those that await this task have been suspended, even if it has started eagerly.
    for _ in range(3):
        await asyncio.sleep(0)
    leaf(**how)


def awaited(coroutine):
    """Makes a task that the running one is going to await."""
    context = contextvars.copy_context()
    context.run(AWAITERS.set, (asyncio.current_task(), *AWAITERS.get()))
    return context.run(asyncio.ensure_future, coroutine)


async def descend(depth):
    """Some of the frames are of one task, and some each of a task of its own."""
    if not depth:
        return leaf()
    await asyncio.sleep(0)
    return await (descend(depth - 1) if depth % 50 > 4 else awaited(descend(depth - 1)))


async def with_gather():
    await asyncio.gather(asyncio.sleep(0), asyncio.gather(awaited(work()), asyncio.sleep(0)))


async def with_wait():
    await asyncio.wait([awaited(work())], timeout=99)


async def with_wait_for():
    await asyncio.wait_for(awaited(work()), 99)


async def with_shield():
    await asyncio.shield(awaited(work()))


async def with_as_completed():
    for first in asyncio.as_completed([awaited(work(is_in_graph=False))], timeout=99):
        await first


async def with_group():
    AWAITERS.set((asyncio.current_task(), *AWAITERS.get()))
    async with type("Slotted", (asyncio.TaskGroup,), {"__slots__": ("own",)})() as group:
        done = asyncio.Event()
        group.create_task(work()).add_done_callback(lambda _: done.set())
        await done.wait()
    async with asyncio.TaskGroup() as group:
        vars(group)  # It then has a dict.
        group.create_task(work())


async def with_other_callbacks():
    """Those before the awaiting task's lead nowhere, and the very first has been removed."""
    task = awaited(work(is_in_graph=False))
    for callback in print, id, lambda _: 0, [].append:
        task.add_done_callback(callback)
    asyncio.gather(task)
    task.remove_done_callback(print)
    await task


async def with_dead_ends():
    """So do those of a future on the way."""
    both = asyncio.gather(awaited(work(is_in_graph=False)))
    asyncio.shield(both)
    await asyncio.shield(both)


class Request(collections.abc.Coroutine):
    """It stands in for a coroutine, as a request of aiohttp's does."""

    __slots__ = ("coroutine",)

    def __init__(self, coroutine):
        self.coroutine = coroutine

    def send(self, value):
        return self.step(value)

    def step(self, value):
        return self.coroutine.send(value)

    throw = __await__ = None


async def stream():
    yield await work()


async def with_stand_ins():
    await awaited(Request(work()))
    await awaited(Request(with_gather()))
    await awaited(stream().__anext__())


class Wrapped:
    def __init__(self, coroutine):
        self.coroutine = coroutine

    def __await__(self):
        return self.coroutine.__await__()


class Delegating(Wrapped):
    def __await__(self):
        yield from self.delegate()

    @types.coroutine
    def delegate(self):
        yield from self.coroutine


class Yielding(Wrapped):
    def __await__(self):
        """A generator that it only loops over is on top of its stack too, but is not awaited."""
        for future in (future for future in self.coroutine.__await__()):  # noqa: UP028
            yield future


async def produce():
    yield await Delegating(with_wait())


@contextlib.asynccontextmanager
async def entered():
    await Yielding(awaited(work()))
    yield


async def through_other_awaitables():
    async with entered():
        async for _ in produce():
            await Wrapped(with_shield())


async def when_cancelled():
    """The exception is thrown through the outer coroutines, which do not run."""

    async def inner():
        try:
            await asyncio.sleep(99)
        except asyncio.CancelledError:
            leaf()

    async def middle():
        await inner()

    async def outer():
        await middle()

    task = awaited(outer())
    await asyncio.sleep(0)
    task.cancel()
    await task


async def without_awaiter():
    """The task that has waited for it has given up, or has had its answer."""

    async def fail():
        raise ValueError

    AWAITERS.set(())
    first, second = (asyncio.ensure_future(later(is_in_graph=False)) for _ in "12")
    for task in first, second:
        task.add_done_callback(id)
    await asyncio.wait([first], timeout=0)
    with contextlib.suppress(ValueError):
        await asyncio.gather(second, fail())
    while not second.done():
        await asyncio.sleep(0)


async def later(**how):
    for _ in range(20):
        await asyncio.sleep(0)
    await work(**how)


WAYS = [with_gather, with_wait, with_wait_for, with_shield, with_as_completed]
WAYS += [with_dead_ends, with_stand_ins]
WAYS += [with_other_callbacks, through_other_awaitables, without_awaiter]
WAYS += [when_cancelled] * (sys.version_info >= (3, 10, 8))
WAYS += [with_group] * (sys.version_info >= (3, 11))


async def main():
    for way in WAYS:
        await awaited(way())


def run(coroutine):
    loop = asyncio.new_event_loop()
    loop.run_until_complete(coroutine)
    loop.close()


sys.setrecursionlimit(20000)
for depth in map(int, sys.argv[2:]):
    run(descend(depth - 8))
run(main())
# Each loop has a running task.
threads = [threading.Thread(target=run, args=[way()]) for way in WAYS[:3]]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
