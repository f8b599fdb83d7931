"""Profiles a process, and then prints a few of its stacks. Usage: collector.py PID OUT"""

import itertools
import sys

import stackring

with stackring.Sampler() as sampler:
    sampler.enable_event("cpu")
    target = sampler.add_target(pid=int(sys.argv[1]))
    sampler.reader.export(sys.argv[2], "pprof", duration=1)
    for sample in itertools.islice(sampler.reader, 10):
        print(f"{sample.end}:", *sample.frames)
    sampler.remove_target(target)
