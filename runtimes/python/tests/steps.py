"""Starts, resumes and cancels a task between two signals."""

import asyncio
import signal


class Loop:
    """It has no clock, as the vDSO reads the time again and again while it is being stepped."""

    ready = []

    def get_debug(self):
        return False

    def call_soon(self, *call, context):
        self.ready.append(call)

    def turn(self):
        function, *arguments = self.ready.pop(0)
        function(*arguments)


def callback(item):
    return item


async def inner():
    try:
        await asyncio.sleep(0)
        await asyncio.Future(loop=loop)
    finally:
        sorted([0], key=callback)


async def outer():
    await inner()


async def main(task):
    try:
        await task
    except asyncio.CancelledError:
        pass


signal.signal(signal.SIGUSR1, signal.SIG_IGN)
loop = Loop()
asyncio.events._set_running_loop(loop)
for turn in range(99):
    task = asyncio.Task(outer(), loop=loop)
    asyncio.Task(main(task), loop=loop)
    if turn == 98:
        signal.raise_signal(signal.SIGUSR1)
    for _ in range(3):
        loop.turn()
    task.cancel()
    while loop.ready:
        loop.turn()
signal.raise_signal(signal.SIGUSR1)
