"""See scripts/soak. Usage: soak.py MINUTES"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from levels import PARTS, check_level
from machines import BUILD, ROOT

from runtimes.hotspot.tests.commands import java
from runtimes.php.tests.commands import php
from runtimes.python.tests.commands import python

PROGRAMS = BUILD / "tests/programs"
EVENTS = f"""cpu offcpu lock alloc uprobe:{PROGRAMS}/everything:probed
    tracepoint:syscalls:sys_enter_execve""".split()
# Every round has a new file, new Python functions, new Java classes and a new mount namespace.
CHURN = """
    for ((round = 0; SECONDS < {seconds}; round++)); do
        {java} Churn 0.3 {classes} &
        {programs}/everything 20 4
        {programs}/launch many 40 {programs}/brief
        cp {programs}/deep copy$round
        unshare -m ./copy$round $((1 + round % 300)) 0.05; rm copy$round
        {python} -c "def f$round(): sum(i * i for i in range(300000))
f$round()"
        {python} {runtimes}/python/tests/tour.py 0.005
        {php} {runtimes}/php/tests/tour.php 0.005
        wait; sleep 0.3
    done >/dev/null
"""


def usage_of(pid):
    """The heap and stacks in MiB, the BPF maps that are mapped, and the descriptors."""
    heap = int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    maps = Path(f"/proc/{pid}/maps").read_text().count("bpf-map")
    return heap / 1024, maps, len(os.listdir(f"/proc/{pid}/fd"))


def check_capture(path, totals):
    """Each capture of a rotation stands alone, and is deleted once it has been counted."""
    report = [BUILD / "stackring", "report", path, "-q", "--no-inline", "--format"]
    stats = json.loads(subprocess.check_output([*report, "stats"]))
    assert stats["finished"] and stats["taken"] == stats["delivered"] + stats["lost"], stats
    totals.update({key: stats[key] for key in ("taken", "delivered", "lost")}, **stats["ends"])
    folded = subprocess.check_output([*report, "folded"], text=True)
    path.unlink()
    return {
        *re.findall(r"^\[(\w+)", folded, re.M),
        *re.findall("<module>|{main}|Churn.main", folded),
    }


def main():
    seconds, jvm = int(60 * float(sys.argv[1])), java("openjdk-debian")
    script = CHURN.format(
        seconds=seconds,
        programs=PROGRAMS,
        runtimes=ROOT / "runtimes",
        java=jvm,
        classes=jvm.split()[-1],
        php=php("php-debian", "tracing"),
        python=python("python-debian"),
    )
    command = [BUILD / "stackring", "record", "-o", "out", "--rotate-time", str(seconds / PARTS)]
    # Names of managed code pile up until they fill their share, which by default takes hours.
    command += ["--max-memory", "320M"]
    command += [f"--event={event}" for event in EVENTS] + ["--", "bash", "-ec", script]
    totals, peaks, seen, start = Counter(), [], [], time.monotonic()
    os.environ.pop("DEBUGINFOD_URLS", None)
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        recorder = subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True)
        for part in range(1, PARTS + 1):
            readings = []
            while time.monotonic() < start + seconds * part / PARTS - 1:
                assert recorder.poll() is None, recorder.stderr.read()
                readings.append(usage_of(recorder.pid))
                time.sleep(0.25)
            peaks.append(tuple(map(max, zip(*readings, strict=True))))
            seen += [
                check_capture(path, totals) for path in sorted(Path(folder).glob("out.*"))[:-1]
            ]
        summary = recorder.communicate()[1]
        seen += [check_capture(path, totals) for path in sorted(Path(folder).glob("out.*"))]
    print(summary, dict(+totals), sep="")
    assert recorder.returncode == 0 and "memory cap" not in summary
    assert f"{totals['delivered']} samples in" in summary and f" {totals['lost']} lost" in summary
    wanted = {event.partition(":")[0] for event in EVENTS} | {"<module>", "{main}", "Churn.main"}
    assert all(found >= wanted for found in seen[:PARTS]), seen
    check_level(peaks, seconds, heap_mib=3, maps=2, descriptors=16)
    print("level, and taken = delivered + lost")


if __name__ == "__main__":
    main()
