"""Loads `--format firefox` with the Firefox Profiler's own command, which has its importer."""

import json
import tempfile
from collections import Counter
from contextlib import contextmanager

import pytest
from machines import BUILD
from scenes import EVENTS, MS, busy_scene, folded_totals, thread_totals, without_added
from synth import HOSTILE, hostile_capture

NODE = BUILD / "runtimes/nodejs-26/bin/node"
PACKAGE = BUILD / "interop/firefox/node_modules/@firefox-devtools/profiler-cli"


@contextmanager
def loaded(shell):
    """The command keeps the profile in a daemon, whose socket needs a short path."""
    shell.sh("stackring report out --format firefox -o profile.json")
    with tempfile.TemporaryDirectory() as sessions:
        settings = f"PROFILER_CLI_SESSION_DIR={sessions} PROFILER_CLI_NO_SYMBOLICATE=1"
        command = f"{settings} {NODE} {PACKAGE}/dist/profiler-cli.js"
        shell.sh(f"{command} load profile.json")
        try:
            yield lambda query: json.loads(shell.sh(f"{command} {query} --json").stdout)
        finally:
            shell.sh(f"{command} stop")


def nodes_of(node, names=()):
    for child in node["children"]:
        yield (*names, child["name"]), child
        yield from nodes_of(child, (*names, child["name"]))


def call_tree(ask, thread):
    """By the stack's names, in the unit of the thread's event; and the tree's nodes."""
    handle = thread["threadHandle"]
    answer = ask(f"thread samples-top-down --thread {handle} --max-lines 1000000 --include-idle")
    nodes, totals = list(nodes_of(answer["regularCallTree"])), Counter()
    for names, node in nodes:
        totals[names] += round(
            node["selfSamples"] * (MS if answer["weightType"] == "tracing-ms" else 1)
        )
    return +totals, [node for _, node in nodes]


def test_each_threads_call_tree_has_the_captures_totals(shell):
    busy_scene(shell.folder / "out")
    wanted, by_event = thread_totals(shell), {event: Counter() for event in EVENTS}
    with loaded(shell) as ask:
        for thread in ask("thread list --limit 0")["threads"]:
            event = thread["name"].split("[")[1][:-1]
            totals, nodes = call_tree(ask, thread)
            by_event[event] += totals
            own = Counter()
            for names, value in totals.items():
                own[without_added(names)] += value * (MS if event == "cpu" else 1)
            assert own == wanted.pop((int(str(thread["tid"]).split(".")[0]), event))
            assert {n["name"] for n in nodes if n.get("inlineStatus") == "inlined"} <= {"next"}
            assert all(n["inlineStatus"] == "inlined" for n in nodes if n["name"] == "next")
        facts = {e["label"]: e["value"] for e in ask("profile meta")["extra"][0]["entries"]}
    assert not wanted
    assert by_event == {event: folded_totals(shell, f"--event {event}") for event in EVENTS}
    assert (facts["Samples lost"], facts["Warning"]) == (5, "a library could not be read")


def test_odd_names_arrive(shell):
    hostile_capture(shell.folder / "out")
    with loaded(shell) as ask:
        totals = sum((call_tree(ask, t)[0] for t in ask("thread list")["threads"]), Counter())
    assert totals["main", HOSTILE] == 1 and totals.total() == 6


@pytest.mark.parametrize("event", ["cpu", "offcpu"])
def test_a_real_recording_adds_up(host, event):
    script = "import json, time\nfor _ in range(30): json.dumps([1.5] * 30000); time.sleep(0.002)"
    host.sh(f"stackring record -e {event} -o out -- /usr/bin/python3 -c '{script}'")
    with loaded(host) as ask:
        totals = sum((call_tree(ask, t)[0] for t in ask("thread list")["threads"]), Counter())
    assert totals == folded_totals(host, "")
    assert any("<module>" in names for names in totals)
