"""The page's timeline, in headless Chromium. The oracle is `report --from --until`."""

import re
from collections import Counter

import pytest
from pages import PINNED, TRACK, Page
from scenes import (
    EVENTS,
    MS,
    SECOND,
    Scene,
    Thread,
    busy_scene,
    crowd_scene,
    folded_totals,
    thread_totals,
    without_added,
)
from selenium.webdriver import ActionChains, Keys

pytest_plugins = ["pages"]


def range_of(page):
    return re.search(r"--from \S+ --until [\d.]+", page.text("chosen"))[0]


@pytest.mark.parametrize("event", EVENTS)
def test_a_range_shows_what_the_options_select(browser, shell, event):
    busy_scene(shell.folder / "out")
    page = Page(browser, shell)
    page.choose("event", event)

    def wanted(options=""):
        totals = folded_totals(shell, f"--event {event} {options}")
        return {stack: value * (MS if event == "cpu" else 1) for stack, value in totals.items()}

    for shares in (-0.1, 0.2), (0.77, 1), (0.63, 0.31):
        page.press(1, *shares)
        assert page.totals() == wanted(range_of(page)) != wanted()
        count = shell.sh(f"stackring report out --event {event} {range_of(page)}").stdout
        assert page["samples"].text.split()[0] == re.search(r"(\d+) samples", count)[1]
    page.press(2, 0.5)
    tid = int(re.search(r"tid (\d+)", page.text("chosen"))[1])
    found = Counter()
    for names, weight in page.totals().items():
        found[without_added(names)] += weight
    assert found == thread_totals(shell, range_of(page))[tid, event]
    page.finish(f"timeline-{event.split(':')[0]}.png")
    page["clear"].click()
    assert page.totals() == wanted() and not page["clear"].is_enabled()


def test_a_wait_is_drawn_over_its_length_and_a_tick_where_it_fell(browser, shell):
    scene = Scene()
    main = scene.native("main")
    waiting, working = [main, scene.native("wait")], [main, scene.native("work")]
    scene.add(waiting, 6 * SECOND, event="wall", weight=4 * SECOND, since=2 * SECOND)
    for i in range(1000):
        scene.add(working, 8 * SECOND + i * MS, event="wall")
    scene.end(shell.folder / "out", 10 * SECOND)
    page = Page(browser, shell)
    hues = [page.track_hue(0, share) for share in (0.19, 0.21, 0.59, 0.61, 0.85, 0.91)]
    assert hues == ["grey", "blue", "blue", "grey", "warm", "grey"]

    page.point(0.1, 2, click=True)
    page.press(0, 0.5, 0.9)
    assert page.point(0.9, 2)[0] == "wait", "the zoom stays"
    page["magnify"].click()
    assert [page.track_hue(0, share) for share in (0.2, 0.3, 0.8)] == ["blue", "grey", "warm"]
    page.press(0, 0.1, 0.2)
    assert page.totals() == folded_totals(shell, range_of(page))
    ActionChains(browser).send_keys(Keys.ESCAPE, Keys.ESCAPE).perform()
    assert page["samples"].text == "1,001 samples, 5 s" and page.track_hue(0, 0.19) == "grey"
    page.finish("wait.png")


def test_the_page_says_when_times_are_missing(browser, shell):
    scene = Scene()
    for i in range(5000):
        scene.add([scene.native("f")], i * MS, Thread())
    scene.allocate([scene.native("kept")], MS, 4096, key=1)
    scene.end(shell.folder / "out", 5 * SECOND)
    page = Page(browser, shell, "report out --event cpu --stack-memory 64K")
    assert page.totals() == {("f",): 5 * SECOND}
    page.press(0, -0.1, 1)
    missing = 100 - 100 * page.totals()["f",] / (5 * SECOND)
    assert 0 < missing < 100 and f"times of {missing:.2f}% of the weight" in page["note"].text
    page.finish("untimed.png")
    page = Page(browser, shell, "report out --in-use")
    assert "no times" in page["note"].text and not page["timeline"].is_displayed()
    assert page.totals() == {("kept",): 4096}
    page.finish("in-use.png")


def test_a_million_samples_in_thousands_of_threads(browser, shell):
    """bench/page.py times this."""
    crowd_scene(shell.folder / "out", 1_000_000, stacks=200_000, threads=5000)
    page = Page(browser, shell)
    assert page["samples"].text == "1,000,000 samples, 1,000 s"
    assert page["stretch"].rect["height"] == PINNED + 5000 * TRACK
    assert page["lanes"].rect["height"] < 300, "only the tracks in the window are painted"
    page.press(0, 0.25, 0.5)
    page.finish("million.png")
    browser.execute_script("$('tracks').scrollTop = 1e6")
    page.press(7, 0.3)
    name = page.text("chosen").split(", ")[1].split()[0]
    totals = folded_totals(shell, f"--thread {name} {range_of(page)}")
    assert totals and page.totals() == {stack: count * MS for stack, count in totals.items()}
    page.finish("million-thread.png")
