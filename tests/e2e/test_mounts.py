"""A target's files on a mount that may stop answering."""

import pytest
from machines import ROOT
from managed import put
from oracle import below_main, deep_stack

# The mount is in a namespace of its own, and goes with it.
MOUNT = f"""set -e; mkdir far; cp $PROGRAMS/deep remote
    /usr/bin/python3 {ROOT}/tests/e2e/fuse.py far remote & server=$!
    trap 'kill -KILL $server $(jobs -p)' EXIT
    until [ -e far/remote ]; do sleep 0.02; done
"""


def run(host, script):
    put(host, "inside", MOUNT + script)
    host.sh("unshare -m timeout -s KILL 30 bash inside")
    return host.stream()


def test_a_program_on_a_fuse_mount_is_whole_and_named(host):
    stream = run(host, "stackring record -o out -F 999 -- far/remote 20 0.3")
    assert not stream.warnings
    assert all(below_main(sample) == deep_stack(20) for sample in stream.where("leaf"))


@pytest.mark.parametrize("moment", ["before", pytest.param("between", marks=pytest.mark.long)])
def test_a_stalled_mount_holds_up_no_other_target(host, moment):
    """It stalls before the sampler has opened the file, or before the writer has read its names."""
    stall = "kill -USR1 $server"
    stream = run(
        host,
        f"""far/remote 20 30 & far=$!; deep 10 30 & near=$!; sleep 0.2
        {stall if moment == "before" else f"(until [ -s out ]; do sleep 0.002; done; {stall}) &"}
        stackring record -o out -F 499 --duration 2.5 -p $far -p $near""",
    )
    near = [sample for sample in stream.samples if sample.comm == "deep"]
    assert len(near) > 500 and stream.is_lossless
    assert all(below_main(sample) == deep_stack(10) for sample in near if "leaf" in sample.names)
    assert sum("leaf" in sample.names for sample in near) > 0.9 * len(near)
    far = [sample for sample in stream.samples if sample.comm == "remote"]
    assert len(far) > 500
    if moment == "before":
        assert {sample.end for sample in far} == {"module_unavailable"}
        assert len(stream.warnings) == 1 and "does not answer" in stream.warnings[0]


def test_its_files_are_read_once_it_answers_again(host):
    stream = run(
        host,
        """far/remote 20 30 & far=$!; sleep 0.2; kill -USR1 $server
        (until [ -s out ]; do sleep 0.02; done; sleep 1.3; kill -USR2 $server) &
        stackring record -o out -F 499 --duration 1.8 -p $far""",
    )
    assert stream.samples[0].end == "module_unavailable"
    assert all(below_main(sample) == deep_stack(20) for sample in stream.samples[-50:])
