"""Options as people type them."""

import gzip
import json
import os
import re

import pytest
from oracle import assert_one_line
from synth import Capture, frame


@pytest.fixture
def times(shell):
    """A sample from each of three processes, at each of these times."""
    capture = Capture()
    module = capture.module("/none", ["f"])
    for time in 0.0002, 0.4, 0.6, 59, 61, 91, 3601:
        for pid in 1, 2, 3:
            capture.sample([frame(module, 16)], pid, time=time)
    capture.save(shell.folder / "out")
    return shell


@pytest.mark.parametrize(
    "options, count",
    [
        ("--until 250us", 3),
        ("--until 500ms", 6),
        ("--until ' 500 MS'", 6),
        ("--until .5s", 6),
        ("--until 1m", 12),
        ("--until 1.5min", 15),
        ("--until 1m30s", 15),
        ("--until 1h", 18),
        ("-p 1,2", 14),
        ("-p '1, 2,'", 14),
        ("-p $'1\\r\\n\\n2\\r\\n'", 14),
        ("-e CPU", 21),
        ("-e offcpu,cpu", 21),
        ("-e cpu -e lock", 21),
        ("-e 'lock cpu'", 21),
        ("--thread MAIN --stack-memory 1.5G", 21),
    ],
)
def test_a_value_is_understood(times, options, count):
    stats = json.loads(times.sh(f"stackring report out --format STATS {options}").stdout)
    assert stats["selected"] == count


@pytest.mark.parametrize(
    "options, words",
    [
        ("--until 1,5", "500ms"),
        ("--until 1h30", "1m30s"),
        ("--until 5x", "500ms"),
        ("--until -1", "above 0"),
        ("--until inf", "above 0"),
        ("--stack-memory 1,5G", "1.5G"),
        ("--stack-memory 0.06M", "from 65536"),
        ("-p ''", "found nothing"),
        ("-o x.svg", "Save SVG"),
    ],
)
def test_a_value_that_is_unclear_is_refused(times, options, words):
    assert_one_line(times.sh(f"stackring report out {options}", check=False), words)


def test_a_files_name_picks_its_format(times):
    for name, form in (
        ("x.HTML", "flamegraph"),
        ("x.folded", "folded"),
        ("x.jsonl", "jsonl"),
        ("x.pb.gz", "pprof"),
        ("x.json", "firefox"),
        ("x.txt", "top"),
    ):
        times.sh(
            f"stackring report out -o {name}; stackring report out --format {form} | cmp - {name}"
        )
    times.sh("stackring report out --format folded -o y.html; cmp y.html x.folded")


def test_record_writes_the_report_that_a_name_asks_for(host):
    host.sh("stackring record -o x.pb.gz -- deep 3 0.1")
    assert b"\x04leaf" in gzip.decompress(host.fetch("x.pb.gz"))


def test_record_takes_lists(host):
    host.sh("""for i in 1 2 3 4 5; do deep 3 60 & pids[i]=$!; done; echo ${pids[*]} >pids
        stackring record -p ${pids[1]},${pids[2]} -p "$(printf '%s\\n' ${pids[@]:2:2})" \\
            -p ${pids[4]} ${pids[5]} -e CPU,offcpu --duration 300ms --ring-size 1.5M -o out""")
    lines = map(json.loads, host.sh("stackring report out --format jsonl").stdout.splitlines())
    pids = map(int, host.fetch("pids").split())
    assert {(x["pid"], x["event"]) for x in lines} == {
        (p, e) for p in pids for e in ("cpu", "offcpu")
    }


def test_duration_ends_all_that_the_command_has_started(host):
    """One is a child, one an orphan in its own session, and one takes a while over its SIGTERM."""
    (host.folder / "command").write_text("""sleep 99 & echo $!
        (setsid sleep 99 & echo $!)
        sh -c 'trap "sleep 0.2; touch tidied; exit" TERM; while :; do sleep 0.05; done' & echo $!
        sleep 99""")
    host.sh("""stackring record -o out --duration 0.5 -- sh command >pids
        for pid in $(<pids); do grep -s 'State:.[^Z]' /proc/$pid/status && exit 1; done
        test -e tidied""")
    assert len(host.fetch("pids").split()) == 3


def test_duration_spares_what_the_shell_has_started(host):
    script = "sleep 99 & echo $!; exec stackring record -o out --duration 0.1 -- sleep 99"
    host.sh(f"""bash -c '{script}' >pid; grep State:.S /proc/$(<pid)/status""")


def test_a_long_report_shows_its_progress_on_a_terminal(times):
    ours, theirs = os.openpty()
    script = "{ head -c 500 out; sleep 0.7; tail -c +501 out; } | stackring report - -o x"
    assert times.sh(f"{script}; {script} 2>{os.ttyname(theirs)}").stderr == ""
    assert re.fullmatch(rb"(\rreading: \d+ samples\x1b\[K)+\r\x1b\[K", os.read(ours, 999))
    os.close(ours)
    os.close(theirs)
