"""An output is whole or is left as it was, and it tells what its capture lacks."""

import errno
import gzip
import json
import os
import signal
import struct
import subprocess
import time

import pytest
import served
import stream
from machines import BUILD
from oracle import assert_one_line
from synth import Capture, attribute, frame, record

FORMATS = "top folded flamegraph jsonl perf-script pprof otlp stats firefox".split()


def varied_capture(path, stacks=3000):
    capture = Capture()
    module = capture.module("/no/lib", [f"function_{i}" for i in range(200)])
    for i in range(stacks):
        capture.sample([frame(module, 16 * (1 + i // 200**level % 200)) for level in range(3)])
    return capture.save(path)


@pytest.mark.parametrize("command", ["report in --format folded", "symbolize in"])
@pytest.mark.parametrize("prepare", ["", "ln small/old small/twin"])
def test_a_full_disk_leaves_the_old_output(host, command, prepare):
    varied_capture(host.folder / "in")
    result = host.sh(
        f"""mkdir small; unshare -m sh -c 'mount -t tmpfs -o size=32k none small
        echo old >small/old; {prepare}
        stackring {command} -o small/old; status=$?
        cp small/old .; ls -A small >left; exit $status'""",
        check=False,
    )
    assert_one_line(result, "No space")
    assert host.fetch("old") == b"old\n" and set(host.fetch("left").split()) <= {b"old", b"twin"}


def test_a_lack_of_memory_leaves_the_old_report(shell):
    varied_capture(shell.folder / "in", 200_000)
    whole = shell.sh("stackring report in --format folded").stdout.encode()
    outcomes = set()
    for megabytes in range(8, 200, 4):
        limited = f"prlimit --data={megabytes << 20} stackring report in --format folded -o old"
        result = shell.sh(f"echo old >old; {limited}", check=False)
        assert shell.fetch("old") == (b"old\n" if result.returncode else whole)
        outcomes.add("out of memory" in result.stderr if result.returncode else None)
        if not result.returncode:
            break
    assert {True, None} <= outcomes


def test_a_killed_report_leaves_the_old_one_and_nothing_else(shell):
    varied_capture(shell.folder / "in")
    shell.sh("""mkdir to; echo old >to/old; mkfifo pipe
        stackring report pipe --format jsonl -o to/old &
        exec 3>pipe; head -c -100 in >&3; kill -KILL $!""")
    assert os.listdir(shell.folder / "to") == ["old"] and shell.fetch("to/old") == b"old\n"


def test_a_replaced_report_is_still_the_same_file_to_its_users(host):
    varied_capture(host.folder / "in", 5)
    whole = host.sh("stackring report in").stdout.encode()
    host.sh("""chmod 755 . ..; mkdir fixed; cp $(command -v stackring) .
        for name in owned linked pointed mounted fixed/ours; do seq 9999 >$name; done
        chown 65534:7 owned fixed/ours; chmod 640 owned; ln linked twin; ln -s pointed pointer
        for name in owned linked pointer; do stackring report in -o $name; done
        touch place; unshare -m sh -c 'mount --bind mounted place; stackring report in -o place'
        confine user - ./stackring report in -o fixed/ours
        seq 9999 >passed; stackring report in -o /dev/stdout 1<>passed
        seq 9999 >held; exec 3<>held; stackring report in -o /dev/fd/3; cat <&3 >seen""")
    for name in "owned", "twin", "pointed", "mounted", "fixed/ours", "passed", "seen":
        assert host.fetch(name) == whole, name
    assert host.sh("stat -c '%u %g %a' owned").stdout == "65534 7 640\n"
    assert not list(host.folder.glob(".stackring*"))


def test_symbolize_replaces_another_user_s_capture_in_a_folder_of_one_s_own(host):
    varied_capture(host.folder / "in", 5)
    before = host.sh("stackring report in").stdout
    host.sh("""chmod 777 .; cp $(command -v stackring) .; ln in twin
        confine user - ./stackring symbolize in""")
    assert host.sh("stackring report in").stdout == before
    assert (host.folder / "in").stat().st_ino != (host.folder / "twin").stat().st_ino


def test_symbolize_leaves_a_capture_with_an_acl_to_its_owner(host):
    path = varied_capture(host.folder / "in", 5)
    # Version 2; then the owner, user 7, the group, the mask and others.
    entries = [(1, 6, -1), (2, 4, 7), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    os.chown(path, 65534, 65534)
    path.chmod(0o600)
    try:
        os.setxattr(path, "system.posix_acl_access", acl)
    except OSError as error:
        assert error.errno == errno.EOPNOTSUPP, "a filesystem without ACLs keeps the owner too"
    host.sh("stackring symbolize in")
    assert path.stat().st_uid == 65534 and not path.stat().st_mode & 0o077


def test_a_cut_capture_still_replaces_the_report(shell):
    varied_capture(shell.folder / "in", 5)
    result = shell.sh("echo old >old; head -c -8 in | stackring report - -o old", check=False)
    assert "cut short" in result.stderr and shell.fetch("old").startswith(b"5 samples")
    assert b"warning: the stream is cut short" in shell.fetch("old")


def read_slowly(command, folder, **options):
    """Its output is a small pipe that does not block, and that is left full for a while."""
    ours, theirs = os.pipe()
    os.set_blocking(theirs, False)
    with subprocess.Popen(command, cwd=folder, stdout=theirs, **options) as process:
        os.close(theirs)
        time.sleep(1.5)
        with open(ours, "rb") as pipe:
            output = pipe.read()
    assert process.returncode == 0 and len(output) > 1 << 16
    return output


@pytest.mark.parametrize("prefix", [[], [BUILD / "tests/programs/confine", "io_uring", "-"]])
def test_a_capture_waits_for_a_pipe_that_does_not_block(host, prefix):
    work = [BUILD / "tests/programs/deep", "100", "0.7"]
    output = read_slowly([*prefix, BUILD / "stackring", "record", "-o-", "--", *work], host.folder)
    found = stream.Stream(output)
    assert len(found.samples) > 600 and found.lost_but("skipped") == 0


@pytest.mark.parametrize(
    "arguments", ["report in --format jsonl", "symbolize in -o-", "table --rows /bin/bash"]
)
def test_the_other_commands_wait_for_it_too(shell, arguments):
    varied_capture(shell.folder / "in")
    shell.sh(f"stackring {arguments} >whole")
    command = [BUILD / "stackring", *arguments.split()]
    assert read_slowly(command, shell.folder) == shell.fetch("whole")


@pytest.mark.parametrize("arguments", ["report - --format jsonl", "symbolize -"])
def test_an_input_that_does_not_block_is_waited_for(shell, arguments):
    data = varied_capture(shell.folder / "in", 50).read_bytes()
    shell.sh(f"stackring {arguments} <in >whole")
    theirs, ours = os.pipe()
    os.set_blocking(theirs, False)
    command = [BUILD / "stackring", *arguments.split()]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE) as process:
        for part in data[:5], data[5:999], data[999:]:
            time.sleep(0.1)
            os.write(ours, part)
        output = process.stdout.read()
    os.close(ours)
    os.close(theirs)
    assert process.returncode == 0 and output == shell.fetch("whole")


def warning(code, message, module=0):
    return record(stream.WARNING, "HHQ", code, module, 0, tail=attribute(stream.MESSAGE, message))


@pytest.mark.parametrize("format", FORMATS)
def test_every_report_shows_warnings_and_losses(shell, format):
    """One is about a module that is retired, and one follows a flood of another kind."""
    capture = Capture()
    module = capture.module("/no/lib", ["f"])
    capture.sample([frame(module, 16)])
    capture.parts += [warning(2, "no room for lib", module)] * 2
    capture.parts.append(record(stream.RETIREMENT, "H2xQ", stream.MODULE, module))
    capture.parts += [warning(1, f"cannot open file {i}") for i in range(500)]
    capture.parts.append(warning(6, "too many processes </script>\x1b[2J"))
    capture.save(shell.folder / "in", lost=41)
    said = shell.sh(f"stackring report in -q --format {format} -o report").stderr
    assert said.count("no room for lib") == 1 and "41 of 42 samples were lost" in said
    assert "too many processes" in said and "\x1b" not in said
    if format not in ("folded", "jsonl", "perf-script"):
        report = shell.fetch("report")
        report = gzip.decompress(report) if format == "pprof" else report
        assert b"no room for lib" in report and b"too many processes" in report
        assert b"484 more warnings" in report and (format == "otlp" or b"\x1b[" not in report)
        assert format != "flamegraph" or report.count(b"</script>") == 2


def test_a_warning_holds_for_later_captures_and_clients(host):
    host.sh("stackring record -o out --rotate-time 0.2 --max-tail-calls 0 -- deep 1 1")
    captures = sorted(host.folder.glob("out.*"))
    assert len(captures) > 2
    for capture in captures:
        assert "warning: the kernel can walk only" in host.sh(f"stackring report {capture}").stdout
    with served.server("--max-tail-calls", "0") as server:
        time.sleep(0.3)
        command = [BUILD / "tests/conformance/conformance_reader", "socket", server.socket]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
            client.stderr.readline()
            server.send_signal(signal.SIGHUP)
            found = json.loads(client.stdout.read())
        assert server.wait() == 0
    assert found["finished"] and "can walk only" in found["warnings"][0]
