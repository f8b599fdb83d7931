"""The command as a user meets it: output formats, exit statuses and mistakes."""

import json
import os
import pty
import re
import subprocess
from collections import Counter

import pytest
from machines import BUILD
from oracle import assert_one_line

SAMPLE_FIELDS = set("pid tid comm event time_ns weight end container_id labels frames".split())
FRAME_FIELDS = set("kind module offset function file line inlined guessed".split())


def test_reports_say_what_the_capture_holds(host):
    stream = host.record("--max-depth 20 -- sh -c 'reads 0.2; deep 30 0.2'")

    lines = [
        json.loads(x)
        for x in host.sh("stackring report out --format jsonl --no-inline").stdout.splitlines()
    ]
    for line, sample in zip(lines, stream.samples, strict=True):
        assert set(line) >= SAMPLE_FIELDS and all(set(f) >= FRAME_FIELDS for f in line["frames"])
        assert (line["pid"], line["tid"]) == (sample.process.pid, sample.tid)
        assert (line["comm"], line["event"], line["end"]) == (sample.comm, "cpu", sample.end)
        assert (line["time_ns"], line["weight"]) == (sample.time, sample.weight)
        assert [(f["kind"], f["module"], f["offset"] or 0) for f in line["frames"]] == [
            frame[:3] for frame in sample.frames
        ]

    stats = json.loads(host.sh("stackring report --format stats - < out").stdout)
    assert (stats["delivered"], stats["lost"]) == (len(lines), stream.lost) and stream.is_lossless
    assert stats["taken"] == len(lines) + stream.lost
    assert +Counter(stats["ends"]) == Counter(sample.end for sample in stream.samples)

    host.sh("stackring report out --format folded --no-inline -o folded")
    folded = dict(line.rsplit(" ", 1) for line in host.fetch("folded").decode().splitlines())
    assert sum(map(int, folded.values())) == len(lines)
    cut = [s for s in stream.where("leaf") if not s.kernel]
    assert int(folded[";".join(["[truncated: depth_limit]", *cut[0].names[::-1]])]) == len(cut)

    top = host.sh("stackring report out").stdout
    assert top.startswith(f"{len(lines)} samples") and re.search(r"%  leaf\n", top)


def test_names_are_demangled_and_outlive_the_file(host, need):
    need("g++")
    loop = "for (volatile long i = 0; i < 2e8;) i = i + 1;"
    source = f"namespace n {{ template <class T> void f(T) {{ {loop} }} }}"
    host.sh(f"echo '{source} int main() {{ n::f(1); }}' | g++ -x c++ - -o program")
    host.sh("stackring record -o out -- ./program; cp $PROGRAMS/deep program")
    assert "main;void n::f<int>(int) " in host.sh("stackring report out --format folded").stdout
    assert (
        "main;_ZN1n1fIiEEvT_ " in host.sh("stackring report out --format folded --mangled").stdout
    )


def test_the_command_keeps_its_streams_and_its_status(host):
    result = host.sh("echo in | stackring record -- sh -c 'cat; echo err >&2; exit 7'", check=False)
    assert (result.returncode, result.stdout) == (7, "in\n") and result.stderr.startswith("err\n")
    assert os.stat(host.folder / "stackring.capture").st_mode & 0o777 == 0o600
    assert host.sh("stackring record -- sh -c 'kill -SEGV $$'", check=False).returncode == 139
    probe = "sh -c 'ls /proc/$$/fd; exec grep -E \"^Sig(Blk|Ign)\" /proc/self/status'"
    assert host.sh(f"stackring record -- {probe}").stdout == host.sh(probe).stdout


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP"])
def test_a_signal_finishes_the_file(host, name):
    host.sh(f"""
        deep 1 60 &
        stackring record -o out -p $! &
        until [ -s out ]; do sleep 0.05; done; sleep 0.3; kill -{name} $!; wait $!
    """)
    assert host.stream().where("leaf")


def test_a_hang_up_is_ignored_under_nohup(host):
    host.sh("""nohup stackring record -o out -- deep 1 1 &
        until [ -s out ]; do sleep 0.05; done; kill -HUP $!; wait $!""")
    assert len(host.stream().where("leaf")) > 900


def test_a_command_that_ignores_a_hang_up_outlives_its_capture(host):
    result = host.sh("""stackring record -o out -- nohup sh -c 'echo >ready; sleep 2.5; echo done' &
        until [ -s ready ]; do sleep 0.05; done; kill -HUP $!
        until stackring report out >/dev/null 2>&1; do sleep 0.05; done; echo finished; wait $!""")
    assert result.stdout == "finished\ndone\n"


def test_a_terminal_that_goes_away_ends_the_capture_and_the_command(host):
    """As when ssh drops: only the session's leader is told."""
    work = "trap 'echo hung up >said; exit 3' HUP; echo ready; while :; do sleep 0.05; done"
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(host.folder)
        os.execv(BUILD / "stackring", ["stackring", "record", "-oout", "--", "sh", "-c", work])
    while b"ready" not in os.read(terminal, 999):
        continue
    os.close(terminal)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 3
    assert host.fetch("said") == b"hung up\n" and host.stream().watermarks


def test_a_duration_ends_the_command(host):
    assert 100 < len(host.record("--duration 0.5 -- deep 1 60").where("leaf")) < 600


def test_a_closed_standard_error_does_not_end_up_in_the_capture(host):
    host.sh("stackring record -o out --max-tail-calls 0 -- deep 1 0.1 2>&-")
    assert host.stream().warnings


def test_a_capture_streams_through_a_pipe(host):
    stats = host.sh("stackring record -o - -- split 0.2 | stackring report - --format stats").stdout
    assert json.loads(stats)["finished"] and json.loads(stats)["delivered"] > 100


def test_a_terminal_gets_a_live_line(host):
    ours, theirs = pty.openpty()
    command = [BUILD / "stackring", "record", "--", BUILD / "tests/programs/deep", "1", "0.5"]
    subprocess.run(command, cwd=host.folder, stderr=theirs, check=True)
    shown = re.findall(rb"\r(\d+) samples, [\d.]+% complete, \d+ lost", os.read(ours, 65536))
    assert len(set(shown)) >= 3


@pytest.mark.parametrize(
    "arguments, word",
    [
        ("-p 4194303", "no process 4194303"),
        ("-- /no/such/command", "/no/such/command"),
        ("-- $'odd\\n\\ecommand'", "odd\\x0a\\x1bcommand"),
        ("-- /etc/passwd", "Permission denied"),
        ("--cgroup /tmp", "cgroup v2"),
        ("-e cycles -- true", "cycles"),
        ("-F 0 -- true", "-F"),
        ("-F 1e3 -- true", "-F"),
        ("--max-depth 16385 -- true", "16384"),
        ("--max-tail-calls -1 -- true", "--max-tail-calls"),
        ("--ring-size 99999999999999999999G -- true", "--ring-size"),
        ("--duration nan -- true", "--duration"),
        ("--frobnicate -- true", "--frobnicate"),
        ("-p", "needs a value"),
        ("", "nothing to sample"),
    ],
)
def test_a_failed_start_says_why_and_keeps_the_old_capture(host, arguments, word):
    assert_one_line(host.sh(f"echo old > out; stackring record -o out {arguments}", False), word)
    assert host.fetch("out") == b"old\n"
    host.sh(f"stackring record -o new {arguments}", check=False)
    assert not (host.folder / "new").exists()


def test_missing_privilege_names_the_remedy_and_runs_nothing(host):
    result = host.sh(
        "echo old > out; setpriv --bounding-set -all stackring record -o out -- touch ran", False
    )
    assert_one_line(result, "CAP_BPF", "CAP_PERFMON")
    assert host.fetch("out") == b"old\n" and not (host.folder / "ran").exists()


def test_an_unwritable_output_is_an_error(host):
    assert_one_line(host.sh("stackring record -o no/such -- true", False), "no/such")
    assert_one_line(host.sh("stackring record -o /dev/full -- deep 1 0.5", False), "No space")


@pytest.mark.parametrize(
    "command, word",
    [
        ("table /etc/passwd", "not an ELF file"),
        ("table missing", "No such file"),
        ("table /tmp", "not a regular file"),
        ("table fifo", "not a regular file"),
        ("table cut", "cut"),
        ("table", "one ELF file"),
        ("report /etc/passwd", "not a capture"),
        ("report /dev/null", "not a capture"),
        ("report empty", "directory"),
        ("report", "stackring.capture"),
        ("profile", "no command"),
    ],
)
def test_a_wrong_file_is_refused(shell, command, word):
    setup = "mkdir empty; touch empty/notes; mkfifo fifo; head -c 200 $PROGRAMS/deep > cut"
    assert_one_line(shell.sh(f"{setup}; stackring {command}", check=False), word)


def test_a_cut_capture_is_reported_as_far_as_it_goes(host):
    count = len(host.record("-- deep 1 0.3").samples)
    result = host.sh("head -c -5000 out | stackring report - --format stats", check=False)
    stats = json.loads(result.stdout)
    assert result.returncode == 1 and re.search(r"cut short at offset \d+", result.stderr)
    assert count - 100 < stats["delivered"] < count and not stats["finished"]
    assert_one_line(host.sh("stackring report out --format svg -o out2", False), "folded")
    assert_one_line(host.sh("stackring report out -o out", False), "overwrite")


@pytest.mark.parametrize("command", ["", "record", "report", "table", "doctor"])
def test_help_has_examples(shell, command):
    assert "Examples:\n  " in shell.sh(f"stackring {command} --help").stdout
