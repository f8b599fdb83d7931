"""spans.py SECONDS [LIBRARY]: as spans.c, but Python makes both contexts for itself.

LIBRARY has the thread-local variable and attach(). Without one, it only publishes the process
context. Given $PAYLOAD, in hexadecimal, it publishes that. Given $FILLERS, the first span has that
many further labels, with long keys.
"""

import ctypes
import mmap
import os
import struct
import sys
import time


def field(number, value):
    size, length = len(value), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + value


def pair(number, key, value):
    return field(number, field(1, key) + field(2, value))


def publish(payload):
    fd = os.memfd_create("OTEL_CTX")
    os.ftruncate(fd, 32)
    header = mmap.mmap(fd, 32, mmap.MAP_PRIVATE)
    header.madvise(mmap.MADV_DONTFORK)
    address = ctypes.cast(payload, ctypes.c_void_p).value
    header[:] = struct.pack("8sIIQQ", b"OTEL_CTX", 2, len(payload), 0, address)
    in_none(0.02)
    header[16:24] = struct.pack("Q", time.clock_gettime_ns(time.CLOCK_BOOTTIME))
    start = ctypes.byref(ctypes.c_char.from_buffer(header))
    ctypes.CDLL(None).prctl(0x53564D41, ctypes.c_long(0), start, ctypes.c_long(32), b"OTEL_CTX")
    return header


def span(trace, identity, *values):
    entries = b"".join(bytes([key, len(value)]) + value for key, value in enumerate(values))
    return trace * 16 + identity * 8 + struct.pack("BBH", 1, 1, len(entries)) + entries


def spin(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


def in_first(seconds):
    spin(seconds)


def in_second(seconds):
    spin(seconds)


def in_none(seconds):
    spin(seconds)


resource = [
    pair(1, b"service.name", field(1, b"from-python")),
    pair(1, b"workers", b"\x18" + b"\xff" * 9 + b"\x01"),
    pair(1, b"is.canary", b"\x10\x01"),
    pair(1, b"share", b"\x21" + struct.pack("d", 0.1)),
    pair(1, b"k8s.pod.uid", field(1, b"claimed")),
    pair(1, b"process.pid", b"\x18\x01"),
]
fillers = [b"%060d" % number for number in range(int(os.environ.get("FILLERS", "0")))]
keys = b"".join(field(1, field(1, key)) for key in (b"route", b"user", *fillers))
payload = field(1, b"".join(resource))
if sys.argv[2:]:
    payload += pair(2, b"threadlocal.schema_version", field(1, b"tls_v1"))
    payload += pair(2, b"threadlocal.attribute_key_map", field(5, keys))
payload = bytes.fromhex(os.environ.get("PAYLOAD", payload.hex()))
attach = ctypes.CDLL(sys.argv[2]).attach if sys.argv[2:] else id
in_none(0.05)
kept = publish(payload)
more = [b"x"] * len(fillers)
spans = span(b"\x11", b"\xaa", b"/first", *more), span(b"\x22", b"\xbb", b"/second", b"7"), None
for _ in range(int(float(sys.argv[1]) / 0.0015)):
    for record, work in zip(spans, (in_first, in_second, in_none), strict=True):
        attach(record)
        work(0.0005)
