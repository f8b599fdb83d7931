"""Writes a pprof file a second for each service. Usage: agent.py SOCKET SERVICE=PID..."""

import sys
from pathlib import Path

import stackring

with stackring.Client(sys.argv[1]) as client, client.resume("agent") as reader:
    for name, pid in (argument.split("=") for argument in sys.argv[2:]):
        client.add_target(pid=int(pid), labels={"service": name})
    while not reader.finished:
        for profile in reader.profiles("service", duration=1):
            Path("draft").write_bytes(profile.data)
            Path("draft").replace(f"{profile.value}.{profile.start_ns}.pb.gz")
        reader.commit()
    print(reader.totals.lost, "lost")
