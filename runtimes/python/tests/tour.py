"""Spins in leaf() under many kinds of stack, and prints each as the interpreter sees it."""

import asyncio
import sys
import threading
import time
import zlib

import account

SECONDS = float(sys.argv[1])


def leaf(work=int):
    account.print_stack(sys._getframe())
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        for _ in range(300):
            work()


def descend(depth):
    if depth % 2:
        return descend(depth - 1)
    return descend(depth - 1) if depth else leaf()


class Shape:
    def __init__(self, last):
        if last:
            self.area  # noqa: B018

    @property
    def area(self):
        def inner():
            return [leaf() for _ in "x"]

        return inner()


def delegate(depth):
    if depth:
        yield from delegate(depth - 1)
    else:
        yield leaf()


async def wait(depth):
    await asyncio.sleep(0)
    return await wait(depth - 1) if depth else leaf()


def größe_大():
    try:
        raise ValueError
    except ValueError:
        leaf()


def main():
    sys.setrecursionlimit(10000)
    for depth in map(int, sys.argv[2:]):
        descend(depth - 4)
    for count in range(100, -1, -1):
        Shape(count == 0)
    list(delegate(3))
    asyncio.run(wait(2))
    sorted([1], key=lambda _: leaf())
    größe_大()
    exec(compile("x = 1\n" * 6000 + "\n" * 300 + "leaf()", "long \U0001f40d", "exec"))
    # zlib lets go of the GIL.
    threads = [threading.Thread(target=lambda: leaf(lambda: zlib.crc32(bytes(99999))))]
    threads += [threading.Thread(target=descend, args=[depth]) for depth in (1, 2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


main()
