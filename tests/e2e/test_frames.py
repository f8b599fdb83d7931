"""Each kind of frame that is known to break unwinders. The programs say what is true."""

import platform
import subprocess
from collections import Counter

import pytest
from machines import ROOT
from managed import share
from oracle import apart_from_the_alarm, assert_whole, below_main, deep_stack

SOURCES = ROOT / "tests/programs"
X86_ONLY = pytest.mark.skipif(platform.machine() != "x86_64", reason="written for x86-64")


def test_a_call_that_ends_its_function(machine):
    for sample in machine.spin("last_call"):
        assert below_main(sample) == ["leaf", "caller", "main"]
    symbols = subprocess.check_output(["nm", sample.user[1].module], text=True)
    assert f"{sample.user[1].address:016x} " in symbols, "the return address is another function's"


def assert_all_below_loop(samples):
    samples = apart_from_the_alarm(samples)
    samples = [sample for sample in samples if "main" in sample.names or sample.end != "complete"]
    for sample in samples:
        assert sample.end == "complete", sample
    return [sample for sample in samples if sample.names[-5:-3] == ["loop", "main"]]


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
@pytest.mark.parametrize("flags", ["", "-fcf-protection -Wl,-z,ibtplt"], ids=["plain", "cet"])
@pytest.mark.parametrize("binding", ["LD_BIND_NOW", "LD_BIND_NOT"])
@X86_ONLY
def test_the_plt_and_the_resolver(host, need, linker, flags, binding):
    need("gcc", f"ld.{linker}")
    flags = flags.replace("ibtplt", "force-ibt" if linker == "lld" else "ibtplt")
    host.sh(f"gcc -O2 -fuse-ld={linker} {flags} -Wl,-z,lazy {SOURCES}/calls.c -o calls")
    # With LD_BIND_NOT, every call is a first call.
    stream = host.record(f"-F 4999 -- env {binding}=1 ./calls 0.4 library")
    samples = assert_all_below_loop(stream.samples)
    assert len(samples) > 1000
    if binding == "LD_BIND_NOT":
        nested = [s for s in samples if sum("/ld-" in frame.module for frame in s.user) > 1]
        assert sum(not sample.late for sample in nested) > len(samples) / 10


def test_the_vdso_is_whole_and_named(machine):
    samples = assert_all_below_loop(machine.record("-- calls 1 clock").samples)
    in_vdso = [sample for sample in samples if sample.user[0].module == "[vdso]"]
    assert len(in_vdso) > len(samples) / 4
    for sample in in_vdso:
        outermost = [frame for frame in sample.user if frame.module == "[vdso]"][-1]
        assert "clock_gettime" in (outermost.function or ""), sample


def test_a_page_fault_interrupts_an_exact_instruction(machine):
    samples = [s for s in machine.record("-- calls 1 fault").where("loop") if s.kernel]
    assert any("handle_mm_fault" in [frame.function for frame in s.kernel] for s in samples)
    assert all(below_main(s) == ["loop", "main"] and s.user[0].exact for s in samples)


@pytest.mark.parametrize("how, count", [("vfork", 9000), ("posix_spawn", 4000), ("thread", 15000)])
def test_spawning_is_whole_in_parent_and_child(host, how, count):
    samples = host.record(f"-F 2999 -- spawns {count} {how}").samples
    assert_whole(samples, 1)
    for sample in (sample for sample in samples if "main" in sample.names):
        assert sample.names[-5:-3] == ["spawn", "main"] or "spawn" not in sample.names


@pytest.mark.parametrize("size", [40960, 71680, 1048576])
def test_large_and_realigned_frames(machine, size):
    for sample in machine.spin("odd_frames", size):
        assert below_main(sample) == ["leaf", "realigned", f"large_{size}", "main"]


@pytest.mark.parametrize("algorithm", ["sha256", "rsa2048", "-evp aes-128-gcm"])
def test_openssl_assembly(host, need, algorithm):
    need("openssl")
    samples = host.record(f"-- openssl speed -seconds 1 -bytes 1024 {algorithm}").samples
    assert_whole(samples, 0.995)
    assert sum(sample.late for sample in samples[-300:]) < 30, "the kernel runs these rules"


def test_gmp_assembly_has_no_unwind_data(host):
    (host.folder / "big.c").write_text("""
        #include <gmp.h>
        int main(void)
        {
            mpz_t a, b, c;
            mpz_inits(a, b, c, NULL);
            for (unsigned long n = 20; n < 500000; n += n / 16) {
                mpz_fac_ui(a, n / 4); mpz_fib_ui(b, n); mpz_sqrt(c, a); mpz_gcd(c, c, b);
                mpz_tdiv_q(c, a, b); mpz_get_str(NULL, 10, b);
                mpz_fib_ui(b, n % 2000 + 3); mpz_powm(c, a, b, b);
            }
        }
    """)
    host.sh("cc big.c -lgmp -o big")
    assert_whole(host.record("-F 2999 -- ./big").samples, 0.995)


@pytest.mark.parametrize("name", ["by_register", "remembered", "bare"])
@X86_ONLY
def test_unusual_rules_run_in_the_kernel(host, name):
    for sample in host.spin("by_hand", name):
        assert below_main(sample) == ["leaf", "middle", name, "main"]


@X86_ONLY
def test_a_rare_expression_finishes_in_the_sampler(host):
    for sample in host.record("-- by_hand 0.3 by_expression").where("leaf"):
        assert sample.late and below_main(sample) == ["leaf", "middle", "by_expression", "main"]


@pytest.mark.parametrize("name, end", [("wrong", "no_progress"), ("opaque", "no_unwind_info")])
@X86_ONLY
def test_wrong_or_missing_unwind_data_gives_a_reason(host, name, end):
    for sample in host.spin("by_hand", name):
        assert (sample.end, sample.names) == (end, ["leaf", "middle", name])


@pytest.mark.parametrize(
    "stack", ["heap", pytest.param("local", marks=pytest.mark.short("6.1-arm64"))]
)
def test_a_coroutine_ends_at_its_entry(machine, stack):
    for sample in machine.spin("coroutine", stack):
        assert (sample.end, sample.names) == ("complete", ["leaf", "entry"])


@X86_ONLY
def test_a_hand_made_coroutine_ends_at_its_entry(host):
    for sample in host.spin("by_hand", "switch_stack"):
        assert (sample.end, sample.names) == ("complete", ["leaf", "middle"])


@pytest.mark.parametrize(
    "command",
    [
        "gcc -g -fno-asynchronous-unwind-tables -fno-unwind-tables",
        "gcc -g -gz -fno-asynchronous-unwind-tables -fno-unwind-tables",
        "gcc -static",
        "gcc -static-pie",
        "gcc -no-pie",
        "gcc -Wl,--no-eh-frame-hdr",
        "gcc -fuse-ld=lld",
        "gcc -fuse-ld=mold",
        "gcc -Wl,-Ttext-segment=0x600000000000",
    ],
)
def test_ways_to_link(host, need, command):
    need("gcc", "ld.lld", "ld.mold")
    host.sh(f"{command} -O2 {SOURCES}/deep.c -o linked")
    for sample in host.record("-- ./linked 20 0.3").where("leaf"):
        assert below_main(sample) == deep_stack(20)


@pytest.mark.parametrize("flags", ["", "-static"])
def test_a_program_without_section_headers(host, flags):
    host.sh(f"""
        gcc -O2 {flags} {SOURCES}/deep.c -o whole; cp whole bare
        dd if=/dev/zero of=bare bs=1 seek=40 count=8 conv=notrunc
        dd if=/dev/zero of=bare bs=1 seek=60 count=4 conv=notrunc
    """)
    expected = {f.address for f in host.record("-- ./whole 20 0.1").where("leaf")[0].user[1:]}
    samples = [s for s in host.record("-- ./bare 20 0.3").samples if len(s.user) > 20]
    assert len(samples) > 100
    for sample in samples:
        assert sample.end == "complete" and {f.address for f in sample.user[-23:]} == expected


@pytest.mark.parametrize("flags", ["", "-static"])
def test_musl_is_whole_without_unwind_data(host, need, flags):
    need("musl-gcc")
    host.sh(f"musl-gcc -O2 {flags} {SOURCES}/deep.c -o linked")
    for sample in host.spin("./linked 20"):
        assert sample.names[:21] == deep_stack(20) and sample.names[-1] == "_start"
        assert sample.end == "complete" and len(sample.user) == 23


@pytest.mark.parametrize("flags", ["", "-static"])
def test_so_are_musl_s_own_functions_and_threads(host, need, flags):
    need("musl-gcc")
    (host.folder / "texts.c").write_text("""
        #include <pthread.h>
        #include <regex.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <time.h>
        void *work(void *unused)
        {
            char words[64][32];
            regex_t pattern;
            for (int turn = 0; clock() < CLOCKS_PER_SEC / 2; turn++) {
                for (int i = 0; i < 64; i++)
                    snprintf(words[i], 32, "%g %x %s", strtod("1.7", NULL) * rand(), turn, "word");
                qsort(words, 64, 32, (int (*)(const void *, const void *))strcmp);
                regcomp(&pattern, "([0-9]+|w.r)d$", REG_EXTENDED);
                regexec(&pattern, words[0], 0, NULL, 0);
                regfree(&pattern);
                sscanf(words[1], "%*g %x", &(unsigned){0});
                strftime(words[0], 32, "%c", gmtime(&(time_t){turn}));
            }
            return unused;
        }
        int main(void)
        {
            pthread_t thread;
            pthread_create(&thread, NULL, work, NULL);
            work(NULL);
            pthread_join(thread, NULL);
        }
    """)
    host.sh(f"musl-gcc -O2 {flags} texts.c -o texts")
    samples = host.record("-F 4999 -- ./texts").samples
    assert share(samples, lambda sample: sample.end == "complete") > 0.995
    roots = Counter(
        tuple(s.user[s.names.index("work") + 1 :])
        for s in samples
        if "work" in s.names and s.end == "complete"
    )
    assert sorted(map(len, roots)) == [2, 3], "a thread's start and clone; main, and two before it"


@pytest.mark.short("6.1-arm64")
def test_a_new_thread_has_none_of_its_parent_s_frames(machine):
    stream = machine.record(
        f"-F {5 * machine.frequency} -- spawns {3000 // machine.slowness} thread"
    )
    new = [sample for sample in stream.samples if sample.tid != sample.process.pid and sample.user]
    assert sum(len(sample.user) == 1 for sample in new) > 3
    assert not [s for s in new if s.end != "complete" or "spawn" in s.names]


def test_start_up_and_exit(machine):
    samples = machine.record(f"-- lifetime {60 * machine.turns}").samples
    callers = {sample.names[1] for sample in samples if sample.names[:1] == ["burn"]}
    assert callers == {"constructor", "main", "at_exit", "destructor"}
    assert all(sample.end == "complete" for sample in samples)


@pytest.mark.parametrize(
    "how, end, names",
    [
        ("garbage", "unmapped", ["leaf", "inner"]),
        ("zero", "bad_return_address", ["leaf", "inner"]),
        ("zero signal", "bad_return_address", ["leaf", "inner"]),
        ("zero fork", "bad_return_address", ["leaf", "inner"]),
        ("cycle", "no_progress", ["leaf", "inner", "outer"]),
        ("absent", "read_fault", ["leaf", "inner", "outer"]),
    ],
)
@X86_ONLY
def test_a_corrupt_stack_gives_the_frames_so_far_and_a_reason(host, how, end, names):
    for sample in host.spin("corrupt", how):
        assert (sample.end, sample.names) == (end, names)
    assert (0x5EC2E75EC2E7).to_bytes(6, "little")[1:] not in host.fetch("out")


@X86_ONLY
def test_a_32_bit_process_gives_kernel_frames_and_a_reason(host):
    host.sh(f"gcc -m32 -nostdlib -static {SOURCES}/old_abi.S -o old")
    samples = [s for s in host.record("-- ./old").samples if s.has_user_context]
    assert {sample.end for sample in samples} == {"unsupported_abi"}
    assert any(sample.kernel for sample in samples) and not any(sample.user for sample in samples)


def test_an_io_uring_worker_has_only_kernel_frames(host):
    workers = [
        sample for sample in host.record("-- worker 1").samples if sample.comm.startswith("iou-wrk")
    ]
    assert len(workers) > 100
    assert all(s.end == "complete" and s.kernel and not s.user for s in workers)


@pytest.mark.parametrize("memory", ["private", "shared", "memfd"])
@X86_ONLY
def test_generated_code_is_crossed_by_its_frame_pointer(host, memory):
    for sample in host.spin("generated", memory):
        assert (sample.end, sample.names[:3]) == ("complete", ["leaf", None, "main"])
        assert [frame.guessed for frame in sample.user] == [False, False, True, False, False, False]
        assert sample.user[1].kind == "jit"


def test_jit_code_is_guessed_through_and_rules_resume(host, need):
    need("node")
    (host.folder / "hot.js").write_text("""
        function inner(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) | 0; return x; }
        function outer(depth) { return depth ? outer(depth - 1) + 1 : inner(2e6); }
        for (const end = Date.now() + 1500; Date.now() < end; ) outer(30);
    """)
    stream = host.record("--frames native -- node --perf-basic-prof --no-turbo-inlining hot.js")
    pid = stream.samples[-1].process.pid
    lines = host.sh(f"cat /tmp/perf-{pid}.map; rm /tmp/perf-{pid}.map").stdout.splitlines()
    code = [(int(a, 16), int(b, 16), name) for a, b, name in (x.split(" ", 2) for x in lines)]

    def function_of(frame):
        at = frame.address - (not frame.exact)
        return next((name for start, size, name in code[::-1] if 0 <= at - start < size), None)

    hot = [s for s in stream.samples if s.user and s.user[0].kind == "jit"]
    hot = [sample for sample in hot[::20] if "inner" in function_of(sample.user[0])]
    assert_whole(hot, 0.95, guesses=True)
    for sample in hot:
        assert all(function_of(frame) for frame in sample.user if frame.kind == "jit"), sample
        assert all(
            b.guessed for a, b in zip(sample.user, sample.user[1:], strict=False) if a.kind == "jit"
        )
        assert not any(frame.guessed for frame in sample.user[-5:])


@pytest.mark.parametrize(
    "cgo, flags",
    [
        (0, ""),
        pytest.param(1, "", marks=pytest.mark.long),
        pytest.param(0, "-buildmode=pie", marks=pytest.mark.long),
        (1, "-buildmode=pie"),
    ],
    ids=["pure", "cgo", "pie", "cgo-pie"],
)
def test_stripped_go(host, need, cgo, flags):
    need("go")
    host.sh(f"""
        cd {SOURCES}/gopher
        CGO_ENABLED={cgo} go build -buildvcs=false {flags} -o {host.folder}/gopher.symbols
        strip -o {host.folder}/gopher {host.folder}/gopher.symbols
    """)
    stream = host.record("--burst-size 64M -- ./gopher")
    assert_whole(stream.samples, 0.995)
    expected = ["main.leaf", *["main.descend"] * 50, "main.work"]
    for sample in stream.where("main.leaf"):
        assert sample.names[:52] == expected and sample.names[-1] == "runtime.goexit"
    in_c = [s for s in stream.samples if "runtime.cgocall" in s.names and "main.work" in s.names]
    assert len(in_c) >= 50 * cgo
    assert all(Counter(sample.names)["main.descend"] == 50 for sample in in_c)


def test_damaged_unwind_data_costs_only_its_own_function(host):
    # The first instruction of down1's FDE becomes one that does not exist.
    host.sh(f"gcc -O2 {SOURCES}/deep.c -o damaged")
    address = host.sh("nm damaged | awk '$3 == \"down1\" { print $1 }'").stdout.strip()
    entry = host.sh(f"readelf -wf damaged | awk '/pc={address}/ {{ print $1 }}'").stdout
    section = host.sh("objdump -h damaged | awk '$2 == \".eh_frame\" { print $6 }'").stdout
    with open(host.folder / "damaged", "r+b") as program:
        program.seek(int(section, 16) + int(entry, 16) + 17)
        program.write(b"\x3f")
    stream = host.record("-- sh -c './damaged 1 0.2; ./damaged 9 0.2'")
    assert {(sample.end, tuple(sample.names[:2])) for sample in stream.where("leaf")} == {
        ("complete", ("leaf", "main")),
        ("unsupported_rule", ("leaf", "down1")),
    }
    assert len(stream.warnings) == 1 and "damaged" in stream.warnings[0]
