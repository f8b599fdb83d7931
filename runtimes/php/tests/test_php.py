"""PHP's frames, against what the interpreter itself says."""

import re
from collections import Counter

import interpreters
import pytest
from managed import FOLDER, is_before, managed, managed_names, one_of, program, put, share
from oracle import X86_ONLY, assert_whole, in_jit_code

from runtimes.php.tests.commands import PHP_MODES, PHPS, SCRIPTS, php

WAYS = [
    (runtime, mode)
    for runtime in PHPS
    for mode in PHP_MODES
    if mode in ("plain", "opcache") or not is_before(runtime, 8)
]
PLAIN = [(runtime, mode) for runtime, mode in WAYS if mode in ("plain", "tracing")]
CPU_TIME = """<?php
function cpu_time() {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}
"""


@pytest.mark.parametrize(
    "runtime, mode, frames",
    [(*way, "managed") for way in WAYS] + [(*way, "mixed") for way in PLAIN],
)
def test_stacks_are_the_interpreters_own(host, runtime, mode, frames):
    interpreters.check_tour(host, f"{php(runtime, mode)} {SCRIPTS}/tour.php", frames)


@X86_ONLY
@pytest.mark.parametrize(
    "runtime, frames", [(PHPS[0], "mixed"), *((r, "managed") for r in PHPS[1:])]
)
def test_so_they_are_in_a_replay(shell, runtime, frames):
    interpreters.check_replayed_tour(shell, f"{php(runtime)} {SCRIPTS}/tour.php", frames)


ALTERNATION = (
    CPU_TIME
    + """
function callback($depth) {
    if ($depth) return array_map('callback', [$depth - 1]);
    for ($end = cpu_time() + 0.25; cpu_time() < $end;) fnmatch('*a*b', str_repeat('a', 999));
}
function main($depth) { array_map('callback', [$depth - 1]); }
main($argv[1]);
"""
)


@pytest.mark.parametrize("runtime, mode", PLAIN)
def test_native_and_managed_frames_alternate_in_their_true_order(host, runtime, mode):
    put(host, "turns.php", ALTERNATION)
    expected = "- {main} main" + " array_map - callback" * 100 + " fnmatch -"
    interpreters.check_alternation(host, f"{php(runtime, mode)} turns.php 100", "fnmatch", expected)


STUBS = (
    CPU_TIME
    + """
function leave($list, $sum) {
    for ($i = 0; $i < 999; $i++) if ($i % 3) $sum += $i % 7; else $sum -= $i;
    for ($i = 0; $i < 20; $i++) $sum += @$list[$i];
}
function main() { for ($end = cpu_time() + 0.4; cpu_time() < $end;) leave([1], 0); }
main();
"""
)


@pytest.mark.parametrize("mode", ["tracing", "function"])
@pytest.mark.parametrize("runtime", [runtime for runtime in PHPS if not is_before(runtime, 8)])
def test_stacks_are_whole_in_the_stubs_that_have_a_frame_of_their_own(host, runtime, mode):
    """One stub leaves a trace, and another reports a missing key."""
    put(host, "stubs.php", STUBS)
    command = f"{php(runtime, mode)} -d opcache.jit_hot_side_exit=0 stubs.php"
    samples = host.record(f"-F 9999 -- {command}").under("leave")
    assert sum(any(frame.kind == "jit" for frame in s.user) for s in samples) > 1000
    assert {(interpreters.outline(s).rstrip(" -"), s.end) for s in samples} == {
        ("- {main} main leave", "complete")
    }
    assert len({tuple(s.user[s.names.index("{main}") + 2 :]) for s in samples}) == 1


BRIEF_CALLS = (
    CPU_TIME
    + """
function callback($item) { return $item; }
function outer() {
    for ($end = cpu_time() + 0.5; cpu_time() < $end;) array_map('callback', range(0, 9999));
}
outer();
"""
)


@pytest.mark.parametrize("runtime, mode", PLAIN)
def test_callers_keep_their_place_while_the_interpreter_is_entered_and_left(host, runtime, mode):
    put(host, "brief.php", BRIEF_CALLS)
    interpreters.check_brief_calls(host, f"{php(runtime, mode)} brief.php", "outer")


@pytest.mark.parametrize("runtime", one_of(PHPS))
def test_a_script_of_100_ms_has_names(host, runtime):
    loop = "for ($end = cpu_time() + 0.1; cpu_time() < $end;) str_repeat('x', 99999);"
    put(host, "short.php", CPU_TIME + loop)
    interpreters.check_short_script(host, f"{php(runtime)} short.php")


MOVED_BODIES = r"""<?php for ($turn = 0; $turn < 30; $turn++) {
    eval("function call_$turn(\$f) { \$f(); }");
    $loop = 'for ($i = 0; $i < 2e6; $i++); };';
    $call = "call_$turn";
    $call(eval("return function () {\n\n" . str_repeat("\n", $turn) . $loop));
}"""


@pytest.mark.parametrize("runtime", one_of(PHPS))
def test_a_function_whose_body_has_moved_has_the_live_one_s_line(host, runtime):
    put(host, "moved", MOVED_BODIES)
    interpreters.check_moved_bodies(host, f"{php(runtime)} moved")


@pytest.mark.parametrize("frames", ["mixed", "managed"])
@pytest.mark.parametrize("runtime", one_of(PHPS))
def test_one_that_is_asleep_already_has_its_own_frames(host, runtime, frames):
    script = """<?php function inner() { touch('ready'); sleep(60); }
        function outer() { inner(); } outer();"""
    put(host, "script", script)
    interpreters.check_asleep(host, f"{php(runtime)} script", frames, ["sleep", "inner", "outer"])


@pytest.mark.short("6.12", "6.1-arm64")
def test_php_on_any_kernel(machine):
    script = """
        function leaf($end) { while (cpu_time() < $end) for ($i = 0; $i < 9999; $i++); }
        function main($seconds) { array_map('leaf', [cpu_time() + $seconds]); }
        main($argv[1]);"""
    put(machine, "any.php", CPU_TIME + script)
    command = "/usr/bin/php?.? -n any.php"
    interpreters.check_on_any_kernel(machine, command, "leaf", "- {main} main array_map - ")


@pytest.mark.parametrize("runtime", PHPS[1:])
def test_layouts_are_those_of_the_headers(shell, runtime):
    program(runtime, "php")
    interpreters.check_layout(shell, "php", FOLDER / runtime / "include/php")


@pytest.mark.parametrize("opcache", [0, 1])
def test_fpm_requests_keep_their_own_names(host, opcache):
    for name in "ab":
        put(
            host,
            f"{name}.php",
            f"""<?php class {name}_class {{
            static function {name}_work() {{ for ($i = 0; $i < 150000; $i++); echo "{name}"; }} }}
            {name}_class::{name}_work();""",
        )
    put(
        host,
        "fpm.conf",
        f"""[global]\nerror_log = {host.folder}/log\ndaemonize = no\n[pool]
listen = {host.folder}/socket\nuser = root\npm = static\npm.max_children = 2\npm.max_requests = 200
""",
    )
    server = "/usr/sbin/php-fpm?.? -n -R -y fpm.conf -d zend_extension=opcache"
    server += f" -d opcache.enable={opcache} -d opcache.file_update_protection=0"
    host.sh(f"""stackring record -o out --frames managed -- {server} &
        until [ -S socket ]; do sleep 0.05; done
        python3 {SCRIPTS}/fastcgi.py socket 1000 $PWD/a.php $PWD/b.php
        kill $!; wait $! || true""")
    stream = host.stream()
    stacks = Counter(
        tuple((frame.function, frame.file[-5:]) for frame in managed(sample))
        for sample in stream.samples
        if managed(sample)
    )
    whole = [((f"{n}_class::{n}_work", f"{n}.php"), ("{main}", f"{n}.php")) for n in "ab"]
    assert stacks.keys() <= {*whole, *(stack[1:] for stack in whole)}
    assert all(stacks[stack] > 0.3 * stacks.total() > 30 for stack in whole)
    assert share(stream.samples, lambda sample: sample.end == "complete") > 0.98
    # Each worker that is started finds its functions known, since the first have brought them.
    workers = {sample.process.pid for sample in stream.samples if managed(sample)}
    symbols = sum(len(module.symbols) for module in stream.modules if module.language == "php")
    assert len(workers) >= 4 and symbols == 4


def test_an_unknown_version_gives_native_frames_and_one_warning(host):
    image = program("php-debian", "php").read_bytes()
    (host.folder / "php").write_bytes(re.sub(rb"API20\d{6},", b"API20990101,", image))
    spin = "./php -n -r 'for ($i = 0; $i < 3e7; $i++);'"
    put(host, "twice", f"{spin}; {spin}")
    stream = host.record("-- sh -c 'chmod +x php; . ./twice'")
    assert len(stream.warnings) == 1 and "PHP API20990101,NTS" in stream.warnings[0]
    assert {sample.end for sample in stream.where("execute_ex")} == {"complete"}
    assert not any(map(managed, stream.samples))


@pytest.mark.parametrize("runtime", one_of(PHPS))
@X86_ONLY
def test_pcre2_s_code_is_whole_in_php(host, runtime):
    script = """<?php
        function search() { preg_match('/(\\w+)\\b.\\d+$/', str_repeat('ab cd ', 50) . '1x'); }
        for ($end = microtime(true) + 0.5; microtime(true) < $end;) search();"""
    put(host, "search.php", script)
    samples = in_jit_code(host.record(f"-- {php(runtime)} search.php"))[50:-10]
    assert len(samples) > 100
    assert_whole(samples, 1)
    assert all(managed_names(sample)[-2:] == ["search", "{main}"] for sample in samples)


def test_php_s_code_in_huge_pages_is_whole_and_named(host):
    put(host, "sum.php", "<?php function work() { for ($i = 0; $i < 8e7; $i++); } work();")
    command = f"{php('php-debian', 'opcache')} -d opcache.huge_code_pages=1 sum.php"
    samples = host.record(f"-- {command}").under("work")
    assert len(samples) > 50
    assert_whole(samples, 1)
    assert all(sample.names[sample.names.index("{main}") + 1] == "execute_ex" for sample in samples)


def test_a_library_s_thread_has_no_frames_of_php_s(host):
    put(host, "spin.c", "void *spin(void *_) { for (;;); }")
    script = """<?php
        $c = FFI::cdef('int pthread_create(long *, void *, void *, void *);');
        $library = FFI::cdef('void *spin(void *);', './spin.so');
        $thread = $c->new('long');
        $c->pthread_create(FFI::addr($thread), null, $library->spin, null);
        function work() { for ($i = 0; $i < 5e7; $i++); }
        work();
        FFI::cdef('void _exit(int);')->_exit(0);"""
    put(host, "threads.php", script)
    host.sh("cc -O2 -shared -fPIC -o spin.so spin.c")
    stream = host.record(f"-- {php('php-debian')} -d extension=ffi threads.php")
    assert {(s.end, *managed_names(s)) for s in stream.under("spin")} == {("complete",)}
    assert {s.tid for s in stream.under("work")} == {stream.under("work")[0].process.pid}
