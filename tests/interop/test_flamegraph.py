"""The flame graph, in headless Chromium."""

import random
import shlex
from xml.etree import ElementTree

from pages import ROW, Page
from scenes import MS, SECOND, Scene, Thread
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from stream import MESSAGE, WARNING
from synth import HOSTILE, ODD_NAMES, Capture, attribute, frame, hostile_capture, record

pytest_plugins = ["pages"]


def test_warnings_stand_above_the_graph(browser, shell):
    capture = Capture()
    capture.sample([frame(capture.module("/no/lib", ["main"]), 16)])
    for message in "more than 16 processes are being followed", "<img src=x onerror=hit=1>":
        tail = attribute(MESSAGE, message)
        capture.parts.append(record(WARNING, "HHQ", 6, 0, 0, tail=tail))
    capture.save(shell.folder / "out")
    page = Page(browser, shell)
    assert page["warnings"].text.splitlines() == [
        "Warning: more than 16 processes are being followed",
        "Warning: <img src=x onerror=hit=1>",
    ]
    assert page.point(0.5, 1)[0] == "main"
    page.finish("warnings.png")


def test_zoom_search_invert_and_filter(browser, shell):
    capture = Capture()
    user = capture.module("/app", ["main", "a", "b", "shared"])
    kernel = capture.module("[kernel.kallsyms]", ["do_read"], kind=3)
    main, a, b, shared = (frame(user, 16 * i) for i in range(1, 5))
    for count, frames, thread, end in [
        (20, [shared, a, main], "one", 0),
        (20, [frame(kernel, 16, kind=1), a, main], "one", 0),
        (50, [shared, b, main], "two", 0),
        (10, [b], "two", 1),
    ]:
        for _ in range(count):
            capture.sample(frames, thread=thread, end=end)
    capture.save(shell.folder / "out", lost=25)
    page = Page(browser, shell)
    assert page["samples"].text == "100 samples, 100 ms"
    assert (page["truncated"].text, page["lost"].text) == ("10.00% truncated", "20.00% lost")
    assert page.point(0.05, 1) == ("[truncated: depth_limit]", "10.00%")
    assert page.point(0.9, 2) == ("b", "50.00%")
    assert page.point(0.3, 2, click=True) == ("a", "40.00%")
    assert page.point(0.1, 3) == ("do_read", "20.00%") and page.point(0.9, 3) == (
        "shared",
        "20.00%",
    )
    page["reset"].click()
    assert page.point(0.9, 3) == ("shared", "50.00%")

    def colour(across):
        script = """const c = document.getElementById('graph'), y = c.height - 3.1 * 18;
            return [...c.getContext('2d').getImageData(arguments[0] * c.width, y, 1, 1).data]"""
        return browser.execute_script(script, across)

    assert colour(0.2)[2] > colour(0.2)[0] and colour(0.9)[0] > colour(0.9)[2], "blue, and orange"
    plain = colour(0.9)
    page["search"].send_keys("^(shared|b)$")
    assert page["matched"].text == "80.00% matched" and colour(0.9) != plain
    page["invert"].click()
    assert page.point(0.1, 1) == ("shared", "70.00%") and page.point(0.6, 2) == ("a", "20.00%")
    Select(page["thread"]).select_by_visible_text("one")
    assert (page["samples"].text, page["truncated"].text) == (
        "40 samples, 40 ms",
        "0.00% truncated",
    )
    assert page["matched"].text == "50.00% matched"
    page.finish("small.png")


def test_odd_names_stay_text(browser, shell):
    hostile_capture(shell.folder / "out")
    page = Page(browser, shell)
    assert HOSTILE in [option.text for option in Select(page["thread"]).options]
    names = {page.point((i + 0.5) / 6, 2)[0] for i in range(1, 6)}
    assert {HOSTILE, ODD_NAMES[1], ODD_NAMES[4], r"a\x0ab\x1b[31m"} < names
    page["search"].send_keys(HOSTILE)
    assert page["matched"].text == "16.67% matched"
    assert browser.execute_script("return [window.hit, document.images.length]") == [None, 0]
    assert "&lt;/script&gt;" in browser.execute_script("return toSvg()")
    page.finish("odd.png")


def test_odd_names_stay_text_in_the_heading_the_timeline_and_the_footer(browser, shell):
    odd = "</script><img src=x onerror=hit=1><!--"
    scene = Scene(host=odd)
    stack = [scene.native("main", binary=odd), scene.managed("f", odd, language="__proto__")]
    scene.add(stack, MS, Thread(name=odd, process=odd))
    scene.end(shell.folder / "out", SECOND)
    page = Page(browser, shell, f"report out --title {shlex.quote(odd)}")
    assert page.text("title") == browser.title == odd and page.text("about").startswith(odd)
    page["processes"].click()
    page["modules"].click()
    page.press(0, 0.5)
    assert page.text("chosen") == f"{odd} (tid 10) of {odd} (pid 10)"
    assert page.point(0.5, 1)[0] == f"{odd} (pid 10)"
    assert (page.point(0.5, 2)[0], page.text("place")) == ("main", odd)
    assert (page.point(0.5, 3)[0], page.text("place")) == (f"f ({odd[2:]})", odd)
    assert "<img" not in browser.execute_script("return toSvg()")
    assert browser.execute_script("return [window.hit, document.images.length]") == [None, 0]
    page.finish("odd-places.png")


def test_the_heading_says_where_when_and_how(browser, shell):
    scene = Scene()
    scene.add([scene.native("f")], MS)
    scene.add([scene.native("f")], MS, event="alloc", weight=1 << 20)
    scene.end(shell.folder / "out", 2500 * MS)
    page = Page(browser, shell)

    def facts():
        return [span.text for span in page["about"].find_elements("tag name", "span")]

    common = ["build-7", "2023-11-14 22:13:20 UTC", "2.5 s"]
    assert facts() == [*common, "cpu at 1,000 Hz", "weights in nanoseconds"]
    page.choose("event", "alloc")
    assert facts() == [*common, "alloc, one sample in 512 KiB", "weights in bytes"]
    page.finish("heading.png")


def test_each_process_can_have_a_root(browser, shell):
    scene = Scene()
    stack = [scene.native("main"), scene.native("work")]
    for pid in 1, 2, 2, 2:
        scene.add(stack, MS, Thread(pid, pid, process="php"))
    scene.end(shell.folder / "out", SECOND)
    page = Page(browser, shell)
    assert page.totals() == {("main", "work"): 4 * MS}
    page["processes"].click()
    one, two = "php (pid 1)", "php (pid 2)"
    assert page.totals() == {(one, "main", "work"): MS, (two, "main", "work"): 3 * MS}
    page["invert"].click()
    assert page.totals() == {(one, "work", "main"): MS, (two, "work", "main"): 3 * MS}
    page.finish("processes.png")


def test_a_managed_function_can_show_its_module(browser, shell):
    modules = {
        "/usr/lib/python3.11/json/decoder.py": "json.decoder",
        "/venv/lib/python3.12/site-packages/requests/__init__.py": "requests",
        "<frozen importlib._bootstrap>": "importlib._bootstrap",
        "/app/views.py": "views.py",
        "/app/shop/util.py": "shop/util.py",
        "/app/blog/util.py": "blog/util.py",
    }
    scene = Scene()
    for file in modules:
        scene.add([scene.native("main", ("main", "/src/m.c", 1)), scene.managed("load", file)], MS)
    scene.end(shell.folder / "out", SECOND)
    page = Page(browser, shell)
    assert page.totals() == {("main", "load"): 6 * MS}
    assert (page.point(0.5, 1)[0], page.text("place")) == ("main", "/src/m.c in /srv/server")
    assert page.point(0.5, 2)[0] == "load" and page.text("place").endswith(".py and elsewhere")
    page["modules"].click()
    assert page.totals() == {("main", f"load ({name})"): MS for name in modules.values()}
    assert page.point(0.05, 2)[0] == "load (blog/util.py)"
    assert page.text("place") == "/app/blog/util.py"
    page["search"].send_keys("json.decoder")
    assert page["matched"].text == "16.67% matched"
    page.finish("modules.png")


def test_a_capture_without_samples_is_an_empty_page(browser, shell):
    Scene().end(shell.folder / "out", 0)
    page = Page(browser, shell)
    page["processes"].click()
    assert page["samples"].text == "0 samples, 0" and not page["timeline"].is_displayed()
    page.finish("empty.png")


def test_save_svg_gives_what_is_on_view(browser, shell):
    scene = Scene()
    scene.add([scene.native("main"), scene.native("a<b>")], MS)
    scene.end(shell.folder / "out", SECOND)
    page, saved = Page(browser, shell), shell.folder / "flamegraph.svg"
    where = {"behavior": "allow", "downloadPath": str(shell.folder)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", where)
    page["save"].click()
    WebDriverWait(browser, 30).until(lambda _: saved.exists() and saved.stat().st_size)
    texts = ElementTree.parse(saved).iterfind("{http://www.w3.org/2000/svg}text")
    assert [text.text for text in texts] == ["all", "main", "a<b>"]


def large_capture(path):
    """100,000 distinct stacks, and 200 that are 2,000 deep and differ near the leaf."""
    capture, chance = Capture(), random.Random(1)
    module = capture.module("/app", [f"function_{i}" for i in range(2000)])
    for i in range(100_000):
        spelled = [1 + i // 10**place % 10 + 10 * place for place in range(5)]
        inner = [chance.randrange(100, 2000) for _ in range(15)]
        capture.sample([frame(module, 16 * (f + 1)) for f in [*inner, *spelled, 0]])
    for i in range(200):
        capture.sample(
            [frame(module, 16 * (f + 1)) for f in [i, *range(1998, -1, -1)]], thread="deep"
        )
    capture.save(path)


def test_many_and_deep_stacks(browser, shell):
    """Prints how long the page took. It asserts no time."""
    large_capture(shell.folder / "out")
    page = Page(browser, shell)
    load = browser.execute_script("return performance.getEntriesByType('navigation')[0].duration")
    print(f"load: {load:.0f} ms")
    assert page["samples"].text.startswith("100,200 samples")
    assert page.point(0.5, 2, click=True)[1] == "9.98%"
    for name, action in {
        "zoom": "zoom(state.root)",
        "search": "$('search').value = 'function_0$'; $('search').oninput()",
        "invert": "$('invert').click()",
        "invert back": "$('invert').click()",
    }.items():
        script = f"const start = performance.now(); {action}; return performance.now() - start"
        print(f"{name}: {browser.execute_script(script):.0f} ms")
    assert page["matched"].text == "100.00% matched"
    page.finish("large.png")
    Select(page["thread"]).select_by_visible_text("deep")
    browser.execute_script("$('view').scrollTop = 0")
    depth = round(page["view"].rect["height"] / ROW - 2)
    assert page.point(0.5, depth) == ("function_1998", "100.00%")
    page.finish("deep.png")
