"""Reports and captures that the package writes."""

import gzip
import io
import shutil
import subprocess

import pytest
import stackring
from support import COMMAND, FINISH, START, output_of, python, sample, symbol


def export(capture, *arguments, **options):
    out = io.BytesIO()
    with stackring.open(capture) as reader:
        return reader.export(out, *arguments, **options), out.getvalue()


@pytest.mark.parametrize("format", stackring.formats())
def test_each_format_is_what_the_command_writes(format, capture, tmp_path):
    with stackring.open(capture) as reader:
        assert reader.export(tmp_path / "out", format, title="t") == reader.totals.delivered
    found = (tmp_path / "out").read_bytes()
    wanted = output_of(COMMAND, "report", "--format", format, "--title", "t", capture)
    if format == "otlp":  # the id of each process's profile, of 16 bytes, is random
        ids = 16 * found.count(b"\n\x0bprocess.pid")
        assert sum(ours != theirs for ours, theirs in zip(found, wanted, strict=True)) <= ids
    else:
        assert found == wanted


def test_an_old_report_is_replaced_only_by_a_whole_one(capture, tmp_path):
    old = b"old\n" * 99999
    (tmp_path / "out").write_bytes(old)
    limited = python(
        """import resource, stackring, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
stackring.open(sys.argv[1]).export(sys.argv[2], "jsonl")""",
        capture,
        tmp_path / "out",
    )
    assert b"File too large" in subprocess.run(limited, capture_output=True).stderr
    assert (tmp_path / "out").read_bytes() == old
    with stackring.open(capture) as reader:
        reader.export(tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == export(capture)[1]


def test_filters_select_samples(capture):
    with stackring.open(capture) as reader:
        samples = list(reader)
    middle = sorted(one.time_ns for one in samples)[10] - reader.header.time_ns
    everything = {"pids": [1, samples[0].pid], "thread": "*", "event": "cpu"}
    assert export(capture, **everything)[0] == len(samples)
    assert export(capture, until_ns=middle)[0] == 10
    assert export(capture, from_ns=middle)[0] == len(samples) - 10
    for nothing in {"pids": [1]}, {"thread": "x*"}, {"event": "other"}, {"container": "abcdef"}:
        assert export(capture, **nothing)[0] == 0
    with pytest.raises(ValueError, match="empty pids"):
        export(capture, pids=[])


def test_options_reach_their_formats(capture):
    assert b"Nightly run" in export(capture, "flamegraph", title="Nightly run")[1]
    assert b"canary" in gzip.decompress(
        export(capture, "otlp", attributes={"ring": "canary"}, gzip=True)[1]
    )
    two_functions = START + symbol(16, b"other") + sample(1, weight=2) + sample(17) + FINISH
    assert b"other" in export(io.BytesIO(two_functions))[1]
    assert b"other" not in export(io.BytesIO(two_functions), limit=1)[1]


def test_a_mistake_leaves_files_alone(capture, tmp_path):
    copy = shutil.copy(capture, tmp_path)
    with stackring.open(capture) as reader, pytest.raises(ValueError, match="folded"):
        reader.export(copy, "no-such-format")
    with stackring.open(copy) as reader, pytest.raises(ValueError, match="being read"):
        reader.save(copy)
    assert stackring.load(copy) == stackring.load(capture)


@pytest.mark.parametrize("call", ["export", "save"])
def test_a_full_disk_is_an_error(call, capture):
    with stackring.open(capture) as reader, pytest.raises(OSError, match="No space"):
        getattr(reader, call)("/dev/full")


def test_a_cut_capture_is_written_as_far_as_it_goes():
    report, copy = io.BytesIO(), io.BytesIO()
    with stackring.open(io.BytesIO(START + sample(1))) as reader:
        pytest.raises(stackring.CutShortError, reader.export, report, "folded")
    assert report.getvalue() == b"work 1\n"
    with stackring.open(io.BytesIO(START + sample(1))) as reader:
        pytest.raises(stackring.CutShortError, reader.save, copy)
    with stackring.open(io.BytesIO(copy.getvalue()), partial=True) as reader:
        assert len(list(reader)) == 1 and reader.error


def test_a_reader_that_has_joined_samples_cannot_save(capture):
    with stackring.open(capture) as reader:
        reader.read()
        with pytest.raises(ValueError, match="either saves or"):
            reader.save(io.BytesIO())
