"""stackring diff, on captures that are drawn from known profiles, and on real ones."""

import random
import re

import pytest
from oracle import assert_one_line
from synth import Capture, frame

PROFILE = {"parse": 400, "sort": 300, "hash": 200} | {f"small{i}": 2 for i in range(50)}


def save(path, counts, has_exit=False, module="/none/app", start=0):
    capture = Capture(start)
    names = ["main", *counts]
    number = capture.module(module, names)
    for i, name in enumerate(names[1:], 2):
        for _ in range(counts[name]):
            capture.sample([frame(number, 16 * i), frame(number, 16)])
    if has_exit:
        capture.exit()
    capture.save(path)


def draw(generator, profile, samples):
    drawn = generator.choices(list(profile), list(profile.values()), k=samples)
    return {name: drawn.count(name) for name in profile}


def changes(text):
    """By function, the growth of its own weight, if that is beyond noise."""
    rows = re.search(r"by its own weight\n((?:.+\n)*)", text)
    return {x.split()[-1]: float(x.split("%")[0]) for x in rows[1].splitlines()} if rows else {}


def test_noise_is_told_from_a_regression(shell):
    generator = random.Random(1)
    slower = PROFILE | {"hash": 300}
    false_alarms = 0
    for _ in range(20):
        for name, profile, samples in (
            ("a", PROFILE, 1500),
            ("b", PROFILE, 1500),
            ("c", slower, 1650),
        ):
            save(shell.folder / name, draw(generator, profile, samples), has_exit=True)
        false_alarms += bool(changes(shell.sh("stackring diff a b --fail-above 5").stdout))
        result = shell.sh("stackring diff a c --fail-above 5%", check=False)
        assert result.returncode == 3 and "hash has grown" in result.stderr
        assert next(iter(changes(result.stdout))) == "hash"
    assert false_alarms <= 1


def test_it_goes_by_weight_only_if_both_ran_to_their_end(shell):
    for name, factor, has_exit in ("a", 1, True), ("b", 2, True), ("c", 2, False):
        save(shell.folder / name, {"f": 600 * factor, "g": 400 * factor}, has_exit)
    for arguments in "a b", "a c --by weight":
        assert changes(shell.sh(f"stackring diff {arguments}").stdout) == {"f": 60, "g": 40}
    for arguments in "a c", "a b --by SHARE":
        assert (
            "No function has changed"
            in shell.sh(f"stackring diff {arguments} --fail-above 0").stdout
        )
    assert changes(shell.sh("stackring diff b a --fail-above 0").stdout) == {"f": -30, "g": -20}


@pytest.mark.parametrize("slower", [1, 2, 4])
def test_the_caller_of_new_work_is_listed_first_however_slow_the_machine_was(shell, slower):
    names = ["start", "main", "solve", "search", "examine", "look_up", "pow"]
    for name, own, new in ("a", 1, 0), ("b", slower, 700):
        capture = Capture()
        number = capture.module("/none/app", names)
        for depth, count in (3, 50 * own), (5, 150 * own), (6, 500 * own), (7, new):
            for _ in range(count):
                capture.sample([frame(number, 16 * i) for i in range(depth, 0, -1)])
        capture.exit()
        capture.save(shell.folder / name)
    callers = shell.sh("stackring diff a b").stdout.split("all that it calls\n")[1]
    assert [row.split()[-1] for row in callers.splitlines()[:2]] == ["look_up", "examine"]


def test_the_verdict_comes_with_any_format(shell):
    save(shell.folder / "a", {"f": 500, "gone": 500})
    save(shell.folder / "b", {"f": 700, "new": 300})
    result = shell.sh("stackring diff a b --format folded --fail-above 25", check=False)
    assert result.stdout == "main;f 500 700\nmain;gone 500 0\nmain;new 0 300\n"
    assert result.returncode == 3 and "new has grown by 30.0%" in result.stderr
    assert changes(shell.sh("stackring diff a b -o x.html --fail-above 31").stdout)["gone"] == -50
    assert shell.fetch("x.html").startswith(b"<!doctype html>")
    assert (
        shell.sh("stackring diff a b --fail-above 25 | true; echo ${PIPESTATUS[0]}").stdout == "3\n"
    )
    assert_one_line(shell.sh("stackring diff a b --format pprof -o x", check=False), "comparison")


def test_an_empty_capture_does_not_pass_for_a_fast_program(shell):
    save(shell.folder / "a", {"f": 500})
    save(shell.folder / "b", {"f": 0})
    result = shell.sh("stackring diff a b --fail-above 5", check=False)
    assert result.returncode == 1 and "nothing was compared" in result.stderr


def test_functions_match_across_rebuilds(shell):
    before = ["f.isra.0", "g(int) [clone .constprop.1]", "h.llvm.123", "M$$Lambda/0x00007f01.run"]
    after = ["f.part.2.cold", "g(int)", "h.llvm.456", "M$$Lambda/0x00007fab.run"]
    apart = {"Cache.cold_start": 100, "Cache": 100}
    save(shell.folder / "a", dict.fromkeys(before, 200) | apart, module="/old/app-1")
    save(shell.folder / "b", dict.fromkeys(after, 200) | apart, module="/new/app-2")
    assert "No function has changed" in shell.sh("stackring diff a b --fail-above 0").stdout
    assert shell.sh("stackring diff a b --format folded").stdout.splitlines() == [
        *(f"main;{name} 200 200" for name in ("f", "g(int)", "h", "M$$Lambda.run")),
        *(f"main;{name} 100 100" for name in apart),
    ]


@pytest.mark.parametrize("padding, leaf", [(0, r"app\+0x\w+"), (300, r"\[unnamed in app\]")])
def test_stripped_code_that_has_moved_is_no_change(host, padding, leaf):
    (host.folder / "app.c").write_text("""#include <time.h>
        void pad(void) { asm(".skip " PADDING); }
        int main(void) { while (clock() < 150000) for (volatile int i = 0; i < 99999; i++) {} }""")
    for name, size in ("a", 0), ("b", padding):
        host.sh(f"""cc -s -DPADDING='"{size}"' app.c -o app; stackring record -o {name} ./app""")
    first = host.sh("stackring diff a b --format folded").stdout.splitlines()[0]
    assert re.search(rf";{leaf} \d\d+ \d\d+$", first)


@pytest.mark.parametrize(
    "first, leaf, warning",
    [
        ("-g", "main", "--keep-lines"),
        ("-g0", "main", "--keep-lines"),
        ("-s", "[all of app]", "as a whole"),
    ],
)
def test_what_only_one_side_can_name_is_no_change(host, first, leaf, warning):
    """The rebuild takes away the first build's debug data, if it had any."""
    (host.folder / "app.c").write_text("""#include <time.h>
        static inline void spin(void) { for (volatile int i = 0; i < 99999; i++) {} }
        int main(void) { while (clock() < 200000) spin(); return RESULT; }""")
    host.sh(f"""cc -O1 {first} -DRESULT=1 app.c -o app; stackring record -o a ./app || true
        cc -O1 -g -DRESULT=0 app.c -o app; stackring record -o b ./app""")
    assert ";main;spin " in host.sh("stackring report b --format folded").stdout
    assert warning in host.sh("stackring diff a b --by share --fail-above 20").stdout
    hottest = host.sh("stackring diff a b --format folded").stdout.splitlines()[0]
    assert re.search(rf";{re.escape(leaf)} \d\d+ \d\d+$", hottest)


def test_several_runs_show_how_much_they_vary(shell):
    runs = {
        "a": [800, 1000, 1200, 900, 1100],
        "b": [1300, 900, 1100, 1200, 1000],
        "steady": [1000] * 5,
        "slower": [1100] * 5,
        "fewer": [1000] * 4,
    }
    for side, totals in runs.items():
        (shell.folder / side).mkdir()
        for i, total in enumerate(totals):
            save(shell.folder / side / str(i), {"f": total}, has_exit=True, start=i)
    assert "5 runs" in (text := shell.sh("stackring diff a b/ --fail-above 5").stdout)
    assert "+10.0% (within noise)" in text
    assert shell.sh("stackring diff steady slower --fail-above 5", check=False).returncode == 3
    assert "share of its own total" in shell.sh("stackring diff fewer steady --fail-above 5").stdout


def test_stacks_that_do_not_fit_give_no_verdict(shell):
    save(shell.folder / "a", {f"function{i}": 1 for i in range(3000)})
    result = shell.sh("stackring diff a a --stack-memory 64K --fail-above 5", check=False)
    assert result.returncode == 1 and "raise --stack-memory" in result.stderr


def test_a_managed_method_is_no_clone(shell):
    capture = Capture()
    capture.sample([frame(capture.module("[x]", ["Cache.cold"]), 16, kind=8)])
    capture.save(shell.folder / "a")
    assert shell.sh("stackring diff a a --format folded").stdout == "Cache.cold 1 1\n"
