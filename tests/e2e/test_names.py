"""Where names come from, and that they are never another build's."""

import bisect
import json
import re
import socket
import subprocess
import time
from collections import Counter, defaultdict

import pytest
from machines import ROOT
from synth import Capture, frame

SOURCE = ROOT / "tests/programs/inlined.c"
LINES = {
    name: number
    for number, line in enumerate(SOURCE.read_text().splitlines(), 1)
    for name in re.findall(r"call of (\w+)", line)
}
TRUE_STACK = [
    ("inner", True),
    ("middle", True, LINES["inner"]),
    ("outer", False, LINES["middle"]),
    ("main", False, LINES["outer"]),
]
CC = f"cc -O2 -g {SOURCE} -o app"
SPLIT = "objcopy --only-keep-debug app app.debug; strip app"
BY_ID = "id=$(readelf -n app | awk '/Build ID/ { print $3 }'); by_id=.build-id/${id::2}/${id:2}"


def report(machine, options="", capture="out"):
    result = machine.sh(f"stackring report {capture} --format jsonl {options}")
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


def hottest(samples):
    """The commonest stack within the program, in the form of TRUE_STACK."""
    stacks = Counter()
    for sample in samples:
        own = [f for f in sample["frames"] if (f["module"] or "").endswith("/app")][:-1]
        own = [f for f in own if "__libc_start" not in (f["function"] or "")]
        stack = [(f["function"], f["inlined"], f["line"]) for f in own]
        assert all(f["file"] in (None, str(SOURCE)) for f in own if not f["inlined"])
        stacks[tuple(entry[:2] if i == 0 else entry for i, entry in enumerate(stack))] += 1
    return list(stacks.most_common(1)[0][0])


def names_at(shell, program, addresses):
    capture = Capture()
    module = capture.module(shell.folder / program)
    capture.sample([frame(module, address) for address in addresses])
    capture.save(shell.folder / "out")
    return [f["function"] for f in report(shell, "--no-inline")[0][0]["frames"]]


def symbols_of(shell, program):
    found = re.findall(r"^(\w+) (?:\w{16} )?\w (.*)", shell.sh(f"nm {program}").stdout, re.M)
    return {name: int(address, 16) for address, name in found}


LAYOUTS = {
    "dwarf 5": CC,
    "dwarf 4, not position-independent": f"{CC} -gdwarf-4 -no-pie",
    "clang and lld": f"{CC.replace('cc', 'clang', 1)} -fuse-ld=lld",
    "mold": f"{CC} -fuse-ld=mold",
    "compressed": f"{CC} -gz",
    "compressed the old way": f"{CC}; objcopy --compress-debug-sections=zlib-gnu app",
    "compressed by zstd": f"{CC}; objcopy --compress-debug-sections=zstd app",
    "debug link, compressed the old way": f"""{CC}; {SPLIT}
        objcopy --compress-debug-sections=zlib-gnu app.debug
        objcopy --add-gnu-debuglink=app.debug app""",
    "debug link": f"{CC}; {SPLIT}; objcopy --add-gnu-debuglink=app.debug app",
    "debug link without a build id": f"""{CC} -Wl,--build-id=none; {SPLIT}
        objcopy --add-gnu-debuglink=app.debug app; mkdir .debug; mv app.debug .debug""",
    "dwz": f"{CC}; cp app twin; dwz -m common -r app twin; readelf -S app | grep -q debugaltlink",
    "dwz as in DWARF 5": f"""{CC}; cp app twin; dwz -5 -m common -r app twin
        readelf -S app | grep -q debug_sup""",
    "package": f"""clang -O2 -g -gsplit-dwarf -c {SOURCE}; clang inlined.o -o app
        llvm-dwp -e app -o app.dwp; rm *.dwo""",
    "package 4": f"{CC} -gsplit-dwarf -gdwarf-4; dwp -e app; rm *.dwo",
    "split": f"{CC} -gsplit-dwarf",
    "split 4": f"{CC} -gsplit-dwarf -gdwarf-4",
    "split by clang": f"clang -O2 -g -gsplit-dwarf -c {SOURCE}; clang inlined.o -o app",
    # As after prelink, the program is elsewhere than its debug file says.
    "moved": f"""{CC} -Wl,--build-id=0x1234; {SPLIT}
        {CC} -Wl,--build-id=0x1234,-Ttext-segment=0x4000000; strip app
        objcopy --add-gnu-debuglink=app.debug app""",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_debug_data_is_found_beside_the_program(host, need, layout):
    need("clang", "ld.lld", "mold", "dwz")
    host.sh(LAYOUTS[layout])
    host.record("-- ./app")
    assert hottest(report(host)[0]) == TRUE_STACK


@pytest.mark.parametrize("place", ["symbols/$by_id.debug", "symbols/any/name"])
def test_a_folder_supplies_what_the_report_asks_for(host, place):
    host.sh(f"{CC}; {SPLIT}; {BY_ID}; install -D app.debug {place}; rm app.debug")
    host.record("-- ./app")
    samples, warnings = report(host)
    assert {entry[0] for entry in hottest(samples)} == {None}
    build_id = host.sh(f"{BY_ID}; echo $id").stdout.strip()
    assert f"/app, build id {build_id}" in warnings and "--symbols" in warnings
    host.sh("rm app")
    samples, warnings = report(host, "--symbols symbols")
    assert hottest(samples) == TRUE_STACK and "/app" not in warnings


def test_debuginfod_is_asked_only_if_the_user_names_it(host):
    host.sh(f"{CC}; mkdir served; cp app served; strip app")
    host.record("-- ./app")
    host.sh(f"{BY_ID}; rm app; mkdir -p www/buildid/$id; cp served/app www/buildid/$id/debuginfo")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["/usr/bin/python3", "-m", "http.server", "-b", "127.0.0.1", "-d", "www", str(port)]
    with subprocess.Popen(command, cwd=host.folder, stderr=subprocess.DEVNULL) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.02)
            assert hottest(report(host)[0]) != TRUE_STACK
            host.sh(f"""export DEBUGINFOD_URLS=http://127.0.0.1:{port}
                DEBUGINFOD_CACHE_PATH=$PWD/cache no_proxy=127.0.0.1 stackring symbolize out""")
        finally:
            server.kill()
    assert hottest(report(host)[0]) == TRUE_STACK


CONTAINERS = {
    "build id": f"{CC}; {SPLIT}; {BY_ID}; install -D app.debug root/usr/lib/debug/$by_id.debug",
    "debug link and dwz": f"""{CC}; cp app twin; dwz -m root/common -M /common app twin; {SPLIT}
        objcopy --add-gnu-debuglink=app.debug app
        install -D app.debug root/usr/lib/debug/app.debug""",
    "split": f"{CC} -gsplit-dwarf; mkdir -p root/$PWD; mv *.dwo root/$PWD",
}


@pytest.mark.parametrize("layout", CONTAINERS)
def test_lines_outlast_their_container(host, layout):
    host.sh(f"mkdir root; {CONTAINERS[layout].replace('-o app', '-o app -static')}; mv app root")
    host.record("-- unshare -mpf --root=root /app")
    host.sh("find . -type f ! -name out ! -name '.std*' -delete")
    assert hottest(report(host)[0]) == TRUE_STACK


@pytest.mark.parametrize("build_id", ["sha1", "none"])
@pytest.mark.parametrize("strip", ["true", f"{SPLIT}; objcopy --add-gnu-debuglink=app.debug app"])
def test_a_rebuilt_program_lends_no_names(host, build_id, strip):
    """The new build has other names at the very same addresses."""
    build = f"{CC} -Wl,--build-id={build_id} $1; {strip}"
    host.sh(build)
    host.record("-- ./app")
    host.sh(f"set -- '-Dinner=wrong -Dmiddle=wronged -Douter=awful'; {build}")
    for options in "", "--symbols .":
        samples, warnings = report(host, options)
        assert [entry[0] for entry in hottest(samples)] == ["outer", "main"]
        assert not re.search("wrong|awful", json.dumps(samples).replace(str(host.folder), ""))
        assert "is from another build, and was refused" in warnings


def test_a_symbolized_capture_needs_no_other_file(host):
    host.sh(CC)
    before = host.record("-- ./app")
    wanted = report(host)[0]
    host.sh("stackring symbolize out; stackring symbolize - <out >again; rm app")
    assert hottest(wanted) == TRUE_STACK
    assert report(host)[0] == wanted == report(host, capture="again")[0]
    assert (host.stream().taken, len(host.stream().samples)) == (before.taken, len(before.samples))


def test_a_damaged_capture_is_not_replaced(host):
    host.sh(f"{CC}; stackring record -o whole -- ./app; head -c -30 whole >out; cp out kept")
    assert "as it was" in host.sh("stackring symbolize out", check=False).stderr
    assert host.sh("stackring symbolize out -o part", check=False).returncode == 1
    host.sh("cmp out kept; rm app; [ $(ls | wc -l) = 4 ]")
    lines = host.sh("stackring report part --format jsonl", check=False).stdout.splitlines()
    assert hottest(map(json.loads, lines)) == TRUE_STACK


@pytest.mark.parametrize("part", ["app-inlined.dwo", "common", "app.debug"])
def test_a_fifo_in_place_of_a_debug_file_causes_no_hang(host, part):
    layout = {"app-inlined.dwo": "split", "common": "dwz", "app.debug": "debug link"}[part]
    host.sh(f"{LAYOUTS[layout]}; rm {part}; mkfifo {part}")
    host.record("--keep-lines -- ./app")
    samples, warnings = report(host)
    assert len(hottest(samples)) == 2 and "was not found" in warnings


def test_debug_data_past_the_cap_is_left_out_with_a_reason(host):
    host.sh(f"{CC}; head -c 2000000 /dev/zero >big; objcopy --add-section .debug_macro=big app")
    host.record("-- ./app")
    samples, warnings = report(host, "--symbol-memory 1M")
    assert [entry[0] for entry in hottest(samples)] == ["outer", "main"]
    assert "--symbol-memory" in warnings
    assert hottest(report(host)[0]) == TRUE_STACK


LIBRARY = """
#include <stdlib.h>
#include <string.h>
static volatile int sink;
int __internal(int x) { return x * sink; }
int known(int) __attribute__((alias("__internal")));
static __attribute__((noinline)) int hidden(int x) { return x ^ sink; }
static void *choose(void) { return hidden; }
int chosen(int) __attribute__((ifunc("choose")));
int rare(char *text) { if (__builtin_expect(!*text, 0)) abort(); return chosen(strlen(text)); }
asm(".text; .globl bare; bare: nop; nop; ret");
"""


@pytest.mark.parametrize("linker", ["bfd", "bfd -fcf-protection -Wl,-z,ibtplt", "lld", "mold"])
def test_awkward_symbols_get_the_expected_names(shell, linker):
    (shell.folder / "lib.c").write_text(LIBRARY)
    shell.sh(f"cc -O2 -shared -fPIC -Wl,--build-id -fuse-ld={linker} lib.c -o lib.so")
    at = symbols_of(shell, "lib.so")
    calls = shell.sh("objdump -d --disassemble=rare lib.so").stdout
    stubs = [int(target, 16) for target in re.findall(r"(?:call|jmp) +(\w+) <", calls)]
    wanted = [at["known"], at["hidden"], at["rare.cold"], at["bare"] + 2, *stubs]
    assert names_at(shell, "lib.so", wanted) == [
        *["known", "hidden", "rare.cold", "bare"],
        *["strlen@plt", "chosen@plt"],
    ]


def test_a_stripped_file_names_what_it_still_can(shell):
    (shell.folder / "lib.c").write_text(LIBRARY)
    shell.sh("cc -O2 -shared -fPIC -fno-toplevel-reorder lib.c -o lib.so")
    at = symbols_of(shell, "lib.so")
    wanted = [at["known"] + 1, at["hidden"] + 1]
    shell.sh("""objcopy --only-keep-debug lib.so mini; objcopy -S -K hidden mini; xz mini
        strip lib.so; objcopy --add-section .gnu_debugdata=mini.xz lib.so mini.so""")
    assert names_at(shell, "lib.so", wanted) == ["known", None]
    assert names_at(shell, "mini.so", wanted) == ["known", "hidden"]
    image = bytearray((shell.folder / "lib.so").read_bytes())
    image[0x28:0x30], image[0x3C:0x40] = bytes(8), bytes(4)  # no section headers
    (shell.folder / "lib.so").write_bytes(image)
    assert names_at(shell, "lib.so", wanted) == ["known", None]


# The mount hides a checkout that is under /tmp, but not the current folder.
JIT = "unshare -mpf sh -c 'cp $(command -v reused) .; mount -t tmpfs none /tmp; {}'"


def jit_names(samples):
    return Counter(
        (sample["comm"], sample["frames"][0]["function"])
        for sample in samples
        if sample["frames"][0]["kind"] == "jit"
    )


def test_jit_code_keeps_the_name_that_it_had_at_the_time(host):
    host.record("-- " + JIT.format("exec ./reused"))
    names = jit_names(report(host)[0])
    assert not names["first", "second"] and not names["second", "first"], names
    assert min(names["first", "first"], names["second", "second"]) > 250, names
    host.sh("stackring symbolize out")
    assert jit_names(report(host)[0]) == names


@pytest.mark.parametrize("plant", ["chown 12345 $map", "mv $map /tmp/x; ln -s /tmp/x $map"])
def test_a_perf_map_that_is_not_the_process_s_own_is_refused(host, plant):
    script = f"map=/tmp/perf-1.map; touch $map; {plant}; chmod 666 $map; exec ./reused"
    host.record("-- " + JIT.format(script))
    samples, warnings = report(host)
    assert {name for _, name in jit_names(samples)} == {None}
    assert "[jit]" in warnings and "perf-PID.map" in warnings


def test_node_s_functions_are_named(host, need):
    need("node")
    script = "function hot() { let s = 0; for (let i = 0; i < 1e5; i++) s ^= i; return s }"
    script += "for (const end = Date.now() + 2000; Date.now() < end; ) hot()"
    (host.folder / "hot.js").write_text(script)
    host.sh("""stackring record --frames native -o out -- unshare -mpf sh -c '
        exec <hot.js; cd /; mount -t tmpfs none /tmp; cd /tmp; exec node --perf-basic-prof'""")
    frames = [f for sample in report(host)[0] for f in sample["frames"] if f["kind"] == "jit"]
    assert sum(f["function"] is not None for f in frames) > 0.95 * len(frames)
    assert any("hot" in (f["function"] or "") for f in frames)


def test_a_retpoline_is_on_its_way_to_the_function_that_it_enters(host):
    """At its end, the kernel's own walk takes that function's first byte for a return address."""
    stream = host.record("-F 5000 --duration 1 -- dd if=/dev/zero of=/dev/null bs=1")
    reading = {
        sample.kernel[1].function
        for sample in stream.samples
        if [frame.function for frame in sample.kernel[2:3]] == ["vfs_read"]
    }
    assert not any(re.match("__cfi_|__pfx_", name) for name in reading)
    assert {name for name in reading if re.search("zero|null|full", name)} <= {"read_zero"}
    assert any(frame.function == "read_zero" for s in stream.samples for frame in s.kernel)


@pytest.mark.short("5.10")
def test_kernel_functions_are_those_of_kallsyms(machine):
    """The kernel names each address from 5.13, and before that its list is read."""
    stream = machine.record("--duration 1 -- sh -c 'while :; do ls /proc/self/ >/dev/null; done'")
    frames = {f for s in stream.samples for f in s.kernel if f.module == "[kernel.kallsyms]"}
    listing = machine.sh("grep ' [TtWw] [^[]*$' /proc/kallsyms").stdout
    names = defaultdict(set)
    for address, _, name in map(str.split, listing.splitlines()):
        names[int(address, 16)].add(re.sub("^(__pfx_|__cfi_)?(__pi_)?", "", name))
    starts = sorted(names)
    (base,) = (address for address in starts if "_stext" in names[address])
    assert len({each.function for each in frames}) > 30
    for each in frames:
        start = starts[bisect.bisect(starts, base + each.address - (not each.exact)) - 1]
        assert each.function in names[start]


def test_a_system_call_is_not_named_after_another_abi(host):
    stream = host.record("-- perl -e 'getppid for 1..3000000'")
    calls = {f.function for s in stream.samples for f in s.kernel if f.function}
    assert any("sys_getppid" in name for name in calls) and not any("ia32" in c for c in calls)


def test_frames_in_bpf_programs_are_named(machine):
    """A probe's own program is one."""
    seconds = 3 if machine.is_guest else 1
    stream = machine.record(
        f"-e cpu -e lock --duration {seconds} -- dd if=/dev/zero of=/dev/null bs=1"
    )
    names = {f.function for s in stream.samples for f in s.kernel if f.module == "[bpf]"}
    assert None not in names  # as where a retpoline is about to enter one
    assert any(re.fullmatch(r"bpf_prog_[0-9a-f]{16}_sr_\w+", name) for name in names), names
    in_program = {
        s for s in stream.samples if any("bpf_prog_" in (f.function or "") for f in s.kernel)
    }
    assert all(sample.late for sample in in_program), "only the sampler knows who has the address"
    if not machine.is_guest:  # where dd has no unwind rules, and all its samples are deferred
        assert sum(sample.late for sample in stream.samples) < len(stream.samples) / 2


def test_a_kernel_module_that_comes_and_goes_is_named(guest):
    """Two ciphers take turns. Each checks itself as it is loaded, and is then timed by tcrypt."""
    guest.install_modules("wp512", "rmd160", "tcrypt")
    turn = """insmod /modules/{0}.ko
        for i in 1 2 3 4 5; do insmod /modules/tcrypt.ko mode={1} sec=0 || true; done
        sleep 10; rmmod {0}"""  # An emulated kernel takes seconds to list its symbols.
    script = "; ".join([turn.format("wp512", 309), turn.format("rmd160", 315)])
    stream = guest.record(f"-- sh -c '{script}'")
    names = {(f.module, f.function) for sample in stream.samples for f in sample.kernel}
    assert ("[wp512]", "wp512_process_buffer") in names
    assert ("[rmd160]", "rmd160_transform") in names
    assert not any(name and name.startswith("rmd") for module, name in names if module == "[wp512]")


def test_entries_that_are_their_own_siblings_cause_no_hang(shell):
    """Each of 100 nested blocks has its first child as its sibling: 2^100 ways to the last."""
    blocks = "".join(f".byte 2; .long .L{i} - unit; .L{i}:\n" for i in range(100))
    (shell.folder / "loop.s").write_text(f"""
        .text; .globl main; .type main, @function; main: ret; .size main, 1
        .section .debug_abbrev; .byte 1, 0x11, 1, 0x11, 1, 0x12, 0x0b, 0, 0
        .byte 2, 0x0b, 1, 1, 0x13, 0, 0, 0
        .section .debug_info; unit: .long end - unit - 4; .short 4; .long .debug_abbrev
        .byte 8, 1; .quad main; .byte 1
        {blocks} .zero 101; end:
    """)
    shell.sh("cc loop.s -o loop")
    capture = Capture()
    capture.sample(
        [frame(capture.module(shell.folder / "loop"), symbols_of(shell, "loop")["main"])]
    )
    capture.save(shell.folder / "out")
    assert report(shell)[0][0]["frames"][0]["function"] == "main"
