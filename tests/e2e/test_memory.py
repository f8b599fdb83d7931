"""alloc counts what was granted, and --in-use what is still there, whichever way it sees them."""

import math
import re

import pytest
from machines import ROOT
from oracle import captures, reported, said, weights

MIB = 1 << 20


def attach(machine, command, options=""):
    """The command waits for a line."""
    machine.sh(f"""rm -f go out; mkfifo go; {command} <go >said & target=$!; exec 3>go; sleep 0.1
        stackring record -o out -e alloc {options} -p $target & recorder=$!
        until [ -s out ] || [ -s out.000001 ]; do sleep 0.02; done; echo >&3; wait $recorder""")


def record(machine, way, arguments, options=""):
    if way == "attached":
        attach(machine, f"blocks {arguments}", options)
    else:
        program = "blocks_static" if way == "static" else "blocks"
        machine.sh(
            f"stackring record -o out -e alloc {options} -- {program} {arguments} </dev/null >said"
        )


def truth(machine):
    """The bytes granted, and those left, by function."""
    figures = said(machine)
    names = [name for name in figures if not name.endswith("_left")]
    return {n: figures[n] for n in names}, {n: figures[f"{n}_left"] for n in names}


def check_exactly(machine):
    granted, left = truth(machine)
    for options, wanted in ("out", granted), ("out --in-use", left):
        found = reported(machine, options, *wanted)
        assert {name: found[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    "way",
    [
        "shim",
        "attached",
        pytest.param("static", marks=pytest.mark.short("6.1-arm64")),
    ],
)
def test_only_what_the_allocator_grants_counts(machine, way):
    record(machine, way, "refused")
    check_exactly(machine)
    stream = machine.stream()
    assert stream.lost == 0 and not stream.warnings
    assert all(s.end == "complete" and "alloc" in s.names[0] for s in stream.samples)


@pytest.mark.parametrize("way", ["shim", "attached"])
def test_100000_blocks_that_are_freed_leave_only_the_leak(host, way):
    record(host, way, "freed 100000 0", "--ring-size 32M")
    check_exactly(host)


def test_more_blocks_than_the_probes_can_follow_are_thinned_without_bias(host):
    record(host, "attached", "kept 40000", "--max-processes 64 --ring-size 32M")
    _, left = truth(host)
    found = reported(host, "out --in-use", *left)
    assert found["leak"] == left["leak"] and found["many"] == pytest.approx(left["many"], rel=0.15)
    assert found["many"] != left["many"] and not host.stream().warnings


def test_frees_wait_for_a_reader_that_has_stalled(host):
    """The sampler's own thread is stopped too, while 20,000 frees overfill a small ring."""
    host.sh("""stackring record -o out -e alloc --ring-size 1M -- sh -c '
        blocks freed 20000 700 >said & sleep 0.5; kill -STOP $PPID; wait; kill -CONT $PPID'""")
    assert +reported(host, "out --in-use", "many", "leak") == {"leak": 100 * MIB}


def test_memory_in_use_is_as_of_the_report_s_end(host):
    record(host, "shim", "freed 1000 1000")
    found = reported(host, "out --in-use --until 0.8", "many", "leak")
    assert found == {"many": 500 * MIB, "leak": 100 * MIB}
    check_exactly(host)


@pytest.mark.parametrize(
    "seed, way", [(1, "shim"), pytest.param(2, "shim", marks=pytest.mark.long), (3, "attached")]
)
def test_any_mix_of_allocations_and_frees_adds_up_across_rotations(host, seed, way):
    period = 64 << 10
    record(host, way, f"mix {seed}", f"--alloc-period {period} --rotate-time 0.{seed + 1}")
    granted, left = truth(host)
    names = [name for name in captures(host) if host.stream(name).samples]
    assert len(names) > 2
    found = sum((reported(host, name, *granted) for name in names), start=weights([]))
    in_use = reported(host, f"{names[-1]} --in-use", *left)
    assert found == sum(
        (weights(host.stream(n).samples, *granted) for n in names), start=weights([])
    )
    for measured, true in (found, granted), (in_use, left):
        assert measured["large"] == true["large"]
        assert abs(measured["small"] - true["small"]) < 4 * math.sqrt(true["small"] * period)


def test_blocks_in_use_do_not_make_every_capture_full_at_once(host):
    host.sh(
        "stackring record -o out -e alloc --rotate-size 64K -- blocks kept 20000 </dev/null >said"
    )
    assert 2 < len(captures(host)) < 10
    assert (
        reported(host, f"{captures(host)[-1]} --in-use", "many")["many"] == said(host)["many_left"]
    )


@pytest.mark.parametrize(
    "way, library",
    [
        pytest.param(way, library, marks=[pytest.mark.long] * (way == "attached" and i > 0))
        for way in ("shim", "attached")
        for i, library in enumerate(["jemalloc.so.2", "tcmalloc_minimal.so.4", "mimalloc.so.2"])
    ],
)
def test_other_allocators_are_seen_with_their_operator_new(host, library, way):
    flags = f"-Wl,--no-as-needed -l:lib{library}" + " -DCANNOT_THROW" * library.startswith("mi")
    host.sh(f"g++ -O2 {ROOT}/tests/programs/news.cc -o news {flags}")
    if way == "attached":
        attach(host, "./news wait", "--alloc-period 64K")
    else:
        host.sh("stackring record -o out -e alloc --alloc-period 64K -- ./news wait </dev/null")
    sites, stream = ["single", "array", "quiet", "aligned", "kept"], host.stream()
    assert weights(stream.samples, *sites) == pytest.approx(dict.fromkeys(sites, 64e6), rel=0.05)
    assert +reported(host, "out --in-use", *sites) == pytest.approx({"kept": 64e6}, rel=0.05)
    assert all(library.split(".")[0] in s.user[0].module for s in stream.under("kept"))
    assert not stream.warnings


OWN_MALLOC = """#include <stddef.h>
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);
void *malloc(size_t size) { return __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return __libc_realloc(block, size); }
void free(void *block) { __libc_free(block); }"""


def test_a_command_with_its_own_allocator_is_probed(host):
    (host.folder / "own.c").write_text(OWN_MALLOC)
    host.sh(f"""cc -O2 -fno-builtin -D_GNU_SOURCE {ROOT}/tests/programs/blocks.c own.c -o own
        stackring record -o out -e alloc -- ./own refused >said""")
    check_exactly(host)


@pytest.mark.parametrize("command", ["env -i $PROGRAMS/blocks", "blocks_static"])
def test_a_descendant_without_the_shim_is_probed_and_a_warning_says_from_when(host, command):
    warned = "until grep -q moments out; do sleep 0.05; done"
    host.sh(f"""stackring record -o out -e alloc -- sh -c '{warned} | {command} refused >said'""")
    check_exactly(host)
    (warning,) = host.stream().warnings
    assert "blocks" in warning and "first moments" in warning


def test_a_program_in_which_no_allocator_can_be_found_is_named(host):
    host.sh(
        "strip -o bare $PROGRAMS/blocks_static; stackring record -o out -e alloc -- ./bare refused"
    )
    (warning,) = host.stream().warnings
    assert re.search("bare .* no function named malloc", warning)


def test_a_descendant_that_outlives_the_recording_gets_no_word_from_the_loader(host):
    host.sh("""mkfifo go; stackring record -o out -e alloc -- sh -c '(cat go; ls; >done) 2>errors &'
        echo >go; until [ -e done ]; do sleep 0.02; done""")
    assert host.fetch("errors") == b""


def test_addresssanitizer_runs_behind_the_shim(host):
    host.sh(f"""export ASAN_OPTIONS=detect_leaks=0
        cc -O1 -fno-builtin -fsanitize=address {ROOT}/tests/programs/blocks.c -o checked
        stackring record -o out -e alloc -- ./checked freed 10 0 >said""")
    check_exactly(host)


def test_a_uprobe_on_malloc_takes_nothing_from_alloc(host):
    libc = host.sh("cc -print-file-name=libc.so.6").stdout.strip()
    host.sh(f"stackring record -o out -e alloc -e uprobe:{libc}:malloc -- blocks freed 9 0 >said")
    assert reported(host, "out -e alloc", "many") == {"many": said(host)["many"]}
