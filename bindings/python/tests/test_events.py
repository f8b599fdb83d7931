"""Events other than the CPU clock, and the host's own BPF objects."""

import errno
import io
import os
import subprocess

import pytest
import stackring
from support import FINISH, PROGRAMS, START


def test_an_offcpu_sample_weighs_its_sleep(sampler, start):
    process = start(PROGRAMS / "known", "sleep", 0, "wait", stdin=subprocess.PIPE, bufsize=0)
    sampler.add_target(pid=process.pid)
    sampler.enable_event("offcpu")
    process.stdin.write(b"\n")
    sleep = next(
        sample
        for sample in sampler.reader.samples(duration=30)
        if "long_sleep;usleep" in str(sample.frames)
        and stackring.SampleFlags.PREEMPTED not in sample.flags
    )
    assert (sleep.event, sleep.unit) == ("offcpu", "nanoseconds")
    assert sleep.weight == pytest.approx(300e6, rel=0.1)


def test_managed_frames_come_with_their_lines(start, sampler):
    with pytest.raises(ValueError, match="frames is 'all'"):
        stackring.Sampler(frames="all")
    with stackring.Sampler(frames="managed") as managed:
        process = start("/usr/bin/python3", "-c", "def spin():\n    while True: pass\nspin()")
        managed.add_target(pid=process.pid)
        managed.enable_event("cpu")
        expected = [("python", "spin", "<string>", 2), ("python", "<module>", "<string>", 3)]
        assert any(
            [(f.kind, f.function, f.file, f.line) for f in sample.frames] == expected
            for sample in managed.reader.samples(duration=30)
        )


def test_a_descriptor_that_is_no_bpf_object_is_refused(sampler, server):
    with stackring.Client(server.socket) as client, open(os.devnull) as file:
        fd = file.fileno()
        for controller in sampler, client:
            with pytest.raises(OSError, match="not a BPF program's") as refusal:
                controller.connect("mine", program_fd=fd, asked_fd=fd, walker_fd=fd, unit="bytes")
            assert refusal.value.errno == errno.EBADF
            with pytest.raises(stackring.OptionError, match="no map of traces"):
                controller.set_trace_map(fd)
            controller.set_trace_map(None)


def test_memory_in_use_needs_a_format_that_adds_samples_up():
    with stackring.open(io.BytesIO(START + FINISH)) as reader:
        with pytest.raises(stackring.OptionError, match="memory in use"):
            reader.export(io.BytesIO(), "jsonl", in_use=True)
        assert reader.export(io.BytesIO(), "folded", in_use=True) == 0
