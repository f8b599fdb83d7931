"""What a collector needs: labels, rates for a target, recovery and files."""

import gzip
import io
import os
import shutil

import pytest
import stackring
from support import PROGRAMS, first_in_leaf, output_of


@pytest.fixture(params=["sampler", "client"])
def control(request):
    """A sampler or a client, and a reader of its stream."""
    if request.param == "sampler":
        sampler = request.getfixturevalue("sampler")
        yield sampler, sampler.reader
        return
    with stackring.Client(request.getfixturevalue("server").socket, timeout=20) as client:
        with client.attach() as reader:
            yield client, reader


def test_targets_have_labels_and_rates_of_their_own(control, start):
    owner, reader = control
    pids = {name: start(PROGRAMS / "deep", 3, 60).pid for name in ("slow", "fast")}
    event = owner.enable_event(frequency=100)
    ids = {name: owner.add_target(pid=pid, labels={"service": name}) for name, pid in pids.items()}
    assert owner.add_target(pid=pids["fast"], labels={"service": "fast"}) == ids["fast"]
    assert {t.labels["service"]: (t.id, t.pid) for t in owner.targets()} == {
        name: (ids[name], pids[name]) for name in pids
    }
    owner.enable_event(frequency=1000, target=ids["fast"], duration=60)
    list(reader.samples(duration=0.4))
    weights = {(s.target.labels["service"], s.weight) for s in reader.samples(duration=0.6)}
    assert weights == {("slow", 10_000_000), ("fast", 1_000_000)}
    owner.disable_event(event, target=ids["fast"])

    profiles = reader.profiles("service", duration=0.5)
    assert sorted(profile.value for profile in profiles) == ["fast", "slow"]
    for profile in profiles:
        text = gzip.decompress(profile.data)
        assert [name for name in pids if name.encode() + b"2" in text] == [profile.value]
    out = io.BytesIO()
    assert reader.export(out, "folded", duration=0.5, labels={"service": "slow"})
    assert all(line.startswith(b"[service=slow];") for line in out.getvalue().splitlines())


def test_a_pattern_finds_a_service_and_its_traces(control, start, tmp_path):
    owner, reader = control
    owner.add_target(executable=f"{tmp_path}/sp*")
    assert [one.executable for one in owner.targets()] == [f"{tmp_path}/sp*"]
    owner.enable_event(frequency=999)
    start(shutil.copy(PROGRAMS / "spans", tmp_path), 60)
    sample = next(one for one in reader.samples(duration=10) if "in_first" in str(one.frames))
    assert (sample.service, sample.resource["a"]) == ("before", "b=c")
    assert (sample.span_id, sample.labels) == ("aa" * 8, {"route": "/first"})
    for service, is_found in ("bef*", True), ("other", False):
        assert bool(reader.export(io.BytesIO(), duration=0.15, service=service)) == is_found


def test_a_pidfd_a_file_for_upload_and_an_exit(control, deep):
    owner, reader = control
    pidfd = os.pidfd_open(deep.pid)
    target = owner.add_target(pidfd=pidfd)
    os.close(pidfd)
    owner.enable_event(frequency=999)
    leaf = first_in_leaf(reader.samples(duration=10)).frames[0]
    assert f"Build ID: {leaf.build_id}".encode() in output_of("readelf", "-n", PROGRAMS / "deep")
    for id in leaf.build_id, leaf.file_hash:
        with owner.open_file(id) as file:
            assert file.read() == (PROGRAMS / "deep").read_bytes()
    deep.kill()
    records = (record for batch in iter(lambda: reader.read(10), []) for record in batch)
    exit = next(record for record in records if isinstance(record, stackring.Exit))
    assert (exit.target.id, exit.target.pid) == (target, deep.pid)
    assert [one.exited for one in owner.targets()] == [True]


def test_a_resumed_ring_goes_on_from_its_commit(server, deep):
    with stackring.Client(server.socket) as client, client.attach() as witness:
        with client.resume("agent") as first:
            client.add_target(pid=deep.pid)
            kept = [one.time_ns for one in first.samples(duration=0.4)]
            first.commit()
            assert list(first.samples(duration=0.3)) and not first.resumed
        with client.resume("agent") as second:
            assert second.resumed
            client.stop()
            kept += [one.time_ns for one in second]
        assert sorted(kept) == sorted(one.time_ns for one in witness)


def test_a_target_may_end_with_its_connection(server, deep):
    with stackring.Client(server.socket) as client:
        client.add_target(pid=deep.pid, until_disconnect=True)
        assert client.targets()[0].until_disconnect
    with stackring.Client(server.socket) as client:
        assert client.targets() == []


def test_the_log_gets_warnings(privilege, deep):
    messages = []
    with stackring.Sampler(max_tail_calls=0, log=lambda *both: messages.append(both)) as sampler:
        sampler.add_target(pid=deep.pid)
        sampler.enable_event()
        first_in_leaf(sampler.reader.samples(duration=10))
    assert ("warning", sampler.reader.warnings[0].message) in messages
