"""Targets that are patterns take in what matches, whenever it comes, and nothing else."""

from collections import Counter

import pytest
from cgroups import inside
from oracle import assert_one_line

TIME = 0.15  # for which each program runs


def follow(host, targets, before, after, event="-F 999"):
    """Runs `after` once the sampler has started. Its capture has a header by then."""
    host.sh(f"""{before}
        stackring record -o out {event} {targets} & recording=$!
        until [ -s out ]; do sleep 0.01; done
        {after}
        kill -INT $recording; wait $recording""")
    return host.stream()


def assert_whole(samples, key, *expected):
    counts = Counter(map(key, samples))
    assert set(counts) == set(expected)
    assert all(count > 0.85 * 999 * TIME for count in counts.values()), counts


def test_cgroups_and_units_are_followed_as_they_come(host, cgroup):
    names = ["a-1/deep", "a-2", "b-1", f"{cgroup.name}-web.service/x", f"{cgroup.name}-web.other"]
    runs = [f"({inside(cgroup / name)} deep 3 {TIME})" for name in names]
    before = f"({inside(cgroup / 'a-0')} deep 3 60) & early=$!"
    targets = f"--cgroup '{cgroup}/a-*/' --unit '{cgroup.name}-w?b'"
    stream = follow(host, targets, before, "\n".join([*runs, "kill $early"]))
    paths = {sample.cgroup.path.split(f"{cgroup.name}/", 1)[1] for sample in stream.samples}
    assert paths == {"a-0", *names[:2], names[3]}
    assert_whole(stream.under("leaf"), lambda s: s.cgroup.path.split(f"{cgroup.name}/")[1], *paths)


def test_a_process_that_moves_is_followed_in_and_out(host, cgroup):
    before = f"mkdir {cgroup}/in {cgroup}/out; deep 3 60 & moved=$!"
    after = "; ".join(f"echo $moved >{cgroup}/{to}/cgroup.procs; sleep 0.3" for to in ("in", "out"))
    stream = follow(host, f"--cgroup '{cgroup}/i*'", before, f"{after}; kill $moved")
    assert {sample.cgroup.path.rsplit("/")[-1] for sample in stream.samples} == {"in"}


def test_a_pattern_is_matched_on_each_kernel(machine):
    stream = follow(machine, "--executable 'de?p'", "", "deep 3 1; spans 0.1", "-F 99")
    assert stream.under("leaf")
    assert {sample.process.main_module.split("/")[-1] for sample in stream.samples} == {"deep"}


def test_executables_are_followed_by_their_names(host):
    """Two of them are one file."""
    name = f"{host.folder.parent.name}-{host.folder.name}"
    before = f"cp $PROGRAMS/deep {name}-a; ln {name}-a other; cp other by-path; ln -s by-path link"
    after = f"for program in other {name}-a other by-path; do ./$program 3 {TIME}; done"
    stream = follow(host, f"--executable '{name}-*' --executable $PWD/link", before, after)
    assert_whole(
        stream.under("leaf"), lambda s: s.process.main_module.split("/")[-1], f"{name}-a", "by-path"
    )


def test_a_matching_interpreter_has_its_frames_and_its_waits(host, cgroup):
    script = "import time\ndef nap(): time.sleep(0.3)\nnap()"
    after = f"({inside(cgroup / 'x.service')} /usr/bin/python3 -c '{script}')"
    stream = follow(host, f"--cgroup '{cgroup}/*.service'", "", after, "-e offcpu")
    assert sum(sample.weight for sample in stream.under("nap")) == pytest.approx(0.3e9, rel=0.2)


@pytest.mark.parametrize(
    ("event", "work", "function"),
    [("-F 999", "deep 3 0.5", "leaf"), ("-e offcpu", "sleep 0.5", "clock_nanosleep")],
)
def test_a_cgroup_is_matched_though_its_first_process_has_gone(host, cgroup, event, work, function):
    """The sampler is stopped until then. The second process has a CPU to itself."""
    after = f"""taskset -apc 0 $$; taskset -apc 0 $recording; kill -STOP $recording; sleep 0.05
        ({inside(cgroup / "a")} taskset -c 1 sh -c '{work} &') | cat &
        sleep 0.05; kill -CONT $recording; wait $!"""
    stream = follow(host, f"--cgroup '{cgroup}/a*'", "", after, event)
    assert sum(sample.weight for sample in stream.under(function)) > 0.35e9


def test_matching_goes_on_when_its_table_has_filled(host, cgroup):
    """It has room for 264 answers, and each cgroup takes one."""
    churn = f"for i in $(seq 400); do ({inside(cgroup / 'a-$i')} sleep 0.002); done; sleep 1.1"
    after = f"{churn}; ({inside(cgroup / 'a-last')} deep 3 {TIME})"
    stream = follow(host, f"--cgroup '{cgroup}/a-*' --max-processes 16", "", after)
    assert_whole(stream.under("leaf"), lambda s: s.cgroup.path.split("/")[-1], "a-last")


@pytest.mark.parametrize(
    ("target", "word"),
    [("--unit a/b", "name alone"), ("--executable bin/x", "whole path"), ("--unit ''", "empty")],
)
def test_a_pattern_that_cannot_match_is_refused(host, target, word):
    assert_one_line(host.sh(f"stackring record -o out {target}", check=False), word)
