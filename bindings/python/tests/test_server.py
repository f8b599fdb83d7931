"""Clients of a real `stackring serve`."""

import json
import subprocess
import sys

import pytest
import stackring
from support import BINDING, first_in_leaf


def test_the_owner_steers_the_server_and_every_reader_finishes(server, deep):
    with stackring.Client(server.socket) as client:
        readers = client.attach(ring_size=1 << 20), stackring.attach(server.socket)
        client.set_names("all")
        event = client.enable_event("cpu", frequency=499)
        target = client.add_target(pid=deep.pid, tag=2**64 - 1)
        for reader in readers:
            sample = first_in_leaf(reader.samples(duration=10))
            assert (sample.pid, sample.tag) == (deep.pid, 2**64 - 1)
            assert sample.weight == pytest.approx(1e9 / 499, rel=0.01)
        assert max(client.counters().values()) > 0
        client.remove_target(target)
        client.disable_event(event)
        with pytest.raises(OSError, match="target"):
            client.remove_target(target)
        client.stop()
    for reader in readers:
        with reader:
            reader.aggregate()
        assert reader.finished
        assert reader.totals.taken == reader.totals.delivered + reader.totals.lost > 0
    assert server.wait(20) == 0


def test_a_dead_server_cuts_the_stream_short(server):
    with stackring.attach(server.socket) as reader:
        server.kill()
        with pytest.raises(stackring.CutShortError, match="server has gone"):
            list(reader)


def test_a_missing_socket_says_what_to_do(tmp_path):
    with pytest.raises(FileNotFoundError, match="stackring serve"):
        stackring.attach(tmp_path / "socket")


def test_the_conformance_program_reads_a_socket_to_its_end(server, deep, start):
    command = sys.executable, BINDING / "conformance.py", "socket", server.socket
    program = start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert program.stderr.readline() == b"attached\n"
    with stackring.Client(server.socket) as client, client.attach() as reader:
        client.add_target(pid=deep.pid)
        first_in_leaf(reader.samples(duration=10))
        client.stop()
    result = json.loads(program.communicate(timeout=60)[0])
    assert result["finished"] and len(result["samples"]) == result["taken"] - result["lost"] > 0
