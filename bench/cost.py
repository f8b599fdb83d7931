"""Prints the table of what sampling costs. Each part yields its rows."""

import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from attach_cost import attach
from managed_cost import managed
from meters import Figure, Row, Usage, output_of, seconds_of, stats_of, watch
from workloads import BENCH, REGEX, ROOT, STACKRING

RECORD = f"{STACKRING} record -o ours"
PERF = "perf record -q -N -e cpu-clock -o theirs"
MEGABYTE = 1e6


def whole_share() -> float:
    """Of all the samples that were taken for the last capture."""
    stats = stats_of("ours")
    return float(stats["ends"]["complete"] / stats["taken"])


def walker() -> Iterator[Row]:
    # No packaged C compiler has frame pointers, but Go's has.
    go = "while GOMAXPROCS=1 GOCACHE=$PWD/cache.$$ go build -a go/types; do :; done"
    commands = [f"kernel:exec {BENCH}/chain_fp", f"exec {BENCH}/chain", f"exec {BENCH}/chain 2000"]
    commands += ["while g++ -O2 -S regex.cc; do :; done", f"kernel:{go}", go]
    lines = output_of(f"{BENCH}/bench_walker 41 {shlex.join(commands)}").splitlines()
    slices = [[int(number) for number in line.split()] for line in lines]
    time, samples, frames = (
        [Figure(row[column] for row in slices if row[0] == i) for i in range(len(commands))]
        for column in (1, 2, 3)
    )
    a_sample = [t / s for t, s in zip(time, samples, strict=True)]
    a_frame = [t / f for t, f in zip(time, frames, strict=True)]
    detail = f"{a_sample[1].median / 1000:.1f} µs against {a_sample[0].median / 1000:.1f}"
    measure = "BPF time a sample at 100 frames, against `bpf_get_stack`"
    yield Row(measure, a_sample[1] / a_sample[0], ".2f", 0.6, detail)
    costs = [
        f"{time.median / 1000:.1f} µs for {(depth / count).median:.0f} frames"
        for time, depth, count in zip(a_sample, frames, samples, strict=True)
    ]
    for name, i in ("`cc1plus`", 3), ("Go's compiler", 5):
        measure = f"BPF time a sample on {name}, against `bpf_get_stack` on Go's compiler"
        yield Row(measure, a_sample[i] / a_sample[4], ".2f", 1, f"{costs[i]} against {costs[4]}")
    detail = f"{a_frame[2].median:.0f} ns against {a_frame[1].median:.0f}"
    yield Row("a frame at depth 2,000, against 100", a_frame[2] / a_frame[1], ".2f", 1, detail)


def clang_build(seconds: int, jobs: int = 1) -> str:
    """Compiles the library's own files, and some C++, until the time is up."""
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    lines: list[str] = []
    for entry in (e for e in commands if re.search(r"/(libring|sampler|unwind)/.*\.c$", e["file"])):
        flags = re.sub(r" -o \S+| -W\S+", "", entry["command"].split(" ", 1)[1])
        lines.append(f"clang -w {flags} -o $$.o")
        if len(lines) % 30 == 6:
            lines.append("clang++ -O2 -c regex.cc -o $$.o")
    script = "".join(f"{line}; ((SECONDS < {seconds})) || exit\n" for line in lines)
    Path("build.sh").write_text(f"while :; do\n{script}done")
    return "bash build.sh & " * jobs + "wait"


def build() -> Iterator[Row]:
    yield from compare_builds("a job on each core", os.cpu_count() or 1)
    yield next(compare_builds("one job", 1))


def compare_builds(label: str, jobs: int) -> Iterator[Row]:
    work = clang_build(30, jobs)
    ours: list[Usage] = []
    cpu, size, whole = [], [], []
    for _ in range(3):
        ours.append(watch(f"{RECORD} -F 999", work))
        report = seconds_of(f"{STACKRING} report ours --format folded --no-inline")[1]
        record = watch(f"{PERF} -F 999 -m 4096 --call-graph dwarf,65528", work).own_in_all
        script = seconds_of("perf script -i theirs --no-inline")[1]
        cpu.append((ours[-1].bpf, ours[-1].own_in_all, report, record, script))
        counts = {
            "ours": stats_of("ours")["delivered"],
            "theirs": int(output_of("perf script -i theirs -G -F tid | wc -l")),
        }
        size.append([Path(name).stat().st_size / count for name, count in counts.items()])
        whole.append(whole_share())
    bpf, own, report, record, script = (Figure(part).median for part in zip(*cpu, strict=True))
    yield Row(
        f"all CPU for the folded stacks of a 30 s clang build with {label}, against perf",
        Figure(sum(parts[:3]) / sum(parts[3:]) for parts in cpu),
        ".3f",
        0.05,
        f"BPF {bpf:.2f} s, `record` {own:.2f}, `report` {report:.2f}; perf {record:.1f} and "
        f"{script:.1f}. {min(whole):.2%} are complete.",
    )
    small, large = map(Figure, zip(*size, strict=True))
    detail = f"{small.median:.0f} against {large.median:,.0f}"
    yield Row("bytes a sample, against perf", small / large, ".4f", 0.02, detail)
    yield memory_row("peak memory in that build, in MB", ours, 40)


def memory_row(measure: str, runs: list[Usage], most: float | None) -> Row:
    resident = Figure(run.resident / MEGABYTE for run in runs).median
    detail = f"{resident:.0f} resident, {runs[-1].maps / MEGABYTE:.0f} in maps and rings"
    return Row(measure, Figure((r.resident + r.maps) / MEGABYTE for r in runs), ".0f", most, detail)


def stolen_share(prefix: str) -> float:
    """The share of a spinning loop's time that interrupts take, beyond what they usually do."""
    spin = f"{BENCH}/bench_gaps"
    return float(output_of(prefix.format(spin))) - float(output_of(spin))


def slowdown() -> Iterator[Row]:
    work = clang_build(8)
    for rate, most in (99, 0.003), (999, 0.02):
        runs = [watch(f"{RECORD} -F {rate}", work) for _ in range(3)]
        own = Figure(run.own / run.work for run in runs).median
        yield Row(
            f"BPF's share of a clang build's CPU time at {rate} Hz",
            Figure(run.bpf / run.work for run in runs),
            ".2%",
            most,
            f"beside it, the sampler takes {own:.1%} of a core in these first 8 s",
        )
        watchers = [
            f"{RECORD} -F {rate} -- {{}}",
            f"{RECORD} -F {rate} -- sleep 9 & sleep 0.5; {{}}; kill $!; wait",
            f"{PERF} -F {rate} --no-bpf-event -- {{}}",
        ]
        rounds = [[stolen_share(watcher) for watcher in watchers] for _ in range(5)]
        target, bystander, floor = map(Figure, zip(*rounds, strict=True))
        yield Row(
            f"time taken from a spinning target at {rate} Hz, the interrupt included",
            target,
            ".2%",
            most,
            f"not a target: {bystander.median:.2%}; perf without stacks: {floor.median:.2%}",
        )


def steady() -> Iterator[Row]:
    work = clang_build(20)
    runs = [watch(f"{RECORD} -F 99", work, warm_up=work) for _ in range(3)]
    bpf = Figure(run.bpf / run.wall for run in runs).median
    yield Row(
        "the sampler's own CPU in a steady clang build at 99 Hz, of a core",
        Figure(run.own / run.wall for run in runs),
        ".2%",
        0.005,
        f"from its 20th second to its 40th; BPF takes {bpf:.2%}",
    )


def tables() -> Iterator[Row]:
    llvm = output_of("ldd $(command -v clang) | grep -o '/[^ ]*libLLVM[^ ]*'").strip()
    for name, path in ("`cc1plus`", output_of("g++ -print-prog-name=cc1plus")), ("libLLVM", llvm):
        table = json.loads(output_of(f"{STACKRING} table --json {path}"))
        detail = f"{table['bytes']:,} bytes, {table['rows']:,} rows"
        yield Row(
            f"bytes a row, {name}", Figure([table["bytes"] / table["rows"]]), ".2f", 3, detail
        )
    commands = f"{STACKRING} table {llvm}", f"readelf -wF {llvm}"
    yield race("building libLLVM's table, against `readelf -wF`", *commands, 0.1)


def race(measure: str, ours: str, theirs: str, most: float) -> Row:
    rounds = [(seconds_of(ours)[0], seconds_of(theirs)[0]) for _ in range(7)]
    first, second = map(Figure, zip(*rounds, strict=True))
    detail = f"{first.median:.2f} s against {second.median:.2f}"
    return Row(measure, first / second, ".3f", most, detail)


def start() -> Iterator[Row]:
    commands = f"{RECORD} -- true", "perf record -o theirs -- true"
    yield race("`record -- true`, against perf's", *commands, 1)


def idle() -> Iterator[Row]:
    runs = [watch(RECORD, "sleep 10") for _ in range(3)]
    shares = Figure((run.own + run.bpf) / run.wall for run in runs)
    yield Row("CPU while the target sleeps, of a core", shares, ".3%", 0.001, "at 999 Hz")


def bystander() -> Iterator[Row]:
    lines = output_of(f"{BENCH}/bench_syscalls").splitlines()
    alone, usual = map(Figure, zip(*(map(float, x.split()) for x in lines), strict=True))
    detail = f"{alone.median:.0f} ns alone"
    yield Row(
        "`getppid` in another process, against no sampler", usual / alone, ".2f", None, detail
    )


def make_fleet(count: int) -> list[str]:
    """Programs whose tables all differ, each with 20,000 rows or so."""
    for i in range(count):
        Path("rows.s").write_text(f"""
            .cfi_startproc
            .rept {10000 + i}
            nop; nop; nop; nop; .cfi_adjust_cfa_offset 16
            nop; nop; nop; nop; .cfi_adjust_cfa_offset -16
            .endr
            .cfi_endproc
            .section .note.GNU-stack
        """)
        output_of(f"cc -o fleet{i} rows.s {BENCH}/libfleet.a")
    return [f"./fleet{i}" for i in range(count)]


def scale() -> Iterator[Row]:
    programs = make_fleet(200)
    runs: dict[int, list[Usage]] = {1: [], 10: []}
    whole = []
    for _ in range(3):
        for size, found in runs.items():
            work = f"./fleet0 {200 * size} {50 * size} 8 {' '.join(programs[: 20 * size])}"
            found.append(watch(RECORD, work))
            whole.append(whole_share())
    small, large = (Figure(run.bpf + run.own for run in found) for found in runs.values())
    work_ratio = Figure(b.work / a.work for a, b in zip(*runs.values(), strict=True)).median
    yield Row(
        "CPU for 2,000 processes, 200 binaries and 500 starts a second, against a tenth of that",
        large / small,
        ".1f",
        10,
        f"{large.median:.2f} s against {small.median:.2f}, for {work_ratio:.1f} times the work. "
        f"{min(whole):.2%} are complete.",
    )
    small, large = (Figure(r.resident + r.maps for r in found) for found in runs.values())
    detail = f"{large.median / MEGABYTE:.0f} MB against {small.median / MEGABYTE:.0f}"
    yield Row("memory, the same", large / small, ".1f", 10, detail)


def stall() -> Iterator[Row]:
    command = f"{BENCH}/bench_stall {BENCH}/chain 'clang++ -O2 -c regex.cc'"
    rounds = [map(float, output_of(command).split()) for _ in range(7)]
    building, delay = map(Figure, zip(*rounds, strict=True))
    detail = f"it starts cold, while clang's tables are built in {building.median:.0f} ms"
    detail += "; the latency is 20 ms"
    yield Row("the longest delay of another process's samples, in ms", delay, ".0f", None, detail)


def loop() -> Iterator[Row]:
    programs = f"{BENCH}/../tests/programs"
    scripts = {
        "while the walkers load": "/usr/bin/python3 -c 'while True: pass' & $loop walker $!",
        "while 50 uprobes are removed": f"{programs}/everything 999999 1 & "
        f"$loop uprobes $! {programs}/everything:probed",
        "while a target's file system is stalled": f"""mkdir -p far; cp {programs}/deep remote
            /usr/bin/python3 {ROOT}/tests/e2e/fuse.py far remote & server=$!
            until [ -e far/remote ]; do sleep 0.02; done
            far/remote 20 60 & sleep 0.2; kill -USR1 $server; (sleep 6; kill -USR2 $server) &
            $loop stalled $(pgrep -P $$ remote) $PWD/far/remote:leaf""",
    }
    for case, script in scripts.items():
        script = f"loop={BENCH}/bench_loop; trap 'kill -KILL $(jobs -p)' EXIT; {script}"
        command = f"unshare -m bash -c {shlex.quote(script)}"
        rounds = [map(float, output_of(command).split()) for _ in range(3)]
        call, whole = map(Figure, zip(*rounds, strict=True))
        detail = f"{(call / whole).median:.5f} of the {whole.median:,.0f} ms that it takes"
        yield Row(f"the longest call of a host's loop {case}, in ms", call, ".2f", 5, detail)


def output() -> Iterator[Row]:
    lines = output_of(f"{BENCH}/bench_ring").splitlines()
    alone, shared, locked = map(Figure, zip(*(map(float, x.split()) for x in lines), strict=True))
    detail = f"{shared.median:.0f} ns against {alone.median:.0f}"
    measure = "writing 400 bytes to a ring from two CPUs, against one"
    yield Row(measure, shared / alone, ".2f", None, detail)
    busy = Figure(256 * 999 * ns / 1e9 for ns in locked.values)
    detail = f"two CPUs get an empty record through it every {locked.median:.0f} ns"
    yield Row("how busy that makes its lock, with 256 CPUs at 999 Hz", busy, ".1%", None, detail)


PARTS: list[Callable[[], Iterator[Row]]] = [
    walker, managed, build, steady, slowdown, attach, tables, start, idle, stall, loop, bystander,
    scale, output,
]  # fmt: skip


def main() -> None:
    parts = {part.__name__: part for part in PARTS}
    if not set(sys.argv[1:]) <= parts.keys():
        raise SystemExit(f"the parts are: {' '.join(parts)}")
    os.environ.pop("DEBUGINFOD_URLS", None)
    print("| measure | median (range) | at most | met | |\n" + "| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("regex.cc").write_text(REGEX)
        for name in sys.argv[1:] or parts:
            for measure, figure, style, most, detail in parts[name]():
                target = "" if most is None else f"{100 * most:g}%" if "%" in style else f"{most:g}"
                met = "" if most is None else "yes" if figure.median <= most else "**no**"
                print(f"| {measure} | {figure:{style}} | {target} | {met} | {detail} |", flush=True)


if __name__ == "__main__":
    main()
