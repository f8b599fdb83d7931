"""The data in the HTML page. What a browser makes of it is tested in tests/interop."""

import json
import re
from collections import Counter

import pytest
from scenes import MS, ORIGIN, SECOND, WALL, Scene, Thread, busy_scene
from synth import HOSTILE


def page_of(shell, command="report out"):
    page = shell.sh(f"stackring {command} --format flamegraph").stdout
    assert page.count("<script") == page.count("</script") == 2 and "<!--" not in page
    return json.loads(re.search(r'application/json">(.*?)</script>', page, re.S)[1])


def numbers_of(text):
    number = shift = 0
    for code in text.encode():
        number += (code - 93 if code >= 93 else code - 40 - (code > 60)) << shift
        shift += 5
        if code >= 93:
            yield number
            number = shift = 0


def rows_of(page):
    """Gives each row's context, count, weight, and times as (start, weight, whether it waits)."""
    numbers, mean = numbers_of(page["rows"]["text"]), 0
    for _ in range(page["rows"]["count"]):
        context, _, count, weight, shape = (next(numbers) for _ in range(5))
        weight = weight - 1 if weight else mean * count
        mean, start, times = weight // count, page["rows"]["earliest"], []
        for _ in range(shape // 2):
            start += next(numbers)
            is_wait, own = (0, mean) if shape % 2 else (next(numbers), next(numbers))
            times.append((start, own, bool(is_wait)))
        yield page["contexts"][context], count, weight, times
    assert next(numbers, None) is None


def test_each_sample_has_its_thread_time_and_weight(shell):
    busy_scene(shell.folder / "out")
    page, found, wanted = page_of(shell), Counter(), Counter()
    for (event, _, pid, _, tid, _), count, weight, times in rows_of(page):
        assert (count, weight) == (len(times), sum(time[1] for time in times))
        name = page["strings"][page["events"][event][0]]
        for start, own, is_wait in times:
            # The scene's waits of `wall` are sampled at their end, and the others at their start.
            found[name, pid, tid, ORIGIN + start + own * (is_wait and name == "wall"), own] += 1
            assert is_wait == (name == "offcpu" or (name == "wall" and own != MS))
    for line in shell.sh("stackring report out --format jsonl").stdout.splitlines():
        sample = json.loads(line)
        wanted[tuple(sample[key] for key in ("event", "pid", "tid", "time_ns", "weight"))] += 1
    assert found == wanted
    side = page["sides"][0]
    assert (side["host"], side["wall"], side["duration"]) == ("build-7", WALL // MS, 10 * SECOND)


@pytest.mark.parametrize(
    "options, start, length",
    [("", -SECOND, 5 * SECOND), ("--from 1 --until 3", SECOND, 2 * SECOND)],
)
def test_a_wait_lies_where_its_weight_does(shell, options, start, length):
    scene = Scene()
    scene.add([scene.native("f")], 4 * SECOND, event="wall", weight=5 * SECOND, since=-SECOND)
    scene.end(shell.folder / "out", 5 * SECOND)
    [(_, _, _, times)] = rows_of(page_of(shell, f"report out {options}"))
    assert times == [(start, length, True)]


def test_times_are_small_and_those_past_the_cap_are_not_made_up(shell):
    scene = Scene()
    for i in range(5000):
        scene.add([scene.native("f")], i * MS)
    scene.end(shell.folder / "out", 5 * SECOND)
    assert len(page_of(shell)["rows"]["text"]) < 5 * 5000
    page = page_of(shell, "report out --stack-memory 64K")
    [(_, count, weight, times)] = rows_of(page)
    assert (count, weight) == (5000, 5 * SECOND) and 0 < len(times) < 5000
    assert times == [(i * MS, MS, False) for i in range(len(times))]
    assert "the times of" in page["warnings"][0]


def test_memory_in_use_has_no_times_and_nothing_that_was_freed(shell):
    scene = Scene()
    scene.allocate([scene.native("kept")], MS, 4096, key=1)
    scene.allocate([scene.native("freed")], MS, 512, key=2, freed=2 * MS)
    scene.end(shell.folder / "out", SECOND)
    page = page_of(shell, "report out --in-use")
    assert [row[1:] for row in rows_of(page)] == [(1, 4096, [])]
    assert page["isInUse"] and page["stacks"]["count"] == 1


def test_a_comparison_keeps_its_sides_apart_and_their_names_as_text(shell):
    for name, count in ("before", 2), ("after", 3):
        scene = Scene(host=HOSTILE + name)
        for i in range(count):
            scene.add([scene.managed("f", HOSTILE)], i, Thread(process=HOSTILE + "<!--"))
        scene.end(shell.folder / name, SECOND)
    page = page_of(shell, "diff before after")
    assert [(side["name"], side["host"]) for side in page["sides"]] == [
        (name, HOSTILE + name) for name in ("after", "before")
    ]
    rows = sorted((context[1], count, times) for context, count, _, times in rows_of(page))
    assert rows == [(0, 3, []), (1, 2, [])]
    assert {HOSTILE, HOSTILE + "<!--"} < set(page["strings"])
