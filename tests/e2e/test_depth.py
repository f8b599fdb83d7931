"""Exact frames at every depth, and the limits that cut them."""

import pytest
from oracle import below_main, deep_stack

LIBC_FRAMES = 3


def warm(machine, options, depth):
    # A guest that has just booted takes seconds over its first tables and deferred samples.
    seconds = 4.5 if machine.is_guest else 0.6
    # A deep stack's copies would fill the usual room if the sampler had to wait a few hundredths.
    room = "" if machine.is_guest else "--burst-size 64M"
    samples = machine.record(f"{room} {options} -- deep {depth} {seconds}").where("leaf")
    assert sum(not sample.late for sample in samples) >= 10
    return [sample for sample in samples if not sample.late], samples


@pytest.mark.parametrize(
    "depth",
    [
        1,
        127,
        128,
        *(pytest.param(x, marks=pytest.mark.long) for x in (100, 256, 512)),
        pytest.param(2000, marks=pytest.mark.short("6.1-arm64")),
    ],
)
def test_every_sample_has_exactly_the_true_frames(machine, depth):
    _, samples = warm(machine, "", depth)
    for sample in samples:
        # An emulated sampler can fall so far behind that the copies of a deep stack fill its ring.
        if machine.is_guest and depth > 512 and sample.end == "snapshot_limit":
            assert sample.names[:depth] == deep_stack(depth)[: min(len(sample.user), depth)]
        else:
            assert below_main(sample) == deep_stack(depth)
        assert [frame.exact for frame in sample.user] == [True] + [False] * (depth + LIBC_FRAMES)


def test_depth_limit_keeps_the_innermost_frames(machine):
    for sample in warm(machine, "", 5000)[1]:
        assert (sample.end, sample.names) == ("depth_limit", deep_stack(5000)[:2048])


@pytest.mark.parametrize(
    "limit, end", [(513, "complete"), (512, "depth_limit"), (1, "depth_limit")]
)
def test_depth_limit_is_exact(machine, limit, end):
    for sample in warm(machine, f"--max-depth {limit}", 513 - 1 - LIBC_FRAMES)[1]:
        assert (sample.end, len(sample.user)) == (end, limit)


def test_largest_depth_is_reached_although_no_copy_holds_the_stack(machine):
    in_kernel, samples = warm(
        machine, "--max-depth 16384 --ring-size 64M --snapshot-size 512K", 16000
    )
    expected = deep_stack(16000)
    for sample in in_kernel:
        assert below_main(sample) == expected
    for sample in (sample for sample in samples if sample.late):
        assert sample.end == "snapshot_limit"
        assert sample.names == expected[: len(sample.user)]


def test_a_thread_whose_stack_is_near_the_main_one_is_copied_to_its_own_top(guest):
    if guest.arch != "arm64":
        pytest.skip("only on arm64 do the mappings come so near")
    samples = guest.record("-- near 0.5").where("leaf")
    assert sum(sample.late for sample in samples) >= 30
    assert {(sample.end, sample.names[1]) for sample in samples} == {("complete", "thread")}


@pytest.mark.parametrize("tail_calls", [0, 2])
def test_too_few_tail_calls_say_so(machine, tail_calls):
    for sample in warm(machine, f"--max-tail-calls {tail_calls}", 2000)[0]:
        assert sample.end == "tail_call_limit"
        assert sample.names == deep_stack(2000)[: 512 * (tail_calls + 1)]
