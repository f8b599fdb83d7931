"""Code that no symbol names is added up by the functions that its unwind data gives."""

import gzip
import json
import random
import re
import subprocess
import time
from collections import Counter

import pytest
import served
from otlp import Message, Request, names_in
from stream import FUNCTION_RANGE, SAMPLE
from synth import Capture, frame
from test_names import CC, report, symbols_of
from test_push import collector  # noqa: F401

STRIPPED = f"{CC}; mkdir symbols; cp app symbols/full; strip app"
BARE = r"""asm(".text; bare: nop; nop; ret");"""
LAYOUTS = {
    "bfd": CC,
    "lld": f"{CC} -fuse-ld=lld",
    "static, so without .eh_frame_hdr": f"{CC} -static",
    "no section headers": CC,
}


def fdes_of(shell, program):
    listing = shell.sh(f"readelf --debug-dump=frames,no-follow-links {program}").stdout
    found = re.findall(r" FDE cie=\w+ pc=(\w+)\.\.(\w+)", listing)
    return [range(int(start, 16), int(end, 16)) for start, end in found]


def frames_at(shell, program, addresses):
    capture = Capture()
    module = capture.module(shell.folder / program)
    capture.sample([frame(module, address) for address in addresses])
    capture.save(shell.folder / "out")
    return report(shell, "--no-inline")[0][0]["frames"]


def own_function(shell):
    """The addresses of `outer`, by the symbols of the unstripped twin."""
    found = re.search(r"^(\w+) (\w+) t outer$", shell.sh("nm -S symbols/full").stdout, re.M)
    return range(int(found[1], 16), int(found[1], 16) + int(found[2], 16))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_address_belongs_to_the_fde_that_covers_it(shell, layout):
    (shell.folder / "bare.c").write_text(BARE)
    shell.sh(f"{LAYOUTS[layout]} bare.c -Wl,--build-id; strip -o stripped app")
    fdes, bare = fdes_of(shell, "app"), symbols_of(shell, "app")["bare"] + 1
    if layout == "no section headers":
        image = bytearray(shell.fetch("stripped"))
        image[0x28:0x30], image[0x3C:0x40] = bytes(8), bytes(4)
        (shell.folder / "stripped").write_bytes(image)
    starts = {address: fde.start for fde in fdes for address in fde}
    edges = [bare, *(at for fde in fdes for at in (fde.start, fde.stop - 1, fde.stop))]
    found = [f for f in frames_at(shell, "stripped", edges) if not f["function"]]
    assert len(found) > len(fdes) and found[0]["offset"] == bare and bare not in starts
    assert [f["function_address"] for f in found] == [starts.get(f["offset"]) for f in found]
    folded = shell.sh("stackring report out --format folded").stdout
    assert folded.endswith(f";stripped+{bare:#x} 1\n")


def test_damaged_unwind_data_gives_no_function_outside_the_code(shell):
    shell.sh(STRIPPED)
    headers = shell.sh("readelf -SlW app").stdout
    at, size = (
        int(n, 16) for n in re.search(r"\.eh_frame +\w+ +\w+ (\w+) (\w+)", headers).groups()
    )
    code = int(re.search(r"LOAD +\w+ (\w+) .* R E", headers)[1], 16)
    addresses, whole, grouped = (
        [fde.stop - 1 for fde in fdes_of(shell, "app")],
        shell.fetch("app"),
        set(),
    )
    for seed in range(12):
        image, chance = bytearray(whole), random.Random(seed)
        for _ in range(8):
            image[at + chance.randrange(size)] = chance.choice(
                [0, 0x80, 0xFF, chance.randrange(256)]
            )
        (shell.folder / "app").write_bytes(image)
        found = [f for f in frames_at(shell, "app", addresses) if f["function_address"]]
        assert all(code <= f["function_address"] <= f["offset"] for f in found)
        grouped.add(len(found))
    assert len(grouped) > 1, "the damage has had an effect"


def test_every_export_groups_after_a_rebuild_and_debug_files_still_name(host):
    host.sh(STRIPPED)
    stream, outer = host.record("-- ./app"), own_function(host)
    host.sh(f"{CC} -O0; stackring symbolize out")
    label, path = f"app+{outer.start:#x}", f"{host.folder}/app"
    leaves = Counter(
        s.frames[0].address for s in stream.samples if s.frames and s.frames[0].module == path
    )
    leaves = Counter({address: count for address, count in leaves.items() if address in outer})
    assert set(leaves) - {outer.start}
    own = [s.frames[0] for s in host.stream().samples if s.frames and s.frames[0].module == path]
    assert {f.function_address for f in own if f.address in outer} == {outer.start}
    assert host.stream().types[FUNCTION_RANGE] == stream.types[FUNCTION_RANGE]

    def exported(format):
        host.sh(f"stackring report out --format {format} -o exported")
        return host.fetch("exported")

    for format in "top", "folded", "flamegraph":
        labels = {int(at, 16) for at in re.findall(rb"\bapp\+(0x\w+)", exported(format))}
        assert labels & set(outer) == {outer.start}
    counts = re.findall(rf";{re.escape(label)} (\d+)$", exported("folded").decode(), re.M)
    assert sum(map(int, counts)) == leaves.total()
    script = exported("perf-script").decode()
    for address in leaves:
        assert f" {address:x} {label}+{address - outer.start:#x} ({path})\n" in script
    frames = [f for line in exported("jsonl").splitlines() for f in json.loads(line)["frames"][:1]]
    frames = [f for f in frames if f["module"] == path and f["function_address"] == outer.start]
    assert Counter(f["offset"] for f in frames) == leaves and not any(f["function"] for f in frames)

    profile = Message(gzip.decompress(exported("pprof")))
    (function,) = (f[1] for f in profile.messages(5) if profile.all[6][f[2]] == label.encode())
    locations = [one for one in profile.messages(4) if one.message(4)[1] == function]
    assert set(leaves) <= {one[3] for one in locations} <= set(outer)
    (mapping,) = (one for one in profile.messages(3) if one[1] == locations[0][2])
    assert mapping[6] and not any(mapping[has] for has in (7, 8, 9, 10))
    frames = [f for s in Request(exported("otlp")).samples for f in s.frames if f.unnamed == label]
    assert set(leaves) <= {f.address for f in frames} <= set(outer)
    assert not any(names_in(f) for f in frames), "a store would take them for symbolized"

    named = report(host, "--symbols symbols --no-inline")[0]
    assert sum(f["function"] == "outer" for s in named for f in s["frames"][:1]) == leaves.total()


def test_a_served_ring_has_the_function_ranges(host):
    host.sh(STRIPPED)
    with served.server("-F", 999) as server:
        client = served.Client(server.socket)
        ring = client.attach()
        with subprocess.Popen([host.folder / "app", "100"]) as program:
            try:
                client.ask(served.ADD_TARGET, id=program.pid, kind=1)
                while sum(record[8] == SAMPLE for record in ring.records) < 30:
                    time.sleep(0.02)
                    ring.read()
                client.ask(served.STOP)
                server.wait()
            finally:
                program.kill()
    outer = own_function(host)
    frames = [f for s in ring.stream().samples for f in s.user if f.module.endswith("/app")]
    assert {f.function_address for f in frames if f.address in outer} == {outer.start}


def test_a_pushed_profile_has_the_functions(host, collector):  # noqa: F811
    host.sh(STRIPPED)
    collector.start()
    host.sh(f"no_proxy=127.0.0.1 stackring push -F 999 --otlp {collector.url} -- ./app 0.1")
    outer = own_function(host)
    samples = [
        s for sent in collector.requests for s in Request(gzip.decompress(sent.body)).samples
    ]
    frames = [f for s in samples for f in s.frames if f.mapping.endswith("/app")]
    assert {f.unnamed for f in frames if f.address in outer} == {f"app+{outer.start:#x}"}


def test_the_costliest_module_comes_first_with_its_debug_package(shell, need):
    need("dpkg")
    shell.sh(STRIPPED)
    program, outer = (
        shell.sh("readlink -f $(command -v readelf)").stdout.strip(),
        own_function(shell),
    )
    package = re.match(r"[^:]+", shell.sh(f"dpkg -S {program}").stdout)[0]
    capture = Capture()
    own, system = capture.module(shell.folder / "app"), capture.module(program)
    capture.sample([frame(own, address) for address in outer])
    hot = max(fdes_of(shell, program), key=len).start
    for _ in range(3):
        capture.sample([frame(system, hot), frame(own, outer.start)])
    capture.save(shell.folder / "out")
    first, second, *remedy = shell.sh("stackring report out").stderr.splitlines()
    assert f"1 unnamed address in {program}, " in first
    assert first.endswith(f"; the leaf of 75% of the samples; debug package {package}-dbgsym")
    assert "/app, " in second and second.endswith("; the leaf of 25% of the samples")
    assert "--symbols" in remedy[0] and "DEBUGINFOD_URLS=https://debuginfod." in remedy[1]
