"""Perl's frames, against what `caller` says."""

import json
import subprocess
from collections import Counter
from pathlib import Path

import interpreters
import pytest
from managed import FOLDER, managed, managed_names, one_of, program, put, share, versions
from oracle import X86_ONLY

PERLS = versions("perl")
TOUR = Path(__file__).with_name("tour.pl")
CPU_TIME = "sub cpu_time { (times)[0] + (times)[1] }\n"


def perl(runtime):
    """One that is unpacked from a later Debian has its modules elsewhere than it expects."""
    root = FOLDER / runtime / "root/usr"
    folders = [
        *root.glob("lib/*/perl-base"),
        *root.glob("lib/*/perl/5*"),
        *root.glob("share/perl/5*"),
    ]
    return " ".join([str(program(runtime, "perl")), *(f"-I{folder}" for folder in folders)])


@pytest.mark.parametrize("frames", ["managed", "mixed"])
@pytest.mark.parametrize("runtime", PERLS)
def test_stacks_are_the_interpreters_own(host, runtime, frames):
    interpreters.check_tour(host, f"{perl(runtime)} {TOUR}", frames)


@X86_ONLY
@pytest.mark.parametrize(
    "runtime, frames", [(PERLS[0], "mixed"), *((r, "managed") for r in PERLS[1:])]
)
def test_so_they_are_in_a_replay(shell, runtime, frames):
    interpreters.check_replayed_tour(shell, f"{perl(runtime)} {TOUR}", frames)


@pytest.mark.parametrize("runtime", one_of(PERLS))
def test_native_and_managed_frames_alternate_in_their_true_order(host, runtime):
    script = """use List::Util 'first';
        sub callback {
            my $depth = $_;
            return &first(\\&callback, $depth - 1) if $depth;
            my $text = 'a' x 99999;
            for (my $end = cpu_time() + 0.25; cpu_time() < $end;) { $text =~ /[bc]/ for 1 .. 9 }
        }
        BEGIN { *run = sub { &first(\\&callback, 99) } }"""
    put(host, "turns.pl", CPU_TIME + script + "run()")
    expected = "- (main) main::__ANON__" + " - main::callback" * 100 + " -"
    interpreters.check_alternation(host, f"{perl(runtime)} turns.pl", "Perl_regexec", expected)


@pytest.mark.parametrize("runtime", one_of(PERLS))
def test_code_that_runs_while_the_program_is_compiled_keeps_its_place(host, runtime):
    script = """sub callback {
            my $text = 'a' x 99999;
            for (my $end = cpu_time() + 0.25; cpu_time() < $end;) { $text =~ /[bc]/ for 1 .. 9 }
        }
        BEGIN { my @sorted = sort callback 1, 2 }"""
    put(host, "early.pl", CPU_TIME + script)
    expected = "- (main) (eval) main::BEGIN - main::callback -"
    interpreters.check_alternation(host, f"{perl(runtime)} early.pl", "Perl_regexec", expected)


@pytest.mark.parametrize("runtime", one_of(PERLS))
def test_callers_keep_their_place_while_the_interpreter_is_entered_and_left(host, runtime):
    script = """sub TIESCALAR { bless [] } sub FETCH { 1 }
        sub outer {
            tie my $tied, 'main';
            for (my $end = cpu_time() + 0.5; cpu_time() < $end;) { my $n = $tied for 1 .. 9999 }
        }
        outer();"""
    put(host, "brief.pl", CPU_TIME + script)
    interpreters.check_brief_calls(host, f"{perl(runtime)} brief.pl", "main::outer")


@pytest.mark.parametrize("runtime", one_of(PERLS))
def test_a_sub_that_is_entered_or_left_has_a_line_of_its_own(host, runtime):
    script = """sub tiny { 1 }
        sub outer { tiny() for 1 .. 8e6 }
        outer();"""
    put(host, "tiny.pl", script)
    stream = host.record(f"-F 4999 --frames managed -- {perl(runtime)} tiny.pl")
    samples = stream.under("main::outer")
    stacks = Counter((s.end, *((f.function, f.line) for f in s.frames)) for s in samples)
    outer = ("main::outer", 2), ("(main)", 3)
    assert stacks.keys() == {("complete", *outer), ("complete", ("main::tiny", 1), *outer)}


@pytest.mark.parametrize("runtime", one_of(PERLS))
def test_a_script_of_100_ms_has_names(host, runtime):
    put(host, "short.pl", CPU_TIME + "while (cpu_time() < 0.1) { my $text = 'x' x 99999 }")
    interpreters.check_short_script(host, f"{perl(runtime)} short.pl")


@pytest.mark.parametrize("runtime", one_of(PERLS))
def test_a_function_whose_body_has_moved_has_the_live_one_s_line(host, runtime):
    script = r"""for my $turn (0 .. 29) {
        eval "sub call_$turn { \$_[0]->() }";
        &{"call_$turn"}(eval "#line 1 same\nsub {\n\n" . "\n" x $turn . 'for (1 .. 2e6) { } }');
    }"""
    put(host, "moved", script)
    interpreters.check_moved_bodies(host, f"{perl(runtime)} moved")


@pytest.mark.parametrize("frames", ["mixed", "managed"])
@pytest.mark.parametrize("runtime", one_of(PERLS))
def test_one_that_is_asleep_already_has_its_own_frames(host, runtime, frames):
    put(host, "script", "sub inner { open F, '>ready'; sleep 60 } sub outer { inner() } outer()")
    wanted = ["main::inner", "main::outer", "(main)"]
    interpreters.check_asleep(host, f"{perl(runtime)} script", frames, wanted)


@pytest.mark.parametrize("runtime", one_of(PERLS))
def test_a_library_s_thread_has_no_frames_of_perl_s(host, runtime):
    source = """#include <pthread.h>
        void *spin(void *_) { for (;;); }
        __attribute__((constructor)) void start(void)
        { pthread_create(&(pthread_t){0}, 0, spin, 0); }"""
    put(host, "spin.c", source)
    host.sh("cc -O2 -shared -fPIC -o spin.so spin.c")
    script = "sub work { for (1 .. 2e7) { } } work()"
    stream = host.record(f"-- env LD_PRELOAD=./spin.so {perl(runtime)} -e '{script}'")
    samples = [sample for sample in stream.under("spin") if sample.comm == "perl"]
    assert samples and not any(map(managed, samples))
    assert share(stream.under("main::work"), lambda s: s.tid == s.process.pid) == 1


@pytest.mark.short("5.10", "6.1-arm64")
def test_perl_on_any_kernel(machine):
    script = """sub leaf {
            for (my $end = cpu_time() + $ARGV[0]; cpu_time() < $end;) { for (1 .. 9999) { } }
        }
        my @sorted = sort leaf 1, 2;"""
    put(machine, "any.pl", CPU_TIME + script)
    interpreters.check_on_any_kernel(machine, "/usr/bin/perl any.pl", "main::leaf", "- (main) - ")


def test_reports_name_the_language(host):
    host.record("--frames managed -- /usr/bin/perl -e 'sub work { for (1 .. 9e6) { } } work()'")
    assert managed_names(host.stream().under("main::work")[0]) == ["main::work", "(main)"]
    lines = host.sh("stackring report out --format jsonl").stdout.splitlines()
    leaves = Counter(
        (leaf["kind"], leaf["function"], leaf["file"], leaf["line"])
        for leaf in (json.loads(line)["frames"][0] for line in lines)
    )
    assert leaves.most_common(1)[0][0] == ("perl", "main::work", "-e", 1)


def test_an_unknown_version_gives_native_frames_and_one_warning(host):
    symbols = subprocess.check_output(["nm", "-D", "/usr/bin/perl"], text=True).splitlines()
    (line,) = (line for line in symbols if line.endswith(" PL_version"))
    contents = bytearray(Path("/usr/bin/perl").read_bytes())
    contents[int(line.split()[0], 16)] = 98
    (host.folder / "perl").write_bytes(contents)
    host.sh("chmod +x perl")
    stream = host.record("-- ./perl -e 'for (1 .. 9e6) { }'")
    assert len(stream.warnings) == 1 and "Perl 5.98" in stream.warnings[0]
    assert {sample.end for sample in stream.under("Perl_runops_standard")} == {"complete"}
    assert not any(map(managed, stream.samples))


@pytest.mark.parametrize("runtime", PERLS)
def test_layouts_are_those_of_the_headers(shell, runtime):
    root = program(runtime, "perl").resolve().parents[1]
    pattern = "lib/*/perl/*/CORE" if root.name == "usr" else "lib/**/CORE"
    interpreters.check_layout(shell, "perl", next(root.glob(pattern)))
