"""stackring top, in a pseudo-terminal and without one."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import pytest
from machines import BUILD

ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?25h\x1b[?1049l"
DEEP = f"{BUILD}/tests/programs/deep"


class Terminal:
    """Runs top as a shell would, in the foreground of a session whose leader outlives it."""

    def __init__(self, arguments):
        self.master, self.slave = pty.openpty()
        self.resize(24, 80)
        self.before, self.output = termios.tcgetattr(self.slave), b""
        self.leader = subprocess.Popen(
            [
                "setsid",
                "--ctty",
                "/usr/bin/python3",
                "-c",
                LEADER,
                f"{BUILD}/stackring",
                "top",
                "--interval",
                "100ms",
                *arguments,
            ],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=os.environ | {"TERM": "xterm"},
        )
        self.pid = int(self.wait_for(rb"pid (\d+)\r")[1])

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def wait_for(self, pattern):
        """Reads up to a match, which is then behind."""
        while not (found := re.search(pattern, self.output, re.S)):
            assert select.select([self.master], [], [], 30)[0], self.output[-3000:]
            self.output += os.read(self.master, 1 << 16)
        self.output = self.output[found.end() :]
        return found

    def screen_with(self, text):
        """The rows of the next whole drawing that has the text."""
        while True:
            drawn = self.wait_for(rb"\x1b\[1;1H.*?\x1b\[2m.*?\x1b\[m")[0].decode()
            rows = [re.sub(r"\x1b\[\d*m", "", row) for row in re.split(r"\x1b\[\d+;1H", drawn)[1:]]
            if re.search(text, "\n".join(rows)):
                return rows

    def type(self, keys):
        os.write(self.master, keys)

    def is_restored(self):
        return termios.tcgetattr(self.slave) == self.before


LEADER = """import os, resource, signal, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if not (pid := os.fork()):
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.setpgid(0, 0)
    os.tcsetpgrp(0, os.getpid())
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)
    print("pid", os.getpid(), flush=True)
    os.execv(sys.argv[1], sys.argv[1:])
while os.WIFSTOPPED(status := os.waitpid(pid, os.WUNTRACED)[1]):
    print("stopped", flush=True)
print("status", os.waitstatus_to_exitcode(status), flush=True)
signal.pause()
"""


@pytest.fixture
def top(host):
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            if not arguments:
                target = stack.enter_context(subprocess.Popen([DEEP, "3", "60"]))
                stack.callback(target.kill)
                arguments = "-p", str(target.pid)
            terminal = Terminal(arguments)
            stack.callback(os.close, terminal.master)
            stack.callback(os.close, terminal.slave)
            stack.enter_context(terminal.leader)
            stack.callback(subprocess.run, ["pkill", "-KILL", "-s", str(terminal.leader.pid)])
            terminal.wait_for(re.escape(ENTER))
            return terminal

        yield start


def test_it_shows_functions_callers_and_callees(top):
    terminal = top()
    rows = terminal.screen_with(r"function *\n +\d\d+\.\d% +\S+%  leaf  deep")
    assert len(rows) == 24 and {len(row) for row in rows} == {80} and not terminal.is_restored()
    terminal.type(b" \r")
    rows = [row.split() for row in terminal.screen_with(r"(?s)paused.*callers *\n")]
    assert [rows[3], rows[5], rows[6][2], rows[7]] == [
        ["callers"],
        ["function"],
        "leaf",
        ["callees"],
    ]
    caller = rows[4][2]
    terminal.type(b"\x1b[A\r")
    terminal.screen_with(rf"\nfunction *\n.*%  {caller} *\ncallees *\n(.*\n)*.*%  leaf ")
    terminal.type(b"\x1b[D\x7fs")
    terminal.screen_with(r"total  function *\n(.*\n){0,5}.* 100\.0%  main ")
    terminal.resize(10, 40)
    assert len(terminal.screen_with(r"^.{40}\n")) == 10
    terminal.type(b"\x1a")
    terminal.wait_for(re.escape(LEAVE) + b"stopped")
    assert terminal.is_restored()
    os.kill(terminal.pid, signal.SIGCONT)
    terminal.wait_for(re.escape(ENTER))
    terminal.screen_with("paused")
    terminal.type(b"q")
    terminal.wait_for(re.escape(LEAVE) + b".*%  leaf\r\n.*status 0")
    assert terminal.is_restored()


@pytest.mark.parametrize(
    "way, status",
    [(b"\x03", 0), (b"\x1c", -signal.SIGQUIT), (signal.SIGTERM, 0), (signal.SIGHUP, 0),
     (signal.SIGSEGV, -signal.SIGSEGV), (signal.SIGUSR1, -signal.SIGUSR1)],
)  # fmt: skip
def test_each_way_out_restores_the_terminal(top, way, status):
    terminal = top()
    terminal.type(way) if isinstance(way, bytes) else os.kill(terminal.pid, way)
    terminal.wait_for(re.escape(LEAVE) + b".*status %d\r" % status)
    assert terminal.is_restored()


def test_a_commands_output_waits_for_the_screen_to_go(top):
    terminal = top("--", "sh", "-c", f"echo one; echo two >&2; {DEEP} 3 0.3; exit 7")
    assert b"one\r" not in terminal.wait_for(b".*" + re.escape(LEAVE))[0]
    terminal.wait_for(b"^one\r\ntwo\r\n.*%  leaf\r\n.*status 7")
    assert terminal.is_restored()


def test_without_a_terminal_it_prints_tables(host):
    result = host.sh("stackring top --interval 0.2 -n 1 -- deep 3 0.7")
    counts = re.findall(r"^== \S+ to \S+ s\n(\d+) samples", result.stdout, re.M)
    assert len(counts) > 2 and f"{sum(map(int, counts))} samples in all" in result.stderr
    assert "%  leaf\n" in result.stdout and "\x1b" not in result.stdout
    command = "sh -c 'deep 3 0.7; touch finished'"
    result = host.sh(f"set -o pipefail; stackring top --interval 0.1 -- {command} | head -1")
    assert result.stdout.startswith("== ") and host.fetch("finished") == b""
