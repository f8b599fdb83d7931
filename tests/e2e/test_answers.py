"""What report says beyond the hottest function: callers, lines, filters, and several captures."""

import json
import re
from collections import Counter

import pytest
from oracle import assert_one_line
from synth import Capture, frame

NAMES = ["main", "app::Parser::next(int) const", "lex", "memcpy", "sort_rows", "processor", "emit"]


def table(text, heading="self   total"):
    """The rows of the first table with that heading: self, total and the rest of the line."""
    rows = re.search(rf"{heading}.*\n((?:.+\n)*)", text)[1]
    return [(float(a), float(b), c) for a, b, c in re.findall(r"(\S+)% +(\S+)%  (.*)", rows)]


@pytest.fixture
def calls(shell):
    """100 samples of a few stacks, which are given from the root by their index in NAMES."""
    capture = Capture()
    module = capture.module("/none/app", NAMES)
    stacks = {(0, 1): 10, (0, 1, 2): 20, (0, 1, 2, 3): 30, (0, 6, 3): 15, (0, 4): 5, (0, 5): 12}
    for stack, count in {**stacks, (0, 1, 1, 1): 8}.items():
        for _ in range(count):
            capture.sample([frame(module, 16 * (i + 1)) for i in reversed(stack)])
    capture.save(shell.folder / "out")
    return shell


def test_callers_and_callees(calls):
    assert table(calls.sh("stackring report out --callers memcpy").stdout) == [
        (45, 45, "memcpy"),
        (30, 30, "  lex"),
        (30, 30, f"    {NAMES[1]}"),
        (30, 30, "      main"),
        (15, 15, "  emit"),
        (15, 15, "    main"),
    ]
    for name in "next", "parser::NEXT", f"'{NAMES[1]}'", "'*Parser*'":
        assert table(calls.sh(f"stackring report out --callees {name}").stdout) == [
            (18, 68, NAMES[1]),
            (20, 50, "  lex"),
            (30, 30, "    memcpy"),
            (8, 8, f"  {NAMES[1]}"),
        ]


@pytest.mark.parametrize("name, words", [("nowhere", "no sample has"), ("em", "'emit'")])
def test_a_function_that_is_not_found_or_not_the_only_one_is_refused(calls, name, words):
    assert_one_line(calls.sh(f"stackring report out --callers {name}", check=False), words)


@pytest.mark.parametrize(
    "options, count",
    [
        ("--focus lex", 50),
        ("--focus LEX --ignore memcpy", 20),
        ("--focus lex --focus emit", 65),
        ("--focus 'sort*'", 5),
        ("--focus '^(lex|emit)$'", 65),
        ("--focus 'next(int)'", 68),
        ("--ignore Parser", 32),
        ("--focus app", 100),
    ],
)
def test_focus_and_ignore_select_stacks(calls, options, count):
    def report(form):
        return calls.sh(f"stackring report out --format {form} {options}").stdout

    assert json.loads(report("stats"))["selected"] == len(report("jsonl").splitlines()) == count
    assert sum(int(line.split()[-1]) for line in report("folded").splitlines()) == count


@pytest.mark.parametrize(
    "options, words",
    [
        ("-e offcpu", "events: cpu"),
        ("-p 5,6", "processes: 1 (main)"),
        ("--thread worker", "threads: main"),
        ("--container abc", "containers: none"),
        ("--in-use", "-e alloc"),
        ("--from 1m", "the capture lasts"),
        ("--focus nowhere", f"functions: {NAMES[1]}, lex, memcpy"),
        ("--ignore main", "each stack has a function that is ignored"),
    ],
)
def test_a_filter_that_selects_nothing_says_what_there_is(calls, options, words):
    assert words in calls.sh(f"stackring report out {options}").stdout
    assert words in calls.sh(f"stackring report out {options} --format folded").stderr


WAITS = """#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <unistd.h>
#define APART __attribute__((noipa))
std::mutex mutex;
APART void commit() { std::lock_guard<std::mutex> guard(mutex); usleep(2000); }
std::map<int, std::string> pages[2];
APART void cache(int self, int page) { pages[self][page].assign(600000, 0)[0]++; }
APART void work(int self) { for (int i = 0; i < 40; i++) commit(), cache(self, i); }
APART void idle() { std::this_thread::sleep_for(std::chrono::milliseconds(300)); }
int main() { std::thread other(work, 1); work(0); other.join(); idle(); }
"""


@pytest.mark.parametrize("flags", ["-O2 -g", "-O0 -static"])
def test_waits_locks_and_allocations_rank_the_calling_code(host, flags):
    (host.folder / "waits.cc").write_text(WAITS)
    host.sh(f"g++ {flags} waits.cc -o waits; stackring record -o out -e offcpu,lock,alloc ./waits")
    for event, functions in (
        ("offcpu", {"idle()", "commit()"}),
        ("lock", {"commit()"}),
        ("alloc", {"cache(int,"}),
    ):
        text = host.sh(f"stackring report out -e {event}").stdout
        rows = [row for row in table(text) if "[preempted]" not in row[2]]
        assert {row[2].split()[0] for row in rows[: len(functions)]} == functions, text
        assert "schedule" not in text
    assert re.search(
        r"idle\(\)  \(in .*sleep_for", host.sh("stackring report out -e offcpu").stdout
    )


def test_a_managed_wait_ranks_the_function_that_is_not_the_standard_librarys(host):
    script = "import queue\ndef fetch():\n    queue.Queue().get(timeout=2.5)\nfetch()\n"
    (host.folder / "app.py").write_text(script)
    host.sh("stackring record -o out -e offcpu -- /usr/bin/python3 app.py || true")
    first = table(host.sh("stackring report out --lines").stdout)[0]
    assert first[2] == "fetch  app.py:3  (in Queue.get)"


def folded(machine, arguments):
    lines = machine.sh(f"stackring report {arguments} --format folded").stdout.splitlines()
    return Counter({stack: int(value) for stack, value in (x.rsplit(" ", 1) for x in lines)})


def test_a_rotated_set_reports_as_one(host):
    host.sh("""stackring record -o out -e cpu,offcpu --rotate-time 200ms -- \\
        sh -c 'sleep 0.7 & deep 5 0.7; wait'""")
    names = sorted(path.name for path in host.folder.glob("out.*"))
    whole = sum((folded(host, name) for name in names), Counter())
    assert len(names) > 2 and folded(host, "out") == folded(host, " ".join(names[::-1])) == whole
    assert folded(host, "out --until 300ms -e offcpu") + folded(
        host, "out --from 300ms -e offcpu"
    ) == folded(host, "out -e offcpu")
    stats = [
        json.loads(host.sh(f"stackring report {x} --format stats").stdout) for x in ["out", *names]
    ]
    assert stats[0]["taken"] == sum(each["taken"] for each in stats[1:]) and stats[0]["finished"]
    assert_one_line(host.sh(f"stackring report out {names[0]}", check=False), "twice")


def test_a_block_in_a_rotated_set_is_in_use_once(host):
    (host.folder / "hold.c").write_text("""#include <stdlib.h>
        #include <time.h>
        void *kept(void) { return malloc(3 << 20); }
        void *freed(void) { return malloc(5 << 20); }
        void spin(double until) { while (clock() < until * CLOCKS_PER_SEC) {} }
        int main(void) { void *block = freed(); kept(); spin(0.4); free(block); spin(0.6); }""")
    host.sh("cc hold.c -o hold; stackring record -o out -e alloc,cpu --rotate-time 0.1 ./hold")
    assert len(list(host.folder.glob("out.*"))) > 3

    def held(options):
        return {x.split(";")[-2]: size for x, size in folded(host, f"out {options}").items()}

    assert held("--in-use") == {"kept": 3 << 20}
    assert held("-e alloc") == {"kept": 3 << 20, "freed": 5 << 20}


def test_a_damaged_capture_in_a_set_loses_nothing_of_the_others(calls):
    result = calls.sh("cp out z; head -c -200 out >cut; stackring report cut out z", check=False)
    assert result.returncode == 1 and "stackring: cut: " in result.stderr
    assert 290 < int(result.stdout.split()[0]) < 300 and "cut short" in result.stdout


def test_a_folder_stands_for_its_captures(calls):
    calls.sh("mkdir -p all/below; cp out all/a; cp out all/b; stackring report all -o all/x.html")
    result = calls.sh("stackring report all")
    assert result.stdout.startswith("200 samples") and "below is not a capture" in result.stderr
    assert calls.sh("stackring report all/below", check=False).returncode == 1


def test_a_name_is_found_as_a_table_shows_it(shell):
    capture = Capture()
    module = capture.module("/none", ["f<" + "T, " * 30 + "T>(int)", "long_" * 40])
    for address in 16, 32:
        capture.sample([frame(module, address)])
    capture.save(shell.folder / "out")
    names = [row[2] for row in table(shell.sh("stackring report out").stdout)]
    assert names == ["f<...>(int)", "long_" * 22 + "..."]
    for name in names:
        assert table(shell.sh(f"stackring report out --callers '{name}'").stdout) == [
            (50, 50, name)
        ]


@pytest.mark.parametrize(
    "name, count",
    [("KProbe", 1), ("KPROBE:__schedule", 1), ("kprobe:schedule", 0), ("kprobe:__", 0)],
)
def test_a_probes_symbol_is_exact(shell, name, count):
    capture = Capture(event="kprobe:__schedule")
    capture.sample([])
    capture.save(shell.folder / "out")
    stats = json.loads(shell.sh(f"stackring report out --format stats -e {name}").stdout)
    assert stats["selected"] == count
