"""A server to test against, and a client written from SPEC.md that can also misbehave."""

import mmap
import os
import socket
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from machines import BUILD
from stream import MAGIC, MESSAGE, Stream, read_attributes, text
from synth import record

ATTACH, ADD_TARGET, REMOVE_TARGET, ENABLE_EVENT, DISABLE_EVENT = range(1, 6)
READ_COUNTERS, SET_NAMES, FLUSH, STOP = range(6, 10)
NOBODY, GROUP = 65534, 54321


@contextmanager
def server(*options):
    """Gives the process, whose `socket` is in a folder that any user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        command = [BUILD / "stackring", "serve", "--socket", f"{folder}/socket", *map(str, options)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                process.socket = Path(folder, "socket")
                assert any("listening on" in line for line in process.stderr)
                yield process
            finally:
                process.kill()


@contextmanager
def started(program, *arguments):
    with subprocess.Popen([BUILD / "tests/programs" / program, *arguments]) as process:
        try:
            yield process
        finally:
            process.kill()


def spinner(depth=20):
    return started("deep", str(depth), "100")


@contextmanager
def as_user(uid, gid):
    os.setegid(gid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


class Client:
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.connect(str(path))

    def reply(self):
        packet, self.fds, *_ = socket.recv_fds(self.socket, 8192, 2)
        error, self.id, self.page_size, self.data_size = struct.unpack_from("<IIIQ", packet, 12)
        self.attributes = read_attributes(packet, 32)
        if error:
            raise OSError(error, text(self.attributes, MESSAGE))
        return self.id

    def ask(self, operation, amount=0, id=0, kind=0, flags=0, frequency=0, tail=b"", version=1):
        fields = version, operation, amount, id, kind, flags, frequency
        self.socket.send(record(256, "HHQIIII", *fields, tail=tail))
        return self.reply()

    def counters(self):
        self.ask(READ_COUNTERS)
        pairs = struct.iter_unpack("<32sQ", self.attributes[17])
        return {name.rstrip(b"\0").decode(): value for name, value in pairs}

    def attach(self, size=0):
        self.ask(ATTACH, size)
        return Ring(*self.fds, self.page_size, self.data_size)


class Ring:
    def __init__(self, memory, wake, page_size, size):
        self.fd, self.page_size, self.size = memory, page_size, size
        self.memory, self.wake = mmap.mmap(memory, 0), socket.socket(fileno=wake)
        self.position, self.records = 0, []

    def read(self):
        (producer,) = struct.unpack_from("<Q", self.memory, self.page_size)
        data = self.memory[2 * self.page_size :] * 2
        while self.position < producer:
            at = self.position % self.size
            body = data[at + 8 : at + 8 + struct.unpack_from("<I", data, at)[0]]
            check = (0x53524E47 + len(body) + sum(memoryview(body).cast("I"))) % 2**32
            self.records.append(struct.pack("<II", len(body), check) + body)
            self.position += 8 + len(body)
        struct.pack_into("<Q", self.memory, 0, self.position)

    def stream(self):
        """All of it, checked against the rules, once the server has ended it."""
        self.read()
        return Stream(MAGIC + b"".join(self.records))
