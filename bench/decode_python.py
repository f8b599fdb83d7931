"""Times Python's `Reader.aggregate` on 500,000 samples, beside a per-frame loop on 25,000.

Both open a capture of 50-frame samples, and do the same job: the weight of each function, over all
the frames that it is in. The aggregate's time includes a per-frame loop over its own rows, so it
grows with the number of distinct stacks; there is a line for each number given.

    bindings/python/check build
    PYTHONPATH=build/bindings/python/site python3 bench/decode_python.py [DISTINCT_STACKS]...
"""

import collections
import random
import statistics
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import stackring

FRAMES, FUNCTIONS, WEIGHT, REPEATS = 50, 500, 1000, 7
MANY, FEW = 500_000, 25_000


def record(kind: int, head: bytes, rest: bytes = b"") -> bytes:
    body = struct.pack("<HH", kind, 12 + len(head)) + head + rest
    check = 0x53524E47 + len(body) + sum(memoryview(body).cast("I"))
    return struct.pack("<II", len(body), check & 0xFFFFFFFF) + body


def name(text: str) -> bytes:
    return struct.pack("<H2xI16s", 1, len(text) + 1, text.encode())


def write_capture(path: Path, samples: int, distinct: int) -> None:
    chance = random.Random(1)
    head = struct.pack("<HBBQQQIIIHH", 1, 0, 0, 2000, WEIGHT, 1, 42, 0, 0, 0, FRAMES)
    words = [2 << 59 | 1 << 40 | 256 * function + 8 for function in range(FUNCTIONS)]
    stacks = [struct.pack(f"<{FRAMES}Q", *chance.choices(words, k=FRAMES)) for _ in range(distinct)]
    with path.open("wb") as file:
        file.write(b"\x89STKRNG\n" + record(1, struct.pack("<HHQQII", 1, 62, 0, 0, 1, 2048)))
        file.write(record(2, struct.pack("<HHQ", 1, 2, WEIGHT), name("cpu")))
        file.write(record(6, struct.pack("<HBB16x", 1, 1, 0)))
        file.write(record(4, struct.pack("<IQ24x", 42, 1), name("bench")))
        for function in range(FUNCTIONS):
            symbol = struct.pack("<H2xQQ8x", 1, 256 * function, 256)
            file.write(record(7, symbol, name(f"function{function}")))
        file.writelines(chance.choices([record(9, head, stack) for stack in stacks], k=samples))
        file.write(record(14, bytes(12)))


def weigh(rows: Iterable[stackring.Sample | stackring.Tally]) -> int:
    weights: dict[str | None, int] = collections.defaultdict(int)
    for row in rows:
        weight = row.weight
        for frame in row.frames:
            weights[frame.function] += weight
    assert None not in weights
    return sum(weights.values())


def seconds(job: Callable[[stackring.Reader], int], path: Path, samples: int) -> float:
    start = time.perf_counter()
    with stackring.open(path) as reader:
        total = job(reader)
    elapsed = time.perf_counter() - start
    assert total == samples * FRAMES * WEIGHT
    return elapsed


def main() -> None:
    print(f"| distinct stacks | aggregate, {MANY:,} | loop, {FEW:,} | ratio (range) |")
    print("| --- " * 4 + "|")
    for distinct in map(int, sys.argv[1:] or ["100", "1000", "10000"]):
        with tempfile.TemporaryDirectory() as folder:
            many, few = Path(folder, "many"), Path(folder, "few")
            write_capture(many, MANY, distinct)
            write_capture(few, FEW, distinct)
            batches, loops = [], []
            for _ in range(REPEATS):
                batches.append(seconds(lambda reader: weigh(reader.aggregate()), many, MANY))
                loops.append(seconds(weigh, few, FEW))
        ratios = [batch / loop for batch, loop in zip(batches, loops, strict=True)]
        times = " | ".join(f"{statistics.median(own) * 1000:.0f} ms" for own in (batches, loops))
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {distinct:,} | {times} | {spread} |")


if __name__ == "__main__":
    main()
