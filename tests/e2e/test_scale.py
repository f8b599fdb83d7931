"""Ten times the usual size. Reading a stream checks that its counts add up."""

import json
import re
import subprocess
from collections import Counter

import pytest
from guest import Guest
from machines import BUILD
from oracle import record_against_cpu_time, sampling_error

pytestmark = pytest.mark.long


def test_20000_processes_that_run_at_once_lose_no_sample(host):
    (host.folder / "work").write_text(
        "TIMEFORMAT='%U %S'; { time crowd processes 20000; } 2>&1 | awk '{ print $1 + $2 }'"
    )
    stream = record_against_cpu_time(host, "bash work")
    burning = stream.where("burn")
    assert stream.is_lossless and {sample.end for sample in burning} == {"complete"}
    assert len({sample.process.key for sample in burning}) > 19000


def preprocess_own_sources(folder):
    for number, entry in enumerate(json.loads((BUILD / "compile_commands.json").read_text())):
        if re.search(r"/(libring|sampler)/.*\.c$", entry["file"]):
            command = re.sub(r" -o \S+ -c", f" -o {folder}/{number}.i -E", entry["command"])
            subprocess.run(command, shell=True, check=True, cwd=entry["directory"])


def test_a_build_on_16_cpus_loses_no_sample(guest, tmp_path):
    """The rate is low, as the kernel merges the ticks of an emulated CPU that has to wait."""
    if guest.arch != "amd64":
        pytest.skip("the compiler is this machine's")
    rate, sources = 19, tmp_path / "sources"
    sources.mkdir()
    preprocess_own_sources(sources)
    cc1 = subprocess.check_output(["gcc", "-print-prog-name=cc1"], text=True).strip()
    large = Guest(guest.name, tmp_path, [cc1, sources], "-smp 16 -m 4096", patience=280)
    build = f"ls {sources}/* | head -n 48 | xargs -n 1 -P 16 {cc1} -fpreprocessed -quiet -O2"
    try:
        large.begin_test()
        large.sh(f"""group=/sys/fs/cgroup/build; mkdir $group
            stackring record -o out -F {rate} -- sh -c "echo 0 >$group/cgroup.procs; {build}" """)
        seconds = int(large.sh("head -n 1 /sys/fs/cgroup/build/cpu.stat").stdout.split()[1]) / 1e6
        stream = large.stream()
        large.end_test()
    finally:
        large.stop()
    ends = Counter(sample.end for sample in stream.samples)
    print(f"{stream.taken} samples in {seconds:.0f} s of CPU: {ends}, lost {+stream.lost_as}")
    assert stream.is_lossless and ends["complete"] > 0.999 * len(stream.samples)
    assert {sample.cpu for sample in stream.samples} == set(range(16))
    assert abs(stream.taken - rate * seconds) < sampling_error(stream.taken)
