"""Reading captures, with the compiled part and without it."""

import collections
import gzip
import io
import json
import os
import pickle
import subprocess

import pandas as pd
import pytest
import stackring
from support import COMMAND, FINISH, RETIRE_MODULE, START, module, output_of, sample, symbol


def functions(origin, **options):
    with stackring.open(origin, **options) as reader:
        return [str(one.frames) for one in reader]


def test_samples_agree_with_the_commands_jsonl(capture):
    lines = output_of(COMMAND, "report", "--format", "jsonl", capture).splitlines()
    with stackring.open(capture) as reader:
        for one, line in zip(reader, map(json.loads, lines), strict=True):
            for frame, wanted in zip(one.frames, line.pop("frames"), strict=True):
                wanted["offset"] = wanted["offset"] or 0
                assert {name: getattr(frame, name) for name in wanted} == wanted
            assert {name: getattr(one, name) for name in line} == line
    assert len(lines) > 50


def test_every_kind_of_input_gives_the_same(either, capture, start, tmp_path):
    wanted, data = functions(capture), capture.read_bytes()
    (tmp_path / "gz").write_bytes(gzip.compress(data))
    os.mkfifo(tmp_path / "fifo")
    start("cp", capture, tmp_path / "fifo")
    pipes = [start("cat", capture, stdout=subprocess.PIPE).stdout for _ in range(2)]
    pipes[0].peek()  # leaves bytes in the buffer, where poll() does not see them
    with capture.open("rb") as file, gzip.open(tmp_path / "gz") as packed:
        origins = file, packed, io.BytesIO(data), tmp_path / "fifo", pipes[0], pipes[1].fileno()
        for origin in origins:
            assert functions(origin) == wanted
        assert not file.closed


def test_a_pipe_may_bring_a_byte_at_a_time(either):
    reading, writing = os.pipe()
    with open(reading, "rb") as pipe, open(writing, "wb", 0) as out, stackring.open(pipe) as reader:
        records = []
        for byte in START + sample(1) + FINISH:
            assert not reader.finished
            out.write(bytes([byte]))
            records += reader.read(timeout=0)
        assert [str(one.frames) for one in records] == ["work"] and reader.finished


def test_pandas_takes_the_columns(either, capture):
    table = pd.DataFrame(stackring.load(capture))
    assert table["function"].mode()[0] in ("inner", "outer")  # the capture holds no lines
    assert table["time_ns"].dtype == table["pid"].dtype == "int64"
    assert table.groupby("frames")["weight"].sum().sum() == table["weight"].sum() > 0
    empty = pd.DataFrame(stackring.load(io.BytesIO(START + FINISH)))
    assert empty.empty and list(empty) == list(table)


def test_aggregate_equals_a_loop_even_after_one_was_left(either, capture):
    wanted, found = collections.Counter(), collections.Counter()
    with stackring.open(capture) as reader:
        for one in list(reader)[1:]:
            wanted.update({(one.frames, "samples"): 1, (one.frames, "weight"): one.weight})
    with stackring.open(capture) as reader:
        next(iter(reader))
        for row in reader.aggregate():
            found.update({(row.frames, "samples"): row.samples, (row.frames, "weight"): row.weight})
    assert found == wanted


def test_aggregate_keeps_threads_apart_and_does_not_wrap(either):
    data = START + sample(1, weight=2**63) * 3 + sample(1, comm=b"other") * 2 + FINISH
    with stackring.open(io.BytesIO(data)) as reader:
        rows = [(row.comm, row.samples, row.weight) for row in reader.aggregate()]
    assert rows == [("app", 3, 3 * 2**63), ("other", 2, 2)]


def test_the_same_frames_in_another_order_are_another_stack(either):
    data = START + symbol(16, b"rest") + (sample(1, 17) + sample(17, 1)) * 300 + FINISH
    assert functions(io.BytesIO(data)) == ["rest;work", "work;rest"] * 300


def test_a_reused_module_id_gets_its_own_names(either):
    again = RETIRE_MODULE + module(b"/no/other") + symbol(0, b"rest")
    assert functions(io.BytesIO(START + sample(1) + again + sample(1) + FINISH)) == ["work", "rest"]


def test_stacks_stay_right_when_there_are_too_many_to_remember(tmp_path):
    count, tail = 2500, [1] * 2000
    samples = b"".join(sample(16 + index, *tail) for index in range(count))
    (tmp_path / "many").write_bytes(START + samples * 2 + FINISH)
    with stackring.open(tmp_path / "many") as reader:
        leaves = [one.frames[0] for one in reader]
    assert [leaf.offset - 16 for leaf in leaves] == [*range(count)] * 2
    assert leaves[0] is not leaves[count], "nothing was forgotten"


def test_names_need_not_be_utf8_or_printable(either):
    data = START + symbol(16, b"a\xff;\x1b") + sample(17, comm=b"\xfe") + FINISH
    with stackring.open(io.BytesIO(data)) as reader:
        (one,) = reader
    assert (one.comm, one.frames[0].function) == ("\\xfe", "a\\xff;\x1b")
    assert str(one.frames) == "a\\xff\\x3b\\x1b"


def test_a_cut_capture_gives_its_samples_and_then_says_so(either):
    data = START + sample(1) + sample(2)[:-8]
    with stackring.open(io.BytesIO(data)) as reader:
        samples = iter(reader)
        assert next(samples).frames[0].offset == 1
        with pytest.raises(stackring.CutShortError, match=f"offset {len(START + sample(1))}"):
            next(samples)
    with stackring.open(io.BytesIO(data), partial=True) as reader:
        assert len(list(reader)) == 1
    assert isinstance(reader.error, stackring.CutShortError) and not reader.finished


def test_what_is_no_capture_is_refused(either, tmp_path):
    with pytest.raises(stackring.DamagedError, match="test_captures.py is not a capture"):
        stackring.open(__file__, partial=True)
    with pytest.raises(FileNotFoundError):
        stackring.open(tmp_path / "missing")
    with pytest.raises(TypeError, match="binary"):
        stackring.open(io.StringIO())


def test_samples_can_be_pickled_without_their_hashes(capture):
    with stackring.open(capture) as reader:
        samples = list(reader)
    stacks = {one.frames for one in samples}
    copies = pickle.loads(pickle.dumps(samples))
    assert copies == samples and not vars(copies[0].frames)
    assert {tuple(one.frames) for one in copies} == stacks
