"""Times work alone and under each event, in turns. Start-up is left out of the time."""

import statistics
import subprocess
import sys
import tempfile

from workloads import FILES, ROOT

REPEATS = 5
RECORD = f"{ROOT}/build/stackring record -o capture"
PROGRAMS = f"{ROOT}/build/tests/programs"
PERL = "perl -e 'for (1..12) { my %h; $h{$_} = [$_, \"x\" x ($_ % 90)] for 1..100000 }'"
PYTHON = "env PYTHONMALLOC=malloc /usr/bin/python3 work.py"
# On two CPUs, where the threads happen to run matters more than what a switch costs.
SWITCHES = "taskset 1 perf bench sched pipe -T -l 50000"
FAULTS = "/usr/bin/python3 -c 'for _ in range(26): bytearray(b\"x\") * 40_960_000'"
FUTEXES = "/usr/bin/python3 locks.py"
PROBES = f"{PROGRAMS}/known probe 100000"
LOCKS = """
import ctypes, threading
libc, lock = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
wait = ctypes.CDLL(None).pthread_mutex_lock
def work():
    for _ in range(40000):
        wait(lock), sum(range(50)), libc.pthread_mutex_unlock(lock)
threads = [threading.Thread(target=work) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
"""

# The event, the work's name, its command, and each way to watch it.
CASES = [
    ("offcpu", "100,000 switches", SWITCHES, {"": f"{RECORD} -e offcpu --"}),
    ("wall", "100,000 switches", SWITCHES, {"": f"{RECORD} -e wall --"}),
    ("page-faults", "260,000 faults", FAULTS, {"": f"{RECORD} -e page-faults --"}),
    ("lock", "4 threads, one mutex", FUTEXES, {"": f"{RECORD} -e lock --"}),
    ("alloc", "perl", PERL, {"shim": f"{RECORD} -e alloc --", "heaptrack": ""}),
    ("alloc", "python3 on malloc", PYTHON, {"shim": f"{RECORD} -e alloc --", "heaptrack": ""}),
    ("uprobe", "100,000 hits", PROBES, {"": f"{RECORD} -e uprobe:{PROGRAMS}/known:probed --"}),
    (
        "tracepoint",
        "100,000 hits",
        PROBES,
        {"": f"{RECORD} -e tracepoint:syscalls:sys_enter_pwrite64 --"},
    ),
]


def timed(work: str) -> str:
    return f"start=$EPOCHREALTIME; {work} >/dev/null; echo $start $EPOCHREALTIME >&3"


def seconds(folder: str, work: str, way: str, watcher: str) -> float:
    if way == "heaptrack":
        # It follows no child, so the time includes its start-up.
        environment = "PYTHONMALLOC=malloc " * work.startswith("env")
        script = timed(f"{environment}heaptrack -o trace {work.removeprefix('env ' + environment)}")
    else:
        with open(f"{folder}/work.sh", "w") as file:
            file.write(timed(work))
        script = f"{watcher} bash work.sh"
    command = ["bash", "-ec", f"exec 3>&1 >/dev/null 2>&1\n{script}"]
    start, end = map(float, subprocess.check_output(command, cwd=folder).split())
    return end - start


def main() -> None:
    print("| event | work | alone | slowdown (range) |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in ("work.py", FILES["work.py"]), ("locks.py", LOCKS):
            with open(f"{folder}/{name}", "w") as file:
                file.write(text)
        for event, name, work, ways in (
            case for case in CASES if case[0] in (sys.argv[1:] or case)
        ):
            for way, watcher in ways.items():
                pairs = [
                    (seconds(folder, work, "", ""), seconds(folder, work, way, watcher))
                    for _ in range(2 if way == "heaptrack" else REPEATS)
                ]
                ratios = [watched / alone for alone, watched in pairs]
                spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
                alone = statistics.median(pair[0] for pair in pairs)
                print(
                    f"| {f'`{event}` {way}'.strip()} | {name} | {alone:.3f} s | {spread} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
