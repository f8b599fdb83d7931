"""The tables of `--format firefox`. The profiler's own importer reads them in tests/interop."""

import json
import struct
from collections import Counter

from scenes import (
    BUILD_ID,
    EVENTS,
    MS,
    SECOND,
    SEGMENTS,
    WALL,
    Scene,
    Thread,
    busy_scene,
    folded_totals,
)
from synth import HOSTILE, attribute, frame


def rows(table):
    columns = {key: column for key, column in table.items() if isinstance(column, list)}
    assert {len(column) for column in columns.values()} == {table["length"]}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Profile:
    def __init__(self, shell, options=""):
        text = shell.sh(f"stackring report out --format firefox {options}").stdout
        assert "\x1b" not in text
        self.__dict__.update(json.loads(text))
        self.strings = self.shared.pop("stringArray")
        self.tables = {name: rows(table) for name, table in self.shared.items()}

    def frames(self, stack):
        """From the root, each with the columns of its function."""
        node = self.tables["stackTable"][stack]
        own = self.tables["frameTable"][node["frame"]]
        function = self.tables["funcTable"][own["func"]]
        callers = self.frames(stack - node["prefixOffset"]) if node["prefixOffset"] else []
        return [*callers, {**own, **function, "name": self.strings[function["name"]]}]

    def names(self, sample):
        return tuple(frame["name"] for frame in self.frames(sample["stack"]))


def test_each_event_of_each_thread_adds_up_as_folded_does(shell):
    busy_scene(shell.folder / "out")
    profile = Profile(shell)
    assert len({thread["tid"] for thread in profile.threads}) == 4 * len(EVENTS)
    assert [thread["tid"] for thread in profile.threads if thread["isMainThread"]] == [10, 20]
    kinds = "samples", "tracing-ms", "tracing-ms", "bytes", "samples"
    for event, kind in zip(EVENTS, kinds, strict=True):
        totals = Counter()
        for thread in (t for t in profile.threads if t["name"].endswith(f" [{event}]")):
            assert thread["samples"]["weightType"] == kind
            assert thread["samples"]["time"] == sorted(thread["samples"]["time"])
            for sample in rows(thread["samples"]):
                scale = MS if kind == "tracing-ms" else 1
                totals[profile.names(sample)] += round(sample["weight"] * scale)
        assert totals == folded_totals(shell, f"--event {event}")
    facts = {entry["label"]: entry["value"] for entry in profile.meta["extra"][0]["entries"]}
    assert (facts["Host"], facts["Samples lost"], facts["Lost as ring_full"]) == ("build-7", 5, 5)
    assert facts["Warning"] == "a library could not be read" and facts["Ended in depth_limit"]
    assert profile.meta["product"] == "out, 5 samples lost, with warnings"
    assert (profile.meta["startTime"], profile.meta["interval"]) == (WALL // MS, 1)


def test_frames_have_their_library_source_and_category(shell):
    scene = Scene()
    tail = attribute(BUILD_ID, bytes(range(0xA0, 0xB4)))
    tail += attribute(SEGMENTS, struct.pack("<QQQ", 0x401000, 0x1000, 0x9000))
    fixed = frame(scene.file("/srv/fixed", tail=tail), 0x401234)
    parse = scene.native("parse", ("next", "/src/lex.h", 7), ("parse", "/src/parse.c", 30))
    stack = [fixed, parse, scene.managed(HOSTILE, "/a\x1b.py", 9), scene.kernel("do_read")]
    scene.add(stack, 1500, Thread(7, 8, HOSTILE, "p\x1b"), end=1)
    scene.end(shell.folder / "out", SECOND)
    profile = Profile(shell)
    [thread] = profile.threads
    assert [thread[key] for key in ("pid", "tid", "name")] == ["7", 8, HOSTILE]
    assert (thread["processName"], thread["samples"]["time"]) == (r"p\x1b", [0.0015])
    frames = profile.frames(thread["samples"]["stack"][0])
    files = {i: profile.strings[s["filename"]] for i, s in enumerate(profile.tables["sources"])}
    categories = [category["name"] for category in profile.meta["categories"]]
    assert [
        (f["name"], categories[f["category"]], files.get(f["source"]), f["line"], f["inlineDepth"])
        for f in frames
    ] == [
        ("[truncated: depth_limit]", "truncated", None, None, 0),
        ("fixed+0x401234", "native", None, None, 0),
        ("parse", "native", "/src/parse.c", 30, 0),
        ("next", "native", "/src/lex.h", 7, 1),
        (HOSTILE, "python", r"/a\x1b.py", 9, 0),
        ("do_read", "kernel", None, None, 0),
    ]
    library = profile.libs[frames[1]["lib"]]
    assert (library["path"], frames[1]["address"]) == ("/srv/fixed", 0x1234)
    assert library["codeId"] == bytes(range(0xA0, 0xB4)).hex()
    assert library["breakpadId"] == "A3A2A1A0A5A4A7A6A8A9AAABACADAEAF0"
    assert frames[2]["nativeSymbol"] == frames[3]["nativeSymbol"] is not None
    assert [f["name"] for f in frames if f["isJS"]] == [HOSTILE]


def test_a_wait_is_a_marker_and_lies_within_the_range(shell):
    scene = Scene()
    scene.add([scene.native("f")], 2 * SECOND, event="wall", weight=3 * SECOND, since=-SECOND)
    scene.add([scene.native("f")], 3 * SECOND, event="wall")
    scene.end(shell.folder / "out", 4 * SECOND)
    profile = Profile(shell)
    [thread] = profile.threads
    assert [(m["startTime"], m["endTime"]) for m in rows(thread["markers"])] == [(-1000, 2000)]
    assert (thread["samples"]["time"], thread["samples"]["weight"]) == ([-1000, 3000], [3000, 1])
    assert (profile.meta["profilingStartTime"], profile.meta["profilingEndTime"]) == (-1000, 4000)


def test_weights_add_up_without_times(shell):
    scene = Scene()
    for i in range(3000):
        scene.add([scene.native("f")], i * MS)
    scene.allocate([scene.native("kept")], MS, 4096, key=1)
    scene.allocate([scene.native("freed")], MS, 512, key=2, freed=2 * MS)
    scene.end(shell.folder / "out", 3 * SECOND)
    [capped] = Profile(shell, "--event cpu --stack-memory 64K").threads
    assert sum(capped["samples"]["weight"]) == 3000 > capped["samples"]["length"]
    profile = Profile(shell, "--in-use")
    [sample] = rows(profile.threads[0]["samples"])
    assert (profile.names(sample), sample["weight"]) == (("kept",), 4096)
