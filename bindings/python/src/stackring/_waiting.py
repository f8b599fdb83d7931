"""Ways to wait that leave room for other threads, other tasks and Ctrl-C."""

import contextlib
import math
import os
import select
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Final, TypeVar

_T = TypeVar("_T")

PATIENCE: Final = 0.1
"""The longest single wait, in seconds. After it, a waiter sees that its reader has been closed."""


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())


def wait_readable(fd: int | None, seconds: float) -> bool:
    seconds = min(seconds, PATIENCE)
    if fd is None:
        time.sleep(seconds)
        return False
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    return bool(poller.poll(seconds * 1000))


async def until_readable(fd: int | None) -> None:
    import asyncio  # slow to import, and whoever awaits this has it already

    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    with contextlib.ExitStack() as undo:
        undo.callback(loop.call_later(PATIENCE, readable.set).cancel)
        # If the reader has just been closed, or is on a regular file, the timer is enough.
        with contextlib.suppress(OSError):
            if fd is not None:
                # A copy of its own can be neither closed under the loop nor taken by another task.
                copy = os.dup(fd)
                undo.callback(os.close, copy)
                loop.add_reader(copy, readable.set)
                undo.callback(loop.remove_reader, copy)
        await readable.wait()


def interruptibly(job: Callable[[], _T], cancel: Callable[[], None] | None = None) -> _T:
    """Runs a job that calls into the library where that waits through signals.

    Only the main thread sees signals, so there the job gets a thread of its own. Ctrl-C leaves it
    behind: at once or, if it can be cancelled, after a second to end in good order.
    """
    if threading.current_thread() is not threading.main_thread():
        return job()
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=run, name="stackring", daemon=True)
    try:
        worker.start()
        return outcome.result()
    finally:
        if cancel and not outcome.done():
            cancel()
            if worker.is_alive():
                worker.join(1)
