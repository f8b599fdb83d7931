"""What is known of a stack without asking the walker."""

import functools
import math
import os
import struct
import subprocess
from collections import Counter

from machines import BUILD


@functools.cache
def entry_point(path):
    with open(path, "rb") as elf:
        return struct.unpack_from("<Q", elf.read(32), 24)[0]


@functools.cache
def thread_root():
    return int(subprocess.check_output([BUILD / "tests/programs/thread_root"]))


def starts_at_entry(sample):
    """Whether the outermost frame is a program's entry, the loader's, or a thread's."""
    root = sample.user[-1]
    if root.module is None or not os.path.isfile(root.module):
        return False
    name = os.path.basename(root.module)
    # A new thread is sampled anywhere between its system call and its first call.
    if name.startswith("libc.so"):
        return 0 <= thread_root() - root.address < 32
    is_program = root.module == sample.process.main_module or name.startswith("ld-")
    return is_program and 0 <= root.address - entry_point(root.module) < 128


def completeness(samples):
    """The share of samples with a user context that are whole, and what became of the others."""
    verdicts = Counter()
    for sample in samples:
        if not sample.has_user_context:
            continue
        if sample.end != "complete":
            verdicts[sample.end] += 1
        elif any(frame.guessed for frame in sample.frames):
            verdicts["guessed"] += 1
        else:
            verdicts["complete" if starts_at_entry(sample) else "false_complete"] += 1
    return verdicts["complete"] / sum(verdicts.values()), verdicts


def below_main(sample):
    """The names from the leaf to main, once the frames beyond main have been checked."""
    assert sample.end == "complete", sample
    names = sample.names
    assert names[-1] == "_start" and names[-4] == "main", sample
    assert "__libc_start_main" in names[-2], sample
    assert not any(frame.guessed for frame in sample.frames), sample
    return names[:-3]


def deep_stack(depth):
    return ["leaf", *(f"down{level % 3}" for level in range(1, depth)), "main"]


def sampling_error(count):
    """Five standard deviations of a count of samples."""
    return 5 * math.sqrt(count)
