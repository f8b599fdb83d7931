"""Times the HTML page in headless Chromium, with a million samples."""

import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = 1_000_000
CASES = [(20_000, 50), (200_000, 5000), (1_000_000, 5000)]  # distinct stacks, and threads
REPEATS = 5
# What is timed, and what then undoes it.
ACTIONS = {
    "range": ("state.range = {from: 15e9, until: 45e9}; select(true)", "$('clear').click()"),
    "thread": ("state.track = timeline.tracks[0].key; select(true)", "$('clear').click()"),
    "zoom": ("zoom(state.cells[5][0].box)", "zoom(state.root)"),
    "search": ("$('search').value = 'n_1.$'; $('search').oninput()", "$('search').value = ''"),
    "invert": ("$('invert').click()", "$('invert').click()"),
    "processes": ("$('processes').click()", "$('processes').click()"),
}
# Reading a pixel makes the browser finish painting.
TIMED = """const start = performance.now(); {};
    $('graph').getContext('2d').getImageData(0, 0, 1, 1);
    const time = performance.now() - start; {}; return time"""
LOAD = "return performance.getEntriesByType('navigation')[0].duration"


def main() -> None:
    sys.path += [str(ROOT / folder) for folder in ("tests", "tests/e2e", "tests/interop")]
    scenes, pages = import_module("scenes"), import_module("pages")
    columns = ["stacks", "threads", "report", "page", "load", *ACTIONS]
    print("|", " | ".join(columns), "|\n|" + " --- |" * len(columns))
    with tempfile.TemporaryDirectory() as folder, pages.chromium() as browser:
        capture, page = Path(folder, "capture"), Path(folder, "page.html")
        for stacks, threads in CASES:
            scenes.crowd_scene(capture, SAMPLES, stacks, threads)
            start = time.perf_counter()
            subprocess.run([ROOT / "build/stackring", "report", capture, "-o", page], check=True)
            cells = [f"{stacks:,}", f"{threads:,}", f"{time.perf_counter() - start:.1f} s"]
            cells.append(f"{page.stat().st_size / 1e6:.0f} MB")
            for script in LOAD, *(TIMED.format(*action) for action in ACTIONS.values()):
                times = []
                for _ in range(REPEATS):
                    if script == LOAD:
                        browser.get(page.as_uri())
                    times.append(browser.execute_script(script))
                cells.append(f"{statistics.median(times):,.0f} ms")
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
