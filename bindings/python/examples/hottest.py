"""Runs a command, and prints its hottest stacks. Usage: hottest.py COMMAND [ARGUMENT]..."""

import collections
import subprocess
import sys
import threading

import stackring

with stackring.Sampler() as sampler:
    # This waits for the verifier, so the command must not be running yet.
    sampler.enable_event("cpu", frequency=999)
    child = subprocess.Popen(sys.argv[1:])
    sampler.add_target(pid=child.pid, descendants=True)

    def stop_at_exit() -> None:
        child.wait()
        sampler.stop()

    threading.Thread(target=stop_at_exit, daemon=True).start()
    stacks = collections.Counter(str(sample.frames) for sample in sampler.reader)

for stack, count in stacks.most_common(10):
    print(count, stack)
