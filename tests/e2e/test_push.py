"""push against a mock collector on loopback. tests/interop has the real one."""

import gzip
import re
import socket
import ssl
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from oracle import assert_one_line, said
from otlp import Request as Decoded
from stream import are_stray_ticks

Request = namedtuple("Request", "path headers body time")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(Request(self.path, self.headers, body, time.monotonic()))
        status, headers, reply = self.server.script.pop(0) if self.server.script else (200, {}, b"")
        self.send_response(status)
        for header in {"Content-Length": len(reply), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def collector():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.script = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.start = threading.Thread(target=server.serve_forever, args=[0.02]).start
        yield server
        server.shutdown()


def push(host, options, environment="", seconds=0.3):
    result = host.sh(
        f"no_proxy=127.0.0.1 {environment} stackring push -F 999 {options} -- deep 5 {seconds}"
    )
    counts = re.search(
        r"(\d+) samples \((\d+) exported, (\d+) dropped\).* (\d+) lost", result.stderr
    )
    samples, exported, dropped, lost = map(int, counts.groups())
    assert samples == exported + dropped and samples > 700 * seconds
    assert are_stray_ticks(lost, samples)
    return exported, dropped, result.stderr


def test_the_standard_variables_are_honoured(host, collector):
    collector.start()
    environment = f"""OTEL_EXPORTER_OTLP_ENDPOINT={collector.url}/base OTEL_SERVICE_NAME=api
        OTEL_EXPORTER_OTLP_HEADERS='Authorization=Bearer%20a%2Cb, x-team = red,'
        OTEL_RESOURCE_ATTRIBUTES='service.name=loses,zone=a%3Db'"""
    assert push(host, "--interval 0.2", " ".join(environment.split("\n")), 0.8)[1] == 0
    assert len(collector.requests) >= 3
    for path, headers, body, _ in collector.requests:
        assert path == "/base/v1development/profiles"
        assert (headers["Authorization"], headers["x-team"]) == ("Bearer a,b", "red")
        assert (headers["Content-Type"], headers["Content-Encoding"]) == (
            "application/x-protobuf",
            "gzip",
        )
        body = gzip.decompress(body)
        assert b"service.name\x12\x05\n\x03api" in body and b"zone\x12\x05\n\x03a=b" in body
        assert b"loses" not in body


def test_a_busy_collector_is_tried_again_when_it_says(host, collector):
    collector.script = [(503, {"Retry-After": "1"}, b""), (429, {}, b"")]
    collector.start()
    assert push(host, f"--otlp {collector.url}/own", "OTEL_EXPORTER_OTLP_COMPRESSION=none")[1] == 0
    first, second, third = collector.requests
    assert (
        first.path == "/own" and first.body == second.body == third.body and b"leaf" in first.body
    )
    assert second.time - first.time > 0.99


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((400, {}, b"\x12\x08bad\x1b[2J!"), r"HTTP 400: bad\x1b[2J!"),
        ((500, {}, b"<html>"), "HTTP 500"),
        ((307, {"Location": "/elsewhere"}, b""), "HTTP 307"),
        ((200, {}, b"\n\x08\x08\x09\x12\x04full"), "rejected 9 profiles: full"),
        ((200, {"Content-Type": "text/html"}, b"<html>Sign in</html>"), "not from a collector"),
        ((200, {"Content-Type": "Text/HTML; charset=utf-8"}, b""), "not from a collector"),
        ((200, {}, b"<!doctype html>\n<title>Sign in</title>"), "not from a collector"),
    ],
)
def test_a_refusal_is_counted_and_not_tried_again(host, collector, answer, said):
    collector.script = [answer]
    collector.start()
    exported, _, messages = push(host, f"--otlp {collector.url}", seconds=0.1)
    assert exported == 0 and len(collector.requests) == 1 and said in messages


@pytest.mark.parametrize(
    "answer",
    [
        (200, {"Content-Type": "Application/X-Protobuf; a=b"}, b"\n\0"),
        (200, {"Content-Type": "application/x-protobuf"}, b"\n\x06\x12\x04slow"),
        (202, {"Content-Type": "text/plain"}, b""),
    ],
)
def test_a_success_is_counted_however_it_is_put(host, collector, answer):
    collector.script = [answer]
    collector.start()
    assert push(host, f"--otlp {collector.url}", seconds=0.1)[1] == 0


@pytest.mark.parametrize("rejected", [1, 2, 3, 99])
def test_a_partial_success_drops_only_that_many_profiles(host, collector, rejected):
    """There are three, of 5, 5 and 10 samples. The answer does not say which are meant."""
    collector.script = [(200, {}, b"\n\x02\x08" + bytes([rejected]))]
    collector.start()
    events = "-e uprobe:$PROGRAMS/known:even -e uprobe:$PROGRAMS/known:odd"
    said = host.sh(f"""no_proxy=127.0.0.1 stackring push --otlp {collector.url} {events} \
        -e uprobe:$PROGRAMS/known:probed -- known probe 10""").stderr
    least, most = {1: (5, 10), 2: (10, 15)}.get(rejected, (20, 20))
    assert f"20 samples ({20 - most} exported, {most} dropped)" in said
    assert (f"{least} to {most} samples were dropped" in said) == (least != most)
    assert len(collector.requests) == 1


@pytest.mark.parametrize("refusals", [[(503, {"Retry-After": "600"}, b"")], [(502, {}, b"")] * 3])
def test_a_collector_that_returns_before_the_end_gets_everything(host, collector, refusals):
    """By the end, the next attempt is further off than push would wait."""
    collector.script = list(refusals)
    collector.start()
    options = f"--otlp {collector.url} --interval 0.1"
    assert push(host, options, "OTEL_EXPORTER_OTLP_TIMEOUT=700", 2.5)[1] == 0


@pytest.mark.parametrize("listens", [True, False])
def test_a_silent_or_absent_collector_costs_no_sample(host, listens):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        options = f"--otlp http://u:secret@127.0.0.1:{silent.getsockname()[1]} --interval 0.1"
        options += " --queue-size 4K --ring-size 64K --no-inline"
        exported, _, messages = push(host, options, "OTEL_EXPORTER_OTLP_TIMEOUT=700", 1.2)
    assert exported == 0 and "dropped so far" in messages and "secret" not in messages


def test_tls_checks_the_server_and_shows_the_client(host, collector, need):
    need("openssl")
    host.sh("""for who in server client; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$who \
            -addext subjectAltName=IP:127.0.0.1 -keyout $who.key -out $who.pem; done""")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=host.folder / "client.pem")
    context.load_cert_chain(host.folder / "server.pem", host.folder / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    collector.socket = context.wrap_socket(collector.socket, server_side=True)
    collector.start()
    options = f"--otlp {collector.url.replace('http', 'https')}"
    client = (
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE=client.pem OTEL_EXPORTER_OTLP_CLIENT_KEY=client.key"
    )
    exported, _, messages = push(host, options, f"{client} OTEL_EXPORTER_OTLP_TIMEOUT=300", 0.1)
    assert exported == 0 and "certificate" in messages and not collector.requests
    assert push(host, options, f"{client} OTEL_EXPORTER_OTLP_CERTIFICATE=server.pem", 0.1)[1] == 0


@pytest.mark.parametrize(
    ("environment", "options", "word"),
    [
        ("", "", "--otlp"),
        ("", "--otlp file:///dev/null", "URL"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE=absent", "--otlp https://127.0.0.1:1", "absent"),
    ],
)
def test_what_has_no_safe_default_is_refused_before_anything_runs(
    shell, environment, options, word
):
    result = shell.sh(f"{environment} stackring push {options} -- echo ran", check=False)
    assert_one_line(result, word)


def test_a_bad_variable_gets_a_warning_and_its_default(host, collector):
    collector.start()
    bad = {
        "OTEL_EXPORTER_OTLP_HEADERS": "secret=b%0D%0Ac:d",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "10s",
        "OTEL_EXPORTER_OTLP_PROFILES_COMPRESSION": "zstd",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_RESOURCE_ATTRIBUTES": "secret=b,c",
    }
    environment = " ".join(map("=".join, bad.items()))
    _, dropped, messages = push(host, f"--otlp {collector.url}", environment, 0.1)
    assert dropped == 0 and "secret" not in messages
    assert all(f"warning: {name} is ignored" in messages for name in bad)
    (request,) = collector.requests
    assert "secret" not in request.headers and b"secret" not in gzip.decompress(request.body)


def test_a_process_keeps_its_own_name_unless_its_target_has_one(host, collector):
    collector.start()
    script = "sh -c 'OTEL_SERVICE_NAME=own deep 3 0.05; env -i $PROGRAMS/deep 3 0.2'"
    for options, names in ("", {"own", "fleet"}), ("--label service.name=given", {"given"}):
        host.sh(f"""no_proxy=127.0.0.1 OTEL_SERVICE_NAME=fleet \\
            stackring push --otlp {collector.url} -F 999 {options} -- {script}""")
        samples = Decoded(gzip.decompress(collector.requests.pop().body)).under("leaf")
        assert {sample.resource["service.name"] for sample in samples} == names


def test_a_large_profile_is_split_by_its_size_before_gzip(host, collector):
    collector.start()
    exported, dropped, _ = push(host, f"--otlp {collector.url} --request-size 4K", seconds=0.8)
    bodies = [gzip.decompress(request.body) for request in collector.requests]
    assert len(bodies) > 2 and max(map(len, bodies)) <= 4096
    assert (sum(Decoded(body).count for body in bodies), dropped) == (exported, 0)


def test_a_wait_is_shared_among_the_intervals_that_it_spans(host, collector):
    collector.start()
    host.sh(f"""no_proxy=127.0.0.1 stackring push --otlp {collector.url} -e offcpu --interval 0.3 \\
        -- waits sleeps 1 1200 >said""")
    requests = [Decoded(gzip.decompress(request.body)) for request in collector.requests]
    shares = [sum(sum(sample.values) for sample in request.samples) for request in requests]
    assert len(shares) >= 4 and max(shares) < 0.45e9
    assert sum(shares) == pytest.approx(said(host)["long_sleep"], rel=0.05)
