"""The two protobuf exports say of programs and frames what their readers go by."""

import gzip
import re

import pytest
from cgroups import inside
from machines import ROOT
from otlp import Message, Request, names_in

PROGRAMS = ROOT / "tests/programs"
PARTLY_STRIPPED = """
    static __attribute__((noinline, noclone)) void hidden(void)
    { for (volatile int i = 0; i < 9999; i++); }
    int main(void) { for (;;) hidden(); }"""


def exported(host, format):
    host.sh(f"stackring report out --format {format} -o {format}")
    return Request(host.fetch(format)) if format == "otlp" else gzip.decompress(host.fetch(format))


def test_each_process_is_a_resource(host, cgroup):
    name = "a-name-that-is-longer-than-a-threads"
    (host.folder / "run").write_text(
        f"{inside(cgroup / 'own')} ./{name} 3 0.05 & deep 3 0.05; wait"
    )
    host.sh(f"cp $PROGRAMS/deep {name}")
    stream = host.record("-- bash run")
    request = exported(host, "otlp")
    assert request.count == len(stream.samples)
    assert not any(key.startswith("process.") for s in request.samples for key in s.attributes)
    found = {s.resource["process.executable.name"]: s.resource for s in request.under("leaf")}
    assert found.keys() == {name, "deep"}
    assert {r["process.pid"] for r in found.values()} == {
        s.process.pid for s in stream.under("leaf")
    }
    assert found[name]["process.executable.path"] == f"{host.folder}/{name}"
    assert found[name]["service.name"] == name
    assert re.search(rf"^0::/.*{cgroup.name}/own$", found[name]["process.linux.cgroup"], re.M)


def test_a_timestamp_is_the_time_of_day_of_its_sample(host):
    host.sh("date +%s%N >before; stackring record -o out -F 999 -- deep 3 0.1; date +%s%N >after")
    times = sorted(time for s in exported(host, "otlp").samples for time in s.timestamps)
    assert int(host.fetch("before")) < times[0] and times[-1] < int(host.fetch("after"))
    own = sorted(sample.time for sample in host.stream().samples)
    assert [time - times[0] for time in times] == [time - own[0] for time in own]


@pytest.mark.parametrize(
    ("command", "types"),
    [
        ("growing 0.2", {"main.descend": "go"}),
        ("./rust", {"own::spin": "rust", "__libc_start_main": "native"}),
        ("deep 3 0.05", {"leaf": "native"}),
    ],
)
def test_a_frame_has_its_languages_type(host, need, command, types):
    if command == "./rust":
        need("rustc")
        spin = "#[inline(never)] fn spin() { for i in 0..200_000_000 { std::hint::black_box(i); } }"
        host.sh(f"echo '{spin} fn main() {{ spin() }}' | rustc -O --crate-name own -o rust -")
    host.record(f"-- {command}")
    frames = [frame for sample in exported(host, "otlp").samples for frame in sample.frames]
    for name, kind in types.items():
        assert {f.type for f in frames if any(n.startswith(name) for n in names_in(f))} == {kind}


def test_a_function_has_the_line_that_declares_it(host):
    host.record("-- inlined 0.1")
    host.sh("cp out kept; stackring symbolize kept")
    lines = (PROGRAMS / "inlined.c").read_text().splitlines()
    for _ in "from the file", "from the capture":
        frames = exported(host, "otlp").under("inner")[0].frames
        starts = {one.name: one.start_line for frame in frames for one in frame.functions}
        for name in "inner", "middle", "outer", "main":
            assert re.search(rf"^\S.* {name}\(", lines[starts[name] - 1])
        host.sh("mv kept out", check=False)


def test_pprof_names_a_stripped_program_from_its_unstripped_file(host, need):
    """It takes the file for the first mapping's, and only if that lacks its functions."""
    need("go")
    (host.folder / "own.c").write_text(PARTLY_STRIPPED)
    host.sh("gcc -O2 -g -rdynamic own.c -o full; strip -o stripped full")
    host.record("--duration 0.2 -- ./stripped")
    profile = Message(exported(host, "pprof"))
    assert profile.all[6][profile.messages(3)[0][5]] == f"{host.folder}/stripped".encode()
    top = host.sh("go tool pprof -top full pprof").stdout
    assert float(re.search(r"([\d.]+)%.* hidden$", top, re.M)[1]) > 80


def test_go_optimizes_by_a_profile(host, need):
    need("go")
    host.record("-- growing 0.3")
    exported(host, "pprof")
    edges = host.sh("go tool preprofile -i pprof").stdout.splitlines()
    assert ("main.descend", "main.descend") in zip(edges[1::3], edges[2::3], strict=True)
