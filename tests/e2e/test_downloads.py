"""Downloads from a mock debuginfod on loopback show their progress, but only on a terminal."""

import os
import pty
import re
import select
import subprocess
import termios
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from machines import BUILD
from synth import Capture, frame
from test_names import CC, SPLIT, symbols_of

NAME = "a\x1b[31mé" + "n" * 60
COLUMNS = 60
ERASE = b"\r\x1b[K"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """Sends half of the file, and then single bytes until the test lets it go on."""
        body = self.server.body
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        sent = self.wfile.write(body[: len(body) // 2])
        while not self.server.go_on.wait(0.02):
            sent += self.wfile.write(body[sent : sent + 1])
        self.wfile.write(body[sent:])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(shell):
    shell.sh(f"{CC}; cp app full; {SPLIT}")
    capture = Capture()
    program = (shell.folder / "app").rename(shell.folder / NAME)
    capture.sample([frame(capture.module(program), symbols_of(shell, "full")["outer"])])
    capture.save(shell.folder / "out")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.body, mock.go_on = shell.fetch("app.debug").ljust(4 << 20, b"\0"), threading.Event()
        threading.Thread(target=mock.serve_forever, args=[0.02]).start()
        yield mock
        mock.go_on.set()
        mock.shutdown()


def report(shell, server, stderr):
    environment = {
        "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
        "DEBUGINFOD_CACHE_PATH": shell.folder / "cache",
    }
    command = [BUILD / "stackring", "report", shell.folder / "out", "--format", "folded"]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr)


def test_a_terminal_gets_one_line_that_is_rewritten_and_then_erased(shell, server):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, COLUMNS))
    began, seen = time.monotonic(), b""
    with report(shell, server, theirs) as command, open(ours, "rb", 0) as terminal:
        os.close(theirs)
        select.select([terminal], [], [], 60)
        quiet = time.monotonic() - began
        with suppress(OSError):  # EIO, once the command has ended
            while select.select([terminal], [], [], 60)[0]:
                seen += terminal.read(4096)
                if seen.count(b"2.0 of") >= 3:
                    server.go_on.set()
        server.go_on.set()
        assert b"outer" in command.stdout.read()
    assert re.fullmatch(rb"(\r[^\r\n\x1b]+\x1b\[K|\r\x1b\[K)+", seen) and seen.endswith(ERASE)
    lines = re.findall(rb"\r([^\x1b]+)", seen)
    wanted = f"downloading 2.0 of 4.0 MiB for {NAME}".replace("\x1b", r"\x1b").encode()
    assert lines.count(wanted[: COLUMNS - 1]) >= 3
    # A busy machine can only make the silence longer, and the drawings rarer.
    assert quiet >= 0.499 and len(lines) <= 1 + (time.monotonic() - began - 0.499) / 0.099


def test_a_pipe_gets_nothing(shell, server):
    threading.Timer(0.9, server.go_on.set).start()
    output, errors = report(shell, server, subprocess.PIPE).communicate()
    assert b"outer" in output and errors == b""


def test_a_missing_client_library_is_named(shell, server):
    shell.sh("touch libdebuginfod.so.1")
    url = f"http://127.0.0.1:{server.server_port}"
    result = shell.sh(f"LD_LIBRARY_PATH=. DEBUGINFOD_URLS={url} stackring report out")
    assert "install libdebuginfod1" in result.stderr
