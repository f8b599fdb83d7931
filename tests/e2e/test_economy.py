"""The sampler loads, keeps and does only what its targets need."""

import json
import re

import pytest
from forge import build_with_rows
from loaded import list_programs, listed_programs
from machines import ROOT, RUNTIMES
from managed import put
from oracle import below_main, deep_stack


def is_loaded_ahead(runtime):
    folder = ROOT / "runtimes" / runtime
    declared = re.search("SR_RUNTIME_HAS_(LIST|LOCKS)", (folder / "host.c").read_text())
    return declared or (folder / "probes.bpf.c").exists()


WALKERS = [f"sr_walk_{name}"[:15] for name in RUNTIMES if is_loaded_ahead(name)]


def in_kernel(host, options, command):
    """The names of the sampler's programs once the command is done."""
    put(host, "work", f"{command}\n{list_programs('$PPID')}\n")
    host.record(f"{options} -- sh work")
    return set(listed_programs(host))


CLOCK = ["sr_on_cpu_clock", "sr_on_timer"]


@pytest.mark.parametrize(
    "options, entries, runtimes",
    [
        ("", CLOCK, WALKERS),
        ("--frames native", CLOCK, []),
        ("-e offcpu --frames native", ["sr_on_switch", "sr_on_resume", "sr_on_describe"], []),
    ],
)
def test_only_the_programs_in_use_are_loaded(host, options, entries, runtimes):
    names = in_kernel(host, options, "deep 3 0.1")
    fexit = {"sr_on_mmap", "sr_on_mremap", "sr_on_prctl"}
    hooks = names & {*fexit, "sr_on_mmap_lock", "sr_on_syscall"}
    assert len(hooks) == 1 or hooks == fexit
    always = {
        "sr_on_fork",
        "sr_on_program",
        "sr_on_exit",
        "sr_on_hotplug",
        "sr_on_insmod",
        "sr_on_unmapping",
        "sr_on_request",
    }
    assert names - hooks - always == {*entries, "sr_walk_native", *runtimes}


def make_programs(host, count, rows):
    """Builds of `deep` whose tables differ, each with about twice that many more rows."""
    for i in range(count):
        build_with_rows(host, f"large{i}", rows // 50 + i)


def test_copies_of_a_file_share_one_table(host):
    make_programs(host, 1, 150_000)
    size = json.loads(host.sh("stackring table --json large0").stdout)["bytes"]
    stream = host.record(f"""--table-budget {size + 300_000} -- sh -c '
        for i in 1 2 3 4; do cp large0 copy$i; ./copy$i 9 0.9 & sleep 0.3; done; wait'""")
    assert len({sample.user[0].module for sample in stream.where("leaf")}) == 4
    assert all(below_main(sample) == deep_stack(9) for sample in stream.where("leaf"))


def test_an_idle_process_gives_up_its_table_to_a_busy_one_and_gets_it_back(host):
    make_programs(host, 2, 150_000)
    size = json.loads(host.sh("stackring table --json large0").stdout)["bytes"]
    stream = host.record(f"""--table-budget {size + 300_000} -F 199 -- sh -c '
        ./large0 9 0.8 & sleep 0.4; kill -STOP $!; ./large1 9 4; sleep 0.8; kill -CONT $!; wait'""")
    samples = sorted(stream.where("leaf"), key=lambda sample: sample.time)
    idle, busy = ([s for s in samples if s.comm == name] for name in ("large0", "large1"))
    assert busy[0].end == "table_budget" and idle[-1].time > busy[-1].time
    assert all(below_main(sample) == deep_stack(9) for sample in idle + busy[-40:])


def test_a_table_fits_when_the_free_room_lies_on_both_sides_of_another(host):
    for name, functions in {"gone": 3000, "stays": 100, "larger": 4500}.items():
        build_with_rows(host, name, functions)
    size = json.loads(host.sh("stackring table --json larger").stdout)["bytes"]
    stream = host.record(f"""--table-budget {size + 300_000} -F 499 -- sh -c '
        ./gone 9 0.3; ./stays 9 1 & sleep 0.5; ./larger 9 0.3; wait'""")
    samples = stream.where("leaf")
    assert {sample.comm for sample in samples} == {"gone", "stays", "larger"}
    assert all(below_main(sample) == deep_stack(9) for sample in samples)
    assert not stream.warnings


@pytest.mark.long
def test_a_large_table_holds_up_no_other_process(host):
    make_programs(host, 2, 1_500_000)
    stream = host.record("""--latency 0.01 -- sh -c '
        deep 1 0.2; kill -STOP $PPID; ./large0 9 0.03; ./large1 9 0.03; split 0.03
        kill -CONT $PPID; sleep 0.3'""")
    first = [sample.comm for sample in stream.samples if sample.names[:1] in (["leaf"], ["burn"])]
    assert first.index("split") < min(first.index("large0"), first.index("large1"))
    assert len(set(stream.watermarks)) < len(stream.watermarks), "they are repeated meanwhile"


@pytest.mark.parametrize("latency, least, most", [(30, 0, 40), (0.005, 60, 10**6)])
def test_the_reader_is_woken_as_often_as_the_latency_asks(host, latency, least, most):
    count = "grep ^voluntary /proc/$PPID/status"
    output = host.sh(f"""stackring record -o out --latency {latency} -- sh -c '
        launch many 20 $PROGRAMS/brief; sleep 0.5; {count}
        launch many 200 $PROGRAMS/brief; {count}'
    """).stdout
    before, after = map(int, re.findall(r"switches:\s(\d+)", output))
    assert least <= after - before <= most
    assert len({sample.process.pid for sample in host.stream().where("work")}) > 200


def test_an_idle_recording_backs_off_until_the_next_sample(host):
    host.sh("""while sleep 0.05; do true; done &
        stackring record -o out -F 99 -- sh -c 'sleep 3.3; exec deep 1 0.45'""")
    stream = host.stream()
    woken = min(s.time for s in stream.samples if s.time > stream.watermarks[-1] - 2e9)
    assert len([time for time in stream.watermarks if woken - 2e9 < time < woken - 1e8]) <= 3
    assert len([time for time in stream.watermarks if time > woken]) >= 4
