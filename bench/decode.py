"""Times each language's reader on 50-frame samples, beside a C loop that only sums the bytes.

The ring is a file that whole records fill exactly. A program gets its path, its data size and a
number of rounds. Before each round it adds the data size to `producer`, so the same records come
again; it then reads them all and adds up the address of every frame. After one round that does not
count, it prints the nanoseconds a sample, the sum modulo 2^64, and how many allocations it made.
"""

import mmap
import random
import statistics
import struct
import subprocess
import sys
import tempfile

from workloads import ROOT

SIZE, FRAMES, ROUNDS, REPEATS = 8 << 20, 50, 100, 9
PROGRAMS = {
    "bare C loop": [f"{ROOT}/build/bench/bench_decode", "bare"],
    "C": [f"{ROOT}/build/bench/bench_decode", "reader"],
    "Rust": [f"{ROOT}/build/bindings/rust/decode"],
    "Go": [f"{ROOT}/build/bindings/go/decode"],
}


def make_ring() -> tuple[bytes, int]:
    """The file, and the sum of its frames' addresses."""
    chance, records, total = random.Random(1), [], 0
    size = 56 + 8 * FRAMES
    for time in range(SIZE // size):
        addresses = [chance.getrandbits(24) for _ in range(FRAMES)]
        head = size - 8, 0, 9, 56, 0, 0, 0, time, 1000, 0, 1, 0, 0, 0, FRAMES
        words = (2 << 59 | chance.randrange(1, 6) << 40 | address for address in addresses)
        records.append(struct.pack(f"<IIHHHBBQQQIIIHH{FRAMES}Q", *head, *words))
        total += sum(addresses)
    records.append(struct.pack("<IIH", SIZE % size - 8, 0, 999).ljust(SIZE % size, b"\0"))
    return bytes(2 * mmap.PAGESIZE) + b"".join(records), total


def main() -> None:
    image, total = make_ring()
    names = ["bare C loop", "C", *sys.argv[1:]] if sys.argv[1:] else list(PROGRAMS)
    times: dict[str, list[float]] = {name: [] for name in names}
    allocations = {}
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as ring:
        for name in list(times) * REPEATS:
            ring.seek(0)
            ring.write(image)
            ring.flush()
            command = [*PROGRAMS[name], ring.name, str(SIZE), str(ROUNDS)]
            time, found, allocations[name] = subprocess.check_output(command, text=True).split()
            assert name == "bare C loop" or int(found) == ROUNDS * total, name
            times[name].append(float(time))
    print("| reader | ns a sample | ratio (range) | to | allocations |\n" + "| --- " * 5 + "|")
    for name, own in times.items():
        base = "bare C loop" if "C" in name else "C"
        ratios = [ours / theirs for ours, theirs in zip(own, times[base], strict=True)]
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(
            f"| {name} | {statistics.median(own):.1f} | {spread} | {base} | {allocations[name]} |"
        )


if __name__ == "__main__":
    main()
