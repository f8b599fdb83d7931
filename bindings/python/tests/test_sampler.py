"""A sampler in this process."""

import errno
import io
import os
import shutil
import subprocess
import time

import pytest
import stackring
from support import DEEP_STACK, PROGRAMS, first_in_leaf, python


def test_a_sample_is_named_and_outlives_its_sampler(busy_sampler, deep):
    sample = first_in_leaf(busy_sampler.reader.samples(duration=10))
    busy_sampler.close()
    assert (sample.pid, sample.tid, sample.comm, sample.tag) == (deep.pid, deep.pid, "deep", 7)
    assert (sample.event, sample.unit, sample.end) == ("cpu", "nanoseconds", "complete")
    assert sample.process.program == sample.frames[0].module == str(PROGRAMS / "deep")
    assert abs(sample.wall_ns - time.time_ns()) < 60e9


def test_every_sample_is_accounted_for_after_stop(busy_sampler):
    reader = busy_sampler.reader
    samples = list(reader.samples(duration=0.3))
    busy_sampler.stop()
    samples += reader
    assert reader.finished
    assert 0 < len(samples) == reader.totals.delivered == reader.totals.taken - reader.totals.lost
    assert len({id(one.frames) for one in samples}) == len({one.frames for one in samples})


def test_inlined_calls_have_files_and_lines(sampler, start):
    sampler.add_target(pid=start(PROGRAMS / "inlined", 60).pid)
    sampler.enable_event(frequency=999)
    stacks = (sample.frames for sample in sampler.reader.samples(duration=10))
    frames = next(stack for stack in stacks if stack[0].function == "inner")[:4]
    assert [frame.function for frame in frames] == ["inner", "middle", "outer", "main"]
    assert frames[0].inlined and not frames[3].inlined
    assert all(frame.file.endswith("inlined.c") and frame.line for frame in frames)


def test_a_deleted_program_is_named_through_the_sampler(sampler, start, tmp_path):
    program = shutil.copy(PROGRAMS / "deep", tmp_path)
    process = start(program, 3, 60)
    os.unlink(program)
    sampler.add_target(pid=process.pid)
    sampler.enable_event(frequency=999)
    assert first_in_leaf(sampler.reader.samples(duration=10)).pid == process.pid


def test_a_stripped_program_has_a_shortfall_until_its_folder_is_given(privilege, start, tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "deep", PROGRAMS / "deep"], check=True)
    with stackring.Sampler() as sampler:
        sampler.add_target(pid=start(tmp_path / "deep", 3, 60).pid)
        sampler.enable_event(frequency=999)
        sampler.reader.save(tmp_path / "capture", duration=0.5)
    with stackring.open(tmp_path / "capture") as reader:
        leaves = {sample.frames[0] for sample in reader if sample.frames}
    listing = subprocess.check_output(["nm", "-S", PROGRAMS / "deep"], text=True)
    (line,) = (line for line in listing.splitlines() if line.endswith(" leaf"))
    first, size = (int(word, 16) for word in line.split()[:2])
    own = [f for f in leaves if f.module == str(tmp_path / "deep") and 0 <= f.offset - first < size]
    assert {(f.function, f.function_address, str(f)) for f in own} == {
        (None, first, f"deep+{first:#x}")
    }
    (shortfall,) = (one for one in reader.shortfalls if one.module == str(tmp_path / "deep"))
    assert shortfall.unnamed and shortfall.build_id and shortfall.message

    (tmp_path / "symbols").mkdir()
    shutil.copy(PROGRAMS / "deep", tmp_path / "symbols")
    symbols = stackring.Symbols(folders=[tmp_path / "symbols"], lines=False)
    with stackring.open(tmp_path / "capture", symbols=symbols) as reader:
        assert any(str(one.frames).endswith("main;down2;down1;leaf") for one in reader)


@pytest.mark.parametrize("undo", ["remove_target", "disable_event"])
def test_no_sample_follows_the_watermark_after(undo, sampler, deep):
    ids = {
        "remove_target": sampler.add_target(pid=deep.pid),
        "disable_event": sampler.enable_event(),
    }
    first_in_leaf(sampler.reader.samples(duration=10))
    getattr(sampler, undo)(ids[undo])
    now = time.monotonic_ns() + 10_000_000
    sampler.flush()
    while not any(
        isinstance(record, stackring.Watermark) and record.time_ns > now
        for record in sampler.reader.read()
    ):
        pass
    assert [one for one in sampler.reader.samples(duration=0.3) if one.time_ns > now] == []


def test_counters_are_numbers_by_name(busy_sampler):
    first_in_leaf(busy_sampler.reader.samples(duration=10))
    assert max(busy_sampler.counters().values()) > 0


def test_mistakes_raise_pythons_own_errors_with_the_librarys_message(sampler):
    with pytest.raises(OSError, match="no-such-event"):
        sampler.enable_event("no-such-event")
    with pytest.raises(ProcessLookupError):
        sampler.add_target(pid=2**31 - 1)
    with pytest.raises(TypeError):
        sampler.add_target()
    with pytest.raises(OverflowError):
        sampler.enable_event(frequency=2**32 + 99)
    with pytest.raises(ValueError, match="depth") as caught:
        stackring.Sampler(max_depth=1 << 20)
    assert caught.value.errno == errno.ERANGE


def test_a_live_export_covers_its_duration(busy_sampler):
    first_in_leaf(busy_sampler.reader.samples(duration=10))
    out = io.BytesIO()
    count = busy_sampler.reader.export(out, "folded", duration=0.4)
    lines = [line.rpartition(" ") for line in out.getvalue().decode().splitlines()]
    assert lines[0][0].endswith(DEEP_STACK)
    assert sum(int(line[2]) for line in lines) == count


def test_rotated_captures_lose_nothing(busy_sampler, tmp_path):
    paths = [tmp_path / name for name in "abc"]
    busy_sampler.reader.save(paths[0], duration=0.3)
    busy_sampler.reader.save(paths[1], duration=0.3)
    busy_sampler.stop()
    busy_sampler.reader.save(paths[2])
    times = [time for path in paths for time in stackring.load(path)["time_ns"]]
    assert 0 < len(set(times)) == len(times) == busy_sampler.reader.totals.delivered
    assert paths[0].stat().st_mode & 0o777 == 0o600


def test_a_forked_child_leaves_its_parents_sampler_alone(privilege, deep):
    code = """
        import os, sys, stackring
        with stackring.Sampler() as sampler:
            sampler.add_target(pid=int(sys.argv[1]))
            if os.fork() == 0:
                sys.exit()
            assert os.wait()[1] == 0
            sampler.enable_event(frequency=999)
            print(next(sampler.reader.samples(duration=10)).comm)
    """
    assert subprocess.check_output(python(code, deep.pid), timeout=60) == b"deep\n"
