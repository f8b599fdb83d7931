"""Filters, rotation, and that every format keeps a name as text. tests/interop has real readers."""

import gzip
import json
import re

import pytest
from oracle import assert_one_line
from stream import Stream
from synth import HOSTILE, Capture, frame, hostile_capture


@pytest.fixture
def grid(shell):
    """One sample for each of 2 processes, 3 threads and 4 times."""
    capture = Capture()
    module = capture.module("/none", ["f"])
    for pid, container in (10, ""), (20, "abc" + "0" * 61):
        for thread in "io", "worker[1]", "worker[2]":
            for time in 0.5, 1.0, 1.5, 2.0:
                capture.sample([frame(module, 16)], pid, thread, container, time=time)
    capture.save(shell.folder / "out", lost=5)
    return shell


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ("", 24),
        ("--pid 10", 12),
        ("-p 10 -p 20", 24),
        ("--container ABC", 12),
        ("--container abd", 0),
        ("--thread io", 8),
        ("--thread 'worker[1]'", 8),
        ("--thread 'work*'", 16),
        ("--event cpu", 24),
        ("--event lock", 0),
        ("--from 1", 18),
        ("--from 1 --until 2", 12),
        ("--pid 20 --thread io --until 1.25", 2),
    ],
)
def test_filters_select_samples(grid, options, count):
    def report(form):
        return grid.sh(f"stackring report - --format {form} {options} <out").stdout

    stats = json.loads(report("stats"))
    assert [stats[key] for key in ("taken", "delivered", "lost", "selected")] == [29, 24, 5, count]
    assert report("folded") == (f"f {count}\n" if count else "")
    assert len(report("jsonl").splitlines()) == report("perf-script").count("cpu-clock") == count
    grid.sh(
        f"for f in pprof otlp flamegraph top; do stackring report out --format $f {options}; done"
    )


@pytest.mark.parametrize("options", ["--from 2 --until 1", "--format svg", "--symbols nowhere"])
def test_a_refused_report_keeps_the_old_output(grid, options):
    assert_one_line(grid.sh(f"echo old >kept; stackring report out -o kept {options}", check=False))
    assert grid.fetch("kept") == b"old\n"


def test_odd_names_stay_text(shell):
    hostile_capture(shell.folder / "out")

    def report(form):
        shell.sh(f"stackring report out --format {form} -o report")
        return shell.fetch("report")

    for form in "top", "folded", "perf-script", "flamegraph":
        assert not re.search("[\x00-\x08\x0b-\x1f]", report(form).decode()), form
    assert [len(line.split(";")) for line in report("folded").decode().split("\n")] == [2] * 6 + [1]
    heading = r"\S.* \d+/\d+ \[000\] 2\.000000: +1000000 cpu-clock:\n"
    assert re.fullmatch(
        rf"({heading}(\t +\w+ [^;\n]+ \(\S+\)\n){{2}}\n){{6}}", report("perf-script").decode()
    )
    page = report("flamegraph").decode()
    assert page.count("<script") == page.count("</script") == 2 and "<!--" not in page
    assert HOSTILE in json.loads(re.search(r'json">(.*?)</script', page, re.S)[1])["strings"]
    for message in gzip.decompress(report("pprof")), report("otlp"):
        assert bytes([len(HOSTILE)]) + HOSTILE.encode() in message
        assert b"caf\\xe9" in message, "a protobuf string must be UTF-8"


@pytest.mark.parametrize("rotation", ["--rotate-time 0.3", "--rotate-size 64K"])
def test_rotated_captures_each_stand_alone(host, rotation):
    host.sh("cp $PROGRAMS/deep .; echo older >out.000001")
    summary = host.sh(f"stackring record -o out {rotation} -- ./deep 20 1.2; rm deep").stderr
    paths = sorted(host.folder.glob("out.*"))
    assert paths.pop(0).read_text() == "older\n"
    streams = [Stream(path.read_bytes()) for path in paths]
    assert len(streams) >= 3
    assert f"{sum(len(stream.samples) for stream in streams)} samples in {len(paths)} " in summary
    times = [sample.time for stream in streams for sample in stream.samples]
    assert len(set(times)) == len(times)
    for path, stream in zip(paths[:-1], streams, strict=False):
        assert stream.where("leaf")[0].names[20] == "main"
        stats = json.loads(host.sh(f"stackring report {path} --format stats").stdout)
        assert stats["taken"] == stats["delivered"] == len(stream.samples) and stats["finished"]


def test_rotated_captures_share_out_the_losses(host):
    pause = "sleep 0.3; kill -STOP $PPID; sleep 0.4; kill -CONT $PPID"
    command = f"sh -c '({pause}) & exec deep 20 1.5'"
    summary = host.sh(f"stackring record -o out --ring-size 64K --rotate-time 0.3 -- {command}")
    losses = [Stream(path.read_bytes()).lost for path in host.folder.glob("out.*")]
    assert min(losses) == 0 < sum(losses) and f" {sum(losses)} lost" in summary.stderr
