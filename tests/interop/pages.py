"""Drives the HTML page in headless Chromium. Screenshots are left in build/interop.

Tests import this before they name it as a plug-in, for its fixture. So: PYTEST_DONT_REWRITE
"""

import os
import shutil

import pytest
from machines import BUILD
from selenium import webdriver
from selenium.webdriver.support.select import Select

ROW = 18
NAMES, TRACK, PINNED = 210, 18, 40  # of the timeline
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --window-size=1200,800""".split()


def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    return webdriver.Chrome(options=options, service=service)


@pytest.fixture(scope="session")
def browser():
    with chromium() as driver:
        yield driver


def hue_of(pixel):
    red, _, blue = pixel
    return "warm" if red > blue + 20 else "blue" if blue > red + 20 else "grey"


class Page:
    def __init__(self, browser, shell, command="report out"):
        self.browser = browser
        shell.sh(f"stackring {command} --format flamegraph -o graph.html")
        browser.get((shell.folder / "graph.html").as_uri())

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def point(self, across, depth, click=False):
        """Moves the mouse to a share of the width, in a row. Returns what the page says of it."""
        view = self["view"].rect
        row = (depth + 0.5) * ROW
        y = view["y"] + (row if self["invert"].is_selected() else view["height"] - row)
        actions = webdriver.ActionChains(self.browser, duration=0)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(
            int(self["graph"].rect["x"] + across * self["graph"].rect["width"]), int(y)
        )
        if click:
            pointer.click()
        actions.perform()
        return self["name"].get_attribute("textContent"), self["share"].text.split(",")[0]

    def text(self, name):
        return self[name].get_attribute("textContent")

    def choose(self, menu, text):
        Select(self[menu]).select_by_visible_text(text)

    def press(self, track, *shares):
        """Clicks in a track at a share of its width, or drags there from one to another."""
        lanes = self["lanes"].rect
        y = int(self["tracks"].rect["y"] + PINNED + (track + 0.5) * TRACK)
        places = [int(lanes["x"] + NAMES + share * (lanes["width"] - NAMES)) for share in shares]
        actions = webdriver.ActionChains(self.browser, duration=0)
        pointer = actions.w3c_actions.pointer_action
        pointer.move_to_location(places[0], y).pointer_down()
        pointer.move_to_location(places[-1], y).pointer_up()
        actions.perform()

    def pixel(self, canvas, x, y):
        script = "return [...$(arguments[0]).getContext('2d').getImageData(...arguments[1]).data]"
        return self.browser.execute_script(script, canvas, [int(x), int(y), 1, 1])[:3]

    def hue(self, across, depth):
        """That of a box, above its text."""
        graph = self["graph"].rect
        return hue_of(
            self.pixel("graph", across * graph["width"], graph["height"] - (depth + 1) * ROW + 1)
        )

    def track_hue(self, track, share):
        x = NAMES + share * (self["lanes"].rect["width"] - NAMES)
        return hue_of(self.pixel("lanes", x, PINNED + (track + 1) * TRACK - 2))

    def totals(self):
        """The weight with which each stack ends, by the boxes of the graph."""
        script = """const found = [];
            const visit = (box, names) => {
              const own = childrenOf(box).reduce((left, child) => left - child.value, box.value);
              if (own) found.push([names, own]);
              for (const child of childrenOf(box)) visit(child, [...names, nameOf(child)]);
            };
            visit(state.root, []);
            return found"""
        found = self.browser.execute_script(script)
        assert len({tuple(names) for names, _ in found}) == len(found)
        return {tuple(names): weight for names, weight in found}

    def finish(self, screenshot):
        self.browser.save_screenshot(str(BUILD / "interop" / screenshot))
        assert [e for e in self.browser.get_log("browser") if e["source"] != "rendering"] == []
