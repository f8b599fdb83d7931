"""The differential flame graph, in headless Chromium."""

import random
from collections import Counter

from pages import Page
from scenes import MS, SECOND, Scene, Thread

pytest_plugins = ["pages"]


def compare(browser, shell, before, after, options="", host="build-7"):
    """Each side gives the samples of each function, all of which `main` calls."""
    for pid, (name, counts) in enumerate({"before": before, "after": after}.items(), 1):
        scene = Scene(host=f"{host}-{pid}")
        for function, count in counts.items():
            for _ in range(count):
                scene.add([scene.native("main"), scene.native(function)], MS, Thread(pid, pid))
        scene.end(shell.folder / name, pid * SECOND)
    return Page(browser, shell, f"diff before after {options}")


def test_growth_is_red_shrinkage_blue_and_noise_grey(browser, shell):
    before = {"a_grew": 200, "b_shrank": 400, "c_same": 300, "e_gone": 100}
    after = {"a_grew": 400, "b_shrank": 200, "c_same": 320, "d_new": 80}
    page = compare(browser, shell, before, after, "--by share")
    assert page.text("title") == "before → after" and not page["timeline"].is_displayed()
    sides = [
        line.get_attribute("textContent") for line in page["about"].find_elements("xpath", "*")
    ]
    assert sides[0].startswith("Beforebeforebuild-7-1") and "UTC1 s" in sides[0]
    assert sides[1].startswith("Afterafterbuild-7-2") and "UTC2 s" in sides[1]
    assert [page.hue(x, 2) for x in (0.2, 0.5, 0.8, 0.95)] == ["warm", "blue", "grey", "warm"]
    assert page.point(0.8, 2)[0] == "c_same"
    assert page.text("share").endswith("+2.00 points, within noise")
    assert page.point(0.5, 2)[0] == "b_shrank"
    assert page.text("share") == "before 40.00% (400 ms), after 20.00% (200 ms), −20.00 points"
    assert page["note"].text.startswith("10.00% of before is in stacks that after does not have")
    page.finish("diff.png")
    page.choose("widths", "Widths of before")
    assert (page.point(0.95, 2)[0], page.hue(0.95, 2)) == ("e_gone", "blue")
    page["processes"].click()
    page["invert"].click()
    assert page.totals() == {("server", name, "main"): n * MS for name, n in before.items()}
    assert page.point(0.1, 2)[0] == "b_shrank" and page.text("share").endswith("−20.00 points")
    page.finish("diff-before.png")


def test_twice_the_work_changes_weights_and_no_share(browser, shell):
    odd = "</script><img src=x onerror=hit=1>"
    page = compare(browser, shell, {"a": 300, "b": 100}, {"a": 600, "b": 200}, "--by weight", odd)
    assert page.hue(0.5, 2) == page.hue(0.9, 2) == page.hue(0.5, 0) == "warm"
    assert page.point(0.5, 2)[0] == "a" and page.text("share").endswith("+300 ms")
    page.choose("measure", "Compare shares")
    assert page.hue(0.5, 2) == page.hue(0.9, 2) == page.hue(0.5, 0) == "grey"
    assert page.text("about").count(odd) == 2
    assert browser.execute_script("return [window.hit, document.images.length]") == [None, 0]
    page.finish("diff-weights.png")


def test_two_draws_from_one_distribution_stay_grey(browser, shell):
    """Chance colours about one of 400 functions, and a small side must not add more."""
    chance, names = random.Random(1), [f"f{i}" for i in range(400)]
    script = (
        "return childrenOf(childrenOf(state.root)[0]).filter((b) => !changeOf(b).isNoise).length"
    )
    for sizes in (20_000, 20_000), (100, 20_000):
        sides = [Counter(chance.choices(names, k=size)) for size in sizes]
        page = compare(browser, shell, *sides, "--by share")
        assert browser.execute_script(script) <= 5
    page.finish("diff-noise.png")


def test_a_module_is_the_same_in_another_folder(browser, shell):
    for name in "before", "after":
        scene = Scene()
        for _ in range(100):
            scene.add([scene.managed("run", f"/{name}/app.py")], MS)
        scene.end(shell.folder / name, SECOND)
    page = Page(browser, shell, "diff before after")
    page["modules"].click()
    assert (page.point(0.5, 1)[0], page.hue(0.5, 1)) == ("run (app.py)", "grey")
    page.finish("diff-modules.png")
